package csv

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestDecode_FieldLimitLosesNoRows(t *testing.T) {
	const rowCount = 50_000
	row := "1,,,,,,,,,,,2\r\n"
	text := "a,b,c,d,e,f,g,h,i,j,k,l\r\n" + row + row + strings.Repeat("x", 2<<20) + row + strings.Repeat(row, rowCount-3)
	for _, options := range []settings{{}, {Comment: "2"}, {SkipFooter: 40_000}} {
		d := newDecoder()
		d.blockSize = 4 << 20 // the whole file is in the window
		rows := 0
		extent, err := d.Decode(&format.File{Options: &options, Stream: strings.NewReader(text)}, func(b *batch.Batch) error {
			for i := range b.Rows {
				if line := b.Origin.Line(i); line != int64(rows+i+2) || string(b.Columns[11].Bytes(i)) != "2" {
					t.Fatalf("%+v: row %d is %.40q on line %d", options, rows+i, b.Origin.Raw(i), line)
				}
			}
			if cells := b.Rows * len(b.Columns); len(b.Rejects) > 0 || cells > defaultFieldLimit+strideSize {
				t.Errorf("%+v: batch has %d cells and %d rejects", options, cells, len(b.Rejects))
			}
			rows += b.Rows
			return nil
		})
		if err != nil || rows != rowCount-options.SkipFooter || extent.Lines != rowCount+1 || extent.End != int64(len(text)) {
			t.Errorf("%+v: actual %d rows, %+v, %v", options, rows, extent, err)
		}
	}
}

func TestClassifyQuotes_MatchesAppendValue(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for _, d := range []dialect{standardDialect, {delimiter: ',', quote: '"', escape: '\\'}} {
		for range 5000 {
			field := []byte(`"` + randomText(random, syntaxTokens[1:], 6))
			if _, expected := d.appendValue(nil, field); d.classifyQuotes(field) != expected {
				t.Fatalf("%q: actual %d, expected %d", field, d.classifyQuotes(field), expected)
			}
		}
	}
}

func TestEncode_LargeRow(t *testing.T) {
	large := strings.Repeat(`say "hi" `, maxRenderBytes/4)
	plain := strings.Repeat("x", maxRenderBytes+1)
	b := newStringBatch([]string{"a", "b", "c", "d", "e", "f"}, []string{large, "", null, plain, plain, ""})
	b.Fields[4].Type.Kind = schema.Binary
	b.Fields[5].Type.Kind = schema.Int
	b.Columns[5] = batch.Column{Ints: []int64{7}}
	expected := "a,b,c,d,e,f\n\"" + strings.ReplaceAll(large, `"`, `""`) + `","",,` + plain + "," + base64.StdEncoding.EncodeToString([]byte(plain)) + ",7\n"
	if actual := encode(t, b.Fields, b); actual != expected {
		t.Errorf("output differs: actual %d bytes, expected %d", len(actual), len(expected))
	}
}
