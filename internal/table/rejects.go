package table

import (
	"iter"
	"maps"
	"slices"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// planRejects names the new rejects files, appends them to names and spools, and
// has entry remove those that no record references any longer.
func (t *Table) planRejects(change *Change, entry *ledger.Entry, names []string, spools []*storage.Spool) ([]string, []*storage.Spool) {
	named := map[*storage.Spool]string{}
	for span, spool := range change.Rejects {
		if named[spool] == "" {
			named[spool] = formatRejectsName(entry.Commit, len(named))
			names, spools = append(names, named[spool]), append(spools, spool)
		}
		span.Name = named[spool]
	}
	entry.Remove = append(entry.Remove, t.findOrphanedRejects(entry)...)
	return names, spools
}

func (t *Table) findOrphanedRejects(entry *ledger.Entry) []string {
	orphans, replaced := map[string]bool{}, map[*ledger.File]bool{}
	outgoing := t.State.Files
	if entry.Kind != ledger.Rebuild {
		outgoing = map[string]*ledger.File{}
		for _, file := range entry.Files {
			if old := t.State.Files[file.Path]; old != nil {
				outgoing[file.Path] = old
			}
		}
	}
	for _, path := range entry.RemoveFiles {
		if old := t.State.Files[path]; old != nil && entry.Kind != ledger.Rebuild {
			outgoing[path] = old
		}
	}
	for _, old := range outgoing {
		for name := range listRejectNames(old) {
			orphans[name], replaced[old] = true, true
		}
	}
	for _, file := range entry.Files {
		for name := range listRejectNames(file) {
			delete(orphans, name)
		}
	}
	if len(orphans) == 0 {
		return nil
	}
	for _, file := range t.State.Files {
		if file.Detail == nil || replaced[file] {
			continue
		}
		for name := range listRejectNames(file) {
			delete(orphans, name)
		}
	}
	return slices.Sorted(maps.Keys(orphans))
}

func listRejectNames(file *ledger.File) iter.Seq[string] {
	return func(yield func(string) bool) {
		if file.Detail == nil {
			return
		}
		for _, version := range file.Versions() {
			for _, span := range version.Rejects {
				if !yield(span.Name) {
					return
				}
			}
		}
	}
}
