package scan_test

import (
	"context"
	"encoding/csv"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/test/long"
)

func readRows(t *testing.T, snapshot *table.Snapshot, options scan.Options) (rows [][]string, err error) {
	fields, _ := scan.SelectFields(snapshot.Fields, options.Columns)
	err = scan.ReadTable(t.Context(), snapshot, options, func(b *batch.Batch) error {
		if !slices.Equal(b.Fields, fields) {
			t.Errorf("fields are %v, expected %v", b.Fields, fields)
		}
		rows = append(rows, scantest.FormatRows(b)...)
		return nil
	})
	return rows, err
}

// readSortedByID reads the rows and sorts them by id, which is the column "ID" of
// options.Columns or else the first column.
func readSortedByID(t *testing.T, snapshot *table.Snapshot, options scan.Options) [][]string {
	t.Helper()
	rows, err := readRows(t, snapshot, options)
	scantest.RequireNoError(t, err)
	id := func(row []string) int {
		number, _ := strconv.Atoi(row[max(slices.Index(options.Columns, "ID"), 0)])
		return number
	}
	slices.SortFunc(rows, func(a, b []string) int { return id(a) - id(b) })
	return rows
}

func TestReadTable_SameTypedRowsInEveryFormat(t *testing.T) {
	for _, format := range scantest.ListFormats() {
		for _, keys := range [][]string{nil, {"city", "ok"}} {
			t.Run(format+strings.Join(keys, "-"), func(t *testing.T) {
				if keys != nil {
					long.SkipSecondaryFormat(t, format)
				}
				t.Parallel()
				fixture := scantest.New(t, format, scantest.Types)
				fixture.Config.Output.PartitionBy = keys
				old, added := scantest.Rows(1, 0, 300), scantest.Rows(1, 300, 200)
				commit := fixture.Ingest("a.csv", scantest.CSV(old))
				fixture.Ingest("b.csv", scantest.CSV(added))
				fixture.Compact()
				snapshot := fixture.Snapshot()
				scantest.RequireEqualRows(t, readSortedByID(t, snapshot, scan.Options{}), slices.Concat(old, added))
				scantest.RequireEqualRows(t, readSortedByID(t, snapshot, scan.Options{SinceCommit: commit}), added)
				scantest.RequireEqualRows(t, readSortedByID(t, snapshot, scan.Options{SinceCommit: snapshot.State.Commit}), nil)

				fixture.Ingest("c.csv", strings.Join(scantest.Header, ",")+",late\n500,Oslo,,,true,,,,x\n")
				var expected [][]string
				for _, row := range slices.Concat(old, added) {
					expected = append(expected, []string{"", row[1], row[0]})
				}
				expected = append(expected, []string{"x", "Oslo", "500"})
				scantest.RequireEqualRows(t, readSortedByID(t, fixture.Snapshot(), scan.Options{Columns: []string{"late", "city", "ID"}}), expected)
				keyOnlyRows, err := readRows(t, fixture.Snapshot(), scan.Options{Columns: []string{"city"}})
				if err != nil || len(keyOnlyRows) != len(expected) {
					t.Fatalf("reading only city returned %d rows and error %v, expected %d rows", len(keyOnlyRows), err, len(expected))
				}
			})
		}
	}
}

func addTwoParts(t *testing.T, fixture *scantest.Table) [][]string {
	t.Helper()
	rows := scantest.Rows(2, 0, 20)
	fixture.Ingest("a.csv", scantest.CSV(rows[:10]))
	fixture.Ingest("b.csv", scantest.CSV(rows[10:]))
	return rows
}

func TestReadTable_RestartsWhenPartsRetired(t *testing.T) {
	fixture := scantest.New(t, "parquet", "")
	expected := addTwoParts(t, fixture)
	stale := fixture.Snapshot()
	fixture.Compact()
	scantest.RequireEqualRows(t, readSortedByID(t, stale, scan.Options{}), expected)
	if newest := fixture.Snapshot().State.Commit; stale.State.Commit != newest {
		t.Errorf("the snapshot is at commit %d, expected %d", stale.State.Commit, newest)
	}
}

func readWithCompaction(t *testing.T, fixture *scantest.Table) (rows [][]string, err error) {
	err = scan.ReadTable(t.Context(), fixture.Snapshot(), scan.Options{}, func(b *batch.Batch) error {
		if rows == nil {
			fixture.Compact()
		}
		rows = append(rows, scantest.FormatRows(b)...)
		return nil
	})
	return rows, err
}

func TestReadTable_PinnedPartsSurviveCompaction(t *testing.T) {
	if os.PathSeparator != '/' {
		t.Skip("an open file cannot be deleted")
	}
	fixture := scantest.New(t, "csv", "")
	expected := addTwoParts(t, fixture)
	rows, err := readWithCompaction(t, fixture)
	scantest.RequireNoError(t, err)
	scantest.RequireEqualRows(t, rows, expected)
}

func TestReadTable_S3PartRetiredDuringRead(t *testing.T) {
	storagetest.UseS3(t, storagetest.StartS3(t, storagetest.S3Options{}).URL)
	fixture := scantest.New(t, "parquet", "")
	fixture.Config.Output.Path = "s3://" + storagetest.Bucket + "/out"
	expected := addTwoParts(t, fixture)
	stale := fixture.Snapshot()
	rows, err := readWithCompaction(t, fixture)
	if missing, ok := errors.AsType[*scan.MissingPartError](err); !ok || !missing.Retired {
		t.Fatalf("error is %v, expected a MissingPartError for a retired part", err)
	}
	scantest.RequireEqualRows(t, rows, expected[:10])
	scantest.RequireEqualRows(t, readSortedByID(t, stale, scan.Options{}), expected)
}

func TestReadTable_ReportsCorruptAndMissingParts(t *testing.T) {
	for _, format := range scantest.ListFormats() {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			fixture := scantest.New(t, format, "")
			fixture.Config.Output.Compression = "none"
			fixture.Ingest("a.csv", "id\nfirst\n")
			fixture.Ingest("b.csv", "id\nsecond\n")
			path := fixture.Path(fixture.Snapshot().State.Parts[1].Name)
			content, err := os.ReadFile(path)
			scantest.RequireNoError(t, err)
			scantest.RequireNoError(t, os.WriteFile(path, []byte(strings.Replace(string(content), "second", "secand", 1)), 0o666))
			if _, err := readRows(t, fixture.Snapshot(), scan.Options{}); err == nil || !strings.Contains(err.Error(), "checksum") {
				t.Errorf("reading a corrupt part returned %v, expected a checksum error", err)
			}
			scantest.RequireNoError(t, os.Remove(path))
			if rows, err := readRows(t, fixture.Snapshot(), scan.Options{}); len(rows) > 0 || err == nil || !strings.Contains(err.Error(), "millrace retry") {
				t.Errorf("reading a missing part returned %q and %v, expected no rows and advice to retry", rows, err)
			}
		})
	}
}

func TestReadTable_RareTypesInUntypedFormats(t *testing.T) {
	const types = "id:int,f:float,j:json,b:binary,n:timestamp_ntz_ns"
	expected := [][]string{
		{"1", "NaN", `{"a":[1,"x"]}`, "+/8=", "2024-05-01T09:00:00.123456789"},
		{"2", "-Inf", `"quoted"`, "", ""},
		{"3", "5e-324", "1.10", "AA==", "1960-01-01T00:00:00"},
	}
	var source strings.Builder
	scantest.RequireNoError(t, csv.NewWriter(&source).WriteAll(append([][]string{{"id", "f", "j", "b", "n"}}, expected...)))
	for _, format := range []string{"csv", "jsonl"} {
		fixture := scantest.New(t, format, types)
		fixture.Ingest("a.csv", source.String())
		scantest.RequireEqualRows(t, readSortedByID(t, fixture.Snapshot(), scan.Options{}), expected)
	}
}

// delayedPublishStore fails the first three attempts to open the named part.
type delayedPublishStore struct {
	storage.Store
	name     string
	attempts int
}

func (s *delayedPublishStore) Open(ctx context.Context, name string) (*storage.Blob, error) {
	if name == s.name {
		if s.attempts++; s.attempts <= 3 {
			return nil, fs.ErrNotExist
		}
	}
	return s.Store.Open(ctx, name)
}

func TestReadTable_WaitsForPendingPublish(t *testing.T) {
	fixture := scantest.New(t, "parquet", "")
	expected := addTwoParts(t, fixture)
	snapshot := fixture.Snapshot()
	snapshot.Store = &delayedPublishStore{Store: snapshot.Store, name: snapshot.State.Parts[1].Name}
	scantest.RequireEqualRows(t, readSortedByID(t, snapshot, scan.Options{}), expected)
}
