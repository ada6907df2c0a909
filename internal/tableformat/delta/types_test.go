package delta

import (
	"errors"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/formattest"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestMetaData_DescribesNestedTypes(t *testing.T) {
	columns := tableSchema{fields: []schema.Field{newField(t, "map<uuid,list<struct<e:uint8,E:binary(2)>>>")}}
	const expected = `{"type":"struct","fields":[{"name":"a b","type":{"type":"map","keyType":"string","valueType":{"type":"array","elementType":` +
		`{"type":"struct","fields":[{"name":"e","type":"short","nullable":true,"metadata":{}},{"name":"E_2","type":"binary","nullable":true,"metadata":{}}]},` +
		`"containsNull":true},"valueContainsNull":true},"nullable":true,"metadata":{}}]}`
	if actual := columns.metaData("", 0).MetaData.SchemaString; actual != expected {
		t.Errorf("actual schema %s", actual)
	}
}

func TestHasNaive_InspectsStoredNestedTypes(t *testing.T) {
	for fieldType, expected := range map[string]bool{"list<struct<a:timestamp_ntz_ms>>": true, "list<timestamp_ntz_ns>": false, "list<timestamp>": false} {
		if actual := (tableSchema{fields: []schema.Field{newField(t, fieldType)}}).hasNaive(); actual != expected {
			t.Errorf("%s: actual %v", fieldType, actual)
		}
	}
}

func TestCheckKeyNames_RejectsCaseVariantOfKey(t *testing.T) {
	fields := []schema.Field{{Name: "k"}, {Name: "e"}, {Name: "E"}}
	if err := (tableSchema{fields: fields, keys: fields[:1]}).checkKeyNames(); err != nil {
		t.Error(err)
	}
	if err := (tableSchema{fields: fields, keys: fields[1:2]}).checkKeyNames(); err == nil {
		t.Error("expected an error for the key e and the column E")
	}
}

func TestEncoder_RejectsTimestampOverflowOnlyInUsedElements(t *testing.T) {
	list := batch.Column{Spans: []batch.Span{{Len: 1}}, Children: []batch.Column{{Ints: []int64{1, math.MaxInt64}}}}
	b := &batch.Batch{Fields: []schema.Field{newField(t, "list<timestamp_ms>")}, Columns: []batch.Column{list}, Rows: 1}
	formattest.Encode(t, Output, b)
	list.Spans[0].Len = 2
	encoder := Output.NewEncoder(format.EncoderOptions{})
	if err := errors.Join(encoder.Begin(io.Discard, b.Fields), encoder.Append(b)); err == nil || !strings.Contains(err.Error(), `"a b"`) {
		t.Errorf("actual error %v, expected one that names the column", err)
	}
}
