package cast

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/test/long"
)

// checkPaths asserts that the fast path matches the parser, whatever follows the value
// in memory, and returns the result.
func checkPaths(t *testing.T, text string, to schema.Type, syntax Syntax) string {
	t.Helper()
	c := New(schema.Type{}, to, syntax)
	expected := convertFirstRow(c, NewTextColumn(" "+text)) // a leading space forces the slow path
	unpadded := []byte(text)
	if actual := convertFirstRow(c, &batch.Column{Data: unpadded[:len(unpadded):len(unpadded)], Spans: NewTextColumn(text).Spans}); actual != expected {
		t.Fatalf("%q at the end of memory as %s: actual %s, expected the parser's result %s", text, to, actual, expected)
	}
	for _, after := range []string{"", "1234567890123456789", ".5", "-01-02 03:04:05Z", "\xff\xff"} {
		if actual := convertFirstRow(c, newColumn(text, after)); actual != expected {
			t.Fatalf("%q before %q as %s: actual %s, expected the parser's result %s", text, after, to, actual, expected)
		}
	}
	return expected
}

var plainNumber = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

// checkNumber compares each numeric type's result with strconv and math/big.
func checkNumber(t *testing.T, text string, decimal schema.Type) {
	t.Helper()
	syntax := Syntax{Thousands: config.None}
	asInt := checkPaths(t, text, schema.Type{Kind: schema.Int}, syntax)
	asFloat := checkPaths(t, text, schema.Type{Kind: schema.Float}, syntax)
	asDecimal := checkPaths(t, text, decimal, syntax)
	if !plainNumber.MatchString(text) {
		return
	}
	exact, _ := new(big.Rat).SetString(text)
	expectedInt, expectedDecimal := "!", "!"
	if exact.IsInt() && exact.Num().IsInt64() {
		expectedInt = exact.Num().String()
	}
	unscaled := new(big.Rat).Mul(exact, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(decimal.Scale)), nil)))
	if unscaled.IsInt() && len(strings.TrimLeft(unscaled.Num().String(), "-")) <= int(decimal.Precision) {
		expectedDecimal = exact.FloatString(int(decimal.Scale))
	}
	if !matchesResult(asInt, expectedInt) || !matchesResult(asDecimal, expectedDecimal) {
		t.Fatalf("%q: actual int %s and %s %s, expected %s and %s", text, asInt, decimal, asDecimal, expectedInt, expectedDecimal)
	}
	expected, err := strconv.ParseFloat(text, 64)
	actual, actualErr := strconv.ParseFloat(asFloat, 64)
	if lost := err != nil || expected == 0 && exact.Sign() != 0; lost != (actualErr != nil) || !lost && math.Float64bits(actual) != math.Float64bits(expected) {
		t.Fatalf("%q: actual float %s, expected %v", text, asFloat, expected)
	}
}

func newDecimalType(precision, scale uint8) schema.Type {
	precision = 1 + precision%schema.MaxDecimal
	return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale % (precision + 1)}
}

func mutateText(random *rand.Rand, text string) string {
	const bytes = "0123456789.-+e:T /,\x00\xb5\xfa"
	if at := random.IntN(len(text) + 1); at < len(text) {
		return text[:at] + bytes[random.IntN(len(bytes)):][:1] + text[at+random.IntN(2):]
	}
	return text[:random.IntN(len(text)+1)]
}

func TestConvert_NumbersMatchStrconvAndBig(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	digits := func() string {
		return fmt.Sprintf("%020d", random.Uint64())[20-random.IntN(1+random.IntN(21)):]
	}
	for range 6000 {
		text := []string{"", "", "-"}[random.IntN(3)] + digits()
		if random.IntN(3) > 0 {
			text += "." + digits()
		}
		if random.IntN(8) == 0 {
			text += "e" + strconv.Itoa(random.IntN(700)>>random.IntN(8)*(1-2*random.IntN(2)))
		}
		if random.IntN(5) == 0 {
			text = mutateText(random, text)
		}
		checkNumber(t, text, newDecimalType(uint8(random.Uint32()), uint8(random.IntN(9))))
		checkPaths(t, strings.ReplaceAll(text, ".", ","), schema.Type{Kind: schema.Float}, Syntax{DecimalComma: true, Strict: true})
	}
}

func TestConvert_LongFloatsRoundCorrectly(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var column batch.Column
	for range 100_000 {
		// Halfway between two floats, and next to that, is where rounding goes wrong.
		halfway := new(big.Float).SetPrec(64).SetMantExp(new(big.Float).SetUint64(1<<53|random.Uint64()>>11|1), random.IntN(64)-56)
		column.AppendBytes([]byte(halfway.Text('f', max(0, 17+random.IntN(3)-len(halfway.Text('f', 0))))))
	}
	out, invalid := New(schema.Type{}, schema.Type{Kind: schema.Float}, Syntax{}).Convert(&column)
	for row, actual := range out.Floats {
		if expected, _ := strconv.ParseFloat(string(column.Bytes(row)), 64); actual != expected || len(invalid) > 0 {
			t.Fatalf("%s: actual %v, expected %v", column.Bytes(row), actual, expected)
		}
	}
}

func TestConvert_TimestampsMatchPackageTime(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	layouts := []string{time.RFC3339Nano, "2006-01-02 15:04:05.000000Z07:00", "2006-01-02 15:04:05.999999999 -0700", "Jan 2, 2006 3:04:05.000000 PM -07:00"}
	for range long.Select(1000, 4000) {
		step := int64(math.Pow10(random.IntN(7)))
		micros := (random.Int64N(12e15) - 4e15) / step * step
		timestamp := time.UnixMicro(micros).In(time.FixedZone("", (random.IntN(3)-1)*random.IntN(14*60)*60))
		text := timestamp.Format(layouts[random.IntN(len(layouts))])
		for _, to := range []schema.Type{{Kind: schema.Timestamp}, {Kind: schema.Timestamp, Unit: schema.Nanos}} {
			if actual, expected := checkPaths(t, text, to, Syntax{}), timestamp.UTC().Format(time.RFC3339Nano); actual != expected {
				t.Fatalf("%q: actual %s, expected %s", text, actual, expected)
			}
		}
		day := timestamp.Format(time.DateOnly)
		if actual := checkPaths(t, day, schema.Type{Kind: schema.Date}, Syntax{}); actual != day {
			t.Fatalf("%q: actual %s", day, actual)
		}
		checkTimestamp(t, mutateText(random, text))
		checkTimestamp(t, mutateText(random, day))
	}
}

func checkTimestamp(t *testing.T, text string) {
	t.Helper()
	checkPaths(t, text, schema.Type{Kind: schema.Timestamp, Naive: true}, Syntax{DateOrder: "mdy"})
	asTimestamp := checkPaths(t, text, schema.Type{Kind: schema.Timestamp}, Syntax{})
	if expected, err := time.Parse(time.RFC3339, text); err == nil && asTimestamp[0] != '!' && asTimestamp != expected.UTC().Format(time.RFC3339Nano) {
		t.Fatalf("%q: actual %s, expected %s", text, asTimestamp, expected)
	}
	asDate := checkPaths(t, text, schema.Type{Kind: schema.Date}, Syntax{})
	if expected, err := time.Parse(time.DateOnly, text); err == nil && expected.Year() > 0 && asDate != text {
		t.Fatalf("%q: actual %s", text, asDate)
	}
}

func TestConvert_LocalTimeNeedsUniqueInstant(t *testing.T) {
	for _, name := range []string{"America/New_York", "Australia/Lord_Howe", "Pacific/Apia"} {
		syntax := newZoneSyntax(t, name)
		instants := map[string][]string{}
		for at := time.Date(2011, 1, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2012 || at.Month() < 3; at = at.Add(30 * time.Minute) {
			wall := at.In(syntax.Zone).Format(time.DateTime)
			instants[wall] = append(instants[wall], at.Format(time.RFC3339))
		}
		c := New(schema.Type{}, schema.Type{Kind: schema.Timestamp}, syntax)
		for at := time.Date(2011, 2, 1, 0, 0, 0, 0, time.UTC); at.Year() < 2012 || at.Month() < 2; at = at.Add(30 * time.Minute) {
			wall, expected := at.Format(time.DateTime), "!"
			if len(instants[wall]) == 1 {
				expected = instants[wall][0]
			}
			if actual := convertFirstRow(c, NewTextColumn(wall)); !matchesResult(actual, expected) {
				t.Fatalf("%s in %s: actual %s, expected %s", wall, name, actual, expected)
			}
		}
	}
}

func FuzzNumber(f *testing.F) {
	for _, seed := range []string{"0", "-73.970123", "1e-400", "9223372036854775807", "1,234.5", " .5"} {
		f.Add(seed, uint8(17), uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, precision, scale uint8) {
		checkNumber(t, text, newDecimalType(precision, scale))
		checkPaths(t, text, schema.Type{Kind: schema.Float}, Syntax{DecimalComma: true, Thousands: '.', Strict: true})
	})
}

func FuzzTimestamp(f *testing.F) {
	for _, seed := range []string{"2024-02-29", "2024-01-02T03:04:05.678+09:00", "Tue, 2 Jan 2024 3:04 pm", "1/2/24", "2024년 1월 2일"} {
		f.Add(seed)
	}
	f.Fuzz(checkTimestamp)
}

func FuzzLayout(f *testing.F) {
	f.Add("%d/%b/%Y:%T %z", "10/Oct/2000:13:55:36 -0700")
	f.Add("unix_ms", "1700000000123.5")
	f.Fuzz(func(t *testing.T, layout, text string) {
		layout, err := CheckLayout(layout)
		if err != nil {
			return
		}
		to := schema.Type{Kind: schema.Timestamp}
		actual := checkPaths(t, text, to, Syntax{Layout: layout})
		if timestamp, err := time.Parse(time.RFC3339, actual); err == nil && timestamp.Year() > 0 && checkPaths(t, actual, to, Syntax{}) != actual {
			t.Fatalf("%s does not read back", actual)
		}
	})
}

func FuzzBoolAndJSON(f *testing.F) {
	f.Add("TRUE")
	f.Add("{\"a\":\n[1]}")
	f.Fuzz(func(t *testing.T, text string) {
		checkPaths(t, text, schema.Type{Kind: schema.Bool}, Syntax{})
		if actual := checkPaths(t, text, schema.Type{Kind: schema.JSON}, Syntax{}); strings.ContainsAny(actual, "\r\n") {
			t.Fatalf("%q has a line break", actual)
		}
	})
}
