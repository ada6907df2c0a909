// Package filename recognizes the suffixes that compression and log rotation add
// to a file's name. It reads no file.
package filename

import (
	"regexp"
	"slices"
	"strings"
)

// The extensions of compressions and archives, in lower case.
var (
	Gzip  = []string{".gz", ".gzip"}
	Zstd  = []string{".zst", ".zstd"}
	Bzip2 = []string{".bz2"}
	Zip   = []string{".zip"}

	compressions = slices.Concat(Gzip, Zstd, Bzip2)
	// zipStemExtensions are the extensions that the name of a zip commonly replaces.
	zipStemExtensions = []string{".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx"}
)

// rotationSuffix matches what follows the extension in app.jsonl.1, app.jsonl-20250101
// and app.jsonl.2025-01-01_13, but not in data.csv.001, which is a fragment.
var rotationSuffix = regexp.MustCompile(`\.[A-Za-z]+((?:\.(?:0|[1-9]\d*))|(?:[-._]\d{4}[-._T\d]*\d))$`)

func trimExtension(name string, extensions []string) string {
	for _, extension := range extensions {
		if start := len(name) - len(extension); start >= 0 && name[start] == '.' && strings.EqualFold(name[start:], extension) {
			return name[:start]
		}
	}
	return name
}

// TrimCompression removes the extension of a compression.
func TrimCompression(name string) string { return trimExtension(name, compressions) }

// TrimPacking removes the extension of a compression or an archive.
func TrimPacking(name string) string { return trimExtension(TrimCompression(name), Zip) }

// GetStem returns name without the extensions of its packing and of its format.
func GetStem(name string) string { return trimExtension(TrimPacking(name), zipStemExtensions) }

// EqualIgnoringPacking reports whether a and b name one file, apart from its packing, as a.csv, a.csv.gz and a.zip do.
func EqualIgnoringPacking(a, b string) bool {
	return TrimPacking(a) == TrimPacking(b) || IsArchive(a) && TrimPacking(a) == GetStem(b) || IsArchive(b) && TrimPacking(b) == GetStem(a)
}

// ListUnpackedNames returns the names that a packed file may have had before.
func ListUnpackedNames(name string) (names []string) {
	unpacked := TrimPacking(name)
	if unpacked == name {
		return nil
	}
	if IsArchive(name) && unpacked == GetStem(name) {
		for _, extension := range zipStemExtensions {
			names = append(names, unpacked+extension)
		}
	}
	return append(names, unpacked)
}

// IsPacked reports whether name is that of a compressed file or an archive.
func IsPacked(name string) bool { return TrimPacking(name) != name }

// IsArchive reports whether name is that of an archive.
func IsArchive(name string) bool { return trimExtension(name, Zip) != name }

// CutRotation splits a name that is not packed into the name that the file had
// before it was rotated, and a suffix, which is empty if there is none.
func CutRotation(name string) (original, suffix string) {
	if name == "" || name[len(name)-1] < '0' || name[len(name)-1] > '9' {
		return name, ""
	}
	if match := rotationSuffix.FindStringSubmatchIndex(name); match != nil {
		return name[:match[2]], name[match[2]:]
	}
	return name, ""
}

// GetOriginal returns name without the suffixes of packing and rotation.
func GetOriginal(name string) string {
	original, _ := CutRotation(TrimPacking(name))
	return original
}

// IsRotated reports whether name has a rotation suffix.
func IsRotated(name string) bool { return GetOriginal(name) != TrimPacking(name) }

// IsRotationSlot reports whether name ends in a rotation count, so that each
// rotation gives it to another file.
func IsRotationSlot(name string) bool {
	_, suffix := CutRotation(TrimPacking(name))
	return suffix != "" && len(suffix) <= len(".999")
}

var globSyntax = regexp.MustCompile(`[*?\[\]{}\\]`)

// EscapeGlob returns the glob that matches only name.
func EscapeGlob(name string) string { return globSyntax.ReplaceAllString(name, `\$0`) }
