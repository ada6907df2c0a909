package avro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/test/long"
)

// writeRecords writes encoded records, a block each, whose fields c0, c1 and so on have firstType
// and then otherType.
func writeRecords(t *testing.T, fieldCount int, firstType, otherType string, records ...[]byte) []byte {
	fields := []string{`{"name":"c0","type":` + firstType + `}`}
	for i := 1; i < fieldCount; i++ {
		fields = append(fields, fmt.Sprintf(`{"name":"c%d","type":%s}`, i, otherType))
	}
	var file bytes.Buffer
	avroSchema := avro.MustParse(`{"type":"record","name":"R","fields":[` + strings.Join(fields, ",") + `]}`)
	writer, err := ocf.NewWriter(&file, avroSchema, ocf.WithCodec(ocf.SnappyCodec()), ocf.WithBlockCount(1))
	requireNoError(t, err)
	for _, record := range records {
		_, err = writer.Write(record)
		requireNoError(t, err)
	}
	requireNoError(t, writer.Close())
	return file.Bytes()
}

func readMemStats() (stats runtime.MemStats) {
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats
}

func TestDecode_RejectsOversizedInputBeforeAllocating(t *testing.T) {
	long.SkipUnlessEnabled(t)
	largeString := appendBytes(nil, make([]byte, 15<<20))
	longEnum := `{"type":"enum","name":"E","symbols":["` + strings.Repeat("x", 1<<20) + `"]}`
	const itemCount = 15 << 20
	emptyItems := append(binary.AppendVarint(nil, itemCount), make([]byte, itemCount+1)...)
	for name, c := range map[string]struct {
		file     []byte
		expected string
	}{
		"large cells":    {writeRecords(t, 4, `"string"`, `"string"`, bytes.Repeat(largeString, 4)), "16 MiB"},
		"long symbols":   {writeRecords(t, 500, longEnum, `"E"`, make([]byte, 500)), "16 MiB"},
		"escaped string": {writeRecords(t, 1, `["string","int"]`, "", append([]byte{0}, largeString...)), "16 MiB"},
		"long array":     {writeRecords(t, 1, `{"type":"array","items":"string"}`, "", emptyItems), "16 MiB"},
		"large header":   {writeRecords(t, 1, `{"type":"int","doc":"`+strings.Repeat("x", maxHeaderBytes)+`"}`, ""), "header is over the limit"},
	} {
		t.Run(name, func(t *testing.T) {
			before := readMemStats().TotalAlloc
			_, err := decodeFile(c.file)
			if err == nil || !strings.Contains(err.Error(), c.expected) {
				t.Errorf("actual error %v, expected %q", err, c.expected)
			}
			// The total includes the buffers that growth has replaced.
			if allocated := readMemStats().TotalAlloc - before; allocated > 150<<20 {
				t.Errorf("allocated %d MiB, expected at most 150", allocated>>20)
			}
		})
	}
}

func TestDecode_ReleasesBuffersOfLargeValues(t *testing.T) {
	const fieldCount = 10
	var records [][]byte
	for i := range fieldCount { // Each column has its large value in a different record.
		records = append(records, append(appendBytes(make([]byte, i), make([]byte, 5<<20)), make([]byte, fieldCount-1-i)...))
	}
	file := writeRecords(t, fieldCount, `"bytes"`, `"bytes"`, records...)
	baseline := readMemStats().HeapAlloc
	_, err := Input.NewDecoder().Decode(&format.File{Random: newSectionReader(file)}, func(*batch.Batch) error {
		if retained := int64(readMemStats().HeapAlloc - baseline); retained > 32<<20 {
			return fmt.Errorf("retained %d MiB, expected at most 32", retained>>20)
		}
		return nil
	})
	requireNoError(t, err)
	runtime.KeepAlive(records)
}

func TestDecode_ErrorsOmitCellValues(t *testing.T) {
	for _, file := range [][]byte{
		writeRecords(t, 1, `"string"`, "", appendBytes(nil, []byte("secret\xff"))),
		writeRecords(t, 1, `"string","millrace.type":"json"`, "", appendBytes(nil, []byte("secret"))),
	} {
		_, err := decodeFile(file)
		lineError, ok := errors.AsType[*format.LineError](err)
		if !ok || lineError.Line != 1 || !strings.Contains(lineError.Reason, `"c0"`) || strings.Contains(lineError.Reason, "secret") {
			t.Errorf("actual error %v, expected the record number and column name without the value", err)
		}
	}
}

func TestDeflateCodec_MeasuresLargeBlockBeforeAllocating(t *testing.T) {
	codec, err := new(codecCache).get("deflate")
	requireNoError(t, err)
	expected := bytes.Repeat([]byte("abc"), 8<<20)
	stored, err := codec.Compress(expected)
	requireNoError(t, err)
	if actual, err := decompress(codec, stored, int64(len(expected))); err != nil || !bytes.Equal(actual, expected) {
		t.Errorf("decompressed %d bytes with error %v, expected %d bytes", len(actual), err, len(expected))
	}
	before := readMemStats().TotalAlloc
	_, err = decompress(codec, stored, int64(len(expected)-1))
	if allocated := readMemStats().TotalAlloc - before; err == nil || allocated > 1<<20 {
		t.Errorf("actual error %v after allocating %d bytes, expected an error before allocating", err, allocated)
	}
}
