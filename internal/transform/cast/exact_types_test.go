package cast

import (
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/batch/batchtest"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestConvert_NarrowNumbers(t *testing.T) {
	assertConversions(t, "int8", Syntax{}, "-128", "-128", "127", "127", "128", "!out of range", "-129", "!out of range", "1e2", "100")
	assertConversions(t, "uint32", Syntax{}, "4294967295", "4294967295", "4294967296", "!out of range", "-1", "!out of range", "-0", "0")
	assertConversions(t, "uint64", Syntax{}, "18446744073709551615", "18446744073709551615", "18446744073709551616", "!out of range", "-9223372036854775807", "!out of range")
	// The float64 nearest to 1.000000059604644776 is halfway between two float32 values.
	assertConversions(t, "float32", Syntax{}, "0.1", "0.1", "0.123456789", "0.12345679", "1.000000059604644776", "1.0000001", "1e39", "!out of range", "1e-46", "!out of range")
	assertConversions(t, "float32", Syntax{Strict: true}, "0.1", "0.1", "0.100000001", "0.1", "-0.0", "-0.0", "0.123456789", "!lose a digit", "16777217", "!lose", "100000000000", "!lose", "NaN", "NaN")
}

func TestConvert_TimesAndDurations(t *testing.T) {
	assertConversions(t, "timestamp_ms", Syntax{}, "1969-12-31 23:59:59.5", "1969-12-31T23:59:59.5Z", "2024-01-02 03:04:05.1234", "!rounded", "12024-01-02", "!")
	assertConversions(t, "date", Syntax{IsOwnText: true}, "12024-01-02", "12024-01-02", "-0001-02-03", "-0001-02-03", "0000-02-30", "!calendar")
	assertConversions(t, "time_ms", Syntax{}, "15:04", "15:04:00", "15:04:05.123", "15:04:05.123", "3:04 PM", "15:04:00", "23:59:59.999", "23:59:59.999",
		"24:00:00", "!23:59:59", "12:60", "!23:59:59", "15:04:05.1234", "!finer unit", "15:04Z", "!", "15", "!")
	assertConversions(t, "duration_ms", Syntax{}, "PT90S", "PT90S", "-PT0.5S", "-PT0.5S", "P1DT1H1M1.5S", "PT90061.5S", "P2D", "PT172800S", "100:00:01.25", "PT360001.25S",
		"1500", "PT1.5S", "P1M", "!", "PT", "!", "P", "!", "PT1.5H", "!", "PT1S1M", "!", "1:60:00", "!", "1:30", "!", "PT0.0001S", "!rounded", "PT99999999999999999999S", "!out of range")
	assertConversions(t, "duration_ns", Syntax{Strict: true}, "1500", "!", "-PT9223372036.854775808S", "-PT9223372036.854775808S", "PT9223372036.854775808S", "!out of range")
}

func TestConvert_UUIDBinaryAndNull(t *testing.T) {
	assertConversions(t, "uuid", Syntax{}, "123E4567-E89B-12D3-A456-426614174000", "123e4567-e89b-12d3-a456-426614174000", "123e4567", "!")
	assertConversions(t, "binary(2)", Syntax{}, "aGk=", "aGk=", "aA==", "!number of bytes", "", "null")
	assertConversions(t, "null", Syntax{}, "", "null", "0", "!")
}

func TestConvert_JSONTextToNested(t *testing.T) {
	assertConversions(t, "list<float>", Syntax{DecimalComma: true}, `[1.5, "2,5", "NaN", null]`, `[1.5,2.5,"NaN",null]`, "[]", "[]", "null", "null", " ", "null",
		`[1,"x"]`, `!"x" at [1] is not of type float`, "[1", "!", "[1] 2", "!", "[1}", "!", "{}", "!", "5", "!")
	assertConversions(t, "list<string>", Syntax{}, `["", " a", 1, {"b": 2}]`, `[""," a","1","{\"b\": 2}"]`, `["\ud800"]`, "!surrogate")
	assertConversions(t, "list<json>", Syntax{}, "[\"\\u0041\",[1,\n2]]", `["\u0041",[1,2]]`)
	assertConversions(t, "struct<order_id:int,e:int,E:int>", Syntax{}, `{"E":1,"OrderId":2,"other":null}`, `{"order_id":2,"e":null,"E":1}`,
		`{"other":1}`, `!the type lacks, "other"`, `{"e":1,"e":2}`, "!two values")
	assertConversions(t, "map<int,list<date>>", Syntax{}, `{"1":["2024-01-02"],"1":null}`, `{"1":["2024-01-02"],"1":null}`,
		`{"1":[],"x":[]}`, `!"x" at [1].key`, `{"":[]}`, "!blank key", `{"7":[null,"y"]}`, `!"y" at ["7"][1]`)
}

func TestConvert_NestedReportsOnlyInvalidRows(t *testing.T) {
	to := mustParseType(t, "struct<a:list<int8>,b:map<string,int8>>")
	caster := New(schema.Type{}, to, Syntax{})
	out, invalid := caster.Convert(newColumn(`{"b":{"secret":300}}`, `{"a":[1]}`, `{"a":[2,300,300]}`, `{"secret":300}`, "", `{"a":[3]}`))
	if actual := strings.Join(batchtest.FormatRows(&out, to), "|"); !slices.Equal(invalid, []int32{0, 2, 3}) || actual != `null|{"a":[1],"b":null}|null|null|null|{"a":[3],"b":null}` {
		t.Fatalf("actual rows %s, invalid %v", actual, invalid)
	}
	if reason := caster.Explain(2); !strings.Contains(reason, `"300" at a[1] is out of range`) {
		t.Errorf("actual reason: %s", reason)
	}
	for _, row := range invalid {
		if reason := caster.ExplainRedacted(int(row)); strings.Contains(reason, "secret") || strings.Contains(reason, "300") {
			t.Errorf("the redacted reason quotes input: %s", reason)
		}
	}
}

func TestConvert_BetweenExactTypes(t *testing.T) {
	for _, test := range []struct {
		from, text, to, expected string
		isWidening               bool
	}{
		{"float32", "0.1", "float", "0.1", false},
		{"float32", "0.1", "float", "0.10000000149011612", true},
		{"int", "1152921504606846976", "float", "1.152921504606847e+18", true},
		{"int", "9007199254740993", "float", `!"9007199254740993" would lose`, true},
		{"decimal(30,0)", "-36893488147419103232", "float", "-3.6893488147419103e+19", true},
		{"uint64", "18446744073709551615", "decimal(22,2)", "18446744073709551615.00", true},
		{"decimal(38,0)", "1e37", "decimal(38,1)", "!out of range", true},
		{"timestamp", "2263-01-01", "timestamp_ns", "!out of range", true},
		{"date", "1969-12-31", "timestamp_ntz_ms", "1969-12-31T00:00:00", true},
		{"struct<a:int8>", `{"a":1}`, "struct<b:uuid,A:float>", `{"b":null,"A":1.0}`, true},
		{"null", "", "list<int>", "null", true},
		{"uint64", "18446744073709551615", "int", "!out of range", false},
		{"int", "16777217", "float32", "!lose", false},
		{"duration_ms", "PT1.5S", "int", "1500", false},
		{"duration_ms", "PT1.5S", "duration_s", "!rounded", false},
		{"int", "90", "duration_s", "PT90S", false},
		{"binary", "", "binary(2)", "!number of bytes", false},
		{"binary", "", "int", "!", false},
		{"binary(2)", "aGk=", "binary", "aGk=", false},
		{"binary", "AAAAAAAAAAAAAAAAAAAAAQ==", "uuid", "00000000-0000-0000-0000-000000000001", false},
		{"float", "NaN", "json", `"NaN"`, false},
		{"time", "01:02", "json", `"01:02:00"`, false},
		{"list<date>", `["2024-01-02"]`, "string", `["2024-01-02"]`, false},
		{"json", `{"a":[1]}`, "struct<a:list<int>>", `{"a":[1]}`, false},
		{"struct<a:int,b:int>", `{"a":1}`, "struct<a:string>", `{"a":"1"}`, false},
		{"struct<a:int,b:int>", `{"b":1}`, "struct<a:string>", `!the type lacks, "b"`, false},
		{"map<string,int>", `{"a":1}`, "struct<a:int>", `{"a":1}`, false},
		{"list<int>", `[1,300]`, "list<int8>", `!"300" at [1]`, false},
	} {
		from := mustParseType(t, test.from)
		typed, _ := New(schema.Type{}, from, Syntax{}).Convert(NewTextColumn(test.text))
		if actual := convertFirstRow(New(from, mustParseType(t, test.to), Syntax{Widening: test.isWidening}), &typed); !matchesResult(actual, test.expected) {
			t.Errorf("%+v: actual %s", test, actual)
		}
	}
}

func TestConvert_ValidatesTimes(t *testing.T) {
	times := batch.Column{Ints: []int64{90_000_000, 86_399_999, 86_400_000}}
	lists := batch.Column{Spans: []batch.Span{{Start: 0, Len: 2}, {Start: 1, Len: 1}, {Start: 1, Len: 2}}, Children: []batch.Column{times}}
	for _, test := range []struct {
		from, to string
		column   *batch.Column
	}{{"time_ms", "time_ms", &times}, {"time_ms", "time_ns", &times}, {"time_ms", "time", &times}, {"list<time_ms>", "list<time_ms>", &lists}} {
		from := mustParseType(t, test.from)
		caster := New(from, mustParseType(t, test.to), Syntax{})
		if _, invalid := caster.Convert(test.column); !NeedsValidation(from) || !slices.Equal(invalid, []int32{0, 2}) || !strings.Contains(caster.Explain(0), `"25:00:00"`) {
			t.Errorf("%s to %s: actual invalid rows %v, reason %s", test.from, test.to, invalid, caster.Explain(0))
		}
	}
}

func TestFindWiderType(t *testing.T) {
	for _, test := range []struct{ to, values, zone, expected string }{
		{"int", "1|2.5", "", "float"},
		{"int", "1|1.500", "", ""},
		{"int", "2.5|9007199254740993", "", ""},
		{"int", "2.5|x", "", ""},
		{"int", "007", "", ""},
		{"int8", "300", "", "int"},
		{"uint64", "-1", "", "decimal(20,0)"},
		{"float32", "0.123456789", "", "float"},
		{"decimal(4,2)", "1234.5|0.125", "", "decimal(7,3)"},
		{"decimal(4,2)", "1.505", "", ""},
		{"date", "2024-01-02 03:04", "", "timestamp"},
		{"date", "2024-01-02 03:04", "+09:00", ""},
		{"timestamp_ntz_ms", "2024-01-02 03:04:05.1234", "", "timestamp_ntz"},
		{"timestamp", "2024-01-02 03:04:05.1234567", "+09:00", "timestamp_ns"},
		{"duration_s", "PT0.5S", "", "duration_ms"},
		{"bool", "2", "", ""},
		{"null", "x", "", "string"},
		{"list<struct<a:int>>", `[{"a":1.5,"b":"2024-01-02"}]|[{"c":[1],"d":null}]`, "", "list<struct<a:float,b:date,c:json>>"},
		{"struct<a:int>", `{"a":"x","b":1}`, "", ""},
	} {
		syntax := newZoneSyntax(t, test.zone)
		syntax.Strict = true
		wider, ok := New(schema.Type{}, mustParseType(t, test.to), syntax).FindWiderType(newColumn(strings.Split(test.values, "|")...))
		if ok != (test.expected != "") || ok && wider.String() != test.expected {
			t.Errorf("%+v: actual %s, %v", test, wider, ok)
		}
	}
}

func TestConvert_RefusesValueThatExpandsPastLimit(t *testing.T) {
	text := "[" + strings.Repeat("{},", maxFieldsPerValue/4) + "{}]"
	caster := New(schema.Type{}, mustParseType(t, "list<struct<a:int,b:int,c:int,d:int>>"), Syntax{})
	if _, invalid := caster.Convert(NewTextColumn(text)); len(invalid) != 1 || !strings.Contains(caster.Explain(0), "limit") {
		t.Errorf("invalid rows = %v, expected the only row", invalid)
	}
}
