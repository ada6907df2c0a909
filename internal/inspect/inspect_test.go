package inspect_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/scan/scantest"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

func assertProblemKinds(t *testing.T, snapshot *table.Snapshot, options inspect.VerifyOptions, expected ...inspect.ProblemKind) {
	t.Helper()
	result, err := inspect.Verify(t.Context(), snapshot, options)
	scantest.RequireNoError(t, err)
	var kinds []inspect.ProblemKind
	for _, problem := range result.Problems {
		kinds = append(kinds, problem.Kind)
	}
	if !slices.Equal(kinds, expected) {
		t.Fatalf("found %+v, expected %v", result.Problems, expected)
	}
}

func TestVerify_DetectsCorruptionAndRepairWorks(t *testing.T) {
	for _, format := range scantest.ListFormats() {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			fixture := scantest.New(t, format, "id:int")
			assertProblems := func(expected ...inspect.ProblemKind) {
				t.Helper()
				assertProblemKinds(t, fixture.Snapshot(), inspect.VerifyOptions{CheckSources: true}, expected...)
			}
			retry := func(paths ...string) {
				t.Helper()
				_, err := app.Retry(t.Context(), config.Config{Output: fixture.Config.Output}, app.Choice{Paths: paths}, app.Options{})
				scantest.RequireNoError(t, err)
				assertProblems()
			}
			fixture.Ingest("a.csv", "id\n1\nx\n2\n")
			fixture.Ingest("b.csv", "id\n3\n")
			assertProblems()

			part := fixture.Path(fixture.Snapshot().State.Parts[0].Name)
			content, err := os.ReadFile(part)
			scantest.RequireNoError(t, err)
			content[len(content)/2] ^= 1
			scantest.RequireNoError(t, os.WriteFile(part, content, 0o666))
			assertProblems(inspect.CorruptPart)
			scantest.RequireNoError(t, os.Truncate(part, 2))
			assertProblems(inspect.CorruptPart)
			stray := fixture.Path("stray" + filepath.Ext(part))
			scantest.RequireNoError(t, os.Rename(part, stray))
			assertProblems(inspect.MissingPart, inspect.UnknownPart)
			scantest.RequireNoError(t, os.Remove(stray))
			retry()

			rejects := fixture.Path(inspect.ListFilesWithRejects(fixture.Snapshot().State)[0].Detail.Rejects[0].Name)
			scantest.RequireNoError(t, os.Truncate(rejects, 5))
			assertProblems(inspect.MissingRejects)
			scantest.RequireNoError(t, os.Remove(rejects))
			assertProblems(inspect.MissingRejects)
			retry("a.csv")
			if rows := inspect.GetStatus(fixture.Snapshot()).Rows; rows.Written != 3 || rows.Rejected != 1 {
				t.Errorf("after the repairs the table has %+v", rows)
			}

			scantest.RequireNoError(t, os.WriteFile(filepath.Join(fixture.SourceDir, "b.csv"), []byte("id\n3\n4\n"), 0o666))
			scantest.RequireNoError(t, os.WriteFile(filepath.Join(fixture.SourceDir, "c.csv"), []byte("id\n5\n"), 0o666))
			assertProblems(inspect.NotIngested, inspect.NotIngested)
		})
	}
}

func TestVerify_MissingDeltaVersion(t *testing.T) {
	fixture := scantest.New(t, "delta", "")
	fixture.Ingest("a.csv", "id\n1\n")
	fixture.Ingest("b.csv", "id\n2\n")
	versions, _ := filepath.Glob(fixture.Path("_delta_log/*.json"))
	scantest.RequireNoError(t, os.Remove(versions[len(versions)-1]))
	assertProblemKinds(t, fixture.Snapshot(), inspect.VerifyOptions{}, inspect.LogMismatch)
	_, err := app.Retry(t.Context(), fixture.Config, app.Choice{}, app.Options{})
	scantest.RequireNoError(t, err)
	assertProblemKinds(t, fixture.Snapshot(), inspect.VerifyOptions{})
}

func TestVerify_CountMismatch(t *testing.T) {
	fixture := scantest.New(t, "parquet", "")
	fixture.Ingest("a.csv", "id\n1\n2\n")
	for _, corrupt := range []func(*ledger.File){
		func(file *ledger.File) { file.Counts.Read++ },
		func(file *ledger.File) { file.Counts.Read, file.Counts.Written = 3, 3 },
		func(file *ledger.File) { file.Counts.Read, file.Counts.Rejected = 3, 1 },
		func(file *ledger.File) { file.ID = 0 },
	} {
		snapshot := fixture.Snapshot()
		for _, file := range snapshot.State.Files {
			corrupt(file)
		}
		assertProblemKinds(t, snapshot, inspect.VerifyOptions{}, inspect.CountMismatch)
	}
	snapshot := fixture.Snapshot()
	snapshot.State.Parts[0].RowRanges[0].Rows++
	assertProblemKinds(t, snapshot, inspect.VerifyOptions{}, inspect.CorruptPart)
}

func TestVerify_StaleSnapshotIsNotCorruption(t *testing.T) {
	storagetest.UseS3(t, storagetest.StartS3(t, storagetest.S3Options{}).URL)
	fixture := scantest.New(t, "csv", "")
	fixture.Config.Output.Path = "s3://" + storagetest.Bucket + "/out"
	fixture.Ingest("a.csv", "id\n1\n")
	stale := fixture.Snapshot()
	fixture.Ingest("b.csv", "id\n2\n")
	fixture.Compact()
	assertProblemKinds(t, stale, inspect.VerifyOptions{})
}

func TestReadRejects_LinesOfSplitAndAppendedFile(t *testing.T) {
	fixture := scantest.New(t, "parquet", "id:int")
	fixture.Config.TaskSize = 128 << 10
	var text strings.Builder
	var expected []string
	text.WriteString("id,note\n")
	line := 2
	grow := func(rows int) string {
		for row := range rows {
			if row%7001 == 5 {
				expected = append(expected, fmt.Sprintf("%d bad%d,x", line, line))
				fmt.Fprintf(&text, "bad%d,x\n", line)
				line++
			}
			fmt.Fprintf(&text, "%d,\"two\nlines\"\n", row)
			line += 2
		}
		return text.String()
	}
	fixture.Ingest("a.csv", grow(40_000))
	fixture.Ingest("a.csv", grow(10))
	snapshot := fixture.Snapshot()
	files := inspect.ListFilesWithRejects(snapshot.State)
	if spans := files[0].Detail.Rejects; len(spans) < 3 {
		t.Fatalf("the file was not split: %v", spans)
	}
	var actual []string
	scantest.RequireNoError(t, inspect.ReadRejects(t.Context(), snapshot.Store, files, func(row inspect.Reject) error {
		actual = append(actual, fmt.Sprint(row.Line, " ", row.Raw))
		return nil
	}))
	if !slices.Equal(actual, expected) {
		t.Errorf("rejects are %q, expected %q", actual, expected)
	}
	var inParts int64
	for _, part := range inspect.DescribeFiles(snapshot, files)[0].Parts {
		inParts += part.Rows
	}
	if inParts != 40_010 {
		t.Errorf("its parts have %d rows", inParts)
	}
}

func TestGetStatus_RemovableParts(t *testing.T) {
	fixture := scantest.New(t, "csv", "")
	for i := range table.MinPartsToCompact {
		if i > 0 && inspect.GetStatus(fixture.Snapshot()).RemovableParts != 0 {
			t.Fatalf("compaction is suggested for %d parts", i)
		}
		fixture.Ingest(fmt.Sprint(i, ".csv"), fmt.Sprintf("id\n%d\n", i))
	}
	previous := inspect.GetStatus(fixture.Snapshot())
	fixture.Compact()
	if after := inspect.GetStatus(fixture.Snapshot()); previous.RemovableParts == 0 || after.Parts != previous.Parts-previous.RemovableParts || after.RemovableParts != 0 {
		t.Errorf("before: %+v; after: %+v", previous, after)
	}
}
