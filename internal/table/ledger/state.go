package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/millrace-io/millrace/pkg/messages"
)

const recentCommits = 20

// State is the result of applying all entries up to one commit.
type State struct {
	TableMetadata
	Summary
	Files map[string]*File
	// Unresolved are the Files that are failed, held or pending, or have a pending Reingest.
	Unresolved map[string]*File
	// Parts are sorted by partition, then by Sequence.
	Parts  []*Part
	Totals Totals
}

// Summary is what a checkpoint keeps of the entries that it replaces.
type Summary struct {
	Commit int64 `json:"commit"`
	// LastReplaced is the newest commit that removed rows.
	LastReplaced int64 `json:"last_replaced,omitempty"`
	LastFileID   int64 `json:"last_file_id,omitempty"`
	// PendingPublish has the newest actions, which may be incomplete, and
	// PendingCommit the commit that they belong to. A Fence carries both forward.
	PendingCommit  int64          `json:"pending_commit,omitempty"`
	PendingPublish PublishActions `json:"pending_publish,omitzero"`
	// Recent are the newest commits that changed files or parts, oldest first.
	Recent   []CommitSummary `json:"recent,omitempty"`
	LogState TableLogState   `json:"log_state,omitzero"`
	Retained []RetainedPart  `json:"retained,omitempty"` // oldest first
	// DeleteFilters are referenced by the files that lost rows to them.
	DeleteFilters []messages.DeleteFilter `json:"delete_filters,omitempty"`
}

// CommitSummary describes one commit.
type CommitSummary struct {
	Commit int64     `json:"commit"`
	Kind   Kind      `json:"kind"`
	At     time.Time `json:"at"`
	Files  int       `json:"files"`
	Parts  int       `json:"parts"`
	Rows   int64     `json:"rows"` // that it added
}

// Totals are sums over all files and parts.
type Totals struct {
	Files     [len(stateNames)]int // by FileState
	Ingested  int                  // files with committed content
	LostRows  int64
	Rows      messages.Counts
	PartBytes int64
}

func newState(files int) *State {
	return &State{Files: make(map[string]*File, files), Unresolved: map[string]*File{}}
}

// Apply advances the state by one entry.
func (s *State) Apply(entry *Entry) {
	s.Commit = entry.Commit
	s.PendingPublish = entry.PublishActions
	if entry.Kind != Fence {
		s.PendingCommit = entry.Commit
	}
	if entry.Metadata != nil {
		s.TableMetadata = *entry.Metadata
	}
	if entry.LogState != nil {
		s.LogState = *entry.LogState
	}
	s.applyRetention(entry)
	if entry.Kind == Rollback {
		s.DeleteFilters = nil
	}
	s.DeleteFilters = append(slices.Clip(s.DeleteFilters), entry.DeleteFilters...)
	if entry.Replaces {
		s.LastReplaced = entry.Commit
	}
	if entry.Kind.ReplacesAll() {
		s.Files, s.Unresolved = map[string]*File{}, map[string]*File{}
		s.Parts = nil
		s.Totals = Totals{}
	}
	for _, move := range entry.Moves {
		s.applyMove(move)
	}
	for _, path := range entry.RemoveFiles {
		s.removeFile(path)
	}
	for _, file := range entry.Files {
		s.putFile(file)
	}
	s.removeParts(entry.RemoveParts)
	s.addParts(entry.Parts)
	s.recordCommit(entry)
}

func (s *State) applyRetention(entry *Entry) {
	s.Retained = s.Retained[entry.Release:]
	if entry.Kind == Rollback {
		s.Retained = entry.Retained
	}
	if entry.Retain {
		for _, name := range entry.RemoveParts {
			s.Retained = append(s.Retained, RetainedPart{name, entry.At.UnixMilli()})
		}
	}
}

func (s *State) putFile(file *File) {
	s.removeFile(file.Path)
	s.Files[file.Path] = file
	s.addToTotals(file)
}

func (s *State) addToTotals(file *File) {
	if file.State == Failed || file.State == Held || file.State == Pending || file.Detail != nil && file.Detail.Reingest != nil {
		s.Unresolved[file.Path] = file
	}
	s.LastFileID = max(s.LastFileID, file.ID)
	if file.Detail != nil {
		for i := range file.Detail.Previous {
			s.LastFileID = max(s.LastFileID, file.Detail.Previous[i].ID)
		}
	}
	s.Totals.Files[file.State]++
	s.Totals.LostRows += file.TotalLostRows()
	s.Totals.Rows = s.Totals.Rows.Plus(file.TotalCounts())
	if file.IsIngested() {
		s.Totals.Ingested++
	}
}

func (s *State) removeFile(path string) {
	file := s.Files[path]
	if file == nil {
		return
	}
	delete(s.Files, path)
	delete(s.Unresolved, path)
	s.Totals.Files[file.State]--
	s.Totals.LostRows -= file.TotalLostRows()
	s.Totals.Rows = s.Totals.Rows.Minus(file.TotalCounts())
	if file.IsIngested() {
		s.Totals.Ingested--
	}
}

func (s *State) applyMove(move Move) {
	// Remove all before adding any: one file's new path may be another's old path.
	var movedFiles []*File
	for _, file := range s.Files {
		if rest, below := RelativePath(move.From, file.Path); below {
			moved := *file
			moved.Path = move.To + "/" + rest
			movedFiles = append(movedFiles, &moved)
			s.removeFile(file.Path)
		}
	}
	for _, file := range movedFiles {
		s.putFile(file)
	}
}

// RelativePath returns location relative to dir, if it is below dir.
func RelativePath(dir, location string) (string, bool) {
	if len(location) > len(dir) && location[len(dir)] == '/' && strings.HasPrefix(location, dir) {
		return location[len(dir)+1:], true
	}
	return "", false
}

func (s *State) removeParts(names []string) {
	if len(names) == 0 {
		return
	}
	removed := make(map[string]bool, len(names))
	for _, name := range names {
		removed[name] = true
	}
	// A copy, because readers may still reference the old slice.
	s.Parts = slices.DeleteFunc(slices.Clone(s.Parts), func(part *Part) bool {
		if removed[part.Name] {
			s.Totals.PartBytes -= part.Size
		}
		return removed[part.Name]
	})
}

func (s *State) addParts(parts []*Part) {
	for _, part := range parts {
		s.Totals.PartBytes += part.Size
	}
	parts = slices.SortedFunc(slices.Values(parts), compareParts)
	if len(parts) == 0 || len(s.Parts) == 0 || compareParts(s.Parts[len(s.Parts)-1], parts[0]) < 0 {
		s.Parts = append(s.Parts, parts...)
		return
	}
	merged, rest := make([]*Part, 0, len(s.Parts)+len(parts)), s.Parts
	for _, part := range parts {
		before, _ := slices.BinarySearchFunc(rest, part, compareParts)
		merged, rest = append(append(merged, rest[:before]...), part), rest[before:]
	}
	merged = append(merged, rest...)
	s.Parts = merged
}

func (s *State) recordCommit(entry *Entry) {
	if len(entry.Files)+len(entry.Parts) == 0 {
		return
	}
	summary := CommitSummary{entry.Commit, entry.Kind, entry.At, len(entry.Files), len(entry.Parts), 0}
	for _, part := range entry.Parts {
		for _, rowRange := range part.RowRanges {
			if rowRange.Commit == entry.Commit {
				summary.Rows += rowRange.Rows
			}
		}
	}
	s.Recent = append(s.Recent[max(len(s.Recent)-recentCommits+1, 0):], summary)
}
