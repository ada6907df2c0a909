package filename

import "strings"

// HiveNull is the value of a key=value directory that stands for null.
const HiveNull = "__HIVE_DEFAULT_PARTITION__"

// CutHiveDirectory splits the name of a key=value directory. Both parts are still percent-encoded.
func CutHiveDirectory(name string) (key, value string, found bool) {
	key, value, found = strings.Cut(name, "=")
	return key, value, found && key != ""
}

// HasHiveDirectory reports whether the relative path name is below a key=value directory.
func HasHiveDirectory(name string) bool {
	for directory := range strings.SplitSeq(name[:max(strings.LastIndexByte(name, '/'), 0)], "/") {
		if _, _, found := CutHiveDirectory(directory); found {
			return true
		}
	}
	return false
}
