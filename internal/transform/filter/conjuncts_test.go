package filter

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/schema"
)

func parseOrFail(t *testing.T, text string) *Expression {
	t.Helper()
	expression, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return expression
}

func TestSplitBounds(t *testing.T) {
	for text, expected := range map[string]struct{ bounds, keys string }{
		`a == "x"`:                         {"", "a"},
		`a < "2024-01-01" and b in [1, 2]`: {"(`a` < \"2024-01-01\")", "b"},
		`a < 1 or b == 2`:                  {"", "a b"},
		`a is null or not (b >= -1.0)`:     {"((`a` == nil) or (not (`b` >= (- 1e+00))))", ""},
		"`x``y` != 'it\\'s' && c":          {"(`x``y` != \"it's\")", "c"},
		`not a != 5`:                       {"", "a"},
		`a not in ["x"] and b in 1..5`:     {"(not (`a` in [\"x\"])) and (`b` in (1 .. 5))", ""},
		`a % 10 == 3 and a + 1 == 4`:       {"((`a` % 10) == 3)", "a"},
		`a == b and a + "x" < b`:           {"(`a` == `b`)", "a b"},
		`date(a) < now() and 1 < 2`:        {"", "a"},
		`a contains "x"`:                   {"", "a"},
	} {
		expression := parseOrFail(t, text)
		bounds, keyIndices := expression.SplitBounds()
		var keys []string
		for _, index := range keyIndices {
			keys = append(keys, expression.Columns[index])
		}
		if bounds != expected.bounds || strings.Join(keys, " ") != expected.keys {
			t.Errorf("%s: actual %s and %q, expected %+v", text, bounds, keys, expected)
		}
		if bounds == "" {
			continue
		}
		if again, _ := parseOrFail(t, bounds).SplitBounds(); again != bounds {
			t.Errorf("%s is parsed as %s", bounds, again)
		}
	}
}

func TestListRequiredTexts(t *testing.T) {
	types := []schema.Type{{}, {Kind: schema.Int}}
	for text, expected := range map[string][]string{
		`a > "" and n > 1 and a == "x"`: {"x"},
		`a in ["x", "y"] or a == "z"`:   {"x", "y", "z"},
		`a == "x" or n == "1"`:          nil,
		`not a == "x" and n > 1`:        nil,
		`a == 1`:                        nil,
	} {
		if actual := parseOrFail(t, text).ListRequiredTexts(types); !slices.Equal(actual, expected) {
			t.Errorf("%s: actual %q, expected %q", text, actual, expected)
		}
	}
}
