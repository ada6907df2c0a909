package json

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/format"
)

func randomLines(random *rand.Rand) string {
	lines := []string{`{"a":1,"b":"é"}`, `{"b":"x\ny"}`, `{"a":{"c":[1, 2]}}`, ``, `  `, `{"a":`, `{}`, `7`}
	text := `{"a":0,"b":0}` + "\n"
	for range random.IntN(12) {
		text += lines[random.IntN(len(lines))] + []string{"\n", "\r\n"}[random.IntN(2)]
	}
	return text[:len(text)-random.IntN(2)*random.IntN(6)]
}

func TestDecodeRange_MatchesWholeFile(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		text := randomLines(random)
		expected, whole, err := decode("a.jsonl", text)
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		var actual table
		var end, resume int64
		for from, step := int64(0), 1+random.Int64N(40); from < int64(len(text)); from += step {
			extent, err := sharedDecoder.Decode(newFile("a.jsonl", text, format.Range{From: from, To: from + step}), actual.add)
			if err != nil || extent.Start != end {
				t.Fatalf("%q from %d: actual %+v, %v after %d", text, from, extent, err, end)
			}
			end = extent.End
			resume = max(resume, extent.Resume)
			actual.firstLine += extent.Lines
		}
		expected.firstLine = whole.Lines
		if !reflect.DeepEqual(actual, expected) || end != int64(len(text)) || resume != whole.Resume {
			t.Fatalf("%q: actual %+v to %d, resuming at %d; expected %+v, %+v", text, actual, end, resume, expected, whole)
		}
	}
}

func TestDecodeRange_ResumesAppendedFile(t *testing.T) {
	const text = "{\"a\":1}\n{\"a\":\"서울\"}\r\n\n{\"a\":1234}\n"
	expected, _, _ := decode("a.jsonl", text)
	for size := range len(text) {
		actual, extent, err := decode("a.jsonl", text[:size])
		if err != nil || extent.Resume != int64(strings.LastIndex(text[:size], "\n")+1) || actual.unterminated > 1 {
			t.Fatalf("%d bytes: actual %+v, %v", size, extent, err)
		}
		rest := table{firstLine: extent.Lines, rows: actual.rows[:len(actual.rows)+len(actual.rejects)-actual.unterminated]}
		_, err = sharedDecoder.Decode(newFile("a.jsonl", text, format.Range{From: extent.Resume, Exact: true}), rest.add)
		if err != nil || !reflect.DeepEqual(rest.rows, expected.rows) {
			t.Errorf("%d bytes: actual %q, %v", size, rest.rows, err)
		}
	}
}

func TestDecodeRange_NamesColumnsFromFirstRecord(t *testing.T) {
	var actual table
	_, err := sharedDecoder.Decode(newFile("a.jsonl", "{\"e\":1,\"E\":2}\n{\"E\":3,\"e\":4}\n", format.Range{From: 5}), actual.add)
	if err != nil || !reflect.DeepEqual(actual.rows, []string{"1: e=4 E=3"}) {
		t.Errorf("actual %q, %v", actual.rows, err)
	}
}

func TestDecodeRange_RequiresJSONLines(t *testing.T) {
	for _, text := range []string{"[\n{\"a\":1}\n]", "{\n\"a\":1}\n", `{"data":[{"a":1}]}`} {
		for _, byteRange := range []format.Range{{To: 3}, {From: 3}} {
			var actual table
			if _, err := sharedDecoder.Decode(newFile("a.json", text, byteRange), actual.add); !errors.Is(err, format.ErrNotSplittable) || len(actual.rows) > 0 {
				t.Errorf("%q, %+v: actual %v", text, byteRange, err)
			}
		}
		if _, extent, _ := decode("a.json", text); extent.Resume != 0 {
			t.Errorf("%q resumes at %d", text, extent.Resume)
		}
	}
}
