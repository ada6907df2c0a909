package parquet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/test/long"
)

// testPage is a Snappy-compressed page with its header.
type testPage struct {
	stored []byte
	size   int // uncompressed
}

func newPage(t *testing.T, header meta.PageHeader, body []byte) testPage {
	chunk := chunkMetadata{Codec: meta.Snappy}
	s := scratch{header: header, body: body}
	encodedHeader, compressed, err := s.finishPage(&chunk, nil, noStrings)
	requireNoError(t, err)
	return testPage{slices.Concat(encodedHeader, compressed), int(chunk.TotalUncompressedSize)}
}

// encodePlainStrings returns one string of zero bytes for each of lengths, in the PLAIN encoding.
func encodePlainStrings(lengths ...int) (body []byte) {
	body = make([]byte, 0, len(lengths)*(4+slices.Max(lengths))+batch.Padding)
	for _, length := range lengths {
		body = append(binary.LittleEndian.AppendUint32(body, uint32(length)), make([]byte, length)...)
	}
	return body
}

func newPlainPage(t *testing.T, lengths ...int) testPage {
	return newPage(t, newDataPageHeader(len(lengths), 0, meta.Plain), encodePlainStrings(lengths...))
}

func newDictionaryPage(t *testing.T, count int, body []byte) testPage {
	header := thrift.New(meta.DictionaryPageHeader{NumValues: int32(count), Encoding: meta.Plain})
	return newPage(t, meta.PageHeader{Type: meta.DictionaryPage, DictionaryPageHeader: header}, body)
}

// newIndexPage returns a page that repeats dictionary entry 0.
func newIndexPage(t *testing.T, count int) testPage {
	return newPage(t, newDataPageHeader(count, 0, meta.RLEDictionary), binary.AppendUvarint([]byte{0}, uint64(count)<<1))
}

// testFile describes a file of one row group whose leaves are required and have the same type.
type testFile struct {
	rows    int
	leaf    meta.SchemaElement
	columns [][]testPage
	// groupSize is the number of leaves per struct column. If it is 0, the columns are flat.
	groupSize int
}

var binaryLeaf = meta.SchemaElement{Type: thrift.New(meta.ByteArray)}

func repeatColumn(count int, pages ...testPage) [][]testPage {
	return slices.Repeat([][]testPage{pages}, count)
}

func (f testFile) build(t *testing.T) []byte {
	file := []byte(magic)
	elements := []meta.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(f.columns) / max(f.groupSize, 1)))}}
	group := rowGroup{NumRows: int64(f.rows)}
	for i, pages := range f.columns {
		if f.groupSize > 0 && i%f.groupSize == 0 {
			elements = append(elements, meta.SchemaElement{Name: fmt.Sprint("s", i), NumChildren: thrift.New(int32(f.groupSize))})
		}
		f.leaf.Name = fmt.Sprint("c", i)
		elements = append(elements, f.leaf)
		chunk := chunkMetadata{Type: f.leaf.Type.V, Codec: meta.Snappy, DataPageOffset: int64(len(file))}
		for _, page := range pages {
			file = append(file, page.stored...)
			chunk.TotalCompressedSize += int64(len(page.stored))
			chunk.TotalUncompressedSize += int64(page.size)
		}
		group.Columns = append(group.Columns, columnChunk{MetaData: chunk})
	}
	var groups, footer thriftBuffer
	requireNoError(t, groups.add(&group))
	requireNoError(t, footer.add(&fileFooter{Schema: elements, RowGroups: encodedList{Count: 1, Encoded: groups.Bytes()}}))
	return append(binary.LittleEndian.AppendUint32(append(file, footer.Bytes()...), uint32(footer.Len())), magic...)
}

func TestDecode_RejectsOversizedInputBeforeAllocating(t *testing.T) {
	largeCell := newPlainPage(t, 15<<20)
	// The header alone decides, so the body need not have the declared size.
	newDeclaredPage := func(size int) testPage {
		header := newDataPageHeader(1, 0, meta.Plain)
		header.UncompressedPageSize, header.CompressedPageSize = int32(size), 1
		var stored thriftBuffer
		requireNoError(t, stored.add(&header))
		return testPage{append(stored.Bytes(), 0), size}
	}
	// encodeDeltas encodes first, followed by count-1 values that each add step.
	encodeDeltas := func(count, first, step int) []byte {
		header := binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(nil, maxDeltaBlockValues), 1), uint64(count))
		return append(binary.AppendVarint(binary.AppendVarint(header, int64(first)), int64(step)), 0)
	}
	const valueCount = 16 << 20
	textDecimalLeaf := meta.SchemaElement{
		Type: thrift.New(meta.ByteArray), ConvertedType: thrift.New(deprecated.Decimal),
		Precision: thrift.New[int32](1000), Scale: thrift.New[int32](1000),
	}
	growingStrings := slices.Concat(encodeDeltas(50_000, 0, 1), encodeDeltas(50_000, 1, 0), make([]byte, 50_000))
	for name, c := range map[string]struct {
		file     testFile
		expected string
	}{
		"large cells":        {testFile{1, binaryLeaf, repeatColumn(60, largeCell), 0}, "line 1: a record is over the limit of 16 MiB"},
		"two cells":          {testFile{1, binaryLeaf, repeatColumn(2, largeCell), 0}, "line 1: a record is over"},
		"large struct":       {testFile{1, binaryLeaf, repeatColumn(60, largeCell), 60}, "line 1: a record is over"},
		"two fields":         {testFile{1, binaryLeaf, repeatColumn(2, largeCell), 2}, "line 1: a record is over"},
		"large page":         {testFile{1, binaryLeaf, repeatColumn(1, newDeclaredPage(200<<20)), 0}, `column "c0": a page and its dictionary`},
		"large dictionaries": {testFile{1000, binaryLeaf, repeatColumn(60, newDictionaryPage(t, 1, encodePlainStrings(15<<20)), newIndexPage(t, 1)), 0}, "row count"},
		"delta integers": {testFile{valueCount, meta.SchemaElement{Type: thrift.New(meta.Int64)},
			repeatColumn(60, newPage(t, newDataPageHeader(valueCount, 0, meta.DeltaBinaryPacked), encodeDeltas(valueCount, 0, 0))), 0}, "112 MiB"},
		"delta strings": {testFile{50_000, binaryLeaf,
			repeatColumn(1, newPage(t, newDataPageHeader(50_000, 0, meta.DeltaByteArray), growingStrings)), 0}, "112 MiB"},
		"converted dictionary": {testFile{1, textDecimalLeaf,
			repeatColumn(1, newDictionaryPage(t, 1<<20, make([]byte, 4<<20)), newIndexPage(t, 1)), 0}, "112 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			file := c.file.build(t)
			var err error
			allocated := measureAllocation(func() { _, err = decode(file, format.Range{}, discardBatch) })
			if err == nil || !strings.Contains(err.Error(), c.expected) {
				t.Errorf("actual error %v, expected %q", err, c.expected)
			}
			if allocated > 100<<20 {
				t.Errorf("allocated %d MiB, expected at most 100", allocated>>20)
			}
		})
	}
}

func TestDecode_BoundsMemoryOfLargePagesWithValidRecords(t *testing.T) {
	long.SkipUnlessEnabled(t)
	const columnCount = 12
	// Each column has its large value in a different row.
	largeCell, emptyCell := newPlainPage(t, 9<<20), newPlainPage(t, 0)
	diagonal := make([][]testPage, columnCount)
	for i := range diagonal {
		diagonal[i] = slices.Repeat([]testPage{emptyCell}, columnCount)
		diagonal[i][i] = largeCell
	}
	largePage := newPlainPage(t, slices.Repeat([]int{100 << 10}, 100)...)
	largeBody := encodePlainStrings(slices.Repeat([]int{1 << 20}, 60)...)
	largeDictionary := newDictionaryPage(t, 2, encodePlainStrings(1, 10<<20))
	for name, file := range map[string]testFile{
		"large page after a small one": {101, binaryLeaf, repeatColumn(columnCount, emptyCell, largePage), 0},
		"large pages in a struct":      {100, binaryLeaf, repeatColumn(columnCount, largePage), columnCount},
		"large dictionaries":           {9000, binaryLeaf, repeatColumn(columnCount, largeDictionary, newIndexPage(t, 9000)), 0},
		"PLAIN page after a large dictionary": {61, binaryLeaf, repeatColumn(1, newDictionaryPage(t, 60, largeBody), newIndexPage(t, 1),
			newPage(t, newDataPageHeader(60, 0, meta.Plain), largeBody)), 0},
		"large flat cells":   {columnCount, binaryLeaf, diagonal, 0},
		"large nested cells": {columnCount, binaryLeaf, diagonal, 1},
	} {
		t.Run(name, func(t *testing.T) {
			encoded := file.build(t)
			baseline := measureLiveHeap()
			rowCount, retained := 0, 0
			_, err := Input.NewDecoder().Decode(&format.File{Random: newSectionReader(encoded)}, func(b *batch.Batch) error {
				if line := b.Origin.Line(0); line != int64(rowCount+1) {
					return fmt.Errorf("batch starts at line %d, expected %d", line, rowCount+1)
				}
				if rowCount += b.Rows; rowCount == file.rows {
					retained = measureLiveHeap() - baseline
				}
				return nil
			})
			requireNoError(t, err)
			if rowCount != file.rows || retained > 100<<20 {
				t.Errorf("read %d rows and retained %d MiB, expected %d rows and at most 100 MiB", rowCount, retained>>20, file.rows)
			}
		})
	}
}

func TestDecode_ResumesInSpoolWithoutRepeatingRows(t *testing.T) {
	type row struct {
		ID   int64
		Tags []string
		Note *string
	}
	rows := make([]row, 9000)
	for i := range rows {
		rows[i] = row{ID: int64(i), Tags: []string{"a", fmt.Sprint(i)}[:i%3]}
		if i%5 > 0 {
			rows[i].Note = new(fmt.Sprint(i))
		}
	}
	file := writeWithLibrary(t, 2, rows)
	var expected, actual cells
	_, err := decode(file, format.Range{}, expected.add)
	requireNoError(t, err)
	var d decoder
	isSpooled := false
	_, err = d.Decode(&format.File{Random: newSectionReader(file)}, func(b *batch.Batch) error {
		if isSpooled = d.groupReader.chunks[0].segments != nil; !isSpooled {
			d.groupReader.state.budget.limit = 0 // The next reservation fails.
			d.groupReader.chunks[0].pageDecoder.physical.Ints = nil
		}
		return actual.add(b)
	})
	requireNoError(t, err)
	assertCells(t, actual, expected)
	if !isSpooled {
		t.Error("the row group was not spooled")
	}
}

func TestDecode_StreamsLargeCompressedPage(t *testing.T) {
	long.SkipUnlessEnabled(t)
	value := make([]byte, maxBufferedPageBytes+1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value) // never fails
	b := newStringBatch(1, 1, func(int, int) string { return string(value) })
	b.Fields = parseFields(t, "c0:binary")
	for _, compression := range Output.Compressions {
		file := encodeWith(t, Output.NewEncoder(format.EncoderOptions{Compression: compression}), b.Fields, b)
		var actual cells
		_, err := decode(file, format.Range{}, actual.add)
		requireNoError(t, err)
		if actual[0][0] != string(value) {
			t.Errorf("%s: the value changed", compression)
		}
		failing := &countingFile{data: file, failAt: 3}
		if _, err := Input.NewDecoder().Decode(&format.File{Random: failing.section()}, discardBatch); !errors.Is(err, errNetwork) {
			t.Errorf("%s: actual error %v, expected %v", compression, err, errNetwork)
		}
		file[len(file)/2]++
		if _, err := decode(file, format.Range{}, discardBatch); err == nil {
			t.Errorf("%s: corruption was not detected", compression)
		}
	}
}

func FuzzDecodeSnappyStream(f *testing.F) {
	f.Add([]byte("abcabcabcabcabcabcabcabcabc, and then abcabc" + strings.Repeat("x", 300)))
	f.Add(slices.Concat([]byte("a distant match, 0123456789"), make([]byte, 70_000), []byte("a distant match, 0123456789.....")))
	f.Fuzz(func(t *testing.T, data []byte) {
		actual := make([]byte, len(data))
		requireNoError(t, decodeSnappyStream(actual, bufio.NewReader(bytes.NewReader(s2.EncodeSnappyBetter(nil, data)))))
		if !bytes.Equal(actual, data) {
			t.Fatal("the data changed")
		}
		// Arbitrary input must not panic.
		_ = decodeSnappyStream(make([]byte, 100), bufio.NewReader(bytes.NewReader(append([]byte{100}, data...))))
	})
}

func TestDecodeRowGroup_LimitsListSizes(t *testing.T) {
	var encoded thriftBuffer
	requireNoError(t, encoded.add(&groupFooter{Columns: encodedList{Count: maxListItems, Encoded: make([]byte, maxListItems)}}))
	f := footer{encodedGroups: [][]byte{encoded.Bytes()}}
	var err error
	if allocated := measureAllocation(func() { _, err = f.decodeRowGroup(0, 1) }); err == nil || allocated > 1<<20 {
		t.Errorf("actual error %v after allocating %d bytes, expected an error before allocating", err, allocated)
	}
}

func TestDecode_ErrorsOmitCellValues(t *testing.T) {
	for _, typeName := range []string{"string", "json"} {
		b := newStringBatch(1, 1, func(int, int) string { return "secret\xff" })
		b.Fields = parseFields(t, "c0:"+typeName)
		_, err := decode(encode(t, b), format.Range{}, discardBatch)
		if err == nil || strings.Contains(err.Error(), "secret") || !strings.Contains(err.Error(), `"c0"`) {
			t.Errorf("%s: actual error %v, expected the column name without the value", typeName, err)
		}
	}
}
