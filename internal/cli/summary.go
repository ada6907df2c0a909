package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/shell"
)

// maxListedItems limits the length of each list in a summary, and maxNewColumns that of the new columns.
const maxListedItems, maxNewColumns = 10, 200

// writeSummary writes the human-readable summary. Its last line is the table's glob.
func writeSummary(w io.Writer, headline string, summary *result.Summary) {
	printLine := newLinePrinter(w)
	printNotes := func(notes []result.FileNote, total int, label, overflowHint string) {
		listed := notes[:min(len(notes), maxListedItems)]
		for _, note := range listed {
			printLine("  %s", formatFileNote(cmp.Or(label, note.State), note))
		}
		if total > len(listed) {
			printLine("  and %s more; %s", humanize.Comma(int64(total-len(listed))), overflowHint)
		}
	}
	jsonHint := fmt.Sprintf("--json lists up to %s", humanize.Comma(result.MaxListed))
	problemsHint := "see them with: " + shell.Command("millrace", "status", summary.Output)
	if summary.DryRun || summary.Files.Missing > 0 { // status does not list missing files.
		problemsHint = jsonHint
	}

	printLine("%s", headline)
	printNotes(summary.Planned, max(len(summary.Planned), countPlannedFiles(summary)), "", jsonHint)
	if others := formatOtherFiles(summary.Files); others != "" {
		printLine("Other files: %s.", others)
	}
	if count := summary.Files.CleanedUp; count > 0 && summary.DryRun {
		printLine("Would clean up %s.", formatCount(count, "source file"))
	} else if count > 0 {
		printLine("Cleaned up %s.", formatCount(count, "source file"))
	}
	printNotes(summary.Problems, summary.Files.Failed+summary.Files.Held+summary.Files.Missing, "", problemsHint)
	if len(summary.Skipped) > 0 {
		first := summary.Skipped[0]
		printLine("  %s%s", formatFileNote("skipped", first), formatIfPositive(summary.Files.Skipped-1, " (and %s more)"))
	}
	printNotes(summary.Notes, len(summary.Notes), "note", jsonHint)
	if columns := summary.NewColumns; len(columns) > 0 {
		printLine("New columns: %s%s.", strings.Join(columns[:min(len(columns), maxNewColumns)], ", "), formatIfPositive(len(columns)-maxNewColumns, " and %s more; --json lists all"))
	}
	if summary.Rows.Rejected > 0 {
		printLine("See the rejected rows with: %s", shell.Command("millrace", "rejects", summary.Output))
	}
	if table := summary.Table; table.Parts+len(table.Columns) > 0 {
		printLine("The table has %s and %s in %s (%s).", formatCount(table.Rows, "row"), formatCount(len(table.Columns), "column"),
			formatCount(table.Parts, "part"), formatBytes(table.Bytes))
		printLine("Read it as: %s", summary.Glob)
	}
}

func countPlannedFiles(summary *result.Summary) int {
	if summary.DryRun && len(summary.Planned) > 0 {
		return summary.Files.Done
	}
	return 0
}

// formatFileNote formats a note as in "failed a.csv: reason", omitting empty elements.
func formatFileNote(label string, note result.FileNote) string {
	subject := strings.TrimSpace(label + " " + note.Path)
	if subject == "" || note.Reason == "" {
		return subject + note.Reason
	}
	return subject + ": " + note.Reason
}

func formatIngestHeadline(summary *result.Summary) string {
	files := fmt.Sprintf("%s (%s)", formatCount(summary.Files.Done, "file"), formatBytes(summary.Bytes))
	switch {
	case summary.DryRun:
		return "Dry run: would ingest " + files + formatIfPositive(summary.Removed, ", and remove %s rows") + "."
	case summary.Files.Done == 0 && !summary.Rebuilt:
		return "No file was ingested" + formatIfPositive(summary.Removed, "; %s rows were removed") + "."
	}
	verb := "Ingested"
	if summary.Rebuilt {
		verb = "Rebuilt the table from"
	}
	return fmt.Sprintf("%s %s in %.2fs: %s written%s%s%s.", verb, files, summary.Seconds, formatCount(summary.Rows.Written, "row"),
		formatIfPositive(summary.Rows.Filtered, ", %s filtered out"), formatIfPositive(summary.Rows.Rejected, ", %s rejected"), formatIfPositive(summary.Rows.Deleted, ", %s deleted earlier")+formatIfPositive(summary.Removed, ", %s replaced"))
}

func formatOtherFiles(files result.FileCounts) string {
	return strings.TrimPrefix(formatIfPositive(files.Unchanged, ", %s unchanged")+formatIfPositive(files.Moved, ", %s moved")+
		formatIfPositive(files.Deleted, ", %s deleted")+formatIfPositive(files.Pending, ", %s pending")+formatIfPositive(files.Failed, ", %s failed")+
		formatIfPositive(files.Held, ", %s held")+formatIfPositive(files.Missing, ", %s missing")+formatIfPositive(files.Skipped, ", %s skipped"), ", ")
}

// formatIfPositive formats number, or returns "" if number is not positive.
func formatIfPositive[N int | int64](number N, format string) string {
	if number <= 0 {
		return ""
	}
	return fmt.Sprintf(format, humanize.Comma(int64(number)))
}
