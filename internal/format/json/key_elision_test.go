package json

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

// randomStringBatch includes the marker bytes in its names and values.
func randomStringBatch(random *rand.Rand) *batch.Batch {
	text := func(maxLength int) string {
		return strings.Repeat("x", random.IntN(maxLength)) + []string{"\x01", "\x02", "é", "", "", "", ""}[random.IntN(7)]
	}
	b := &batch.Batch{Rows: random.IntN(1 << random.IntN(12))}
	for i := range random.IntN(9) {
		column := batch.Column{}
		longest := 1 << random.IntN(10)
		for range b.Rows {
			column.AppendBytes([]byte(text(longest)))
		}
		b.Fields = append(b.Fields, schema.Field{Name: fmt.Sprint(i, text(1<<random.IntN(9)))})
		b.Columns = append(b.Columns, column)
	}
	return b
}

func expandInChunks(t *testing.T, elided []byte, chunkSize func() int) string {
	var out bytes.Buffer
	expander := newKeyExpander(&out)
	for len(elided) > 0 {
		size := min(chunkSize(), len(elided))
		_, err := expander.Write(bytes.Clone(elided[:size]))
		requireNoError(t, err)
		elided = elided[size:]
	}
	requireNoError(t, expander.Close())
	return out.String()
}

func TestKeyExpander_RoundTripAtAnySplit(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	hugeKey := &batch.Batch{Rows: 3, Fields: []schema.Field{{Name: strings.Repeat("k", 2*expandedBlockSize+5)}}, Columns: []batch.Column{newStringColumn("a", "", "c")}}
	for round := range 40 {
		output := []format.Output{Lines, Array}[round%2]
		encoder := output.NewEncoder(format.EncoderOptions{ElideKeys: true})
		files := []*batch.Batch{randomStringBatch(random), newAllTypesBatch(), newAllTypesBatch(), randomStringBatch(random)}
		if round < 2 {
			files = append(files, hugeKey)
		}
		var sent, expected bytes.Buffer
		for i, rows := range files {
			before := sent.Len()
			whole := encode(t, output, rows.Fields, rows, rows)
			requireNoError(t, errors.Join(encoder.Begin(&sent, rows.Fields), encoder.Append(rows), encoder.Append(rows), encoder.End()))
			if size := int64(sent.Len()-before) + encoder.(format.KeyElider).ElidedBytes(); size != int64(len(whole)) {
				t.Fatalf("round %d, file %d: reported size %d, expected %d", round, i, size, len(whole))
			}
			expected.WriteString(whole)
		}
		longest := 4 << (round / 2)
		if expandInChunks(t, sent.Bytes(), func() int { return 1 + random.IntN(longest) }) != expected.String() {
			t.Fatalf("round %d differs", round)
		}
	}
}

func TestEncode_ElidesKeys(t *testing.T) {
	rows := &batch.Batch{Rows: 2, Fields: []schema.Field{{Name: "a"}, {Name: "b"}}, Columns: []batch.Column{newStringColumn("1", "2"), newStringColumn("x", "y")}}
	var sent strings.Builder
	encoder := Lines.NewEncoder(format.EncoderOptions{ElideKeys: true})
	requireNoError(t, errors.Join(encoder.Begin(&sent, rows.Fields), encoder.Append(rows), encoder.End()))
	expected := strings.NewReplacer("|", "\x02", "*", "\x01").Replace(`|"a":*,"b":*|{*"1"*"x"}` + "\n" + `{*"2"*"y"}` + "\n")
	if sent.String() != expected {
		t.Errorf("actual %q", sent.String())
	}
}

func TestKeyExpander_PropagatesWriteError(t *testing.T) {
	for _, markerCount := range []int{1, expandedBlockSize} {
		reader, closed := io.Pipe()
		requireNoError(t, reader.Close())
		expander := newKeyExpander(closed)
		_, err := expander.Write([]byte("\x02key\x01\x02" + strings.Repeat("\x01", markerCount)))
		if markerCount == 1 {
			err = expander.Close()
		}
		if !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%d marks: actual %v", markerCount, err)
		}
	}
}

func FuzzKeyExpander(f *testing.F) {
	f.Add([]byte("\x02a\x01\x01bb\x01\x02"+strings.Repeat("x\x01\x01yy", 99)+"\x02\x02\x01"), uint16(300))
	f.Fuzz(func(t *testing.T, elided []byte, chunkSize uint16) {
		var expected strings.Builder
		var prefixes []string
		for i, section := range strings.Split(string(elided), "\x02") {
			segments := strings.Split(section, "\x01")
			if i%2 == 1 {
				prefixes = segments[:len(segments)-1]
				continue
			}
			if len(prefixes) == 0 {
				prefixes = []string{"\x01"}
			}
			expected.WriteString(segments[0])
			for k, segment := range segments[1:] {
				expected.WriteString(prefixes[k%len(prefixes)] + segment)
			}
		}
		if actual := expandInChunks(t, elided, func() int { return 1 + int(chunkSize) }); actual != expected.String() {
			t.Errorf("actual %q, expected %q", actual, expected.String())
		}
	})
}
