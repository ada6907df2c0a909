package harness

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Input generates CSV files in which each row holds its file name and row index,
// and verifies tables against them. It is safe for concurrent use.
type Input struct {
	Dir string

	mu            sync.Mutex
	rowCounts     map[string]int // by file
	totalRowCount int
	parts         map[partVersion][]rowRange
}

// partVersion is the cache key of a part's rows. A table is polled far more
// often than it changes.
type partVersion struct {
	name     string
	size     int64
	modified time.Time
}

// rowRange is the rows [from, to) of a file.
type rowRange struct {
	file     string
	from, to int
}

var columns = []string{"file", "row", "group", "text"}

// NewInput returns an Input with no files, which writes to dir.
func NewInput(dir string) *Input {
	return &Input{Dir: dir, rowCounts: map[string]int{}, parts: map[partVersion][]rowRange{}}
}

// generateCells returns about 100 bytes of incompressible data. Some rows need
// quoting and contain text that resembles the start of a record.
func generateCells(file string, row int) []string {
	random := rand.NewPCG(uint64(row), uint64(len(file)))
	text := fmt.Sprintf("%x%x%x%x%x", random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64())
	if row%17 == 3 {
		text += "\nx,\"é\",y"
	}
	return []string{file, strconv.Itoa(row), "g" + strconv.Itoa(row/50%3), text}
}

// GenerateCSV returns the content of a file, and adds its rows to the expected rows.
func (in *Input) GenerateCSV(file string, rows int) string {
	in.mu.Lock()
	in.totalRowCount += rows - in.rowCounts[file]
	in.rowCounts[file] = rows
	in.mu.Unlock()
	var text strings.Builder
	writer := csv.NewWriter(&text)
	_ = writer.Write(columns) // A Builder cannot fail.
	for row := range rows {
		_ = writer.Write(generateCells(file, row))
	}
	writer.Flush()
	return text.String()
}

// AddFile atomically writes the result of GenerateCSV to Dir.
func (in *Input) AddFile(file string, rows int) error {
	return writeFileAtomically(filepath.Join(in.Dir, file), in.GenerateCSV(file, rows))
}

// RowCount returns the number of rows in all files.
func (in *Input) RowCount() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.totalRowCount
}

// CountValidRows counts the rows of a table that may be changing. It returns an
// error for a corrupt part, a duplicate row or a row that is not in the input.
func (in *Input) CountValidRows(table fs.FS) (rows int, err error) {
	parts, err := ListParts(table)
	if err != nil {
		return 0, err
	}
	seen := map[string][]bool{}
	for _, part := range parts {
		ranges, err := in.readRowRanges(table, part)
		if errors.Is(err, fs.ErrNotExist) {
			continue // The part was removed after the listing.
		}
		if err != nil {
			return 0, err
		}
		for _, rowSpan := range ranges {
			seenRows := seen[rowSpan.file]
			seenRows = append(seenRows, make([]bool, max(rowSpan.to-len(seenRows), 0))...)
			for row := rowSpan.from; row < rowSpan.to; row++ {
				if seenRows[row] {
					return 0, fmt.Errorf("row %d of %s is in the table twice, the second time in %s", row, rowSpan.file, part)
				}
				seenRows[row] = true
			}
			seen[rowSpan.file] = seenRows
			rows += rowSpan.to - rowSpan.from
		}
	}
	return rows, nil
}

// ErrIncomplete means that a table is valid but lacks rows.
var ErrIncomplete = errors.New("the table is incomplete")

// VerifyTable returns nil if the table's rows are exactly the input's.
func (in *Input) VerifyTable(table fs.FS) error {
	rows, err := in.CountValidRows(table)
	if expected := in.RowCount(); err == nil && rows != expected {
		return fmt.Errorf("%w: it has %d of %d rows", ErrIncomplete, rows, expected)
	}
	return err
}

func (in *Input) readRowRanges(table fs.FS, part string) ([]rowRange, error) {
	info, err := fs.Stat(table, part)
	if err != nil {
		return nil, err
	}
	version := partVersion{part, info.Size(), info.ModTime()}
	in.mu.Lock()
	ranges, cached := in.parts[version]
	in.mu.Unlock()
	if cached {
		return ranges, nil
	}
	rows, err := ReadPart(table, part)
	if err != nil {
		return nil, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, row := range rows {
		file := row["file"]
		rowIndex, err := strconv.Atoi(row["row"])
		if expected := generateCells(file, rowIndex); err != nil || rowIndex < 0 || rowIndex >= in.rowCounts[file] ||
			!maps.Equal(row, Row{"file": file, "row": expected[1], "group": expected[2], "text": expected[3]}) {
			return nil, fmt.Errorf("%s has a row that is not in the input: %q", part, row)
		}
		if last := len(ranges) - 1; last >= 0 && ranges[last].file == file && ranges[last].to == rowIndex {
			ranges[last].to++
		} else {
			ranges = append(ranges, rowRange{file, rowIndex, rowIndex + 1})
		}
	}
	in.parts[version] = ranges
	return ranges, nil
}
