package transform

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
)

// Rejects are stored in the output, so they may hold only what the table may hold.
// The table may hold a value if its row is known to have passed the filter, its
// column is stored, and no user-defined transform follows.

// RedactRejects makes rejects safe to store, in place. They must be rows of the
// batch that Apply last returned, or of a transform's result for it, with Line and
// Raw from its Origin. The input of that call must still be valid. Reasons are kept:
// they may quote only values that were about to be written to the table.
func (s *Transformer) RedactRejects(rejects []batch.Reject) {
	if len(rejects) == 0 {
		return
	}
	member := GetMember(s.input.Origin)
	keepRaw := s.mayStoreRecord()
	row := 0
	for i := range rejects {
		reject := &rejects[i]
		setMember(reject, member)
		if keepRaw {
			continue
		}
		if !s.file.Masked {
			if row = s.findInputRow(reject, row); row < s.input.Rows {
				reject.Values = s.getStorableValues(row)
			}
		}
		reject.Raw = ""
	}
}

// findInputRow returns the first input row, from start on, with the line and the raw
// text of reject, or the row count if there is none.
func (s *Transformer) findInputRow(reject *batch.Reject, start int) int {
	origin := s.input.Origin
	for row := start; origin != nil && row < s.input.Rows; row++ {
		if origin.Line(row) == reject.Line && origin.Raw(row) == reject.Raw {
			return row
		}
	}
	return s.input.Rows
}

// collectRejects returns the decoder's rejects and s.rowErrors, redacted and sorted
// by line. The result is valid until the next call.
func (s *Transformer) collectRejects() []batch.Reject {
	in := s.input
	if len(in.Rejects)+len(s.rowErrors) == 0 {
		return nil
	}
	member := GetMember(in.Origin)
	s.rejects = s.rejects[:0]
	for _, reject := range in.Rejects {
		// Package archive has already put the member's name before the reason.
		if member != "" {
			reject.Reason = strings.TrimPrefix(reject.Reason, member+": ")
		}
		if !s.mayStoreUnparsedRecord() {
			reject.Raw = ""
			reject.Reason = redactQuotedInput(reject.Reason)
		}
		setMember(&reject, member)
		s.rejects = append(s.rejects, reject)
	}
	keepRaw := s.mayStoreRecord()
	for _, rowErr := range s.rowErrors {
		row := int(rowErr.row)
		reject := batch.Reject{Reason: rowErr.reason}
		if in.Origin != nil {
			reject.Line = in.Origin.Line(row)
		}
		switch {
		case !rowErr.passedFilter:
		case !keepRaw:
			reject.Values = s.getStorableValues(row)
		case in.Origin != nil:
			reject.Raw = in.Origin.Raw(row)
		}
		setMember(&reject, member)
		s.rejects = append(s.rejects, reject)
	}
	slices.SortStableFunc(s.rejects, func(a, b batch.Reject) int { return cmp.Compare(a.Line, b.Line) })
	return s.rejects
}

// mayStoreColumn reports whether the table may hold the source values of an output
// column, in rows that passed the filter.
func (s *Transformer) mayStoreColumn(column *outputColumn) bool {
	return !s.file.Masked && (!s.file.IgnoreNewColumns || s.file.Known.Contains(column.field.Name) || s.plan.selectedCount > 0)
}

// mayStoreRecord reports whether the table may hold the whole of a record of the
// current batch that passed the filter.
func (s *Transformer) mayStoreRecord() bool {
	isWithheld := func(column *outputColumn) bool { return s.binding.isFromFile(column) && !s.mayStoreColumn(column) }
	return !s.file.Masked && s.binding.keepsAllColumns && !slices.ContainsFunc(s.binding.outputs, isWithheld)
}

// mayStoreUnparsedRecord reports whether the table may hold a record that the decoder
// could not split into fields. It may have any column, and was never filtered.
func (s *Transformer) mayStoreUnparsedRecord() bool {
	return !s.file.Masked && !s.file.IgnoreNewColumns && s.plan.selectedCount == 0 && s.plan.where == nil
}

// getStorableValues returns batch.Reject.Values for an input row that passed the
// filter, or nil if there are none.
func (s *Transformer) getStorableValues(row int) map[string]string {
	var values map[string]string
	for _, column := range s.binding.outputs {
		if !s.binding.isFromFile(column) || !s.mayStoreColumn(column) {
			continue
		}
		for _, index := range column.sources {
			if s.binding.kinds[index] == constantInput || s.columns[index].IsNull(row) {
				continue
			}
			if values == nil {
				values = map[string]string{}
			}
			values[column.field.Name] = string(s.columns[index].AppendText(nil, s.binding.fields[index].Type, row))
			break
		}
	}
	return values
}

// redactQuotedInput removes the input that a decoder quoted at the end of reason.
func redactQuotedInput(reason string) string {
	if start := strings.IndexAny(reason, "\"`"); start >= 0 {
		return reason[:start] + "[redacted]"
	}
	return reason
}

var columnPrefixPattern = regexp.MustCompile(`^[^"]*column "(?:[^"\\]|\\.)*": `)

// RedactReason returns reason without the value that it quotes.
func RedactReason(reason string) string {
	prefix := columnPrefixPattern.FindString(reason)
	return prefix + redactQuotedInput(reason[len(prefix):])
}

// StripValues removes every value from reject, and reports whether it had any.
func StripValues(reject *batch.Reject) bool {
	reason := RedactReason(reject.Reason)
	hadValues := reject.Raw != "" || len(reject.Values) > 0 || reason != reject.Reason
	reject.Reason, reject.Raw, reject.Values = reason, "", nil
	return hadValues
}

// GetMember returns the name of the zip member in which origin counts lines, or ""
// if the rows are not from a zip archive.
func GetMember(origin batch.Origin) string {
	if archive, ok := origin.(interface{ Member() string }); ok {
		return archive.Member()
	}
	return ""
}

// setMember also names the member in the reason, which is shown on its own in the
// ledger and on the status page.
func setMember(reject *batch.Reject, member string) {
	if member != "" {
		reject.Member = member
		reject.Reason = member + ": " + reject.Reason
	}
}
