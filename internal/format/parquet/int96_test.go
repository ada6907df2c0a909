package parquet

import (
	"errors"
	"strings"
	"testing"

	parquetgo "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"

	"github.com/millrace-io/millrace/internal/format"
)

func newInt96(days int, nanos uint64) deprecated.Int96 {
	return deprecated.Int96{uint32(nanos), uint32(nanos >> 32), uint32(julianDayOfEpoch + days)}
}

type int96Row struct {
	Plain   deprecated.Int96   `parquet:"plain"`
	Indexed deprecated.Int96   `parquet:"indexed,dict"`
	Items   []deprecated.Int96 `parquet:"items"`
}

func writeInt96Rows(t *testing.T, rows ...int96Row) []byte {
	return writeWithLibrary(t, 1, rows, parquetgo.MaxRowsPerRowGroup(1))
}

func TestDecode_ChoosesInt96UnitPerLeaf(t *testing.T) {
	first, last := newInt96(-106752, 763_145_224_192), newInt96(106751, 85_636_854_775_807)
	near, distant := newInt96(1, 2000), newInt96(2932896, 0)
	file := writeInt96Rows(t, int96Row{first, near, []deprecated.Int96{near}}, int96Row{last, distant, []deprecated.Int96{near, distant}})
	assertColumns(t, readAsText(t, file), [][]string{
		{"plain:timestamp_ntz_ns", "1677-09-21T00:12:43.145224192", "2262-04-11T23:47:16.854775807"},
		{"indexed:timestamp_ntz", "1970-01-02T00:00:00.000002", "9999-12-31T00:00:00"},
		{"items:list<timestamp_ntz>", `["1970-01-02T00:00:00.000002"]`, `["1970-01-02T00:00:00.000002","9999-12-31T00:00:00"]`},
	})
	if _, err := decode(file, format.Range{From: int64(len(magic)) + 1}, discardBatch); !errors.Is(err, format.ErrNotSplittable) {
		t.Errorf("actual error %v, expected %v", err, format.ErrNotSplittable)
	}
}

func TestDecode_DoesNotDropInt96Nanoseconds(t *testing.T) {
	valid := newInt96(0, 0)
	for _, value := range []deprecated.Int96{newInt96(-106752, 763_145_224_191), newInt96(106751, 85_636_854_775_808)} {
		_, err := decode(writeInt96Rows(t, int96Row{Plain: value, Indexed: valid}), format.Range{}, discardBatch)
		if !errors.Is(err, errInt96Precision) || !strings.Contains(err.Error(), `"plain"`) {
			t.Errorf("%v: actual error %v, expected %v", value, err, errInt96Precision)
		}
	}
}
