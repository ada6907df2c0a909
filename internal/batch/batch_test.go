package batch

import (
	"slices"
	"testing"

	"github.com/millrace-io/millrace/internal/schema"
)

func TestAlign_MatchesByNameAndFillsNulls(t *testing.T) {
	intType := schema.Type{Kind: schema.Int}
	in := &Batch{Fields: []schema.Field{{Name: "extra", Type: intType}, {Name: "B", Type: intType}}, Columns: []Column{{Ints: []int64{1, 2}}, {Ints: []int64{3, 4}}}, Rows: 2}
	out := NewAligner([]schema.Field{{Name: "b", Type: intType}, {Name: "absent"}}).Align(in)
	if !slices.Equal(out.Columns[0].Ints, []int64{3, 4}) || !slices.Equal(out.Columns[1].Nulls, []bool{true, true}) {
		t.Errorf("actual %+v", out.Columns)
	}
	var selected Batch
	if selected.Take(out, []int32{1}); selected.Rows != 1 || selected.Columns[0].Ints[0] != 4 || !selected.Columns[1].IsNull(0) {
		t.Errorf("actual %+v", selected)
	}
}
