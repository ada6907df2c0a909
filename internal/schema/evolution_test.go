package schema

import (
	"slices"
	"strings"
	"testing"
)

func parseType(t *testing.T, text string) Type {
	t.Helper()
	parsed, err := ParseType(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestParseType_Nested(t *testing.T) {
	parsed := parseType(t, ` MAP< string , array<Struct<"a:b": decimal(10, 2), Unit Price:binary(3)>> > `)
	const expected = `map<string,list<struct<"a:b":decimal(10,2),Unit Price:binary(3)>>>`
	if parsed.String() != expected || parseType(t, expected) != parsed {
		t.Errorf("actual %s, expected %s", parsed, expected)
	}
	for _, text := range []string{"list<int", "list<int,int>", "map<int>", "struct<int>", "struct<a:int,a:int>", "list<int>x", strings.Repeat("list<", 200)} {
		if parsed, err := ParseType(text); err == nil {
			t.Errorf("%q was read as %s", text, parsed)
		}
	}
}

func TestWiden(t *testing.T) {
	for _, test := range [][3]string{
		{"int8", "uint8", "int16"}, {"uint32", "int8", "int"}, {"uint64", "int8", "decimal(20,0)"}, {"uint8", "uint64", "uint64"},
		{"int8", "float32", "float"}, {"decimal(4,1)", "decimal(5,3)", "decimal(6,3)"}, {"duration_s", "duration", "duration"},
		{"null", "list<int>", "list<int>"}, {"date", "timestamp_ntz", "timestamp_ntz"}, {"struct<a:int8>", "struct<A:bool,a:int>", "struct<a:int,A:bool>"},
		{"int", "string", ""}, {"timestamp", "timestamp_ntz", ""}, {"date", "timestamp", ""}, {"decimal(4,1)", "float", ""}, {"list<int>", "list<string>", ""},
	} {
		if wider, ok := Widen(parseType(t, test[0]), parseType(t, test[1])); ok != (test[2] != "") || ok && wider.String() != test[2] {
			t.Errorf("Widen(%s, %s) = %s, %v, expected %q", test[0], test[1], wider, ok, test[2])
		}
	}
}

func TestWiden_IndependentOfOrder(t *testing.T) {
	types := []Type{parseType(t, "decimal(3,0)"), parseType(t, "decimal(2,1)"), parseType(t, "decimal(38,30)"), parseType(t, "binary(2)")}
	for _, named := range namedTypes {
		types = append(types, named.Type)
	}
	widenAll := func(a, b, c Type) (Type, bool) {
		if wider, ok := Widen(a, b); ok {
			return Widen(wider, c)
		}
		return Type{}, false
	}
	for _, a := range types {
		for _, b := range types {
			for _, c := range types {
				first, firstOK := widenAll(a, b, c)
				if second, secondOK := widenAll(c, b, a); firstOK && secondOK && first != second {
					t.Errorf("%s, %s and %s give %s, and in reverse %s", a, b, c, first, second)
				}
			}
		}
	}
}

func TestAreSimilar(t *testing.T) {
	for expected, pairs := range map[bool][][2]string{
		true:  {{"Order ID", "order_id"}, {"OrderId", "order-id"}, {"ORDERID", "order_id"}, {"HTTPStatus", "http status"}, {"line1", "Line 1"}, {"Größe", "GRÖSSE"}, {"pm2.5", "PM2_5"}},
		false: {{"x1_1", "x11"}, {"_id", "id"}, {"t-1", "t1"}, {"price ($)", "price (€)"}, {"users_id", "user_sid"}, {"A-", "A"}},
	} {
		for _, pair := range pairs {
			if AreSimilar(pair[0], pair[1]) != expected {
				t.Errorf("AreSimilar(%q, %q) = %v", pair[0], pair[1], !expected)
			}
		}
	}
}

func TestNameIndex_MatchesOnlyUnambiguousNames(t *testing.T) {
	index := NewNameIndex([]Field{{Name: "e"}, {Name: "E"}, {Name: "a_b"}, {Name: "aB"}, {Name: "c_d"}})
	if actual := index.Match([]string{"E", "A B", "C D", "c-d"}); !slices.Equal(actual, []int{1, -1, -1, -1}) {
		t.Errorf("actual %v", actual)
	}
}

func TestCheckLimits(t *testing.T) {
	s := New([]Field{{Name: "a"}}, nil)
	if s.CheckLimits([]Column{{Name: "b"}}, 2) != nil || s.CheckLimits([]Column{{Name: "b"}}, 1) == nil || s.CheckLimits([]Column{{Name: strings.Repeat("n", MaxTotalNameBytes)}}, 2) == nil {
		t.Error("the limits of the column count and of the name bytes are not exact")
	}
}
