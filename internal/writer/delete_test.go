package writer

import (
	"reflect"
	"testing"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

func TestSeedDeletedRows_AddsToExistingDeletions(t *testing.T) {
	state := &ledger.State{Files: map[string]*ledger.File{"known": {Path: "known", ID: 1, Counts: messages.Counts{Read: 9, Written: 5, Deleted: 4}}}}
	state.LastFileID = 1
	state.DeleteFilters = []messages.DeleteFilter{{ID: 1}}
	scopes := []messages.FilterScope{{ID: 2, Records: 9}}
	records, filters := seedDeletedRows(state, &commandqueue.Command{
		DeleteFilters: []messages.DeleteFilter{{ID: 1}, {ID: 2}},
		Tombstones: []commandqueue.Tombstone{
			{Path: "known", Current: ledger.FileVersion{ID: 1, Deleted: messages.DeletedRows{Records: 2, Filters: scopes}}},
			{Path: "new", Current: ledger.FileVersion{ID: 1, Deleted: messages.DeletedRows{Records: 3}, Dropped: true}},
		},
	})
	if len(filters) != 1 || filters[0].ID != 2 {
		t.Errorf("filters = %+v", filters)
	}
	if actual := records["known"].GetDeletedRows(); !reflect.DeepEqual(actual, messages.DeletedRows{Records: 4, Filters: scopes}) || state.Files["known"].Detail != nil {
		t.Errorf("known: %+v", actual)
	}
	if record := records["new"]; record.ID != 2 || !record.Details().Dropped || record.GetDeletedRows().Records != 3 {
		t.Errorf("new: %+v", record)
	}
}
