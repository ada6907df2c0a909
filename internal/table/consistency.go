package table

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

// ConsistencyReport is how the files of an output differ from its ledger.
type ConsistencyReport struct {
	Missing []*ledger.Part // absent, or of another size
	Unknown []string       // files that a reader's glob would match as parts
	// LogBehind is true if the table log does not lead to the newest version,
	// which the next writer repairs.
	LogBehind bool
	// ExternalCommitErr is set if the table log has a version that the ledger lacks.
	ExternalCommitErr error

	resized map[string]bool // the Missing parts that exist
}

// CheckConsistency compares the output's listing with the snapshot.
func (s *Snapshot) CheckConsistency(ctx context.Context) (report ConsistencyReport, err error) {
	objects, err := s.Store.List(ctx, "")
	if err != nil {
		return report, err
	}
	logNames, err := s.Format.TableFormat.ListLog(ctx, s.getFormatTable())
	if err != nil {
		return report, err
	}
	current, err := s.Format.TableFormat.CheckLog(s.getFormatTable(), logNames)
	report.LogBehind = !current
	report.ExternalCommitErr = wrapExternalCommit(err)

	sizes := make(map[string]int64, len(objects))
	for _, object := range objects {
		sizes[object.Path] = object.Size
	}
	for _, name := range logNames {
		delete(sizes, name)
	}
	for _, part := range s.State.Retained {
		delete(sizes, part.Name)
	}
	report.resized = map[string]bool{}
	for _, part := range s.State.Parts {
		if size, found := sizes[part.Name]; !found || size != part.Size {
			report.Missing = append(report.Missing, part)
			report.resized[part.Name] = found
		}
		delete(sizes, part.Name)
	}
	for _, object := range objects {
		if _, unknown := sizes[object.Path]; unknown && strings.HasSuffix(object.Path, s.Format.Output.Extension) && !isHidden(object.Path) {
			report.Unknown = append(report.Unknown, object.Path)
		}
	}
	return report, nil
}

// CheckSettledConsistency is CheckConsistency for a process that does not hold the
// lease. It leaves out the files of the last commit if a writer will still publish
// them, and any difference that a running writer may have caused.
func (s *Snapshot) CheckSettledConsistency(ctx context.Context) (ConsistencyReport, error) {
	report, err := s.CheckConsistency(ctx)
	if err != nil || report.Err("", false) == nil {
		return report, err
	}
	status, err := lease.NewMonitor(s.Store, clock.Clock{}).Poll(ctx)
	if err != nil {
		return report, err
	}
	actions := &s.State.PendingPublish
	lost, err := s.Store.FindMissingStaged(ctx, actions.Staged)
	if err != nil {
		return report, err
	}
	// A writer removes a part from the ledger before it deletes the file.
	latest, _, err := ledger.Load(ctx, s.Store)
	if err != nil {
		return report, err
	}
	expected := make(map[string]bool, len(latest.Parts))
	for _, part := range latest.Parts {
		expected[part.Name] = true
	}
	for _, staged := range actions.Staged {
		if !report.resized[staged.Name] && !slices.Contains(lost, staged) {
			delete(expected, staged.Name)
		}
	}
	report.Missing = slices.DeleteFunc(report.Missing, func(part *ledger.Part) bool { return !expected[part.Name] })
	if !status.Free || latest.Commit != s.State.Commit {
		return ConsistencyReport{Missing: report.Missing}, nil
	}
	report.Unknown = slices.DeleteFunc(report.Unknown, func(name string) bool { return slices.Contains(actions.Remove, name) })
	return report, nil
}

// isHidden matches the files that file managers and version control leave in any directory.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.Contains(name, "/.") }

// MismatchError reports that an output's files do not match its ledger.
type MismatchError struct{ error }

func newMismatchError(format string, args ...any) error {
	return &MismatchError{fmt.Errorf(format, args...)}
}

func wrapExternalCommit(err error) error {
	if _, external := errors.AsType[*tableformat.ExternalCommitError](err); external {
		return &MismatchError{err}
	}
	return err
}

// Err returns the first difference in the output at location, with its repair, or nil.
func (r ConsistencyReport) Err(location string, allowMissingParts bool) error {
	switch {
	case r.ExternalCommitErr != nil:
		return r.ExternalCommitErr
	case len(r.Unknown) > 0:
		return newMismatchError("%s contains %s%s, which is not in the ledger and which readers would read as a part: move it out of the output",
			location, r.Unknown[0], formatRemainder(len(r.Unknown)))
	case len(r.Missing) > 0 && !allowMissingParts:
		return newMismatchError("%s of %s is missing or has been changed%s: restore it, or ingest its files again with: %s",
			r.Missing[0].Name, location, formatRemainder(len(r.Missing)), shell.Command("millrace", "retry", location))
	}
	return nil
}

func formatRemainder(count int) string {
	if count == 1 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", count-1)
}

// CheckEmpty fails if store, which has no ledger, already contains files.
func CheckEmpty(ctx context.Context, store storage.Store) error {
	objects, err := store.List(ctx, "")
	for _, object := range objects {
		if _, isPart := parseCommitNumber(object.Path); isPart {
			return newMismatchError("%s contains %s but no ledger: restore %s/ from a backup, or choose an empty output",
				store.Location(), object.Path, storage.MetadataDir)
		}
		if !isHidden(object.Path) {
			return newMismatchError("%s is not empty (it contains %s) and is not a Millrace output: choose an empty or new directory",
				store.Location(), object.Path)
		}
	}
	return err
}
