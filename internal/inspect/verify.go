package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// VerifyOptions select what Verify checks. The zero value checks only the output.
type VerifyOptions struct {
	// CheckSources also lists Sources or, if that is empty, the ledger's sources.
	CheckSources bool
	Sources      []config.Source
}

// VerifyResult is what Verify found.
type VerifyResult struct {
	Output string `json:"output"`
	Commit int64  `json:"commit"`
	Parts  int    `json:"parts"`
	Bytes  int64  `json:"bytes"`
	Rows   int64  `json:"rows"`
	Files  int    `json:"files"`
	// Listed counts the files in the sources, if those were checked.
	Listed   *int      `json:"listed,omitempty"`
	Problems []Problem `json:"problems"`
}

// IsCorrupt reports whether the output itself has a problem.
func (r *VerifyResult) IsCorrupt() bool {
	return slices.ContainsFunc(r.Problems, func(problem Problem) bool { return problem.Kind != NotIngested && problem.Kind != LostRows })
}

// Problem is one inconsistency and its repair.
type Problem struct {
	Kind        ProblemKind `json:"kind"`
	Name        string      `json:"name"` // of a file in the output, or a source file's location
	Description string      `json:"damage"`
	Repair      string      `json:"repair"`
}

// ProblemKind is the machine-readable class of a Problem.
type ProblemKind string

// The problem kinds. The strings are part of the --json output.
const (
	MissingPart    ProblemKind = "lost_part"
	CorruptPart    ProblemKind = "damaged_part"
	UnknownPart    ProblemKind = "unknown_part"
	MissingRejects ProblemKind = "lost_rejects"
	LogMismatch    ProblemKind = "wrong_log" // of a Delta table
	CountMismatch  ProblemKind = "wrong_counts"
	LostRows       ProblemKind = "lost_rows" // they were in a missing part, and have not been ingested again
	NotIngested    ProblemKind = "not_taken" // a listed file's rows are not in the table
)

var errUnstable = errors.New("the problems may be caused by a commit in progress")

// Verify checks an output against its ledger. It reads every part in full. To
// distinguish corruption from a commit in progress, it may overwrite *snapshot with a
// newer snapshot.
func Verify(ctx context.Context, snapshot *table.Snapshot, options VerifyOptions) (*VerifyResult, error) {
	v := &verifier{snapshot: snapshot, checked: map[string]*Problem{}}
	problems, err := v.findStableProblems(ctx)
	if err != nil {
		return nil, err
	}
	state := snapshot.State
	result := &VerifyResult{
		Output: snapshot.Store.Location(), Commit: state.Commit, Parts: len(state.Parts), Bytes: state.Totals.PartBytes,
		Rows: state.Totals.Rows.Written, Files: len(state.Files), Problems: append([]Problem{}, problems...),
	}
	result.Problems = append(result.Problems, v.checkCounts()...)
	if options.CheckSources {
		if err := v.checkSources(ctx, options.Sources, result); err != nil {
			return nil, err
		}
	}
	slices.SortStableFunc(result.Problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return result, nil
}

type verifier struct {
	snapshot *table.Snapshot
	// checked holds the result for each part that has been read: nil if it is valid.
	checked map[string]*Problem
}

// findStableProblems returns the problems that two consecutive checks both report. A
// concurrent writer makes files appear missing or unknown briefly, but not the same
// files twice.
func (v *verifier) findStableProblems(ctx context.Context) (stable []Problem, err error) {
	var previous map[Problem]bool
	err = scan.PublishBackoff.Do(ctx, func() error {
		if previous != nil {
			newer, err := table.ReadLedgerSnapshot(ctx, v.snapshot.Store)
			if err != nil {
				return retry.Permanent(err)
			}
			*v.snapshot = *newer
		}
		found, err := v.findProblems(ctx)
		if err != nil {
			return retry.Permanent(err)
		}
		current := map[Problem]bool{}
		unstable := false
		stable = nil
		for _, problem := range found {
			if current[problem] = true; previous[problem] {
				stable = append(stable, problem)
			}
			unstable = unstable || !previous[problem] || v.mayBeTransient(ctx, problem)
		}
		if previous = current; unstable {
			return errUnstable
		}
		return nil
	})
	if errors.Is(err, errUnstable) {
		err = nil
	}
	return stable, err
}

// mayBeTransient reports whether a live writer may be about to resolve problem.
func (v *verifier) mayBeTransient(ctx context.Context, problem Problem) bool {
	if staged := v.state().PendingPublish.Staged; problem.Kind == LogMismatch && len(staged) > 0 {
		problem.Name = staged[0].Name
	}
	return problem.Kind != CorruptPart && scan.IsPublishing(ctx, v.snapshot, problem.Name)
}

func (v *verifier) findProblems(ctx context.Context) ([]Problem, error) {
	problems, err := v.checkParts(ctx)
	if err != nil {
		return nil, err
	}
	rejectProblems, err := v.checkRejects(ctx)
	return append(problems, rejectProblems...), err
}

func (v *verifier) state() *ledger.State { return v.snapshot.State }
