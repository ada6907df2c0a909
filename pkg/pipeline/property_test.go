package pipeline

import (
	"encoding/csv"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var edgeCaseCells = []string{"007", "NA", "1.10", " x ", "a,b", `say "hi"`, "two\nlines", "1,2,3\n4,5,6\n", "한국어", "😀", `"`, "null", ""}

// generateCSV returns a file with its columns in random order, and its rows.
func generateCSV(random *rand.Rand, name string) (content string, rows []string) {
	var text strings.Builder
	writer, order := csv.NewWriter(&text), random.Perm(3)
	shuffled := func(cells ...string) []string { return []string{cells[order[0]], cells[order[1]], cells[order[2]]} }
	_ = writer.Write(shuffled("id", "Left", " right"))
	for i := range random.IntN(60) {
		cells := []string{fmt.Sprintf("%s-%03d", name, i), edgeCaseCells[random.IntN(len(edgeCaseCells))], edgeCaseCells[random.IntN(len(edgeCaseCells))]}
		_ = writer.Write(shuffled(cells...))
		row := "id=" + cells[0]
		for column, label := range []string{" left=", " right="} {
			if cells[column+1] != "" {
				row += label + cells[column+1]
			}
		}
		rows = append(rows, row)
	}
	writer.Flush()
	return text.String(), rows
}

func TestRun_RowsIndependentOfTaskSizeWorkersAndFormat(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		for seed, size := range []Size{0, 97, 700, 40_000} {
			random := rand.New(rand.NewPCG(uint64(seed), uint64(len(f.Name()))))
			f.cfg.Output.Path += "x"
			f.cfg.TaskSize, f.cfg.Workers = size, 1+random.IntN(4)
			f.cfg.Columns = []ColumnRule{{Name: "id"}, {Name: "left"}, {Name: "right"}}
			var expected []string
			for file := range 6 {
				content, rows := generateCSV(random, fmt.Sprint("f", file))
				f.writeFile(fmt.Sprint("f", file, ".csv"), content)
				expected = append(expected, rows...)
			}
			if result := f.run(); !result.Clean() || result.Rows.Written != int64(len(expected)) {
				f.Fatalf("task size %d: %+v", size, result)
			}
			actual := f.readRows()
			slices.SortStableFunc(actual, func(a, b string) int { return strings.Compare(a[:len("id=f0")], b[:len("id=f0")]) })
			if !slices.Equal(actual, expected) {
				f.Fatalf("task size %d:\n actual %q\nexpected %q", size, actual, expected)
			}
		}
	})
}

func TestRun_HashIndependentOfRanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	content := "a,b\n" + strings.Repeat("1234567,abcdefg\n", 30_000)
	f.writeFile("big.csv", content)
	f.cfg.TaskSize = 50_001
	f.run()
	f.writeFile("big.csv", content)
	if result := f.run(); result.Files.Unchanged != 1 {
		t.Fatalf("a touched file: %+v", result)
	}
	f.writeFile("big.csv", content+"8,h\n")
	if result := f.run(); result.Rows.Read != 1 || result.Table.Rows != 30_001 || result.PartsRetired != 0 {
		t.Fatalf("a grown file should cost its new row only: %+v", result)
	}
	f.writeFile("big.csv", strings.Replace(content, "abcdefg\n1", "abcdefX\n1", 1)+"8,h\n")
	if result := f.run(); result.Files.Held != 1 {
		t.Fatalf("one changed byte: %+v", result)
	}
}
