package transform

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// testOrigin is the batch.Origin of a batch built by newBatch.
type testOrigin []string

func (l testOrigin) Line(row int) int64 { return int64(row) + 2 }
func (l testOrigin) Raw(row int) string { return l[row] }

// newBatch builds a batch from a header such as "a,b:int" and rows, in which ~ is null
// and a leading = marks a JSON literal.
func newBatch(header string, rows ...string) *batch.Batch {
	b := &batch.Batch{Fields: parseFields(header), Rows: len(rows), Origin: testOrigin(rows)}
	for i, field := range b.Fields {
		var column batch.Column
		for _, row := range rows {
			cell := strings.Split(row, ",")[i]
			column.AppendBytes([]byte(strings.TrimLeft(cell, "~=")))
			column.Nulls, column.Literals = append(column.Nulls, cell == "~"), append(column.Literals, strings.HasPrefix(cell, "="))
		}
		if field.Type.Kind != schema.String {
			column, _ = cast.New(schema.Type{}, field.Type, cast.Syntax{}).Convert(&column)
		}
		b.Columns = append(b.Columns, column)
	}
	return b
}

func parseColumns(list string) (columns config.Columns) {
	for _, written := range strings.FieldsFunc(list, func(c rune) bool { return c == ',' }) {
		name, columnType, _ := strings.Cut(written, ":")
		columns = append(columns, config.Column{Name: name, Type: strings.ReplaceAll(columnType, ";", ",")})
	}
	return columns
}

func parseFields(header string) (fields []schema.Field) {
	for _, column := range parseColumns(header) {
		columnType, _ := schema.ParseType(column.Type)
		fields = append(fields, schema.Field{Name: column.Name, Type: columnType})
	}
	return fields
}

func formatHeader(fields []schema.Field) string {
	var names []string
	for _, field := range fields {
		names = append(names, strings.TrimSuffix(field.Name+":"+field.Type.String(), ":string"))
	}
	return strings.Join(names, ",")
}

// formatBatch formats a batch in the syntax of newBatch, followed by the lines of its
// rejects, all separated by |.
func formatBatch(b *batch.Batch) string {
	out := []string{formatHeader(b.Fields)}
	for row := range b.Rows {
		cells := make([]string, len(b.Fields))
		for i, field := range b.Fields {
			switch column := &b.Columns[i]; {
			case column.IsNull(row):
				cells[i] = "~"
			case column.IsLiteral(row):
				cells[i] = "=" + string(column.Bytes(row))
			default:
				cells[i] = string(column.AppendText(nil, field.Type, row))
			}
		}
		out = append(out, strings.Join(cells, ","))
	}
	for _, reject := range b.Rejects {
		out = append(out, fmt.Sprintf("!%d", reject.Line))
	}
	return strings.Join(out, "|")
}

func mustCompile(t testing.TB, transformConfig config.TransformConfig) *Plan {
	t.Helper()
	plan, err := Compile(transformConfig)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// transformFile returns one formatted output batch per line, or else the error.
func transformFile(t *testing.T, s *Transformer, file File, batches ...*batch.Batch) string {
	t.Helper()
	s.Begin(&file)
	var shown []string
	for _, in := range batches {
		before := formatBatch(in)
		out, filtered, err := s.Apply(in)
		if err != nil {
			return "error: " + err.Error()
		}
		if in.Rows+len(in.Rejects) != out.Rows+filtered+len(out.Rejects) || filtered < 0 || formatBatch(in) != before {
			t.Errorf("%s became %s, with %d filtered", before, formatBatch(out), filtered)
		}
		shown = append(shown, formatBatch(out))
	}
	if _, err := s.End(); err != nil {
		return "error: " + err.Error()
	}
	return strings.Join(shown, "\n")
}

func assertOutput(t *testing.T, name, actual, expected string) {
	t.Helper()
	part, fails := strings.CutPrefix(expected, "error: ")
	if actual != expected && (!fails || !strings.HasPrefix(actual, "error: ") || !strings.Contains(actual, part)) {
		t.Errorf("%s:\n  actual %s\nexpected %s", name, actual, expected)
	}
}
