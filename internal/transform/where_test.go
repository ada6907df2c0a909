package transform

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
)

// filterRows returns one character per row: + if kept, - if filtered, ! if rejected.
func filterRows(filter string, options *config.ReadOptions, in *batch.Batch) string {
	plan, err := Compile(config.TransformConfig{Where: filter})
	if err != nil {
		return "error: " + err.Error()
	}
	s := plan.NewTransformer()
	s.Begin(&File{ReadOptions: options})
	out, _, err := s.Apply(in)
	if err != nil {
		return "error: " + err.Error()
	}
	marks := []byte(strings.Repeat("-", in.Rows))
	for row := range out.Rows {
		marks[out.Origin.Line(row)-2] = '+'
	}
	for _, reject := range out.Rejects {
		marks[reject.Line-2] = '!'
	}
	return string(marks)
}

func assertFilterResults(t *testing.T, in *batch.Batch, cases map[string]string) {
	t.Helper()
	for filter, expected := range cases {
		assertOutput(t, filter, filterRows(filter, nil, in), expected)
	}
}

func TestWhere_TextColumns(t *testing.T) {
	assertFilterResults(t, newBatch("n,City,unit price,도시", "10,Seoul,9,서울", "9,seoul,10,x", "~,~,1,x", "x,,y,x", " 9.0 ,New York City,z,x"), map[string]string{
		`n > 9`: "+--!-", `9 < n`: "+--!-", `n != 9`: "+--!-", `not (n > 9)`: "-+-!+", `n >= -1.5`: "++-!+", `8 < n < 10`: "-+-!+",
		`n == "9"`: "-+---", `n in [9, 11]`: "-+-!+", `n in 9..10`: "++-!+", `n not in [9]`: "+--!-",
		`city == "Seoul"`: "+----", `CITY != 'Seoul'`: "-+-++", `city == ""`: "---+-", `city == "New York City"`: "----+", `city < "T"`: "+--++",
		`city in ["a", "b", "c", "seoul"]`: "-+---", `city not in ["a", "b", "c", "seoul"]`: "+--++", `city in ["Seoul", nil]`: "+-+--",
		`city contains "eou"`: "++---", `city startsWith "S"`: "+----", `city not endsWith "l"`: "---++", `city matches "(?i)^s"`: "++---",
		`city == nil`: "--+--", `city != null`: "++-++", `city IS NOT NULL AND n = 10`: "+--!-", `n is null or n > 9`: "+-+!-",
		`NOT city = "Seoul"`: "-+-++", `city <> "a = b and c"`: "++-++", `city != "" and n > 9`: "+----", `city == "" or n > 9`: "+--+-",
		"`unit price` == '10'": "-+---", `도시 == "서울"`: "+----", "n > `Unit Price`": "+---!",
		`lower(city) == "seoul"`: "++---", `not (len(city) > 5)`: "++-+-", `(city ?? "none") == "none"`: "--+--", `lower(city) == nil`: "--+--",
		`n * 2 > 18`: "+--!-", `n + 1 == 10`: "-+-!+", `n % 2 == 1`: "-+-!+", `abs(-n) in [10]`: "+--!-", `city + "!" == "Seoul!"`: "+----", `(n ?? 0) < 1`: "--+!-",
	})
	assertFilterResults(t, newBatch("id", "9007199254740993", "9007199254740992", "12345678901234567890", "NaN", ""), map[string]string{
		`id == 9007199254740993`: "+--!-", `id > 9007199254740992`: "+-+!-",
	})
	assertFilterResults(t, newBatch("at", "2024-06-01 06:00:00", "1 Jan 2025", "1/2/2025", "2024-06-01"), map[string]string{
		`at > "2024-06-01T05:00"`: "++!-", `at == "2024-06-01"`: "---+",
	})
	assertOutput(t, "thousands", filterRows("n > 1000", &config.ReadOptions{Thousands: ' '}, newBatch("n", "1 001", "999")), "+-")
}

func TestWhere_TypedColumns(t *testing.T) {
	in := newBatch("n:int,x:float,d:decimal(30;2),day:date,at:timestamp,ok:bool,yes",
		"9007199254740993,0.1,0.10,2024-01-02,2024-01-02 03:00,true,TRUE",
		"2,nan,1234567890123456789012.01,2024-01-03,2024-01-03,false,no",
		"~,~,~,~,~,~,maybe")
	assertFilterResults(t, in, map[string]string{
		`n == 9007199254740992`: "---", `n < 2.5`: "-+-", `n == "2"`: "-+-", `n startsWith "9"`: "+--", `x == 0.1`: "+--", `x < 1`: "+--", `x == d`: "+--",
		`d == 0.1`: "+--", `d > "1234567890123456789012"`: "-+-", `d * 10 == 1`: "+--",
		`day > "2024-01-02"`: "-+-", `day in ["2 Jan 2024"]`: "+--", `at >= "2024-01-03"`: "-+-", `at == "2024-01-02T12:00:00+09:00"`: "+--", `day == at`: "-+-",
		`day > date("2024-01-02")`: "-+-", `at - day > duration("1h")`: "+--", `at.Hour() == 3`: "+--", `at + duration("24h") > "2024-01-03 12:00"`: "-+-",
		`ok`: "+--", `!ok`: "-+-", `yes`: "+-!", `yes == false`: "-+!", `ok == yes`: "++-",
		`day > 2024-01-02`: "error: in quotes", `day > 5`: "error: compares date with", `day == "soon"`: `error: "soon" is not of type date`, `n == "two"`: "error: is not",
	})
}

func TestWhere_InvalidExpressions(t *testing.T) {
	assertFilterResults(t, newBatch("a", "1"), map[string]string{
		`a ==`: "error: write it like", `"a" == "1"`: "error: uses no column", `shout(a) == 1`: "error: unknown function shout",
		`a matches "("`: "error: regexp", `a + 1`: "error: not true or false", `len(a)`: "error: bool", `a > null`: "error: == null", `"x" in a`: "error: contains",
	})
}

// The expr virtual machine is the reference for the vectorized predicates.
func TestWhere_VectorizedMatchesVM(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var rows []string
	for range 60 {
		rows = append(rows, pick("1", "2", "10", "2.0", "~", "x", "")+","+pick("1", "2", "10", "~"))
	}
	in := newBatch("a,b:int", rows...)
	var filter func(depth int) string
	filter = func(depth int) string {
		if depth == 0 {
			return pick("A", "B") + pick(" == ", " != ", " < ", " <= ", " > ", " >= ") + pick("2", "1.5", `"2"`, "B")
		}
		return fmt.Sprintf("%s(%s %s %s)", pick("", "!"), filter(depth-1), pick("and", "or"), filter(random.IntN(depth)))
	}
	for range 200 {
		text := filter(random.IntN(3))
		expected := filterRows(strings.NewReplacer("A", "[a][0]", "B", "[b][0]").Replace(text), nil, in)
		if actual := filterRows(text, nil, in); actual != expected || len(actual) != in.Rows {
			t.Fatalf("%s:\n  actual %s\nexpected %s", text, actual, expected)
		}
	}
}

func FuzzWhere(f *testing.F) {
	for _, seed := range []string{"a > 1 and not b is null", "`a` in ['x', 2] or len(a) * b > 2", "a matches 'x' ? b : 1"} {
		f.Add(seed)
	}
	in := newBatch("a,b:int", "1,2", "x,~", "~,3")
	f.Fuzz(func(t *testing.T, filter string) {
		actual := filterRows(filter, nil, in)
		if strings.HasPrefix(actual, "error: ") && !strings.HasPrefix(actual, "error: where: ") {
			t.Fatalf("%q: the message does not name the setting: %s", filter, actual)
		}
	})
}
