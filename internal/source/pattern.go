package source

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/millrace-io/millrace/internal/transform"
)

// capturePattern matches a {name} in a glob. Braces that contain a comma are alternatives.
var capturePattern = regexp.MustCompile(`\{([\pL_][\pL\pN_]*)\}`)

// Pattern is a glob for relative paths. It is case-sensitive, except in the extension.
type Pattern struct {
	glob         string
	anyDepth     bool
	captures     *regexp.Regexp
	captureNames []string
}

// ParsePattern compiles a glob. If matchBaseName is true and text has no slash, it matches base names at any depth.
func ParsePattern(text string, matchBaseName bool) (Pattern, error) {
	anyDepth := matchBaseName && !strings.Contains(text, "/")
	text = strings.TrimPrefix(strings.TrimPrefix(text, "./"), "/")
	pattern := Pattern{glob: capturePattern.ReplaceAllString(text, "?*"), anyDepth: anyDepth}
	if !doublestar.ValidatePattern(pattern.glob) {
		return pattern, fmt.Errorf("%q is not a valid glob", text)
	}
	for _, match := range capturePattern.FindAllStringSubmatch(text, -1) {
		pattern.captureNames = append(pattern.captureNames, match[1])
	}
	var err error
	if len(pattern.captureNames) > 0 {
		pattern.captures, err = regexp.Compile("(?is)^" + buildCaptureRegexp(text) + "$")
	}
	return pattern, err
}

var globToken = regexp.MustCompile(capturePattern.String() + `|\*\*/|\*\*|\\.|\[[^\]]+\]|(?s:.)`)

// buildCaptureRegexp translates glob approximately: the result is only applied to paths that glob matches.
func buildCaptureRegexp(glob string) string {
	depth := 0
	return globToken.ReplaceAllStringFunc(glob, func(token string) string {
		switch {
		case capturePattern.MatchString(token):
			return `([^/]+)`
		case token == "**/":
			return `(?:.*/)?`
		case token == "**":
			return `.*`
		case token == "*":
			return `[^/]*?`
		case token == "?" || token[0] == '[':
			return `[^/]`
		case token == "{":
			depth++
			return `(?:`
		case token == "}" && depth > 0:
			depth--
			return `)`
		case token == "," && depth > 0:
			return `|`
		default:
			return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
		}
	})
}

func (p *Pattern) getMatchTarget(name string) string {
	if p.anyDepth {
		return path.Base(name)
	}
	return name
}

// Matches reports whether the relative path name matches.
func (p *Pattern) Matches(name string) bool {
	name = p.getMatchTarget(name)
	if doublestar.MatchUnvalidated(p.glob, name) {
		return true
	}
	// DATA.CSV.GZ matches *.csv.gz.
	stem := name
	for range 2 {
		stem = strings.TrimSuffix(stem, path.Ext(stem))
		extension := name[len(stem):]
		for _, other := range []string{strings.ToLower(extension), strings.ToUpper(extension)} {
			if other != extension && doublestar.MatchUnvalidated(p.glob, stem+other) {
				return true
			}
		}
	}
	return false
}

// mayMatchBelow returns false if no path below directory can match.
func (p *Pattern) mayMatchBelow(directory string) bool {
	if p.anyDepth || strings.Contains(p.glob, "{") {
		return true
	}
	segments := strings.Split(p.glob, "/")
	for i, name := range strings.Split(directory, "/") {
		if segments[i] == "**" {
			return true
		}
		if i == len(segments)-1 || !doublestar.MatchUnvalidated(segments[i], name) {
			return false
		}
	}
	return true
}

func (p *Pattern) extractConstants(name string) []transform.Constant {
	if p.captures == nil {
		return nil
	}
	var constants []transform.Constant
	if values := p.captures.FindStringSubmatch(p.getMatchTarget(name)); values != nil {
		for i, column := range p.captureNames {
			constants = append(constants, transform.Constant{Name: column, Value: values[i+1]})
		}
	}
	return constants
}
