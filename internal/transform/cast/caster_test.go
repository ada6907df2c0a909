package cast

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

func mustParseType(t testing.TB, name string) schema.Type {
	t.Helper()
	parsed, err := schema.ParseType(name)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func newColumn(values ...string) *batch.Column {
	var column batch.Column
	for _, value := range values {
		column.AppendBytes([]byte(value))
	}
	return &column
}

// convertFirstRow returns the first converted row as text, "null", or "!" and the reason
// why it is invalid.
func convertFirstRow(c *Caster, in *batch.Column) string {
	out, invalid := c.Convert(in)
	switch {
	case len(invalid) > 0 && invalid[0] == 0:
		return "!" + c.Explain(0)
	case out.IsNull(0):
		return "null"
	default:
		return string(out.AppendText(nil, c.to, 0))
	}
}

func matchesResult(actual, expected string) bool {
	if part, isError := strings.CutPrefix(expected, "!"); isError {
		return strings.HasPrefix(actual, "!") && strings.Contains(actual, part)
	}
	return actual == expected
}

// assertConversions takes pairs of input text and expected convertFirstRow result.
func assertConversions(t *testing.T, to string, syntax Syntax, pairs ...string) {
	t.Helper()
	c := New(schema.Type{}, mustParseType(t, to), syntax)
	for i := 0; i < len(pairs); i += 2 {
		if actual := convertFirstRow(c, NewTextColumn(pairs[i])); !matchesResult(actual, pairs[i+1]) {
			t.Errorf("%q as %s: actual %s, expected %s", pairs[i], to, actual, pairs[i+1])
		}
	}
}

func newZoneSyntax(t testing.TB, name string) Syntax {
	t.Helper()
	zone, err := ParseZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return Syntax{Zone: zone}
}

func newLayoutSyntax(t testing.TB, layout string) Syntax {
	t.Helper()
	checked, err := CheckLayout(layout)
	if err != nil {
		t.Fatal(err)
	}
	return Syntax{Layout: checked}
}

func TestConvert_Numbers(t *testing.T) {
	assertConversions(t, "int", Syntax{},
		"0", "0", "-0", "0", " 42\t", "42", "\u00a07", "7", "+7", "7", "\u22125", "-5", "007", "7", "", "null", "  ", "null",
		"12.0", "12", "1e3", "1000", "1.5E+1", "15", "-9223372036854775808", "-9223372036854775808",
		"9223372036854775808", "!out of range", "1e999999999999", "!out of range", "0e999999999999", "0", "1.5", "!rounded",
		"1,234", "!--thousands ,", "1.234", "!--decimal-comma --thousands .", "1.000", "!--thousands none",
		"NA", "!--null-values", "-", "!", ".", "!", "1e", "!", "0x10", "!", "1_000", "!", "1 2", "!")
	assertConversions(t, "int", Syntax{Thousands: config.None}, "1.000", "1")
	assertConversions(t, "int", Syntax{Thousands: ','}, "1,234,567", "1234567", "12,34,567", "1234567", "1,5", "!", "1,2345", "!", ",123", "!", "0,123", "!", "1234,567", "!")
	assertConversions(t, "int", Syntax{Strict: true}, "0870", "!--types", "+15550100", "!--types", "0", "0")
	assertConversions(t, "float", Syntax{},
		"-73.970123", "-73.970123", ".5", "0.5", "5.", "5.0", "-0.0", "-0.0", "1e-7", "1e-07", "0.30000000000000004", "0.30000000000000004",
		"nan", "NaN", "-Infinity", "-Inf", "1e999", "!out of range", "1e-999", "!out of range", "1.2.3", "!",
		"1,5", "!use --decimal-comma", "1,500", "!--decimal-comma or --thousands ,", "1 500,5", "!--decimal-comma --thousands space")
	assertConversions(t, "float", Syntax{DecimalComma: true, Thousands: ' '}, "1\u202f234,5", "1234.5", "-0,25", "-0.25", "1.5", "!neither")
	assertConversions(t, "float", Syntax{Strict: true}, "12345678901234567890", "!", "9007199254740993", "!", "01.5", "!", "+1.5", "1.5")
	assertConversions(t, "decimal(5,2)", Syntax{}, "1.1", "1.10", "-999.99", "-999.99", "1.100", "1.10", "1.005", "!rounded", "1000", "!out of range", "5e-2", "0.05")
	assertConversions(t, "decimal(38,2)", Syntax{}, "-123456789012345678901234567890123456.78", "-123456789012345678901234567890123456.78", "1e36", "!out of range")
	assertConversions(t, "bool", Syntax{}, "TRUE", "true", "False", "false", " yes ", "true", "0", "false", "2", "!", "truex", "!")
}

func TestConvert_DatesAndTimestamps(t *testing.T) {
	for _, literal := range []string{
		"2024-01-02", "2024/1/2", "2024.01.02", "20240102", "2 Jan 2024", "02-JAN-2024", "January 2nd, 2024", "Jan. 2, 2024",
		"Tuesday, 2 January 2024", "2024년 1월 2일", "2024年1月2日", "2024. 1. 2.", "2024-01-02 00:00:00", "2024-Jan-02",
	} {
		assertConversions(t, "date", Syntax{}, literal, "2024-01-02")
	}
	assertConversions(t, "date", Syntax{}, "2023-02-29", "!calendar", "1900-02-29", "!calendar", "0000-00-00", "!calendar", "0001-01-01", "0001-01-01",
		"01/02/2024", "!--date-order dmy or --date-order mdy", "13/01/2024", "!use --date-order dmy", "2024-01-02 03:04", "!time of day", "2024-01", "!")
	assertConversions(t, "date", Syntax{DateOrder: "dmy"}, "1.2.2024", "2024-02-01", "01/02/69", "1969-02-01", "2024-01-02", "2024-01-02", "01/13/2024", "!--date-order mdy")
	assertConversions(t, "date", Syntax{DateOrder: "mdy"}, "1/2/24", "2024-01-02", "02-Jan-24", "2024-01-02")
	for _, literal := range []string{
		"2024-01-02 15:04:00", "2024-01-02T15:04:00Z", "2024-01-02T15:04", "2024-01-03T00:04:00+09:00", "2024-01-02 10:04:00 -0500", "2024-01-02 16:04:00+01",
		"20240102T150400Z", "20240102150400", "Jan 2, 2024 3:04 PM", "Tue, 02 Jan 2024 15:04:00 GMT", "2024-01-02 15:04:00.000000000000 UTC",
	} {
		assertConversions(t, "timestamp", Syntax{}, literal, "2024-01-02T15:04:00Z")
	}
	assertConversions(t, "timestamp", Syntax{}, "2024-01-02", "2024-01-02T00:00:00Z", "2024-01-02 12:30 am", "2024-01-02T00:30:00Z",
		"2024-01-02 24:00:00", "!clock", "2024-01-02 03:04:05.1234567", "!timestamp_ns", "2024-01-02 03:04:05 CST", "!", "1700000000", "!--timestamp-layout")
	assertConversions(t, "timestamp_ns", Syntax{}, "2024-01-02 03:04:05.123456789", "2024-01-02T03:04:05.123456789Z", "2263-01-01", "!out of range")
	assertConversions(t, "timestamp_ntz", newZoneSyntax(t, "+09:00"), "2024-01-02 03:04:05", "2024-01-02T03:04:05", "2024-01-02T03:04:05Z", "!has a zone")
	assertConversions(t, "timestamp", newZoneSyntax(t, "Europe/Berlin"), "2024-07-01 12:00:00", "2024-07-01T10:00:00Z", "2024-01-01", "2023-12-31T23:00:00Z",
		"2024-07-01T12:00:00Z", "2024-07-01T12:00:00Z", "2024-03-31 02:30:00", "!never happened", "2024-10-27 02:30:00", "!twice")
}

func TestConvert_Layouts(t *testing.T) {
	assertConversions(t, "timestamp", newLayoutSyntax(t, "%d.%m.%Y %H:%M"), "2.1.2024 3:04", "2024-01-02T03:04:00Z", "2024-01-02 03:04:00", "2024-01-02T03:04:00Z", "31.02.2024 00:00", "!calendar")
	assertConversions(t, "timestamp", newLayoutSyntax(t, "%d/%b/%Y:%T %z"), "10/Oct/2000:13:55:36 -0700", "2000-10-10T20:55:36Z")
	assertConversions(t, "timestamp", newLayoutSyntax(t, "%p %I:%M %y%j"), "PM 01:02 24060", "2024-02-29T13:02:00Z", "PM 13:02 24060", "!", "AM 01:02 23366", "!calendar")
	assertConversions(t, "date", newLayoutSyntax(t, "%Y-%d-%m"), "2024-01-02", "2024-02-01", "2024-01-13", "!calendar")
	assertConversions(t, "timestamp", newLayoutSyntax(t, "unix"), "1700000000.25", "2023-11-14T22:13:20.25Z", "-1", "1969-12-31T23:59:59Z", "1700000000000", "!out of range")
	assertConversions(t, "timestamp", newLayoutSyntax(t, "unix_ms"), "1700000000123", "2023-11-14T22:13:20.123Z")
	for _, layout := range []string{"2006-01-02", "yyyy-MM-dd", "%Y-%Q", "%Y%", "%Y-%M-%d", "%F %I:%M"} {
		if _, err := CheckLayout(layout); err == nil {
			t.Errorf("layout %q was accepted", layout)
		}
	}
	for _, name := range []string{"Mars/Olympus", "Local", "+25:00"} {
		if _, err := ParseZone(name); err == nil {
			t.Errorf("zone %q was accepted", name)
		}
	}
}

func TestConvert_JSON(t *testing.T) {
	assertConversions(t, "json", Syntax{}, `{"a": 1.10}`, `{"a": 1.10}`, "[1,\n2]", "[1,2]", "{", "!", "", "null")
	assertConversions(t, "json", Syntax{FromJSON: true}, `a<"`, `"a<\""`, "12", `"12"`)
	literal := NewTextColumn("1.500")
	literal.Literals = []bool{true}
	if actual := convertFirstRow(New(schema.Type{}, mustParseType(t, "float"), Syntax{DecimalComma: true, Thousands: '.'}), literal); actual != "1.5" {
		t.Errorf("a JSON number was read by the settings for text: %s", actual)
	}
}

func TestConvert_TypedSource(t *testing.T) {
	for _, c := range []struct{ from, text, to, expected string }{
		{"int", "12", "string", "12"},
		{"int", "12", "float", "12.0"},
		{"int", "9007199254740993", "float", "!"},
		{"int", "12", "decimal(4,2)", "12.00"},
		{"int", "123", "decimal(4,2)", "!out of range"},
		{"float", "3", "int", "3"},
		{"float", "3.5", "int", "!rounded"},
		{"float", "nan", "int", "!"},
		{"decimal(6,3)", "1", "int", "1"},
		{"decimal(6,3)", "1.25", "decimal(30,2)", "1.25"},
		{"date", "2024-01-02", "timestamp", "2024-01-02T00:00:00Z"},
		{"date", "2024-01-02", "int", "!"},
		{"date", "2024-01-02", "json", `"2024-01-02"`},
		{"timestamp", "2024-01-02 03:04", "date", "!time of day"},
		{"timestamp_ns", "2024-01-02 03:04:05.000000001", "timestamp", "!rounded"},
		{"binary", "aGk=", "string", "hi"},
		{"binary", "/w==", "string", "!UTF-8"},
		{"int", "", "string", "null"},
	} {
		from := mustParseType(t, c.from)
		typed, _ := New(schema.Type{}, from, Syntax{}).Convert(NewTextColumn(c.text))
		if actual := convertFirstRow(New(from, mustParseType(t, c.to), Syntax{DecimalComma: true}), &typed); !matchesResult(actual, c.expected) {
			t.Errorf("%s %s as %s: actual %s, expected %s", c.from, c.text, c.to, actual, c.expected)
		}
	}
}

func TestTypeInferrer_Text(t *testing.T) {
	for values, expected := range map[string]string{
		"1|-2||30": "int", "1|2.5": "float", "1.0|2.0": "float", "1.5|NaN|1e-05": "float", "true|FALSE": "bool",
		"2024-01-02": "date", "2024-01-02|2024-01-02 00:00:00": "timestamp", "2024-01-02 03:04:05.123456789": "timestamp_ns", "20240102": "int",
		"1|0870": "string", "+1 555": "string", "+15550100": "string", "12345678901234567890": "string", "1.5|9007199254740993": "string",
		"0.12345678901234567891": "string", "|| ": "string", "01/02/2024|13/02/2024": "string", "12E3": "string", "Nan|Inf": "string",
		"y|n": "string", "1,5": "string", "1.2.24": "string", "1|x": "string", "[1]": "string",
	} {
		var inferrer TypeInferrer
		var inferred InferredType
		for value := range strings.SplitSeq(values, "|") {
			inferrer.Add(&inferred, NewTextColumn(value), Syntax{})
		}
		if actual := inferred.Type().String(); actual != expected {
			t.Errorf("%s: actual %s, expected %s", values, actual, expected)
		}
	}
}

func TestTypeInferrer_JSON(t *testing.T) {
	for _, c := range []struct {
		text     string
		literal  bool
		expected string
	}{
		{"12", true, "int"}, {"1e5", true, "float"}, {"true", true, "bool"}, {`{"a":1}`, true, "json"}, {"12345678901234567890", true, "string"},
		{"12", false, "string"}, {"true", false, "string"}, {"2024-01-02", false, "date"},
	} {
		column := NewTextColumn(c.text)
		column.Literals = []bool{c.literal}
		var inferred InferredType
		if new(TypeInferrer).Add(&inferred, column, Syntax{FromJSON: true}); inferred.Type().String() != c.expected {
			t.Errorf("%+v: actual %s", c, inferred.Type())
		}
	}
}

func TestConvert_AccountingAndFullWidthNumbers(t *testing.T) {
	assertConversions(t, "decimal(6,2)", Syntax{}, "(19.99)", "-19.99", "19.99-", "-19.99", "１２．５", "12.50",
		"(-1)", "!not of type", "-1-", "!not of type", "()", "!not of type", "$5", "!unit", "5 kg", "!unit")
	assertConversions(t, "int", Syntax{Strict: true}, "(7)", "!not of type")
	assertConversions(t, "date", Syntax{}, "45293", "!spreadsheet")
}

func TestTypeInferrer_WarningNamesMissingSetting(t *testing.T) {
	for _, c := range []struct {
		values            string
		syntax            Syntax
		expected, warning string
	}{
		{"12 1.500 -7", Syntax{}, "string", "3 digits after a point need --thousands none"},
		{"12 1.500 -7", Syntax{Thousands: config.None}, "float", ""},
		{"12 1.500 -7", Syntax{DecimalComma: true, Thousands: '.'}, "int", ""},
		{"1.500 0.250", Syntax{}, "float", ""},
		{"1.500 2.5", Syntax{}, "float", ""},
		{"3 1234,50", Syntax{}, "string", "its values need --decimal-comma"},
		{"31/01/2024", Syntax{}, "string", "--date-order dmy"},
		{"007 012", Syntax{}, "string", ""},
		{"Al Bo", Syntax{}, "string", ""},
	} {
		var inferred InferredType
		new(TypeInferrer).Add(&inferred, newColumn(strings.Fields(c.values)...), c.syntax)
		if warning := inferred.Warning(); inferred.Type().String() != c.expected || !strings.Contains(warning, c.warning) || c.warning == "" && warning != "" ||
			slices.ContainsFunc(strings.Fields(c.values)[1:], func(value string) bool { return strings.Contains(warning, value) }) {
			t.Errorf("%s: actual %s and %q, expected %s and %q", c.values, inferred.Type(), warning, c.expected, c.warning)
		}
	}
}
