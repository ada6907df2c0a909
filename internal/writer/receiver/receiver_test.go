package receiver

import (
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/broker"
	jsonformat "github.com/millrace-io/millrace/internal/format/json"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

func newValidResult() *messages.TaskResult {
	return &messages.TaskResult{
		Files:        []messages.FileResult{{Token: 1, Counts: messages.Counts{Read: 3, Written: 2, Filtered: 1}}},
		Schemas:      [][]messages.Column{nil},
		Segments:     []messages.Segment{{Size: 4, RowRanges: []messages.RowRange{{Rows: 2}}}},
		RowsChecksum: xxh3.HashString("abcd"), RejectsChecksum: xxh3.Hash(nil),
	}
}

type delivery struct {
	output     *TaskOutput
	invalidErr error
	spoolCount int
}

// deliver sends the chunks of one attempt in the order of indexes.
func deliver(t *testing.T, result *messages.TaskResult, rows [2]string, newKeyExpander func(io.Writer) io.WriteCloser, indexes ...int) (d delivery) {
	t.Helper()
	data, err := json.Marshal(result)
	if err != nil {
		t.Fatal(err)
	}
	chunks := []broker.Chunk{
		{Kind: messages.RowsChunk, Data: []byte(rows[0])}, {Kind: messages.RowsChunk, Data: []byte(rows[1])},
		{Kind: messages.ResultChunk, Data: data[:9]}, {Kind: messages.FinalChunk, Data: data[9:]},
	}
	staging := &storage.Staging{Disk: storage.OS, Dir: t.TempDir()}
	r := New(Options{CreateSpool: staging.Create, NewKeyExpander: newKeyExpander, OnInvalid: func(err error) { d.invalidErr = err }})
	for _, index := range indexes {
		chunk := chunks[index]
		chunk.Attempt, chunk.Index = "a", index
		if d.output, err = r.Add(&chunk); err != nil {
			t.Fatal(err)
		}
	}
	entries, _ := os.ReadDir(staging.Dir)
	d.spoolCount = len(entries)
	return d
}

var plainRows = [2]string{"ab", "cd"}

func TestAdd_IgnoresDuplicatesAndDiscardsAfterGap(t *testing.T) {
	if d := deliver(t, newValidResult(), plainRows, nil, 0, 0, 1, 2, 1, 3); d.output == nil || d.invalidErr != nil {
		t.Errorf("with duplicates: %+v", d)
	}
	if d := deliver(t, newValidResult(), plainRows, nil, 0, 2, 1, 3); d.output != nil || d.spoolCount > 0 {
		t.Errorf("after a gap: %+v", d)
	}
}

func TestAdd_InvalidResultBecomesFileError(t *testing.T) {
	for expected, corrupt := range map[string]func(*messages.TaskResult){
		"rows checksum":              func(r *messages.TaskResult) { r.RowsChecksum++ },
		"rejects checksum":           func(r *messages.TaskResult) { r.RejectsChecksum++ },
		"rows have 4 bytes":          func(r *messages.TaskResult) { r.Segments[0].Size-- },
		"3 rows in segments":         func(r *messages.TaskResult) { r.Segments[0].RowRanges[0].Rows++ },
		"counts that do not add up":  func(r *messages.TaskResult) { r.Files[0].Counts.Read++ },
		"invalid file index 1":       func(r *messages.TaskResult) { r.Segments[0].RowRanges[0].File = 1 },
		"has invalid schema index 1": func(r *messages.TaskResult) { r.Files[0].Schema = 1 },
		"rejects have 0 bytes":       func(r *messages.TaskResult) { r.Files[0].RejectBytes = 1 },
		`partition "../x"`:           func(r *messages.TaskResult) { r.Segments[0].Partition = "../x" },
	} {
		result := newValidResult()
		corrupt(result)
		d := deliver(t, result, plainRows, nil, 0, 1, 2, 3)
		if d.invalidErr == nil || !strings.Contains(d.invalidErr.Error(), expected) {
			t.Fatalf("err = %v, expected %q", d.invalidErr, expected)
		}
		if file := d.output.Result.Files[0]; file.Token != 1 || file.Error == nil || len(d.output.Result.Segments) > 0 || d.spoolCount > 0 {
			t.Errorf("%s: output = %+v with %d spools, expected only an error for token 1", expected, d.output, d.spoolCount)
		}
	}
}

func TestAdd_ElidedKeysAreHashedAsSentAndMeasuredAsExpanded(t *testing.T) {
	const keys, expanded = "\x02\"a\":\x01\x02", "{\"a\":1}\n{\"a\":2}\n"
	for _, test := range []struct {
		hashed, sent string
		valid        bool
	}{
		{"{\x011}\n{\x012}\n", "{\x011}\n{\x012}\n", true},
		{"{\x011}\n{\x012}\n", "{\x011}\n{\x013}\n", false},
		{"{\x011}\n{\x01\x01}\n", "{\x011}\n{\x01\x01}\n", false},
	} {
		result := newValidResult()
		result.Segments[0].Size = int64(len(expanded))
		result.RowsChecksum = xxh3.HashString(keys + test.hashed)
		d := deliver(t, result, [2]string{keys, test.sent}, jsonformat.Lines.NewKeyExpander, 0, 0, 1, 2, 3)
		if (d.invalidErr == nil) != test.valid {
			t.Errorf("%q: err = %v", test.sent, d.invalidErr)
		}
		if test.valid && d.output.Rows.Checksum() != xxh3.HashString(expanded) {
			t.Error("the spool does not have the expanded rows")
		}
	}
}
