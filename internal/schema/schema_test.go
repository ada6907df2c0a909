package schema

import (
	"slices"
	"testing"
)

func TestParseType_RoundTrip(t *testing.T) {
	for name, expected := range map[string]string{"INTEGER": "int", "decimal(10, 2)": "decimal(10,2)", "timestamp_ntz": "timestamp_ntz", "text": "string"} {
		if parsed, err := ParseType(name); err != nil || parsed.String() != expected {
			t.Errorf("%s: actual %s, %v", name, parsed, err)
		}
	}
	for _, name := range []string{"", "money", "decimal", "decimal(39,0)", "decimal(2,3)", "decimal(5,2)x"} {
		if parsed, err := ParseType(name); err == nil {
			t.Errorf("%q was read as %s", name, parsed)
		}
	}
}

func TestNamer_DistinctNames(t *testing.T) {
	var namer Namer
	var actual []string
	for position, name := range []string{"Polls", " Polls ", "", "Polls_2", "Cafe\u0301", "Café", "CAFÉ"} {
		actual = append(actual, namer.Name(name, position))
	}
	if expected := []string{"Polls", "Polls_2", "column_3", "Polls_2_2", "Café", "Café_2", "CAFÉ"}; !slices.Equal(actual, expected) {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
}

func TestAssignFieldIDs_NeverReusesAnID(t *testing.T) {
	ids, lastID := AssignFieldIDs([]Field{{Name: "new"}, {Name: "A"}}, []Field{{Name: "a"}, {Name: "dropped"}}, []int{1, 4}, 5)
	if !slices.Equal(ids, []int{6, 1}) || lastID != 6 {
		t.Errorf("ids = %v, lastID = %d, expected [6 1] and 6", ids, lastID)
	}
}
