package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// maxPartReaders bounds the memory that decoding takes.
const maxPartReaders = 4

func (v *verifier) retryCommand(paths ...string) string {
	return shell.Command(append([]string{"millrace", "retry", v.snapshot.Store.Location()}, paths...)...)
}

// adviseReingest does not recommend a plain retry for a held or skipped file, whose rows it would replace.
func (v *verifier) adviseReingest(file *ledger.File) string {
	if file.State == ledger.Held || file.State == ledger.Skipped {
		return "decide about the file, which is " + file.State.String() + ": " + file.Details().Reason
	}
	return "ingest the file again: " + v.retryCommand(file.Path)
}

func (v *verifier) checkParts(ctx context.Context) ([]Problem, error) {
	consistency, err := v.snapshot.CheckConsistency(ctx)
	if err != nil {
		return nil, err
	}
	problems := v.checkTableLog(consistency)
	for _, name := range consistency.Unknown {
		problem := Problem{UnknownPart, name, "the ledger does not know it, and readers would treat it as a part", "move it out of the output"}
		if slices.Contains(v.state().PendingPublish.Remove, name) {
			problem.Description = "the last commit retired it, but it is still visible"
			problem.Repair = "finish that commit: " + v.retryCommand()
		}
		problems = append(problems, problem)
	}
	parts := v.state().Parts
	found := make([]*Problem, len(parts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxPartReaders))
	for i, part := range parts {
		var known bool
		if found[i], known = v.checked[part.Name]; !known {
			group.Go(func() (err error) {
				found[i], err = v.checkPart(ctx, part)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, problem := range found {
		if problem == nil || problem.Kind != MissingPart {
			v.checked[parts[i].Name] = problem
		}
		if problem != nil {
			problems = append(problems, *problem)
		}
	}
	return problems, nil
}

func (v *verifier) checkTableLog(consistency table.ConsistencyReport) []Problem {
	output := v.snapshot.Store.Location()
	switch {
	case consistency.ExternalCommitErr != nil:
		return []Problem{{LogMismatch, output, "its log has a version that the ledger lacks", consistency.ExternalCommitErr.Error()}}
	case consistency.LogBehind:
		return []Problem{{LogMismatch, output, fmt.Sprintf("its log does not lead to commit %d", v.state().Commit), "have it completed: " + v.retryCommand()}}
	}
	return nil
}

func (v *verifier) checkPart(ctx context.Context, part *ledger.Part) (*Problem, error) {
	var description string
	blob, err := v.snapshot.Store.Open(ctx, part.Name)
	if err == nil {
		defer blob.Close()
		content := &errorTrackingReader{ctx: ctx, file: blob}
		description = v.describeCorruption(io.NewSectionReader(content, 0, blob.Size()), part)
		err = content.readErr
	}
	switch {
	case isMissing(err):
		return &Problem{MissingPart, part.Name, "it is missing", "restore it, or ingest its files again: " + v.retryCommand()}, nil
	case err != nil || description == "":
		return nil, err
	}
	return &Problem{CorruptPart, part.Name, description, "restore it, or delete it and ingest its files again: " + v.retryCommand()}, nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrChanged)
}

func (v *verifier) describeCorruption(content *io.SectionReader, part *ledger.Part) string {
	if content.Size() != part.Size {
		return fmt.Sprintf("it has %d bytes, but the ledger says %d", content.Size(), part.Size)
	}
	if table.CheckPart(content, part) != nil {
		return "it does not match its checksum"
	}
	var rows int64
	err := v.snapshot.Format.Output.ReadPart(content, v.snapshot.PartFields(part), nil, func(b *batch.Batch) error {
		rows += int64(b.Rows)
		return nil
	})
	switch {
	case err != nil:
		return "it cannot be decoded: " + err.Error()
	case rows != part.RowCount():
		return fmt.Sprintf("it has %d rows, but the ledger says %d", rows, part.RowCount())
	}
	return ""
}

// errorTrackingReader records I/O errors separately from corrupt content, so that a
// connection failure never results in advice to delete a part.
type errorTrackingReader struct {
	ctx     context.Context
	file    io.ReaderAt
	readErr error
}

func (w *errorTrackingReader) ReadAt(p []byte, offset int64) (int, error) {
	n := 0
	err := w.ctx.Err()
	if err == nil {
		n, err = w.file.ReadAt(p, offset)
	}
	if err != nil && n < len(p) {
		w.readErr = err
	}
	return n, err
}

func (v *verifier) checkRejects(ctx context.Context) ([]Problem, error) {
	reader := rejectReader{store: v.snapshot.Store}
	defer reader.close()
	var problems []Problem
	for _, file := range ListFilesWithRejects(v.state()) {
		for _, content := range file.Versions() {
			for _, span := range content.Rejects {
				err := reader.read(ctx, span, func(batch.Reject) error { return nil })
				description := "it is missing"
				if _, isCorrupt := errors.AsType[*corruptRejectsError](err); isCorrupt {
					description = "it is truncated or corrupt"
				} else if err == nil {
					continue
				} else if !isMissing(err) {
					return nil, err
				}
				problems = append(problems, Problem{MissingRejects, span.Name,
					description + ", and held rejected rows of " + file.Path, "restore it, or " + v.adviseReingest(file)})
			}
		}
	}
	return slices.Compact(problems), nil
}

// checkCounts compares each file's counts in the ledger with the parts' row ranges.
func (v *verifier) checkCounts() []Problem {
	inParts := map[int64]int64{}
	for _, part := range v.state().Parts {
		for _, rowRange := range part.RowRanges {
			inParts[rowRange.FileID] += rowRange.Rows
		}
	}
	var problems []Problem
	for _, file := range v.state().Files {
		if rows := file.TotalLostRows(); rows > 0 {
			problems = append(problems, Problem{LostRows, file.Path, fmt.Sprintf("%d of its rows were in a missing part", rows),
				"restore the file as it was and run " + v.retryCommand() + ", or accept the loss: " + v.retryCommand(file.Path, "--on-change", "ignore")})
		}
		for _, content := range file.Versions() {
			if description := describeCountMismatch(content, inParts[content.ID]); description != "" {
				problems = append(problems, Problem{CountMismatch, file.Path, description, v.adviseReingest(file)})
			}
			delete(inParts, content.ID)
		}
	}
	for _, part := range v.state().Parts {
		if slices.ContainsFunc(part.RowRanges, func(rowRange ledger.RowRange) bool { return inParts[rowRange.FileID] > 0 }) {
			problems = append(problems, Problem{CountMismatch, part.Name, "it has rows of a file that the ledger does not know",
				"delete it and ingest its files again: " + v.retryCommand()})
		}
	}
	return problems
}

func describeCountMismatch(content ledger.FileVersion, inParts int64) string {
	counts := content.Counts
	recorded := int64(0)
	for _, span := range content.Rejects {
		recorded += span.Count
	}
	switch {
	case counts.Read+counts.Added != counts.Written+counts.Filtered+counts.Rejected+counts.Deleted+content.LostRows:
		return fmt.Sprintf("%d rows were read or added, but %d written, %d filtered out, %d rejected and %d deleted",
			counts.Read+counts.Added, counts.Written, counts.Filtered, counts.Rejected, counts.Deleted)
	case inParts != counts.Written:
		return fmt.Sprintf("%d rows were written, but the parts have %d", counts.Written, inParts)
	case recorded != counts.Rejected:
		return fmt.Sprintf("%d rows were rejected, but %d are on record", counts.Rejected, recorded)
	}
	return ""
}
