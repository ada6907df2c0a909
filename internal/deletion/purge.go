package deletion

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
)

// spanReference is a reject span that outlives the delete, and its owner.
type spanReference struct {
	ledger.RejectSpan
	location string
	fileID   int64
	index    int // in the version's spans
}

// rejectsPurger rewrites rejects files.
type rejectsPurger struct {
	*planner
	staging    *storage.Staging  // nil in a dry run
	classifier *rejectClassifier // nil without a condition
}

// purgeRejects returns, by old name, the new content of each rejects file that has selected
// rejects, or lines that no record references, such as those that an earlier delete left.
func (p *planner) purgeRejects(ctx context.Context, staging *storage.Staging) (spools map[string]*storage.Spool, err error) {
	purger := &rejectsPurger{planner: p, staging: staging}
	if p.condition != nil {
		if purger.classifier, err = newRejectClassifier(p.condition, p.snapshot.State.Sources); err != nil {
			return nil, err
		}
	}
	spools = map[string]*storage.Spool{}
	for name, spans := range p.listSpansByName() {
		spool, err := purger.rewriteFile(ctx, name, spans)
		if err != nil {
			discardSpools(spools)
			return nil, fmt.Errorf("purge %s: %w (%s checks the table)", name, err, shell.Command("millrace", "verify", p.snapshot.Store.Location()))
		}
		if spool != nil {
			spools[name] = spool
		}
	}
	return spools, nil
}

func discardSpools(spools map[string]*storage.Spool) {
	for _, spool := range spools {
		spool.Discard()
	}
}

func (p *planner) listSpansByName() map[string][]spanReference {
	spans := map[string][]spanReference{}
	for location, file := range p.snapshot.State.Files {
		if file.Detail == nil {
			continue
		}
		for _, version := range file.Versions() {
			if e := p.edits[version.ID]; e != nil && e.deletesAll {
				continue
			}
			for index, span := range version.Rejects {
				spans[span.Name] = append(spans[span.Name], spanReference{span, location, version.ID, index})
			}
		}
	}
	return spans
}

// rewriteFile returns nil if the file stays as it is or has no line left, and in a dry run.
func (p *rejectsPurger) rewriteFile(ctx context.Context, name string, spans []spanReference) (*storage.Spool, error) {
	blob, err := p.snapshot.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	slices.SortFunc(spans, func(a, b spanReference) int { return cmp.Compare(a.Offset, b.Offset) })
	if p.staging == nil {
		_, _, err := p.copySpans(ctx, io.Discard, blob, spans)
		return nil, err
	}
	spool, err := p.staging.Create()
	if err != nil {
		return nil, err
	}
	moved, changed, err := p.copySpans(ctx, spool, blob, spans)
	if err = errors.Join(err, spool.Close()); err != nil || !changed {
		spool.Discard()
		return nil, err
	}
	for i, span := range spans {
		e := p.edits.get(span.fileID)
		if e.movedSpans == nil {
			e.movedSpans = map[int]ledger.RejectSpan{}
		}
		e.movedSpans[span.index] = moved[i]
	}
	if spool.Size == 0 {
		spool.Discard()
		return nil, nil
	}
	return spool, nil
}

// copySpans writes the purged spans to dst, and returns their positions in it.
func (p *rejectsPurger) copySpans(ctx context.Context, dst io.Writer, blob *storage.Blob, spans []spanReference) (moved []ledger.RejectSpan, changed bool, err error) {
	reader, writer := bufio.NewReader(nil), bufio.NewWriter(dst)
	var unchangedBytes, writtenBytes int64
	for _, span := range spans {
		reader.Reset(io.NewSectionReader(blob, span.Offset, max(blob.Size()-span.Offset, 0)))
		next := ledger.RejectSpan{Name: span.Name, Offset: writtenBytes, LineBase: span.LineBase}
		for range span.Count {
			line, err := reader.ReadBytes('\n')
			if err = cmp.Or(ctx.Err(), err); err != nil {
				return nil, false, err
			}
			purged, err := p.purgeLine(line, &span)
			if err != nil {
				return nil, false, err
			}
			if slices.Equal(purged, line) {
				unchangedBytes += int64(len(line))
			}
			if purged != nil {
				_, _ = writer.Write(purged) // Flush returns the error.
				writtenBytes += int64(len(purged))
				next.Count++
			}
		}
		moved = append(moved, next)
	}
	return moved, unchangedBytes != blob.Size(), writer.Flush()
}

// purgeLine returns what replaces a stored reject, which is nil if it is deleted.
func (p *rejectsPurger) purgeLine(line []byte, span *spanReference) ([]byte, error) {
	if p.classifier == nil || p.files[span.location] == nil {
		return line, nil
	}
	var reject batch.Reject
	if err := json.Unmarshal(line, &reject); err != nil {
		return nil, err
	}
	switch outcome, err := p.classifier.classify(&reject, span.location); outcome {
	case matching:
		p.edits.get(span.fileID).deletedRejects++
		return nil, err
	case notMatching:
		return line, nil
	}
	p.edits.get(span.fileID).hasOmittedRecords = true
	if !transform.StripValues(&reject) {
		return line, nil
	}
	p.condition.stored.RedactRejects = true
	line, err := json.Marshal(&reject)
	return append(line, '\n'), err
}
