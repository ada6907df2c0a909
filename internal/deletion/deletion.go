// Package deletion plans the commit of a delete command, and recognizes the deleted
// rows when their file is parsed again. docs/delete.md describes both.
package deletion

import (
	"context"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// planner builds the change of one request.
type planner struct {
	snapshot *table.Snapshot
	// files are the selected records, by location.
	files map[string]*ledger.File
	// excludedIDs has the IDs of their versions that are not selected.
	excludedIDs map[int64]bool
	// condition is nil if all rows of files are selected.
	condition *condition
	edits     editSet
	change    *table.Change
	summary   *result.Summary
}

// Plan returns the change that carries out request on snapshot, and a summary that
// lacks only the table's description. It changes nothing outside staging. In a dry
// run staging is nil, and the change must not be committed.
func Plan(ctx context.Context, snapshot *table.Snapshot, request *commandqueue.DeleteRequest, staging *storage.Staging) (*table.Change, *result.Summary, error) {
	if err := request.Validate(); err != nil {
		return nil, nil, err
	}
	p := &planner{snapshot: snapshot, edits: editSet{}, change: &table.Change{Kind: ledger.Delete, Purge: request.Purge}, summary: &result.Summary{}}
	if err := p.selectFiles(request.Paths, request.Named); err != nil {
		return nil, nil, err
	}
	if request.Where == "" {
		if err := p.checkDeliveries(request.Named); err != nil {
			return nil, nil, err
		}
		p.selectAllRows()
	} else if err := p.selectMatchingRows(ctx, request.Where); err != nil {
		return nil, nil, err
	}
	var rejects map[string]*storage.Spool
	if request.Purge {
		err := p.coverOmittedRecords()
		if err != nil {
			return nil, nil, err
		}
		if rejects, err = p.purgeRejects(ctx, staging); err != nil {
			return nil, nil, err
		}
	}
	if p.condition != nil {
		var err error
		if p.condition.stored.Digests, err = p.condition.digests.encode(); err != nil {
			discardSpools(rejects)
			return nil, nil, err
		}
	}
	p.updateRecords(rejects)
	p.summary.PartsWritten, p.summary.PartsRetired = snapshot.CountPartChanges(p.change)
	if !request.Purge {
		p.noteRemainingValues()
	}
	p.noteUnreadFiles()
	return p.change, p.summary, nil
}

func (p *planner) selectFiles(locations, named []string) error {
	if len(locations) == 0 {
		p.files = p.snapshot.State.Files
		return nil
	}
	p.files = make(map[string]*ledger.File, len(locations))
	for _, location := range locations {
		if p.files[location] = p.snapshot.State.Files[location]; p.files[location] == nil {
			return config.Errorf("the table no longer has a file %s, so nothing was deleted: millrace status lists its files", location)
		}
	}
	p.excludedIDs = map[int64]bool{}
	for _, location := range named {
		for _, version := range p.files[location].Details().Previous {
			if version.Displaced && p.files[location].IsIngested() {
				p.excludedIDs[version.ID] = true
			}
		}
	}
	return nil
}

// listVersions returns the selected versions of one of p.files.
func (p *planner) listVersions(file *ledger.File) []ledger.FileVersion {
	return slices.DeleteFunc(slices.Clone(file.Versions()), func(version ledger.FileVersion) bool { return p.excludedIDs[version.ID] })
}

func (p *planner) selectAllRows() {
	p.change.Removals = map[int64]table.Removal{}
	for _, file := range p.files {
		for _, version := range p.listVersions(file) {
			if version.Counts != newDeletedCounts(version.Counts.Read) {
				p.edits.get(version.ID).deletesAll = true
				p.change.Removals[version.ID] = table.Removal{Reason: policy.Deleted}
			}
		}
	}
}

func (p *planner) selectMatchingRows(ctx context.Context, where string) (err error) {
	if p.condition, err = newCondition(where, p.snapshot); err != nil {
		return config.Errorf("--where: %w", err)
	}
	var fileIDs map[int64]bool
	if len(p.files) < len(p.snapshot.State.Files) || len(p.excludedIDs) > 0 {
		fileIDs = map[int64]bool{}
		for _, file := range p.files {
			for _, version := range p.listVersions(file) {
				fileIDs[version.ID] = true
			}
		}
	}
	if p.change.Deletions, err = searchParts(ctx, p.snapshot, p.condition, fileIDs); err != nil {
		return err
	}
	for part, rows := range p.change.Deletions {
		for i, count := range rows.CountInRanges(part.RowRanges) {
			if count > 0 {
				p.edits.get(part.RowRanges[i].FileID).deletedRows += count
			}
		}
	}
	return nil
}

// coverOmittedRecords keeps an erased value out of the table if later settings accept
// a record that is now filtered out.
func (p *planner) coverOmittedRecords() error {
	if p.condition == nil {
		return nil
	}
	for _, file := range p.files {
		for _, version := range p.listVersions(file) {
			if version.Counts.Filtered > 0 {
				p.edits.get(version.ID).hasOmittedRecords = true
			}
		}
	}
	return p.condition.addLiteralDigests()
}

func (p *planner) noteUnreadFiles() {
	count := 0
	for location, file := range p.snapshot.State.Unresolved {
		if p.files[location] != nil && (file.State == ledger.Failed || file.State == ledger.Held) {
			count++
		}
	}
	if count > 0 && p.condition != nil {
		p.summary.AddNote("", fmt.Sprintf("%d failed or held file(s) may have more matching rows, which are not deleted; run this command again once they are ingested", count))
	}
}

// checkDeliveries refuses a name that stands for several files, which clean-up has deleted from their source.
func (p *planner) checkDeliveries(named []string) error {
	for _, location := range named {
		file := p.files[location]
		if (file.CleanedUp || file.Deleting) && slices.ContainsFunc(p.listVersions(file), func(version ledger.FileVersion) bool { return version.ID != file.ID && version.Counts.Written > 0 }) {
			return config.Errorf("several deliveries had the name %s, and clean-up has deleted their files, so nothing was deleted: select their rows with --where", location)
		}
	}
	return nil
}

func (p *planner) noteRemainingValues() {
	if p.summary.Removed > 0 && p.snapshot.Format.TableFormat.Capabilities().Versioned {
		p.summary.AddNote("", "the table's earlier versions have the deleted rows until output.retention ends; the same command with --purge removes them")
	}
}
