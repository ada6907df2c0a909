package parquet

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"

	"github.com/millrace-io/millrace/internal/format"
)

func TestEncoder_WritesArrowSchemaOnlyIfReadersNeedIt(t *testing.T) {
	for typeName, expected := range map[string]bool{"int": false, "list<time>": false, "duration": true, "null": true, "map<string,duration_s>": true} {
		file := encodeWith(t, Output.NewEncoder(format.EncoderOptions{}), parseFields(t, "c0:"+typeName))
		if _, actual := openWithLibrary(t, file).Lookup(arrowSchemaKey); actual != expected {
			t.Errorf("%s: actual %v, expected %v", typeName, actual, expected)
		}
	}
}

type annotatedRow struct {
	Elapsed int64    `parquet:"elapsed"`
	Count   int64    `parquet:"count"`
	Doc     string   `parquet:"doc"`
	Items   []string `parquet:"items,list"`
}

func TestDecode_IgnoresStaleKeyValues(t *testing.T) {
	stale, err := encodeArrowSchema(parseFields(t, "removed:duration", "doc:duration", "count:struct<a:duration,b:int>", "elapsed:duration_s"))
	requireNoError(t, err)
	file := writeWithLibrary(t, 1, []annotatedRow{{90, 1, "text", []string{"text"}}},
		parquetgo.KeyValueMetadata(arrowSchemaKey, stale), parquetgo.KeyValueMetadata(jsonColumnsKey, `["count","element"]`))
	assertColumns(t, readAsText(t, file), [][]string{
		{"elapsed:duration_s", "PT90S"}, {"count:int", "1"}, {"doc:string", "text"}, {"items:list<string>", `["text"]`},
	})
}

func TestDecode_CorruptArrowSchemaAllocatesLittle(t *testing.T) {
	encoded, err := encodeArrowSchema(parseFields(t, "elapsed:duration", "id:uuid", "items:list<timestamp>"))
	requireNoError(t, err)
	message, err := base64.StdEncoding.DecodeString(encoded)
	requireNoError(t, err)
	for offset := 0; offset < len(message); offset += 4 {
		corrupt := slices.Clone(message)
		binary.LittleEndian.PutUint32(corrupt[offset:], 1<<24)
		readCorruptFile(t, writeWithLibrary(t, 1, []annotatedRow{{}}, parquetgo.KeyValueMetadata(arrowSchemaKey, base64.StdEncoding.EncodeToString(corrupt))))
	}
}
