package json

import (
	"bytes"
	stdjson "encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
)

// referenceValues lists a valid object's non-null values as encoding/json reads them. Strings are
// marked by a leading quote.
func referenceValues(t *testing.T, record string) (values []string) {
	reader := stdjson.NewDecoder(strings.NewReader(record))
	_, err := reader.Token()
	requireNoError(t, err)
	for reader.More() {
		var raw stdjson.RawMessage
		if _, err = reader.Token(); err == nil {
			err = reader.Decode(&raw)
		}
		var text string
		var compact bytes.Buffer
		switch {
		case err != nil:
			t.Fatalf("%q: %v", record, err)
		case raw[0] == 'n':
		case stdjson.Unmarshal(raw, &text) == nil:
			values = append(values, `"`+text)
		case stdjson.Compact(&compact, raw) == nil:
			values = append(values, compact.String())
		}
	}
	slices.Sort(values)
	return values
}

func checkAgainstReference(t *testing.T, text string) (rows int, rejects []batch.Reject, err error) {
	_, err = sharedDecoder.Decode(newFile("a.json", text, format.Range{}), func(b *batch.Batch) error {
		for row := range b.Rows {
			var values []string
			for _, column := range b.Columns {
				if column.IsLiteral(row) {
					values = append(values, string(column.Bytes(row)))
				} else if !column.IsNull(row) {
					values = append(values, `"`+string(column.Bytes(row)))
				}
			}
			slices.Sort(values)
			raw := b.Origin.Raw(row)
			if !stdjson.Valid([]byte(raw)) || !slices.Equal(values, referenceValues(t, raw)) {
				t.Fatalf("%q was read as %q", raw, values)
			}
		}
		rows += b.Rows
		rejects = append(rejects, b.Rejects...)
		return nil
	})
	return rows, rejects, err
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"a":1,"b":"x\u00e9\ud83d\ude00\n","c":[1, {"d":null}],"A":-0.5e+7,"a":false}`,
		"{\"a\":1}\n{\"a\":tru}\n{\"b\":2}", `[{"a":1},2,{"a":{}}]`, `{"data":[{"a":1}],"next":null}`, "{\n}{}",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _, _ = checkAgainstReference(t, text) // any emitted row must be valid

		// Twice, so that the second record takes the predicted path.
		array := "[" + text + "," + text + "]"
		valid := stdjson.Valid([]byte(array)) && utf8.ValidString(text)
		rows, rejects, err := checkAgainstReference(t, array)
		if err != nil && strings.Contains(err.Error(), "limit") || strings.Contains(text, "]") && !valid {
			return // several arrays in a row are a document too
		}
		var elements []stdjson.RawMessage
		_ = stdjson.Unmarshal([]byte(array), &elements)
		if valid != (err == nil) || valid && rows+len(rejects) != len(elements) {
			t.Fatalf("valid is %v, but actual %d rows, %v, %v", valid, rows, rejects, err)
		}
		for _, reject := range rejects {
			if valid && reject.Raw[0] == '{' && !strings.Contains(strings.ToLower(reject.Raw), `\ud`) {
				t.Fatalf("rejected %+v", reject)
			}
		}
	})
}
