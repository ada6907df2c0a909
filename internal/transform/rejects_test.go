package transform

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

type memberOrigin struct{ batch.Origin }

func (memberOrigin) Member() string { return `say "hi".csv` }

func mustApply(t *testing.T, transformConfig config.TransformConfig, file File, in *batch.Batch) (*Transformer, *batch.Batch) {
	t.Helper()
	transformer := mustCompile(t, transformConfig).NewTransformer()
	transformer.Begin(&file)
	out, _, err := transformer.Apply(in)
	if err != nil {
		t.Fatal(err)
	}
	return transformer, out
}

func TestApply_RedactsRejectedRows(t *testing.T) {
	type transformConfig = config.TransformConfig
	type values = map[string]string
	const raw = "bad,Ann,secret"
	const quoted, redacted = `column "id": "bad" is not of type int`, `column "id": the value is not of type int: if it means null, list it in --null-values`
	types := parseColumns("id:int")
	for _, test := range []struct {
		name        string
		config      transformConfig
		file        File
		reason, raw string
		values      values
	}{
		{"all columns", transformConfig{Types: types}, File{}, quoted, raw, nil},
		{"all columns selected", transformConfig{Columns: parseColumns("pin,name,id:int"), Lineage: true}, File{}, quoted, raw, nil},
		{"filter passed", transformConfig{Types: types, Where: "name == 'Ann'"}, File{}, quoted, raw, nil},
		{"no new column", transformConfig{Types: types}, File{IgnoreNewColumns: true, Known: schema.New(parseFields("id:int,name,pin"), nil)}, quoted, raw, nil},
		{
			"column left out", transformConfig{Columns: config.Columns{{Name: "id", Type: "int"}, {Name: "name", Rename: "user"}}, Where: "pin != ''", Lineage: true},
			File{}, quoted, "", values{"id": "bad", "user": "Ann"},
		},
		{
			"alias not used", transformConfig{Columns: config.Columns{{Name: "id", Type: "int"}, {Name: "name", Aliases: []string{"pin"}}}},
			File{}, quoted, "", values{"id": "bad", "name": "Ann"},
		},
		{"new column ignored", transformConfig{Types: types}, File{IgnoreNewColumns: true, Known: schema.New(parseFields("id:int,name"), nil)}, quoted, "", values{"id": "bad", "name": "Ann"}},
		{"invalid column ignored", transformConfig{Types: types}, File{IgnoreNewColumns: true, Known: schema.New(parseFields("name"), nil)}, redacted, "", values{"name": "Ann"}},
		{"Go transform", transformConfig{Types: types}, File{Masked: true}, redacted, "", nil},
		{"cast for filter", transformConfig{Types: types, Where: "id > 1"}, File{}, redacted, "", nil},
		{"comparison", transformConfig{Columns: parseColumns("name"), Where: "pin > 1"}, File{}, `where: column "pin": the value is not of type float`, "", nil},
		{"arithmetic", transformConfig{Where: "pin * 2 > 1"}, File{}, "where: pin * 2 > 1: the value is not of type float", "", nil},
		{"function", transformConfig{Where: "date(pin) > now()"}, File{}, "where: date(pin) > now(): the expression cannot be evaluated", "", nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, out := mustApply(t, test.config, test.file, newBatch("id,name,pin", raw))
			if len(out.Rejects) != 1 {
				t.Fatalf("rejects are %+v, expected 1", out.Rejects)
			}
			actual := out.Rejects[0]
			if !strings.HasPrefix(actual.Reason, test.reason) || actual.Raw != test.raw || !reflect.DeepEqual(actual.Values, test.values) ||
				test.raw == "" && strings.Contains(fmt.Sprint(actual), "secret") {
				t.Errorf("reject is %+v, expected reason %q, raw %q and values %v", actual, test.reason, test.raw, test.values)
			}
		})
	}
}

func TestApply_RedactsDecoderRejects(t *testing.T) {
	const member = `say "hi".csv`
	original := batch.Reject{Line: 3, Reason: member + ": not valid JSON: expected a value, found `secret}`", Raw: `{"pin":secret}`}
	kept := batch.Reject{Line: 3, Reason: original.Reason, Raw: original.Raw, Member: member}
	redacted := batch.Reject{Line: 3, Reason: member + ": not valid JSON: expected a value, found [redacted]", Member: member}
	for name, test := range map[string]struct {
		config   config.TransformConfig
		file     File
		expected batch.Reject
	}{
		"pass-through":     {expected: kept},
		"types":            {config: config.TransformConfig{Types: parseColumns("id:int")}, expected: kept},
		"columns":          {config: config.TransformConfig{Columns: parseColumns("id")}, expected: redacted},
		"where":            {config: config.TransformConfig{Where: "id > 0"}, expected: redacted},
		"Go transform":     {file: File{Masked: true}, expected: redacted},
		"ignoring columns": {file: File{IgnoreNewColumns: true, Known: schema.New(parseFields("id"), nil)}, expected: redacted},
	} {
		in := newBatch("id", "1")
		in.Origin = memberOrigin{in.Origin}
		in.Rejects = []batch.Reject{original}
		_, out := mustApply(t, test.config, test.file, in)
		if out.Rows != 1 || !reflect.DeepEqual(out.Rejects, []batch.Reject{test.expected}) {
			t.Errorf("%s: %d rows and rejects %+v, expected 1 row and %+v", name, out.Rows, out.Rejects, test.expected)
		}
		if !reflect.DeepEqual(in.Rejects[0], original) {
			t.Errorf("%s: Apply modified its input: %+v", name, in.Rejects)
		}
	}
}

func TestRedactRejects_PartitionRejects(t *testing.T) {
	for name, test := range map[string]struct {
		config   config.TransformConfig
		file     File
		expected batch.Reject
	}{
		"pass-through":       {expected: batch.Reject{Raw: "3,secret"}},
		"filter passed":      {config: config.TransformConfig{Where: "id > 1"}, expected: batch.Reject{Raw: "3,secret"}},
		"column left out":    {config: config.TransformConfig{Columns: parseColumns("id"), Where: "id > 1"}, expected: batch.Reject{Values: map[string]string{"id": "3"}}},
		"new column ignored": {file: File{IgnoreNewColumns: true, Known: schema.New(parseFields("id"), nil)}, expected: batch.Reject{Values: map[string]string{"id": "3"}}},
		"Go transform":       {file: File{Masked: true}},
	} {
		transformer, out := mustApply(t, test.config, test.file, newBatch("id,pin", "1,a", "2,b", "3,secret"))
		rejects := []batch.Reject{{Line: out.Origin.Line(out.Rows - 1), Reason: "too long", Raw: out.Origin.Raw(out.Rows - 1)}}
		transformer.RedactRejects(rejects)
		test.expected.Line = 4
		test.expected.Reason = "too long"
		if !reflect.DeepEqual(rejects[0], test.expected) {
			t.Errorf("%s: reject is %+v, expected %+v", name, rejects[0], test.expected)
		}
	}
}
