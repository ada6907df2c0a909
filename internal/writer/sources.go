package writer

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// sourceRegistry is the table's sources, including those that are not committed yet.
type sourceRegistry struct {
	known []ledger.Source
	// roots are those of the lister that registered last.
	roots []string
	// cleaned are those of its sources that have clean-up, and archives where that puts files.
	cleaned  []messages.Source
	archives []string
	// unsaved is true if the ledger lacks the newest sources or settings.
	unsaved bool
}

// register adds sources, or returns the indexes of those that need a move check first.
func (r *sourceRegistry) register(state *ledger.State, desired *policy.DesiredSettings, sources []messages.Source) (checkMove []int, err error) {
	var known []ledger.Source
	var cleaned []messages.Source
	var archives []string
	r.roots = nil
	for i := range sources {
		r.roots = append(r.roots, sources[i].Root)
	}
	for i, source := range sources {
		if !source.MoveChecked && desired.NeedsMoveCheck(state, r.known, r.roots, &source) {
			checkMove = append(checkMove, i)
		}
		var settings config.Source
		if err := json.Unmarshal(source.Settings, &settings); err != nil {
			return nil, newConfigMismatch(fmt.Errorf("decode the settings of source %s: %w", source.Root, err))
		}
		stored := ledger.NewSource(source.Name, source.Root, settings)
		if index := slices.IndexFunc(r.known, func(old ledger.Source) bool { return old.Root == source.Root }); index >= 0 {
			stored.PreviousRoots, stored.Archives = r.known[index].PreviousRoots, r.known[index].Archives
		}
		if source.Cleanup != nil {
			cleaned = append(cleaned, source)
			if archive := source.Cleanup.Archive; archive != "" && !slices.Contains(stored.Archives, archive) {
				stored.Archives = append(slices.Clip(stored.Archives), archive)
			}
		}
		archives = append(archives, stored.Archives...)
		if !slices.ContainsFunc(known, stored.Supersedes) {
			known = append(known, stored)
		}
	}
	if len(checkMove) > 0 {
		return checkMove, nil
	}
	listed := known
	for _, old := range r.known {
		if !slices.ContainsFunc(listed, old.Supersedes) {
			known = append(known, old)
		}
	}
	r.unsaved = r.unsaved || !reflect.DeepEqual(known, r.known)
	r.known = known
	r.cleaned, r.archives = cleaned, archives
	return nil, nil
}

// applyNamedMoves moves each source whose name has a new location, once its files have been checked.
func (w *Writer) applyNamedMoves(ctx context.Context, sources []messages.Source) (err error) {
	for i := range sources {
		var move *ledger.Move
		w.loop.do(func() {
			w.View(func(snapshot *table.Snapshot) {
				if sources[i].MoveChecked || snapshot.State.Totals.Ingested == 0 {
					move, err = w.options.Desired.ConfirmNamedMove(snapshot.State, w.sources.known, &sources[i])
				}
			})
		})
		if err != nil {
			return newConfigMismatch(err)
		}
		if move != nil {
			if err := w.commitMove(ctx, *move); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkForMove has the files of a named source compared, or follows --source-is moved.
func (w *Writer) checkForMove(ctx context.Context, request *messages.OfferFilesRequest, response *messages.OfferFilesResponse) error {
	var move *ledger.Move
	w.loop.do(func() {
		w.View(func(snapshot *table.Snapshot) {
			named := policy.FindNamedMove(w.sources.known, &messages.Source{Name: request.Name, Root: request.Root})
			if named == nil {
				move = policy.DetectMove(snapshot.State, w.sources.roots, request.Root, request.Files)
				return
			}
			for i := 0; i < len(request.Files) && len(response.Files) < identity.MaxSampledFiles; i++ {
				if record := policy.GetMovedRecord(snapshot.State, named, request.Files[i].Path); record != nil {
					response.Files = append(response.Files, messages.GrantedFile{Index: i, Prior: &messages.Prior{Content: record.Content}})
				}
			}
		})
	})
	if move == nil {
		return nil
	}
	if err := w.commitMove(ctx, *move); err != nil {
		return err
	}
	return errStaleSession
}

// commitMove renames the records, and starts a new session because pending files have the old paths.
func (w *Writer) commitMove(ctx context.Context, move ledger.Move) error {
	return w.committer.submit(ctx, func(ctx context.Context) error {
		if err := policy.CheckMove(w.options.Table.State, move); err != nil {
			return newConfigMismatch(err)
		}
		change := &table.Change{Kind: ledger.Admin, Moves: []ledger.Move{move}}
		w.loop.do(func() {
			w.sources.known = policy.MoveSources(w.sources.known, move)
			change.Sources = w.sources.known
		})
		if _, err := w.committer.commitChange(ctx, change); err != nil {
			return err
		}
		w.loop.do(func() {
			w.addNote(fmt.Sprintf("the source moved from %s to %s", move.From, move.To))
			var restarted *rebuild
			if w.session.rebuild != nil && len(w.session.rebuild.triggers) == 0 {
				restarted = &rebuild{} // A triggered rebuild starts again when its files are listed.
			}
			w.startSession(restarted)
		})
		return nil
	})
}
