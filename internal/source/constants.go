package source

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform"
)

// Constants returns the columns that the path name gives: the captures of the source's
// glob and, with hive, its key=value directories.
func (r *ResolvedSource) Constants(name string, hive bool) (constants []transform.Constant) {
	name = r.getDeliveredName(name)
	if glob := FirstMatch(r.selection.globs, name); glob != nil {
		constants = glob.extractConstants(name)
	}
	if !hive || !strings.Contains(name, "=") {
		return constants
	}
	captures := constants
	for directory := range strings.SplitSeq(path.Dir(name), "/") {
		key, value, found := filename.CutHiveDirectory(directory)
		constant := transform.Constant{Name: schema.CleanName(unescapeHive(key)), IsHive: true, IsNull: value == filename.HiveNull}
		isCaptured := func(capture transform.Constant) bool { return schema.AreSimilar(capture.Name, constant.Name) }
		if !found || constant.Name == "" || slices.ContainsFunc(captures, isCaptured) {
			continue
		}
		if !constant.IsNull {
			constant.Value = unescapeHive(value)
		}
		constants = append(constants, constant)
	}
	return constants
}

// unescapeHive keeps text that is not percent-encoded UTF-8, such as 100%, as it is.
func unescapeHive(text string) string {
	if decoded, err := url.PathUnescape(text); err == nil && utf8.ValidString(decoded) {
		return decoded
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// HashPathValues returns the messages.Content.PathValues of name.
func (r *ResolvedSource) HashPathValues(name string, hive bool) uint32 {
	var pairs []struct{ name, value string }
	for _, constant := range r.Constants(name, hive) {
		if constant.IsNull {
			constant.Value = filename.HiveNull
		}
		pairs = append(pairs, struct{ name, value string }{constant.Name, constant.Value})
	}
	if len(pairs) == 0 {
		return 0
	}
	return contenthash.Sum32(fmt.Appendf(nil, "%q", pairs))
}
