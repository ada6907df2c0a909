package commit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

// parseResult is the results of all ranges of one file, merged.
type parseResult struct {
	// FileResult has only the Comparison, Origin and Digest.
	messages.FileResult
	resumed           bool
	priorMismatch     bool
	counts            messages.Counts
	partialRecord     messages.Counts
	partialRecordRows map[string]int64
	firstReject       string // a suffix for a message, or ""
	rejectsTruncated  bool
	notes             []string
	schemas           []fileSchema
	// lineBases has, for each result, the number of lines before it.
	lineBases []int64
}

// fileSchema is a file's fields. Those from index ownCount on come from its path, lineage or defaults.
type fileSchema struct {
	fields     []schema.Field
	provenance *messages.Provenance // may be nil
	ownCount   int
	typed      bool
}

func getFileSchema(result pending.Result) fileSchema {
	file := result.Get()
	fields := result.Output.Schemas[file.Schema]
	s := fileSchema{fields: fields, ownCount: len(fields) - file.SyntheticColumnCount, typed: file.Typed}
	if file.Provenance > 0 {
		s.provenance = &result.Output.Result.Provenances[file.Provenance-1]
	}
	return s
}

// isSame may be false for equal schemas of different tasks.
func (s fileSchema) isSame(other fileSchema) bool {
	return s.provenance == other.provenance && s.ownCount == other.ownCount && s.typed == other.typed && schema.EqualFields(s.fields, other.fields)
}

func (s fileSchema) listColumns() []schema.Column { return schema.ListColumns(s.fields, s.provenance) }

func (s fileSchema) listOmitted() []string {
	if s.provenance == nil {
		return nil
	}
	return s.provenance.Omitted
}

// mergeResults merges file.Results, which are in offset order. A range guesses
// its first record boundary, so its rows and errors count only if it starts where
// the preceding range ended.
func mergeResults(file *pending.File) (*parseResult, *messages.FileError) {
	for _, result := range file.Results {
		if fileErr := result.Get().Error; fileErr != nil && fileErr.Kind != messages.InvalidContent && fileErr.Kind != messages.SchemaConflict {
			return nil, fileErr
		}
	}
	first, prior := file.Results[0].Get(), file.Options.Prior
	parsed := &parseResult{priorMismatch: first.PriorMismatch, resumed: first.Resumed != "" && prior != nil}
	parsed.Comparison, parsed.Origin = first.Comparison, first.Origin
	parsed.PackedHash, parsed.Members, parsed.Tail = first.PackedHash, first.Members, first.Tail
	parsed.Content.PathValues = first.Content.PathValues
	if parsed.resumed && first.Resumed == messages.ResumedAtOffset {
		parsed.Content.Resume = prior.Resume
		parsed.Content.Lines = prior.Lines
	}
	ranged := file.Results[0].Output.Result.Range != nil
	end := int64(0)
	for _, result := range file.Results {
		next := result.Get()
		if ranged && next.Start != end {
			return nil, newRangeMismatchError(next.Start, end)
		}
		if next.Error != nil {
			return nil, &messages.FileError{Kind: next.Error.Kind, Reason: formatAtLine(next.Error, parsed.Content.Lines)}
		}
		parsed.add(next, getFileSchema(result), ranged)
		end = next.End
	}
	if ranged && end != file.Size() {
		return nil, newRangeMismatchError(file.Size(), end)
	}
	if parsed.resumed && prior.Tail != 0 { // The prefix was skipped.
		parsed.AddAnchors(&prior.Content)
	}
	parsed.Content.Anchor = parsed.GetAnchor(parsed.Content.Size)
	return parsed, nil
}

func newRangeMismatchError(start, previousEnd int64) *messages.FileError {
	return &messages.FileError{Kind: messages.NotSplittable, Reason: fmt.Sprintf("byte ranges are not contiguous: one ends at offset %d, expected %d", previousEnd, start)}
}

func formatAtLine(fileErr *messages.FileError, lineBase int64) string {
	if fileErr.Line == 0 {
		return fileErr.Reason
	}
	return fmt.Sprintf("line %d: %s", lineBase+fileErr.Line, fileErr.Reason)
}

func (p *parseResult) add(next *messages.FileResult, nextSchema fileSchema, ranged bool) {
	p.lineBases = append(p.lineBases, p.Content.Lines)
	if p.firstReject == "" && next.FirstReject != nil {
		p.firstReject = "; " + formatAtLine(next.FirstReject, p.Content.Lines)
	}
	if next.Start < next.End { // An empty range has not seen the last record.
		p.Content.Resume = next.Content.Resume
	}
	if next.Start < next.End || !ranged {
		p.partialRecord = next.PartialRecord
		p.partialRecordRows = next.PartialRecordRows
	}
	p.counts = p.counts.Plus(next.Counts)
	p.Content.Size = next.Content.Size
	p.Content.Hash = p.Content.Hash.Plus(next.Content.Hash)
	p.Content.Lines += next.Content.Lines
	p.Content.Head = cmp.Or(p.Content.Head, next.Content.Head)
	// A later range has later anchors, and zeros in place of the earlier ones.
	p.Anchors = append(p.Anchors, next.Anchors[min(len(p.Anchors), len(next.Anchors)):]...)
	p.rejectsTruncated = p.rejectsTruncated || next.RejectsTruncated
	for _, note := range next.Notes {
		if !slices.Contains(p.notes, note) {
			p.notes = append(p.notes, note)
		}
	}
	if len(nextSchema.fields) > 0 && (len(p.schemas) == 0 || !p.schemas[len(p.schemas)-1].isSame(nextSchema)) {
		p.schemas = append(p.schemas, nextSchema)
	}
}
