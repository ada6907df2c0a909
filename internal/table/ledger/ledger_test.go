package ledger

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/local"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/pkg/messages"
)

var check = storagetest.RequireNoError

type testWriter struct {
	t       testing.TB
	store   storage.Store
	staging *storage.Staging
	state   *State
	log     *Log
}

func newStore(t testing.TB, disk storage.Disk) storage.Store {
	store, err := local.NewStore(filepath.FromSlash("/millrace-ledger-test"), disk)
	check(t, err)
	return store
}

func open(t testing.TB, store storage.Store) *testWriter {
	state, log, err := Load(t.Context(), store)
	check(t, err)
	staging, err := store.Begin(t.Context(), state.Commit+1)
	check(t, err)
	return &testWriter{t, store, staging, state, log}
}

func (w *testWriter) tryAppend(entry *Entry) error {
	entry.Commit = w.state.Commit + 1
	if err := w.log.Append(w.t.Context(), w.staging, w.state, entry); err != nil {
		return err
	}
	w.state.Apply(entry)
	return w.log.CheckpointIfDue(w.t.Context(), w.staging, w.state)
}

func (w *testWriter) appendEntries(count int) {
	for range count {
		check(w.t, w.tryAppend(&Entry{Files: []*File{{Path: fmt.Sprint("/in/", w.state.Commit), ID: w.state.Commit + 1}}}))
	}
}

func (w *testWriter) assertReloads() {
	w.t.Helper()
	if loaded := open(w.t, w.store).state; !reflect.DeepEqual(loaded, w.state) {
		w.t.Fatalf("loaded\n%+v\nexpected\n%+v", loaded, w.state)
	}
}

// fillNonzero gives every field below value a value that is not zero.
func fillNonzero(value reflect.Value, random *rand.Rand) {
	switch value.Kind() {
	case reflect.Struct:
		for _, field := range value.Fields() {
			fillNonzero(field, random)
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fillNonzero(value.Elem(), random)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillNonzero(value.Index(0), random)
	case reflect.String:
		value.SetString([]string{"plain", "서울", "a\tb\n", `"q" \t`}[random.IntN(4)])
	case reflect.Int64:
		value.SetInt(int64(random.Uint64()))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]int64{"city=a": random.Int64()}))
	case reflect.Uint64:
		value.SetUint(random.Uint64())
	default:
		value.SetUint(1 + random.Uint64N(3))
	}
}

func TestCodec_RoundTripsEveryFileField(t *testing.T) {
	w, random := open(t, newStore(t, storagetest.NewDisk())), rand.New(rand.NewPCG(1, 2))
	entry := &Entry{Files: []*File{{Path: "not UTF-8 \xff"}, {Path: strings.Repeat("long", 100_000)}}}
	for i := range 2 * filesPerSlab {
		file := new(File)
		fillNonzero(reflect.ValueOf(file).Elem(), random)
		file.Path += fmt.Sprint(i)
		entry.Files = append(entry.Files, file)
	}
	check(t, w.tryAppend(entry))
	w.assertReloads()
}

func TestCheckpoint_EqualsItsEntries(t *testing.T) {
	w, random := open(t, newStore(t, storagetest.NewDisk())), rand.New(rand.NewPCG(3, 4))
	for i := range 200 {
		entry := &Entry{
			Files:       []*File{{Path: fmt.Sprint("/in/", random.IntN(30)), State: FileState(random.IntN(4)), ID: int64(i)}},
			RemoveFiles: []string{fmt.Sprint("/in/", random.IntN(30))},
			Parts:       []*Part{{Name: fmt.Sprint(random.IntN(9), "/", i), Sequence: Sequence{int64(i), 0}, Size: 7}, {Name: fmt.Sprint(random.IntN(9), "/b", i), Sequence: Sequence{int64(i), 1}}},
			LogState:    &TableLogState{Versions: int64(i)}, LogRecord: fmt.Sprint(i),
		}
		if i%3 == 1 {
			entry.RemoveParts, entry.Retain = []string{w.state.Parts[0].Name}, true
			entry.Release = random.IntN(len(w.state.Retained) + 1)
		}
		check(t, w.tryAppend(entry))
		w.assertReloads()
	}
	if !slices.IsSortedFunc(w.state.Parts, compareParts) {
		t.Error("the parts are not sorted")
	}
	if kept, _ := w.store.List(t.Context(), storage.MetadataDir); len(kept) > 65 {
		t.Errorf("%d files are left after 200 commits", len(kept))
	}
}

func TestApply_MoveIntoSubdirectory(t *testing.T) {
	state, entry := newState(0), &Entry{}
	for depth := range 20 {
		entry.Files = append(entry.Files, &File{Path: "/in" + strings.Repeat("/a", depth+1), ID: int64(depth + 1)})
	}
	state.Apply(entry)
	state.Apply(&Entry{Moves: []Move{{From: "/in", To: "/in/a"}}})
	for _, file := range entry.Files {
		if moved := state.Files[file.Path+"/a"]; moved == nil || moved.ID != file.ID {
			t.Errorf("%s became %+v", file.Path, moved)
		}
	}
}

func TestLogAppend_FencedWriter(t *testing.T) {
	for _, commits := range []int{1, 100} { // The second prunes the contested entry.
		store := newStore(t, storagetest.NewDisk())
		old := open(t, store)
		old.appendEntries(1)
		successor := open(t, store)
		successor.appendEntries(commits)
		if exists, err := old.log.HasCommit(t.Context(), 2); !exists || err != nil {
			t.Errorf("HasCommit = %v, %v", exists, err)
		}
		storagetest.RequireErrorIs(t, old.tryAppend(&Entry{Files: []*File{{Path: "/stale"}}}), ErrFenced)
		successor.assertReloads()
	}
}

func TestLogAppend_Idempotent(t *testing.T) {
	w := open(t, newStore(t, storagetest.NewDisk()))
	for range 2 {
		check(t, w.log.Append(t.Context(), w.staging, w.state, &Entry{Commit: 1, Kind: Fence}))
	}
}

type hookedStore struct {
	storage.Store
	beforeList func()
}

func (s *hookedStore) List(ctx context.Context, dir string) ([]storage.Object, error) {
	if dir == entriesDir && s.beforeList != nil {
		s.beforeList()
		s.beforeList = nil
	}
	return s.Store.List(ctx, dir)
}

func TestLoad_ConcurrentPruning(t *testing.T) {
	for _, commits := range []int{58, 59, 60, 100} {
		w := open(t, newStore(t, storagetest.NewDisk()))
		w.appendEntries(3)
		state, _, err := Load(t.Context(), &hookedStore{w.store, func() { w.appendEntries(commits) }})
		if err != nil || !reflect.DeepEqual(state, w.state) {
			t.Errorf("with %d concurrent commits: %v", commits, err)
		}
	}
}

func TestLoad_NamesCorruptFile(t *testing.T) {
	w, ctx := open(t, newStore(t, storagetest.NewDisk())), t.Context()
	w.appendEntries(70)
	checkpoints, err := w.log.listCommits(ctx, checkpointsDir, formatCheckpointName)
	check(t, err)
	expectCorruption := func(name string) {
		t.Helper()
		_, _, err := Load(ctx, w.store)
		if corrupt, ok := errors.AsType[*CorruptionError](err); !ok || !strings.HasPrefix(corrupt.Name, name) {
			t.Fatalf("err = %v, expected corruption in %s", err, name)
		}
	}
	other, err := storage.ReadAll(ctx, w.store, formatEntryName(68))
	check(t, err)
	for name, reported := range map[string]string{formatEntryName(69): formatEntryName(69), formatCheckpointName(checkpoints[0]): entriesDir} {
		valid, err := storage.ReadAll(ctx, w.store, name)
		check(t, err)
		for at := 0; at < len(valid); at += 1 + len(valid)/300 {
			flipped := bytes.Clone(valid)
			flipped[at] ^= 0x40
			for _, content := range [][]byte{flipped, valid[:at], other} {
				check(t, w.store.Put(ctx, name, content))
				expectCorruption(name)
			}
		}
		check(t, w.store.Remove(ctx, name))
		expectCorruption(reported)
		check(t, w.store.Put(ctx, name, valid))
		w.assertReloads()
	}
}

func TestLoad_RejectsNewerVersionOrFeature(t *testing.T) {
	for _, line := range []string{`{"millrace_ledger":3,"parts":["of another type"]}`, `{"millrace_ledger":2,"required_features":["unknown"]}`} {
		store := newStore(t, storagetest.NewDisk())
		check(t, store.Put(t.Context(), formatEntryName(1), []byte(line+"\n")))
		_, _, err := Load(t.Context(), store)
		storagetest.RequireErrorIs(t, err, errNewerVersion)
	}
}

// storeDocument stores lines, followed by their checksum, as the first entry.
func storeDocument(t *testing.T, lines string) storage.Store {
	store := newStore(t, storagetest.NewDisk())
	check(t, store.Put(t.Context(), formatEntryName(1), fmt.Appendf([]byte(lines), trailerFormat, xxh3.HashString(lines))))
	return store
}

func TestLoad_IgnoresUnknownOptionalFields(t *testing.T) {
	state := open(t, storeDocument(t, `{"millrace_ledger":2,"files":1,"file_fields":["inode","id"],"entry":{"commit":1,"future":true}}`+"\n"+
		"\"/in/a\"\t\"\"\tdone\t"+strings.Repeat("0", 32)+"\t99\t7\t{\"future\":1}\n")).state
	if file := state.Files["/in/a"]; file == nil || file.ID != 7 || file.Size != 0 {
		t.Fatalf("file = %+v, expected ID 7 and no other field", file)
	}
}

func TestLoad_UpgradesVersion1(t *testing.T) {
	state := open(t, storeDocument(t, `{"millrace_ledger":1,"parts":1,"files":1,"entry":{"commit":1,"head":{"settings":{"content":{"where":"a == \"head\":"}},`+
		`"columns":[{"name":"a"},{"name":"b"}],"sources":[{"folder":"/in","former":["/old"],"reading":{"comment":"#"}}]},`+
		`"mark":{"versions":4},"staged":[{"name":"n","ticket":"t"}],"record":"r"}}`+"\n"+
		`{"name":"k=v/part-0000000010-000008-r12.csv","runs":[{"file":7,"rows":2,"commit":1}]}`+"\n"+
		"\"/in/a\"\t\"\"\theld\t"+strings.Repeat("0", 32)+strings.Repeat("\t7", 13)+
		"\t"+`{"settings":"s","retake":"insist","tail":{"read":1},"former":[{"id":3}]}`+"\n")).state
	for name, pair := range map[string][2]any{
		"where":   {state.Settings.Content.Where, `a == "head":`},
		"fields":  {[]any{state.FieldIDs, state.LastFieldID, state.MixedFilters}, []any{[]int{1, 2}, 2, true}},
		"source":  {[]any{state.Sources[0].Root, state.Sources[0].PreviousRoots, state.Sources[0].ReadOptions.Comment}, []any{"/in", []string{"/old"}, "#"}},
		"log":     {state.LogState.Versions, int64(4)},
		"publish": {state.PendingPublish, PublishActions{Staged: []storage.Staged{{Name: "n", Handle: "t"}}, LogRecord: "r"}},
		"part":    {[]any{state.Parts[0].Sequence, state.Parts[0].RowRanges}, []any{Sequence{10, 8}, []RowRange{{7, 2, 1}}}},
		"detail": {state.Files["/in/a"].Details(), Detail{
			SettingsFingerprint: "s", Reingest: &Reingest{Reprocess: true, OnChange: "replace", Named: true}, PartialRecord: messages.Counts{Read: 1}, Previous: []FileVersion{{ID: 3, Stat: messages.Stat{Modified: 8e9}}},
		}},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s = %+v, expected %+v", name, pair[0], pair[1])
		}
	}
}

func TestLogAppend_EntrySizeIndependentOfFileHistory(t *testing.T) {
	w := open(t, newStore(t, storagetest.NewDisk()))
	var detail Detail
	for i := range int64(300) {
		detail.Rejects = append(detail.Rejects, RejectSpan{Name: fmt.Sprint("rejects-", i), Count: 1})
		detail.Previous = append(detail.Previous, FileVersion{ID: i})
		entry := &Entry{Commit: w.state.Commit + 1, Files: []*File{{Path: "/in/log", ID: 1000, Detail: new(detail)}}}
		check(t, w.log.Append(t.Context(), w.staging, w.state, entry))
		data, err := storage.ReadAll(t.Context(), w.store, formatEntryName(entry.Commit))
		check(t, err)
		if len(data) > 900 {
			t.Fatalf("entry %d has %d bytes, expected at most 900", entry.Commit, len(data))
		}
		w.state.Apply(entry)
		check(t, w.log.CheckpointIfDue(t.Context(), w.staging, w.state))
	}
	w.assertReloads()
}
