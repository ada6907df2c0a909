package filename

import (
	"path"
	"regexp"
	"strings"
)

var (
	sidecarPattern     = regexp.MustCompile(`^(manifest|readme|licen[cs]e|checksums?|md5sums?|sha\d+sums?)\.|^manifest[^a-z].*\.json$`)
	sidecarJSONPattern = regexp.MustCompile(`(manifest|metadata|schema|datapackage).*\.json$`)
)

// IsSidecar reports whether a file with recordCount records is named like one that
// describes a delivery, such as a manifest.
func IsSidecar(name string, recordCount int64) bool {
	base := strings.ToLower(path.Base(TrimCompression(name)))
	return sidecarPattern.MatchString(base) || recordCount <= 1 && sidecarJSONPattern.MatchString(base)
}
