package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// newPathShortener returns a function that makes the paths in a message relative, if they
// are under the working directory. Logs and JSON keep absolute paths.
func newPathShortener() func(string) string {
	workingDir, err := os.Getwd()
	if err == nil {
		workingDir, err = filepath.EvalSymlinks(workingDir) // as in the ledger's locations
	}
	var pathPattern *regexp.Regexp
	if err == nil {
		// A leading dash would be parsed as a flag, and a leading tilde as a home directory.
		pathPattern, err = regexp.Compile(`(^|[ '(])` + regexp.QuoteMeta(filepath.ToSlash(workingDir)) + `/([^-~#/ ])`)
	}
	if err != nil {
		return func(text string) string { return text }
	}
	return func(text string) string {
		// A command that modifies rows must refer to the same files from any directory.
		end := len(text)
		if index := strings.Index(text, "millrace retry "); index >= 0 {
			end = index
		}
		return pathPattern.ReplaceAllString(text[:end], "$1$2") + text[end:]
	}
}
