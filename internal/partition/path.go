package partition

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/schema"
)

// nullValue represents null in a Hive-style partition path.
const nullValue = filename.HiveNull

const (
	maxSegmentBytes = 255 // bytes in a name, on common file systems
	maxPathBytes    = 768 // an S3 key must also hold a prefix and a part name
)

// escapeName does not escape spaces, because not every reader unescapes a key.
func escapeName(name string) string {
	return escape(name, func(i int) bool {
		return name[i] < ' ' || name[i] == 0x7F || strings.IndexByte(`"#%'*/:<=>?[\]^{|}`, name[i]) >= 0 || i == 0 && name[i] == '.'
	})
}

// escapeValue does not escape non-ASCII text, because Spark would decode each escaped
// byte as a character. A dot is kept only before a digit: Windows drops a trailing dot,
// and a directory that ends in .csv would match a glob for the parts.
func escapeValue(value string) string {
	looksNull := value == nullValue || strings.EqualFold(value, "null")
	isDigit := func(i int) bool { return i < len(value) && value[i]-'0' <= 9 }
	return escape(value, func(i int) bool {
		c := value[i]
		plain := c >= 0x80 || isDigit(i) || c|0x20-'a' <= 'z'-'a' || c == '-' || c == '_' || c == '.' && isDigit(i+1)
		return !plain || looksNull && i == 0
	})
}

func escape(text string, special func(i int) bool) string {
	var escaped []byte
	for i := range len(text) {
		if special(i) {
			escaped = fmt.Appendf(escaped, "%%%02X", text[i])
		} else {
			escaped = append(escaped, text[i])
		}
	}
	return string(escaped)
}

// ParsePath parses a path from Splitter.Path. It returns one value per key, formatted as
// in text outputs, or nil for null.
func (s *Scheme) ParsePath(partitionPath string) ([]*string, error) {
	segments := strings.FieldsFunc(partitionPath, func(c rune) bool { return c == '/' })
	if len(segments) != len(s.keys) {
		return nil, fmt.Errorf("partition %q has %d levels, but the table has %d partition keys", partitionPath, len(segments), len(s.keys))
	}
	values := make([]*string, len(segments))
	for i, segment := range segments {
		escapedName, escapedValue, found := strings.Cut(segment, "=")
		name, nameErr := url.PathUnescape(escapedName)
		value, valueErr := url.PathUnescape(escapedValue)
		if !found || nameErr != nil || valueErr != nil || schema.NormalizeName(name) != schema.NormalizeName(s.keys[i].name()) {
			return nil, fmt.Errorf("partition %q: %q is not a value of the partition key %q", partitionPath, segment, s.keys[i].name())
		}
		if escapedValue != nullValue {
			values[i] = &value
		}
	}
	return values, nil
}
