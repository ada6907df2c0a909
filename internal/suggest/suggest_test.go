package suggest

import (
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/schema"
)

func TestFindNearest(t *testing.T) {
	candidates := []string{"format", "path", "patch", "skip_rows"}
	for input, expected := range map[string]string{
		"fromat":    "format",
		"SKIP-ROWS": "skip_rows",
		"patchy":    "patch", // nearer than the earlier candidate
		"patc":      "path",  // a tie
		"päth":      "path",
		"encoding":  "",
		"":          "",
	} {
		if actual := FindNearest(input, candidates); actual != expected {
			t.Errorf("FindNearest(%q) = %q, expected %q", input, actual, expected)
		}
	}
}

func TestColumnHint(t *testing.T) {
	for _, c := range []struct{ name, columns, expected string }{
		{"Tipp", "id tip tips", `did you mean "tip" or "tips"?`},
		{"amount", "id tip", `there are "id", "tip"`},
		{"amount", "a b c d e f g h i j k l m n", `there are "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l" and 2 more`},
	} {
		var fields []schema.Field
		for column := range strings.FieldsSeq(c.columns) {
			fields = append(fields, schema.Field{Name: column})
		}
		if actual := FormatColumnHint(c.name, fields); actual != c.expected {
			t.Errorf("hint for %q among %s is %q, expected %q", c.name, c.columns, actual, c.expected)
		}
	}
}
