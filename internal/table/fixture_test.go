package table

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
	"github.com/millrace-io/millrace/test/long"
)

func TestMain(m *testing.M) { storagetest.RunWithLazyGC(m) }

var (
	check  = storagetest.RequireNoError
	wide   = []schema.Field{{Name: "row"}, {Name: "city"}, {Name: "extra"}}
	narrow = wide[:2]
)

// testTable is an output and its writer. A row reads "file.number label", and has a
// third column if its label is "wide".
type testTable struct {
	testing.TB
	*Table
	root     string
	store    storage.Store
	settings ledger.Settings
	options  AcquireOptions
}

func newSettings(name string, keys ...string) ledger.Settings {
	return ledger.Settings{Content: ledger.ContentSettings{Format: name, PartitionBy: keys}}
}

func forEachFormat(t *testing.T, test func(*testing.T, ledger.Settings)) {
	for _, output := range registry.Outputs() {
		t.Run(output.Name, func(t *testing.T) { test(t, newSettings(output.Name)) })
		t.Run(output.Name+" by city", func(t *testing.T) { test(t, newSettings(output.Name, "city")) })
	}
}

// forEachSweepFormat covers both table formats and both layouts. The encoding of
// the parts has no effect on the order of a commit, so only the long tests vary it.
func forEachSweepFormat(t *testing.T, test func(*testing.T, ledger.Settings)) {
	if long.Enabled {
		forEachFormat(t, test)
		return
	}
	t.Run("csv by city", func(t *testing.T) { test(t, newSettings("csv", "city")) })
	t.Run("delta", func(t *testing.T) { test(t, newSettings("delta")) })
}

func newTestTable(t testing.TB, disk storage.Disk, settings ledger.Settings) *testTable {
	return (&testTable{TB: t, root: t.TempDir(), settings: settings}).reopenOn(disk)
}

// reopenOn is another process, which finds the output on that disk.
func (r *testTable) reopenOn(disk storage.Disk) *testTable {
	store, err := local.NewStore(r.root, disk)
	check(r.TB, err)
	return &testTable{TB: r.TB, root: r.root, store: store, settings: r.settings}
}

// tryAcquire first makes the other writers appear dead, which avoids the wait.
func (r *testTable) tryAcquire() (err error) {
	heartbeats, err := r.store.List(r.Context(), lease.Dir)
	check(r.TB, err)
	for _, heartbeat := range heartbeats {
		lock := filepath.Join(r.store.LocalStateDir(), "locks", path.Base(heartbeat.Path))
		check(r.TB, errors.Join(storage.IgnoreMissing(os.Remove(lock)), os.WriteFile(lock, nil, 0o600)))
	}
	r.options.Accept = func(*ledger.State) (ledger.Settings, error) { return r.settings, nil }
	r.options.OnBusy = func(lease.Holder) error { return errors.New("busy") }
	r.Table, err = Acquire(r.Context(), r.store, r.options)
	return err
}

func (r *testTable) acquire() *testTable {
	r.Helper()
	check(r.TB, r.tryAcquire())
	return r
}

// pause stops the heartbeat and releases the lock, as if the process were suspended.
func (r *testTable) pause() {
	r.stopHeartbeat()
	r.heartbeatWG.Wait()
	lock := filepath.Join(r.store.LocalStateDir(), "locks", r.lease.Name)
	check(r.TB, errors.Join(storage.IgnoreMissing(os.Remove(lock)), os.WriteFile(lock, nil, 0o600)))
}

func (r *testTable) tryCommit(change *Change) error {
	_, err := r.Commit(r.Context(), change)
	return err
}

func (r *testTable) commit(change *Change) {
	r.Helper()
	check(r.TB, r.tryCommit(change))
}

func makeRows(label string, files ...int64) (rows []string) {
	for _, file := range files {
		for i := range 4 {
			rows = append(rows, fmt.Sprintf("%d.%d %s", file, i, label))
		}
	}
	return rows
}

// ingest returns a change that replaces the rows of each of files with four new ones.
func (r *testTable) ingest(label string, files ...int64) *Change {
	change := &Change{Kind: ledger.Ingest, Schema: schema.New(narrow, nil), Removals: map[int64]Removal{}}
	if label == "wide" {
		change.Schema = schema.New(wide, nil)
	}
	for _, file := range files {
		change.Removals[file] = Removal{Reason: policy.Replaced}
		change.Files = append(change.Files, &ledger.File{Path: fmt.Sprint("/in/", file), ID: file, Counts: messages.Counts{Read: 4, Written: 4}})
		rows := makeRows(label, file)
		change.Segments = append(change.Segments, r.newSegment(change.Schema.Fields(), file, "a", rows[:2]), r.newSegment(change.Schema.Fields(), file, "b%20c", rows[2:]))
	}
	return change
}

func (r *testTable) rebuild(settings ledger.Settings, label string, files ...int64) *Change {
	r.settings = settings
	change := r.ingest(label, files...)
	change.Kind, change.Settings = ledger.Rebuild, &settings
	for _, file := range r.State.Files {
		change.Removals[file.ID] = Removal{Reason: policy.Forced}
	}
	return change
}

func (r *testTable) newSegment(fields []schema.Field, file int64, city string, rows []string) Segment {
	outputFormat, err := NewFormat(r.settings)
	check(r.TB, err)
	segment := Segment{Fields: fields, RowRanges: []ledger.RowRange{{FileID: file, Rows: int64(len(rows))}}}
	if outputFormat.Partitions != nil {
		segment.Partition = "city=" + city
	}
	b := batch.Batch{Fields: outputFormat.StoredFields(fields, segment.Partition), Rows: len(rows)}
	b.Columns = make([]batch.Column, len(b.Fields))
	for i := range b.Columns {
		for _, row := range rows {
			b.Columns[i].AppendBytes([]byte(row))
		}
	}
	var content bytes.Buffer
	encoder := outputFormat.Output.NewEncoder(format.EncoderOptions{})
	check(r.TB, errors.Join(encoder.Begin(&content, b.Fields), encoder.Append(&b), encoder.End()))
	spool, err := storagetest.CreateSpool(r.Staging, content.Bytes())
	check(r.TB, err)
	segment.Data = SpoolSection{Spool: spool, Length: spool.Size}
	return segment
}

// read also checks a part's checksum, its row ranges and its other columns.
func (r *testTable) read(snapshot *Snapshot, part *ledger.Part) (rows []string) {
	blob, err := r.store.Open(r.Context(), part.Name)
	check(r.TB, err)
	defer blob.Close()
	check(r.TB, CheckPart(blob.SectionReader, part))
	check(r.TB, snapshot.Format.Output.ReadPart(blob.SectionReader, snapshot.PartFields(part), nil, func(b *batch.Batch) error {
		for row := range b.Rows {
			data := string(b.Columns[0].Bytes(row))
			rows = append(rows, data)
			for i, field := range b.Fields {
				padded := field.Name == "extra" && !strings.HasSuffix(data, "wide")
				if column := &b.Columns[i]; padded != column.IsNull(row) || !padded && string(column.Bytes(row)) != data {
					return fmt.Errorf("%s: row %s has a wrong %s", part.Name, data, field.Name)
				}
			}
		}
		return nil
	}))
	rest := rows
	for _, rowRange := range part.RowRanges {
		for _, row := range rest[:rowRange.Rows] {
			if !strings.HasPrefix(row, fmt.Sprint(rowRange.FileID, ".")) {
				r.Fatalf("%s: row %s is in a range of file %d", part.Name, row, rowRange.FileID)
			}
		}
		rest = rest[rowRange.Rows:]
	}
	if len(rest) > 0 {
		r.Fatalf("%s: rows %v are in no range", part.Name, rest)
	}
	return rows
}

// listVisibleParts is the parts that a reader finds, by a glob or by replaying a Delta log.
func (r *testTable) listVisibleParts(outputFormat *Format) []string {
	objects, err := r.store.List(r.Context(), "")
	check(r.TB, err)
	live := map[string]bool{}
	for _, object := range objects {
		if !outputFormat.TableFormat.Capabilities().Versioned {
			live[object.Path] = true
		} else if strings.HasSuffix(object.Path, ".json") {
			r.applyDeltaVersion(object.Path, live)
		}
	}
	return slices.Sorted(maps.Keys(live))
}

func (r *testTable) applyDeltaVersion(version string, live map[string]bool) {
	data, err := storage.ReadAll(r.Context(), r.store, version)
	check(r.TB, err)
	for line := range bytes.Lines(data) {
		var action struct{ Add, Remove struct{ Path string } }
		check(r.TB, json.Unmarshal(line, &action))
		name, err := url.PathUnescape(cmp.Or(action.Add.Path, action.Remove.Path))
		check(r.TB, err)
		if delete(live, name); action.Add.Path != "" {
			live[name] = true
		}
	}
}

// readRows returns the table's rows, sorted, after checking that a reader finds exactly those.
func (r *testTable) readRows() (rows []string) {
	r.Helper()
	var names []string
	for _, part := range r.State.Parts {
		names, rows = append(names, part.Name), append(rows, r.read(r.Snapshot, part)...)
	}
	if seen := r.listVisibleParts(r.Format); !slices.Equal(seen, names) {
		r.Fatalf("a reader finds %v, but the ledger has %v", seen, names)
	}
	slices.Sort(rows)
	return rows
}

func (r *testTable) assertRows(rows ...[]string) {
	r.Helper()
	if actual, expected := r.readRows(), slices.Concat(rows...); !slices.Equal(actual, expected) {
		r.Fatalf("the table has %q, expected %q", actual, expected)
	}
}

func (r *testTable) exists(name string) bool {
	_, err := storage.ReadAll(r.Context(), r.store, name)
	check(r.TB, storage.IgnoreMissing(err))
	return !errors.Is(err, fs.ErrNotExist)
}

func (r *testTable) expectMismatch(err error, words string) {
	r.Helper()
	if _, ok := errors.AsType[*MismatchError](err); !ok || !strings.Contains(err.Error(), words) {
		r.Fatalf("actual %v, expected a mismatch about %q", err, words)
	}
}

// addInitialFiles commits files 1 and 2 together, and then 3.
func (r *testTable) addInitialFiles() *testTable {
	r.commit(r.ingest("old", 1, 2))
	r.commit(r.ingest("old", 3))
	return r
}

var initialRows = makeRows("old", 1, 2, 3)

// changes apply to a table after addInitialFiles.
var changes = []struct {
	name  string
	of    func(*testTable) *Change
	after []string
}{
	{"append", func(r *testTable) *Change { return r.ingest("new", 4) }, slices.Concat(initialRows, makeRows("new", 4))},
	{"replace", func(r *testTable) *Change { return r.ingest("new", 1) }, slices.Concat(makeRows("new", 1), initialRows[4:])},
	{"widen", func(r *testTable) *Change { return r.ingest("wide", 4) }, slices.Concat(initialRows, makeRows("wide", 4))},
	{"compact", func(r *testTable) *Change { return r.PlanCompaction(false) }, initialRows},
	{"snapshot", func(r *testTable) *Change { return r.rebuild(r.settings, "wide", 2) }, makeRows("wide", 2)},
}
