package source

import (
	"path"
	"regexp"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
)

var partialSuffixes = []string{".part", ".partial", ".filepart", ".tmp", ".crdownload", "._copying_"}

// selection decides which paths of a source are listed.
type selection struct {
	globs, excludes []Pattern
	regex           *regexp.Regexp
}

func newSelection(settings config.Selection) (s selection, err error) {
	if s.globs, err = ParsePatterns("glob", settings.Glob, false); err != nil {
		return s, err
	}
	if s.excludes, err = ParsePatterns("exclude", settings.Exclude, true); err != nil {
		return s, err
	}
	if settings.Regex != "" {
		if s.regex, err = regexp.Compile(settings.Regex); err != nil {
			return s, config.Errorf("regex: %w", err)
		}
	}
	return s, nil
}

// ParsePatterns compiles the globs of the setting key.
func ParsePatterns(key string, globs []string, matchBaseName bool) ([]Pattern, error) {
	patterns := make([]Pattern, len(globs))
	for i, text := range globs {
		var err error
		if patterns[i], err = ParsePattern(text, matchBaseName); err != nil {
			return nil, config.Errorf("%s: %w", key, err)
		}
	}
	return patterns, nil
}

// FirstMatch returns the first pattern that matches name, or nil.
func FirstMatch(patterns []Pattern, name string) *Pattern {
	for i := range patterns {
		if patterns[i].Matches(name) {
			return &patterns[i]
		}
	}
	return nil
}

// includes assumes that the parent directories of name are included.
func (s *selection) includes(name string, isDir bool) bool {
	base := path.Base(name)
	if _, _, isPartition := filename.CutHiveDirectory(base); isDir && isPartition && base[0] != '.' {
		base = "=" // Neither _day=1 nor kind=.tmp is hidden.
	}
	if isHiddenOrPartial(base) || FirstMatch(s.excludes, name) != nil {
		return false
	}
	if isDir {
		for i := range s.globs {
			if s.globs[i].mayMatchBelow(name) {
				return true
			}
		}
		return len(s.globs) == 0
	}
	return (len(s.globs) == 0 || FirstMatch(s.globs, name) != nil) && (s.regex == nil || s.regex.MatchString(name))
}

func isHiddenOrPartial(base string) bool {
	if base[0] == '.' || base[0] == '_' || strings.HasPrefix(base, "~$") {
		return true
	}
	for _, suffix := range partialSuffixes {
		if len(base) > len(suffix) && strings.EqualFold(base[len(base)-len(suffix):], suffix) {
			return true
		}
	}
	return false
}
