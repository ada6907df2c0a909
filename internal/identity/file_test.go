package identity

import (
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestFormatFirstRecord_WritesDurationsAsCounts(t *testing.T) {
	duration := schema.Type{Kind: schema.Duration, Unit: schema.Millis}
	counts := batch.Column{Ints: []int64{1500, 2}}
	rows := &batch.Batch{
		Fields:  []schema.Field{{Name: "d", Type: duration}, {Name: "all", Type: schema.NewList(duration)}},
		Columns: []batch.Column{counts, {Spans: []batch.Span{{Len: 2}, {}}, Children: []batch.Column{counts}}},
		Rows:    2,
	}
	if actual, expected := string(formatFirstRecord(rows)), `{"d":1500,"all":[1500,2]}`; actual != expected {
		t.Errorf("actual %s, expected %s", actual, expected)
	}
}
