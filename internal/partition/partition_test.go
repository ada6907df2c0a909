package partition

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

const null = "<null>"

// newKeyBatch returns a batch with a column k of the given type and a text column v.
func newKeyBatch(t testing.TB, columnType string, values ...string) *batch.Batch {
	t.Helper()
	to, err := schema.ParseType(columnType)
	if err != nil {
		t.Fatal(err)
	}
	var text batch.Column
	for _, value := range values {
		text.AppendBytes([]byte(strings.TrimPrefix(value, null)))
		text.Nulls = append(text.Nulls, value == null)
	}
	typed, _ := cast.New(schema.Type{}, to, cast.Syntax{}).Convert(&text)
	return &batch.Batch{Fields: []schema.Field{{Name: "k", Type: to}, {Name: "v"}}, Columns: []batch.Column{typed, text}, Rows: len(values)}
}

func splitPaths(b *batch.Batch, specs ...string) (*Scheme, []string, error) {
	scheme, err := Parse(specs)
	if err != nil {
		return nil, nil, err
	}
	splitter, err := scheme.NewSplitter(b.Fields)
	if err != nil {
		return nil, nil, err
	}
	groups, err := splitter.Split(b)
	var paths []string
	for _, group := range groups {
		paths = append(paths, splitter.Path(group))
	}
	return scheme, paths, err
}

func formatCell(b *batch.Batch, column, row int) string {
	if b.Columns[column].IsNull(row) {
		return null
	}
	return fmt.Sprint(string(b.Columns[column].AppendText(nil, b.Fields[column].Type, row)), b.Columns[column].IsLiteral(row))
}

func TestSplit_PartitionPaths(t *testing.T) {
	for _, c := range []struct{ specs, columnType, value, expected string }{
		{"K", "string", "New York", "k=New%20York"},
		{"k", "string", "../a=b%", "k=%2E%2E%2Fa%3Db%25"},
		{"k", "string", "서울", "k=서울"},
		{"k", "string", "a.csv", "k=a%2Ecsv"},
		{"k", "string", "", "k="},
		{"k", "string", null, "k=" + nullValue},
		{"k", "string", nullValue, "k=%5F" + nullValue[1:]},
		{"k", "string", "NULL", "k=%4EULL"},
		{"k", "float", "-1.5", "k=-1.5"},
		{"k", "int", null, "k=" + nullValue},
		{"day(k)", "timestamp", "1969-12-31T23:59:59.5Z", "k_day=1969-12-31"},
		{"day(k)", "string", "2024-01-02T01:00:00+09:00", "k_day=2024-01-01"},
		{"day(k)", "string", "2024-01-02T23:59:59.999999999Z", "k_day=2024-01-02"},
		{"day(k)", "string", "", "k_day=" + nullValue},
		{"YEAR( k ),month(k),v", "date", "2024-01-02", "k_year=2024/k_month=2024-01/v=2024-01-02"},
		{"", "string", "x", ""},
	} {
		specs := strings.FieldsFunc(c.specs, func(c rune) bool { return c == ',' })
		if _, paths, err := splitPaths(newKeyBatch(t, c.columnType, c.value), specs...); err != nil || paths[0] != c.expected {
			t.Errorf("%+v: actual %q, %v", c, paths, err)
		}
	}
	_, days, _ := splitPaths(newKeyBatch(t, "timestamp_ns", "1970-01-01", "1969-12-31 23:59", "1969-12-31", "1969-12-30 23:59", null), "day(k)")
	if expected := []string{"k_day=1970-01-01", "k_day=1969-12-31", "k_day=1969-12-31", "k_day=1969-12-30", "k_day=" + nullValue}; !slices.Equal(days, expected) {
		t.Errorf("actual %q", days)
	}
}

func TestSplit_InvalidKeysAndValues(t *testing.T) {
	for _, c := range []struct{ specs, columnType, value, expected string }{
		{"day()", "string", "", "names no column"},
		{"k,K", "string", "", "twice"},
		{"kk", "string", "", `did you mean "k"`},
		{"hour(k)", "string", "", "day(), month() or year()"},
		{"k,v", "string", "", "every column"},
		{"k", "json", "1", "of type json"},
		{"day(k)", "int", "1", "k:timestamp"},
		{"day(k)", "string", "soon", `"soon" is not an ISO date`},
		{"k", "string", strings.Repeat("/", 90), "longer than 255 bytes"},
	} {
		if _, _, err := splitPaths(newKeyBatch(t, c.columnType, c.value), strings.Split(c.specs, ",")...); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%+v: actual %v", c, err)
		}
	}
	scheme, _ := Parse([]string{"k"})
	for _, partitionPath := range []string{"", "k", "j=1", "k=1/k=2", "k=%zz", "k=x"} {
		if _, err := scheme.NewRestorer(newKeyBatch(t, "int").Fields, partitionPath); err == nil {
			t.Errorf("NewRestorer accepted the invalid path %q", partitionPath)
		}
	}
}

func TestSplit_MaxValues(t *testing.T) {
	values := make([]string, MaxValues+1)
	for i := range values {
		values[i] = string((&batch.Column{Ints: []int64{int64(i)}}).AppendText(nil, schema.Type{Kind: schema.Date}, 0))
	}
	if _, paths, err := splitPaths(newKeyBatch(t, "string", slices.Repeat(values[1:], 2)...), "k"); err != nil || paths[2*MaxValues-1] != "k="+values[MaxValues] {
		t.Errorf("at the limit: %v", err)
	}
	if _, _, err := splitPaths(newKeyBatch(t, "date", values...), "month(k)"); err != nil {
		t.Errorf("with a coarser key: %v", err)
	}
	if _, _, err := splitPaths(newKeyBatch(t, "date", values...), "day(k)"); !errors.Is(err, ErrTooManyValues) {
		t.Errorf("past the limit: %v", err)
	}
	pairs := newKeyBatch(t, "date", values...)
	for row := range pairs.Rows {
		pairs.Columns[1].Spans[row] = pairs.Columns[1].Spans[row%40]
	}
	if _, _, err := splitPaths(pairs, "month(k)", "v"); !errors.Is(err, ErrTooManyValues) {
		t.Errorf("past the limit with two keys: %v", err)
	}
}

// checkRoundTrip asserts that the partition paths are safe, and that the keys can be
// restored from them.
func checkRoundTrip(t *testing.T, in *batch.Batch) {
	t.Helper()
	scheme, paths, err := splitPaths(in, "k")
	if err != nil {
		t.Fatal(err)
	}
	for row, partitionPath := range paths {
		if !fs.ValidPath(partitionPath) || strings.ContainsAny(partitionPath, "/\\<>:\"|?*\x00\n ") || strings.HasSuffix(partitionPath, ".") || path.Ext(partitionPath) == ".csv" {
			t.Errorf("%q is not a safe name", partitionPath)
		}
		restorer, err := scheme.NewRestorer(in.Fields, partitionPath)
		if err != nil {
			t.Fatal(err)
		}
		out := restorer.Restore(batch.NewAligner(scheme.StoredFields(in.Fields)).Align(in))
		if !schema.EqualFields(out.Fields, in.Fields) || formatCell(out, 0, in.Rows-1) != formatCell(in, 0, row) || formatCell(out, 1, row) != formatCell(in, 1, row) {
			t.Errorf("%s was restored from %q as %s", formatCell(in, 0, row), partitionPath, formatCell(out, 0, 0))
		}
	}
}

func TestRestore_RoundTripsKeys(t *testing.T) {
	for columnType, values := range map[string][]string{
		"string":        {"", " ", ".", "..", "a/b", `c:\d`, "%2F", "a+b", "null", nullValue, "서울", "a", "a\x00", "fifteen bytes..", "fifteen bytes...", "x.csv"},
		"int":           {"0", "-1", "9223372036854775807"},
		"float":         {"0", "-0", "1e300", "nan"},
		"bool":          {"true", "false"},
		"decimal(9,3)":  {"1", "-0.5"},
		"decimal(30,2)": {"1", "-0.5"},
		"date":          {"1970-01-01", "2024-02-29"},
		"timestamp":     {"2024-01-02 03:04:05.5"},
		"timestamp_ntz": {"2024-01-02 03:04:05"},
	} {
		checkRoundTrip(t, newKeyBatch(t, columnType, append(values, null)...))
	}
}

func FuzzPartitionPath(f *testing.F) {
	f.Add("../a", "..%2Fa")
	f.Fuzz(func(t *testing.T, a, b string) {
		if len(a) < 80 && len(b) < 80 {
			a, b = strings.ToValidUTF8(a, ""), strings.ToValidUTF8(b, "")
			checkRoundTrip(t, newKeyBatch(t, "string", a, b, null, a))
		}
	})
}
