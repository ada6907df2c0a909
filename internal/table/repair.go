package table

import (
	"slices"

	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// PlanRepair returns the change that removes the missing parts from the ledger.
// Each file that had rows in them records those as lost and is failed, so that
// policy has it ingested again. Its rows in other parts stay.
func (s *Snapshot) PlanRepair(missing []*ledger.Part) *Change {
	change := &Change{Kind: ledger.Admin, missingParts: map[string]bool{}}
	lostRows := map[int64]int64{}
	for _, part := range missing {
		change.missingParts[part.Name] = true
		for _, rowRange := range part.RowRanges {
			lostRows[rowRange.FileID] += rowRange.Rows
		}
	}
	for _, file := range s.State.Files {
		if slices.ContainsFunc(file.Versions(), func(version ledger.FileVersion) bool { return lostRows[version.ID] > 0 }) {
			change.Files = append(change.Files, subtractLostRows(*file, lostRows))
		}
	}
	return change
}

func subtractLostRows(file ledger.File, lostRows map[int64]int64) *ledger.File {
	detail := file.Details()
	if rows := lostRows[file.ID]; rows > 0 {
		file.Counts.Written -= rows
		detail.LostRows += rows
		// The partial record's row may be among the lost ones, so parsing cannot resume.
		file.Content.Resume = 0
		detail.PartialRecord = messages.Counts{}
		detail.PartialRecordRows = nil
	}
	detail.Previous = slices.Clone(detail.Previous)
	for i := range detail.Previous {
		previous := &detail.Previous[i]
		previous.Counts.Written -= lostRows[previous.ID]
		previous.LostRows += lostRows[previous.ID]
	}
	file.State = ledger.Failed
	detail.Reason = "a part with its rows is missing"
	detail.SettingsFingerprint = ""
	file.SetDetails(detail)
	return &file
}
