package policy

import (
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// A Search follows single files. The functions here move a whole source, whose files
// then keep their records even if they have changed or the old location is out of reach.

// The values of DesiredSettings.SourceIs.
const (
	SourceMoved = "moved"
	SourceNew   = "new"
)

// ContainsDir reports whether dir is root or is below it.
func ContainsDir(root, dir string) bool {
	_, below := ledger.RelativePath(root, dir+"/")
	return below
}

func areNested(a, b string) bool { return ContainsDir(a, b) || ContainsDir(b, a) }

// IsBelowAny reports whether location is below one of roots.
func IsBelowAny(roots []string, location string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { _, below := ledger.RelativePath(root, location); return below })
}

// NeedsMoveCheck reports whether source may be one of the known sources at a new
// location, by its name or by --source-is. roots are those of all listed sources.
func (d *DesiredSettings) NeedsMoveCheck(state *ledger.State, known []ledger.Source, roots []string, source *messages.Source) bool {
	if state.Totals.Ingested == 0 || d.SourceIs == SourceNew {
		return false
	}
	return FindNamedMove(known, source) != nil || d.SourceIs == SourceMoved && slices.ContainsFunc(known, func(old ledger.Source) bool { return !isListed(roots, old) })
}

func isListed(roots []string, known ledger.Source) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return areNested(known.Root, root) })
}

// FindNamedMove returns the move that source's name implies, or nil.
func FindNamedMove(known []ledger.Source, source *messages.Source) *ledger.Move {
	index := slices.IndexFunc(known, func(old ledger.Source) bool { return old.Name == source.Name })
	unmoved := slices.ContainsFunc(known, func(old ledger.Source) bool { return old.Name == source.Name && areNested(old.Root, source.Root) })
	if source.Name == "" || index < 0 || unmoved {
		return nil
	}
	return &ledger.Move{From: known[index].Root, To: source.Root}
}

// ConfirmNamedMove returns the move that a checked source's name implies, or nil. It
// fails if the source's files are not the ingested ones.
func (d *DesiredSettings) ConfirmNamedMove(state *ledger.State, known []ledger.Source, source *messages.Source) (*ledger.Move, error) {
	move := FindNamedMove(known, source)
	switch {
	case move == nil || d.SourceIs == SourceNew:
		return nil, nil
	case d.SourceIs == SourceMoved || state.Totals.Ingested == 0 || source.SameFiles > source.OtherFiles:
		return move, nil
	case !source.HasFiles:
		return nil, nil // Files that appear later are identified one by one.
	}
	return nil, fmt.Errorf("the source %q was at %s, but %s has other content: correct its path or, to add the files as new ones, give it another name; "+
		"if they are the same files, changed, run once with --source-is moved", source.Name, move.From, move.To)
}

// GetMovedRecord returns the record that the file name would have after move, if it has rows.
func GetMovedRecord(state *ledger.State, move *ledger.Move, name string) *ledger.File {
	if record := state.Files[move.From+"/"+name]; record.IsIngested() && record.Counts.Read > 0 {
		return record
	}
	return nil
}

// DetectMove finds a known source that is not among roots and has one of files, by path
// and size. root may be that source's new location, or an ancestor or descendant of it.
func DetectMove(state *ledger.State, roots []string, root string, files []messages.OfferedFile) *ledger.Move {
	// The outermost source goes first, because the others move with it.
	for _, known := range slices.SortedStableFunc(slices.Values(state.Sources), func(a, b ledger.Source) int { return len(a.Root) - len(b.Root) }) {
		if isListed(roots, known) {
			continue
		}
		for i := range files {
			location := root + "/" + files[i].Path
			if state.Files[location].IsIngested() {
				continue
			}
			for split := range len(location) {
				if location[split] != '/' || !matchesSize(state.Files[known.Root+location[split:]], &files[i]) {
					continue
				}
				if split < len(root) {
					return &ledger.Move{From: known.Root + root[split:], To: root}
				}
				return &ledger.Move{From: known.Root, To: location[:split]}
			}
		}
	}
	return nil
}

func matchesSize(record *ledger.File, file *messages.OfferedFile) bool {
	return record.IsIngested() && record.Counts.Read > 0 && (record.Content.Size == file.Size || record.Size == file.Size)
}

// CheckMove fails if move would overwrite the record of an ingested file.
func CheckMove(state *ledger.State, move ledger.Move) error {
	for path := range state.Files {
		if relative, below := ledger.RelativePath(move.From, path); below && state.Files[move.To+"/"+relative].IsIngested() {
			return fmt.Errorf("the source cannot move from %s to %s: the table has %s from both; give it another name", move.From, move.To, relative)
		}
	}
	return nil
}

// MoveSources returns a copy of sources with move applied.
func MoveSources(sources []ledger.Source, move ledger.Move) []ledger.Source {
	sources = slices.Clone(sources)
	for i, source := range sources {
		if ContainsDir(move.From, source.Root) {
			sources[i].Root = move.To + source.Root[len(move.From):]
			sources[i].PreviousRoots = append(slices.Clip(source.PreviousRoots), source.Root)
		}
	}
	return sources
}

// IsOmissionReliable reports whether a listing of roots that lacks location shows that the file was deleted.
func IsOmissionReliable(location string, roots, unreliableRoots []string) bool {
	return IsBelowAny(roots, location) && !IsBelowAny(unreliableRoots, location)
}

// ListWatchedPaths returns the files whose record changes if a listing of roots shows that they were deleted.
func ListWatchedPaths(state *ledger.State, onDelete string, roots []string) map[string]bool {
	paths := make(map[string]bool, len(state.Unresolved))
	for path := range state.Unresolved {
		paths[path] = true
	}
	if onDelete == config.Delete {
		for path, record := range state.Files {
			if !record.CleanedUp && HasRowsToRebuild(record) && IsBelowAny(roots, path) {
				paths[path] = true
			}
		}
	}
	return paths
}
