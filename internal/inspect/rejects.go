package inspect

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Reject is a row that was left out of the table.
type Reject struct {
	File string `json:"file"`
	// Line is where the row starts. In a file without lines it is the row's number.
	Line   int64  `json:"line"`
	Reason string `json:"reason"`
	// Raw is the record's text. It is empty if it is withheld from the output and
	// was not read from the source.
	Raw string `json:"raw"`
	// Values holds the text of the table's own columns, for some rows whose raw text
	// is withheld.
	Values map[string]string `json:"values,omitempty"`
	// Member is the zip member in which Line counts.
	Member string `json:"member,omitempty"`
}

// FormatText returns the raw text of row or, without it, the stored values as JSON.
func (row Reject) FormatText() string {
	if row.Raw != "" || len(row.Values) == 0 {
		return row.Raw
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(row.Values) // Neither a string map nor a Builder can fail.
	return strings.TrimSuffix(text.String(), "\n")
}

// ListFilesWithRejects lists the files that have rejected rows, by path.
func ListFilesWithRejects(state *ledger.State) []*ledger.File {
	var files []*ledger.File
	for _, file := range state.Files {
		if file.TotalCounts().Rejected > 0 {
			files = append(files, file)
		}
	}
	slices.SortFunc(files, func(a, b *ledger.File) int { return cmp.Compare(a.Path, b.Path) })
	return files
}

// ReadRejects calls visit for each stored reject of files, in order, and returns visit's
// error unchanged.
func ReadRejects(ctx context.Context, store storage.Store, files []*ledger.File, visit func(Reject) error) error {
	reader := rejectReader{store: store}
	defer reader.close()
	for _, file := range files {
		for _, version := range file.Versions() {
			if err := reader.readVersion(ctx, file.Path, version, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

// rejectReader keeps the last rejects file open, because consecutive spans often share
// it.
type rejectReader struct {
	store    storage.Store
	name     string
	blob     *storage.Blob
	buffered bufio.Reader
}

// readVersion visits the rejects of one version of a file, and returns visit's error
// unchanged.
func (r *rejectReader) readVersion(ctx context.Context, path string, version ledger.FileVersion, visit func(Reject) error) error {
	for _, span := range version.Rejects {
		var visitErr error
		err := r.read(ctx, span, func(stored batch.Reject) error {
			reject := Reject{File: path, Reason: stored.Reason, Raw: stored.Raw, Values: stored.Values, Member: stored.Member}
			if stored.Line > 0 { // A row that a Go transform added has no line.
				reject.Line = span.LineBase + stored.Line
			}
			visitErr = visit(reject)
			return visitErr
		})
		if visitErr != nil || ctx.Err() != nil {
			return cmp.Or(visitErr, ctx.Err())
		}
		if err != nil {
			return fmt.Errorf("read the rejected rows of %s: %w; unless a writer has just replaced them, this writes them again: %s",
				path, err, shell.Command("millrace", "retry", r.store.Location(), path))
		}
	}
	return nil
}

func (r *rejectReader) read(ctx context.Context, span ledger.RejectSpan, visit func(batch.Reject) error) (err error) {
	if r.blob == nil || r.name != span.Name {
		r.close()
		if r.blob, err = r.store.Open(ctx, span.Name); err != nil {
			return err
		}
		r.name = span.Name
	}
	r.buffered.Reset(io.NewSectionReader(r.blob, span.Offset, max(r.blob.Size()-span.Offset, 0)))
	for range span.Count {
		line, err := r.buffered.ReadBytes('\n')
		if err != nil && err != io.EOF { //nolint:errorlint // A wrapped EOF is a broken connection.
			return err
		}
		var row batch.Reject
		if err != nil || json.Unmarshal(line, &row) != nil {
			return &corruptRejectsError{span.Name}
		}
		if err := cmp.Or(ctx.Err(), visit(row)); err != nil {
			return err
		}
	}
	return nil
}

func (r *rejectReader) close() {
	if r.blob != nil {
		_ = r.blob.Close()
		r.blob = nil
	}
}

type corruptRejectsError struct{ name string }

func (e *corruptRejectsError) Error() string { return e.name + " is truncated or corrupt" }

// WaitForRejects waits for a live writer to publish the rejects files of the newest
// commit. ReadRejects reports any that are still missing.
func WaitForRejects(ctx context.Context, snapshot *table.Snapshot) {
	for _, staged := range snapshot.State.PendingPublish.Staged {
		if _, isMetadata := ledger.RelativePath(storage.MetadataDir, staged.Name); !isMetadata {
			continue
		}
		_ = scan.PublishBackoff.Do(ctx, func() error {
			blob, err := snapshot.Store.Open(ctx, staged.Name)
			if err == nil {
				return retry.Permanent(blob.Close())
			}
			if !isMissing(err) || !scan.IsPublishing(ctx, snapshot, staged.Name) {
				return retry.Permanent(err)
			}
			return err
		})
	}
}
