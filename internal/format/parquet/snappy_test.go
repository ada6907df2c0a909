package parquet

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
)

func newStringValues(cellValues [][]byte) *valueBlock {
	var column batch.Column
	for _, text := range cellValues {
		column.AppendBytes(text)
	}
	return &valueBlock{data: column.Data, spans: column.Spans}
}

func newStringPage(levels []byte, cellValues [][]byte) *scratch {
	v, dataType := newStringValues(cellValues), columnType{physical: meta.ByteArray}
	return &scratch{body: dataType.appendPlain(slices.Clone(levels), v, dataType.getPlainSize(v))}
}

// assertSnappyRoundTrip compresses a page of cellValues with each method, and decodes the result.
func assertSnappyRoundTrip(t *testing.T, levels []byte, cellValues [][]byte) {
	s := newStringPage(levels, cellValues)
	plans := []snappyPlan{{method: snappyLiteral}, {method: snappyDefault}}
	for _, keys := range []valueKeys{{}, {keyLength: 1, suffixLength: 6}, {commonPrefix: 3, keyLength: 4}, {keyLength: 9, suffixLength: 2}, {commonPrefix: maxCommonPrefix, keyLength: maxKeyLength, suffixLength: 4}} {
		plans = append(plans, snappyPlan{method: snappyPrefix, keys: keys})
		fast := s.snappy.compressValues(nil, s.body, len(levels), keys, fastestKernels)
		if !bytes.Equal(fast, s.snappy.compressValues(nil, s.body, len(levels), keys, portableKernels)) {
			t.Fatalf("the kernels differ on %d bytes with %+v", len(s.body), keys)
		}
	}
	for _, plan := range plans {
		plan.pagesLeft = 1
		s.compressSnappy(&plan, len(levels))
		if actual, err := snappy.DecodeStrict(nil, s.compressed); err != nil || !bytes.Equal(actual, s.body) {
			t.Fatalf("%+v changed %d bytes: %v", plan, len(s.body), err)
		}
	}
}

func TestSnappy_RoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 11))
	for range 200 {
		cellValues := make([][]byte, random.IntN(1<<random.IntN(15)))
		maxLength, letters := 1+random.IntN(1<<random.IntN(8)), 1+random.IntN(1<<random.IntN(8))
		for i := range cellValues {
			for range random.IntN(maxLength + 1) {
				cellValues[i] = append(cellValues[i], byte(random.IntN(letters)))
			}
		}
		assertSnappyRoundTrip(t, make([]byte, random.IntN(100)), cellValues)
	}
}

func TestSnappy_SelectsPrefixMethod(t *testing.T) {
	random := rand.New(rand.NewPCG(12, 12))
	timestamp := func(seconds int) string { return time.Unix(1.7e9+int64(seconds), 0).UTC().Format(time.DateTime) }
	for name, value := range map[string]func(row int) string{
		"serial numbers":  func(row int) string { return strconv.Itoa(81_000_000 + row) },
		"sorted times":    func(row int) string { return timestamp(40*row + random.IntN(40)) },
		"a month's times": func(int) string { return timestamp(random.IntN(30 * 86400)) },
		"links":           func(int) string { return "https://shop.test/item/" + strconv.Itoa(1e8+random.IntN(9e8)) },
	} {
		cellValues := make([][]byte, 8000)
		for row := range cellValues {
			cellValues[row] = []byte(value(row))
		}
		s, plan := newStringPage(make([]byte, 8), cellValues), &snappyPlan{}
		s.compressSnappy(plan, 8)
		defaultSize := len(s.compressed)
		if s.compressSnappy(plan, 8); plan.method != snappyPrefix || len(s.compressed) > defaultSize*11/10 {
			t.Errorf("%s: %+v produces %d bytes, the default encoder %d", name, *plan, len(s.compressed), defaultSize)
		}
	}
}

func FuzzSnappy(f *testing.F) {
	f.Add([]byte{2, 0, 0, 0, 6, 1}, []byte("2024-01-01,2024-01-02,,,2024-01-01,a value that is far longer than the others are,x"))
	f.Fuzz(func(t *testing.T, levels, cellValues []byte) {
		assertSnappyRoundTrip(t, levels, bytes.Split(cellValues, []byte(",")))
	})
}
