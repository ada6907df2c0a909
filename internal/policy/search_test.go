package policy

import (
	"testing"

	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Version 1 did not list rotated files, and has no hash of the contents that append kept.
func TestDecideAttempt_HoldsRotatedFileOfVersion1Log(t *testing.T) {
	log := &ledger.File{Path: "/in/app.jsonl", ID: 2, Detail: &ledger.Detail{Previous: []ledger.FileVersion{
		{ID: 1, Counts: messages.Counts{Read: 1, Written: 1}, Stat: messages.Stat{Modified: 5e9}},
	}}}
	state := &ledger.State{Files: map[string]*ledger.File{log.Path: log}}
	finder := &Finder{Index: NewIndex(state), GetRecord: func(location string) *ledger.File { return state.Files[location] }}
	for modified, expected := range map[int64]string{4e9: "held", 6e9: "ingest"} {
		in := &Input{Path: "/in/app.jsonl.1", Listing: messages.OfferedFile{Size: 9, Modified: modified}, Settings: &Settings{}}
		parsed := &messages.FileResult{Content: messages.Content{Size: 9, Head: 1}}
		if _, decision := DecideAttempt(in, nil, finder, &messages.IngestOptions{}, parsed); describe(decision) != expected {
			t.Errorf("modified at %d: %s, expected %s", modified, describe(decision), expected)
		}
	}
}
