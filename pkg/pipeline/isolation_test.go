package pipeline

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

func TestRun_ZipKeepsColumnsOfEveryMember(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.cfg.Glob = []string{"{vendor}/*.zip"}
		f.writeFile("acme/a.zip", encodeZip("1.csv", "id,name,email\n1,a,a@x\n", "2.csv", "id,name\n2,b\n"))
		f.run()
		f.assertRows("id=1 name=a email=a@x vendor=acme", "id=2 name=b vendor=acme")
	})
}

func TestRun_HeldFileDoesNotSetTypesOfItsTask(t *testing.T) {
	forEachFormat(t, func(f *fixture) {
		f.cfg.Workers = 1
		f.writeFile("first.csv", "id\n1\n")
		f.run()
		f.writeFile("a.parquet", f.encodeFloatParquet("price"))
		f.writeFile("b.csv", "id,price\n2,1.10\n")
		f.assertFiles(f.run(), FileCounts{Done: 1, Unchanged: 1, Held: 1})
		f.assertRows("id=1", "id=2 price=1.10")
	})
}

func TestRun_TruncatedWideFileDoesNotFailItsTask(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Workers = 1
	// The padding completes a batch before the truncated record.
	f.writeFile("a.json", "["+strings.Repeat(formatJSONObject(9_999, 20)+",", 3)+`{"k`)
	var expected []string
	for i := range 20 {
		f.writeFile(fmt.Sprintf("b%d.csv", i), fmt.Sprintf("id,name\n%d,x\n", i))
		expected = append(expected, fmt.Sprintf("id=%d name=x", i))
	}
	f.assertFiles(f.run(), FileCounts{Done: 20, Failed: 1})
	f.assertRows(expected...)
}

func TestRun_PartitionLimitOfOneFileDoesNotFailItsTask(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Workers = 1
	f.cfg.Output = Output{Path: f.cfg.Output.Path, Format: "csv", PartitionBy: []string{"key"}}
	var rows strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&rows, "%d,1\n", i)
	}
	f.writeFile("a.csv", "key,n\n"+rows.String()+strings.Repeat("ragged\n", 10_001))
	f.writeFile("b.csv", "key,n\nother,2\n")
	f.assertFiles(f.run(), FileCounts{Done: 1, Failed: 1})
	f.assertRows("key=other n=2")
}

func TestRun_SchemaLargerThanBrokerPayload(t *testing.T) {
	for _, inferTypes := range []bool{false, true} {
		t.Run(fmt.Sprint("infer_types=", inferTypes), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.InferTypes, f.cfg.OnDuplicate = inferTypes, config.Append
			f.cfg.Output.Format = "csv"
			for run := range 2 {
				f.writeFile(fmt.Sprint(run, ".json"), formatJSONObject(5_000, 250))
				result := f.run()
				if f.assertFiles(result, FileCounts{Done: 1, Unchanged: run}); len(result.Table.Columns) != 5_000 {
					t.Fatalf("the table has %d columns", len(result.Table.Columns))
				}
			}
		})
	}
}

// meteredDisk counts the bytes that are written, and the files that are open for reading.
type meteredDisk struct {
	storage.Disk
	written, open, maxOpen atomic.Int64
}

type meteredFile struct {
	storage.DiskFile
	disk *meteredDisk
}

type closerFunc func() error

func (f closerFunc) Close() error { return f() }

func (d *meteredDisk) Create(path string) (storage.DiskFile, error) {
	file, err := d.Disk.Create(path)
	return &meteredFile{file, d}, err
}

func (f *meteredFile) WriteThrough() io.WriteCloser { return f }

func (f *meteredFile) Write(data []byte) (int, error) {
	f.disk.written.Add(int64(len(data)))
	return f.DiskFile.Write(data)
}

func (d *meteredDisk) Open(path string) (*storage.Blob, error) {
	blob, err := d.Disk.Open(path)
	if err != nil {
		return nil, err
	}
	if open := d.open.Add(1); open > d.maxOpen.Load() {
		d.maxOpen.Store(open)
	}
	return &storage.Blob{SectionReader: blob.SectionReader, Closer: closerFunc(func() error {
		d.open.Add(-1)
		return blob.Close()
	})}, nil
}

func (f *fixture) meterDisk() *meteredDisk {
	disk := &meteredDisk{Disk: storage.OS}
	var err error
	f.options.store, err = local.NewStore(f.cfg.Output.Path, disk)
	f.requireNoError(err)
	return disk
}

func TestRun_FailingFileStagesFewRejects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	disk := f.meterDisk()
	f.writeFile("bad.csv.gz", compressGzip("a,b\n1,2\n3,4\n"+strings.Repeat("x\n", 300_000)))
	f.cfg.Delimiter = ','
	f.cfg.SkipRows = new(0)
	f.assertContains(f.run().Problems[0].Reason, "300000 of its 300002 rows were rejected")
	if written := disk.written.Load(); written > 1<<20 {
		t.Errorf("%d bytes were written, expected at most 1 MiB", written)
	}
}

func TestRun_StoresAllRejectsOfFileThatStartsBadly(t *testing.T) {
	for _, taskSize := range []Size{0, 30_000} {
		t.Run(fmt.Sprint("task_size=", int64(taskSize)), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.cfg.TaskSize = taskSize
			f.cfg.Types = []ColumnRule{{Name: "n", Type: "int"}}
			f.writeFile("a.csv", "n,pad\n"+strings.Repeat("x,0123456789012345678901234567890123456789\n", 8_000)+strings.Repeat("1,\n", 8_001))
			if counts := f.run().Rows; counts.Written != 8_001 || len(strings.Fields(f.listRejectedLines())) != 8_000 || len(f.verify()) > 0 {
				t.Errorf("counts = %+v, problems = %v", counts, f.verify())
			}
		})
	}
}

func TestCompact_OpensFewFilesAtOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.Format = "csv"
	f.writeFile("first.csv", "n\n0\n")
	f.run()
	f.addParts(100)
	disk := f.meterDisk()
	// The ledger is read by 16 goroutines.
	if result := f.requireResult(Compact(f.Context(), f.cfg, f.options)); result.Table.Parts != 1 || result.Table.Rows != 101 || disk.maxOpen.Load() > 20 {
		t.Errorf("table = %+v, with up to %d open files", result.Table, disk.maxOpen.Load())
	}
}

// addParts commits count parts with one row each to a CSV table, far faster than runs could.
func (f *fixture) addParts(count int) {
	output, err := table.Acquire(f.Context(), f.openStore(), table.AcquireOptions{Accept: func(state *ledger.State) (ledger.Settings, error) { return state.Settings, nil }})
	f.requireNoError(err)
	defer output.Close()
	for range count {
		spool, err := storagetest.CreateSpool(output.Staging, []byte("n\n1\n"))
		f.requireNoError(err)
		id := output.State.LastFileID + 1
		_, err = output.Commit(f.Context(), &table.Change{
			Kind: ledger.Ingest, Files: []*ledger.File{{Path: fmt.Sprint("/in/", id), ID: id, Counts: messages.Counts{Read: 1, Written: 1}}},
			Segments: []table.Segment{{Data: table.SpoolSection{Spool: spool, Length: spool.Size}, Fields: output.Fields, RowRanges: []ledger.RowRange{{FileID: id, Rows: 1}}}},
		})
		f.requireNoError(err)
	}
}

// corruptingDisk drops the last byte of each write of rows that contain "corrupt".
type corruptingDisk struct{ storage.Disk }

type corruptingFile struct{ storage.DiskFile }

func (d corruptingDisk) Create(path string) (storage.DiskFile, error) {
	file, err := d.Disk.Create(path)
	return corruptingFile{file}, err
}

func (f corruptingFile) WriteThrough() io.WriteCloser { return f }

func (f corruptingFile) Write(data []byte) (int, error) {
	if strings.Contains(string(data), "corrupt\n") {
		data = data[:len(data)-1]
	}
	return f.DiskFile.Write(data)
}

func TestRun_ResultThatFailsVerificationFailsItsFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.cfg.Output.Format = "csv"
	var err error
	f.options.store, err = local.NewStore(f.cfg.Output.Path, corruptingDisk{storage.OS})
	f.requireNoError(err)
	f.writeFile("a.csv", "n\ncorrupt\n")
	f.writeFile("b.csv", "n\n1\n")
	result := f.run()
	f.assertFiles(result, FileCounts{Done: 1, Failed: 1})
	f.assertContains(result.Problems[0].Reason, "rows checksum is")
	f.assertRows("n=1")
}

func TestRun_ExcludedFailedFileIsForgotten(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeFile("a.csv", "n\n1\n")
	f.writeFile("bad.json", "[{")
	f.run()
	f.cfg.Exclude = []string{"bad.json"}
	if f.assertFiles(f.run(), FileCounts{Unchanged: 1}); len(f.loadState().Unresolved) > 0 {
		t.Errorf("unresolved = %v", f.loadState().Unresolved)
	}
}

func TestRun_WorkersStayWithinMemoryBudget(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var log strings.Builder
	f.options.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	f.cfg.Workers, f.cfg.Memory = 64, 64<<20
	f.writeFile("a.csv", "n\n1\n")
	f.run()
	f.assertContains(log.String(), "configured=64 workers=1")
}
