package config

import (
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/millrace-io/millrace/internal/schema"
)

// namePattern matches the first name of a list of columns, quoted or not, and its terminator:
// a comma, the end, or a colon and the start of a type.
var namePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*(?:"((?:[^"]|"")*)"|([^,]*?))\s*(:[^,:(<]*(?:[(<,]|$)|,|$)`)
})

// ParseColumns parses "a,b:int,c:decimal(10,2),d:list<int>". A name that contains a comma or
// a colon must be in double quotes, with its own quotes doubled.
func ParseColumns(text string) (Columns, error) {
	var columns Columns
	for rest, more := text, true; more; {
		match := namePattern().FindStringSubmatch(rest) // The unquoted alternative always matches.
		column := Column{Name: strings.ReplaceAll(match[1], `""`, `"`) + match[2]}
		if column.Name == "" {
			return nil, fmt.Errorf("column %d has no name", len(columns)+1)
		}
		if rest = rest[len(match[0])-len(match[3]):]; strings.HasPrefix(rest, ":") {
			var err error
			if column.Type, rest, err = cutType(rest[1:]); err != nil {
				return nil, fmt.Errorf("column %q: %w (put a name that contains a colon in double quotes)", column.Name, err)
			}
		}
		rest, more = strings.CutPrefix(rest, ",")
		columns = append(columns, column)
	}
	return columns, nil
}

// cutType returns the type, which may be empty, at the start of text, and the rest of the list.
func cutType(text string) (typeText, rest string, err error) {
	if text = strings.TrimSpace(text); text == "" || text[0] == ',' {
		return "", text, nil
	}
	if _, rest, err = schema.CutType(text); err == nil && rest != "" && rest[0] != ',' {
		return "", "", validateType(text)
	}
	return strings.TrimSpace(strings.TrimSuffix(text, rest)), rest, err
}

func validateType(name string) (err error) {
	if name != "" {
		_, err = schema.ParseType(name)
	}
	return err
}
