package cli

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

const unknownFileMessage = "the file is not in the ledger: no run has listed it, or it is hidden, excluded or still being ingested"

func (inv *invocation) newStatusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status OUTPUT [PATH...]",
		Short: "Show the table's totals, or the status of some files",
		Long: `Show the table's totals or, given files or directories, the status of each file.
A PATH is a file's location, or its path within its source.`,
		Example: "  millrace status out\n  millrace status out 2024/march.csv",
	}
	settings := addConfigFlags(command)
	inv.addJSONFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		snapshot, _, paths, err := settings.readSnapshot(args)
		if err != nil {
			return err
		}
		if len(paths) > 0 {
			return inv.printFileStatuses(snapshot, paths)
		}
		totals := inspect.GetStatus(snapshot)
		return inv.printResult(struct {
			*inspect.Totals
			exitStatus
		}{Totals: totals}, func(printLine linePrinter) { printTotals(printLine, totals) })
	}
	return command
}

// printResult prints value as JSON if --json is set, and otherwise calls printText.
func (inv *invocation) printResult(value any, printText func(linePrinter)) error {
	if inv.json {
		return inv.printJSON(value)
	}
	out := bufio.NewWriter(inv.stdout)
	printText(newLinePrinter(out))
	return out.Flush()
}

func printTotals(printLine linePrinter, totals *inspect.Totals) {
	printRow := func(label, format string, args ...any) { printLine("%-9s%s", label, fmt.Sprintf(format, args...)) }
	printRow("Table", "%s", totals.Glob)
	for _, root := range totals.Sources {
		printRow("Source", "%s", root)
	}
	files := totals.Files
	printRow("Files", "%s done%s%s%s%s", humanize.Comma(int64(files.Done)), formatIfPositive(files.Pending, ", %s pending"),
		formatIfPositive(files.Failed, ", %s failed"), formatIfPositive(files.Held, ", %s held"), formatIfPositive(files.Skipped, ", %s skipped"))
	printRow("Rows", "%s%s", formatRowCounts(totals.Rows), formatIfPositive(totals.LostRows, " + %s lost"))
	printRow("Parts", "%s (%s, %s)", humanize.Comma(int64(totals.Parts)), totals.Format, formatBytes(totals.Bytes))
	const maxListedColumns = 30
	columns := mapToStrings(totals.Columns[:min(len(totals.Columns), maxListedColumns)], func(column messages.Column) string {
		return strings.TrimSuffix(column.Name+":"+column.Type, ":string")
	})
	printRow("Columns", "%s%s", strings.Join(columns, ", "), formatIfPositive(len(totals.Columns)-maxListedColumns, " and %s more"))
	if last := totals.LastChange; last != nil {
		printRow("Commit", "%d; the last change was at %s (%s)", totals.Commit, formatTimestamp(last.At), last.Kind)
	} else {
		printRow("Commit", "%d", totals.Commit)
	}
	for _, note := range slices.Concat(totals.Unresolved, totals.Pending) {
		printLine("  %s", formatFileNote(note.State, note))
	}
	if omittedCount := totals.UnresolvedCount - len(totals.Unresolved); omittedCount > 0 {
		printLine("  and %s more; give a directory as PATH to see all of its files", humanize.Comma(int64(omittedCount)))
	}
	suggestCommand := func(applies bool, purpose, command string) {
		if applies {
			printLine("%s with: %s", purpose, shell.Command("millrace", command, totals.Output))
		}
	}
	suggestCommand(files.Failed > 0 && totals.LostRows == 0, "Ingest the failed files again", "retry")
	suggestCommand(totals.Rows.Rejected > 0, "See the rejected rows", "rejects")
	suggestCommand(totals.RemovableParts > 0, fmt.Sprintf("Reduce the table by %s, for faster reads,", formatCount(totals.RemovableParts, "part")), "compact")
}

func formatRowCounts(rows messages.Counts) string {
	return fmt.Sprintf("%s read%s = %s written%s%s%s", humanize.Comma(rows.Read), formatIfPositive(rows.Added, " + %s added"), humanize.Comma(rows.Written),
		formatIfPositive(rows.Filtered, " + %s filtered out"), formatIfPositive(rows.Rejected, " + %s rejected"), formatIfPositive(rows.Deleted, " + %s deleted"))
}

func formatTimestamp(at time.Time) string { return at.Local().Format(time.RFC3339) }

// findFilesByPaths returns the distinct files that paths match, and the paths that match
// no file.
func findFilesByPaths(state *ledger.State, paths []string) (files []*ledger.File, unknown []string) {
	seen := map[*ledger.File]bool{}
	for _, path := range paths {
		matches := source.FindFilesByPath(state, path)
		if len(matches) == 0 {
			unknown = append(unknown, source.RedactURL(path))
		}
		for _, file := range matches {
			if !seen[file] {
				seen[file] = true
				files = append(files, file)
			}
		}
	}
	return files, unknown
}

func (inv *invocation) printFileStatuses(snapshot *table.Snapshot, paths []string) (err error) {
	known, unknown := findFilesByPaths(snapshot.State, paths)
	if len(unknown) > 0 {
		err = errProblems
	}
	files := inspect.DescribeFiles(snapshot, known)
	printErr := inv.printResult(struct {
		Files   []inspect.File `json:"files"`
		Unknown []string       `json:"unknown,omitempty"`
		exitStatus
	}{files, unknown, newExitStatus(err)}, func(printLine linePrinter) {
		for i := range files {
			printFileStatus(printLine, &files[i])
		}
		for _, path := range unknown {
			printLine("unknown %s: %s", path, unknownFileMessage)
		}
	})
	if printErr != nil {
		return printErr
	}
	return err
}

func printFileStatus(printLine linePrinter, file *inspect.File) {
	printLine("%s", formatFileNote(file.State, result.FileNote{Path: file.Path, Reason: file.Reason}))
	printLine("  when   %s, in commit %d", formatTimestamp(file.At), file.Commit)
	if file.State == ledger.Done.String() || file.State == ledger.Pending.String() {
		printLine("  rows   %s", formatRowCounts(file.Rows))
	} else if file.Rows.Read > 0 {
		printLine("  rows   of an earlier version: %s", formatRowCounts(file.Rows))
	}
	for _, part := range file.Parts {
		printLine("  part   %s (%s)", part.Part, formatCount(part.Rows, "row"))
	}
	for _, note := range file.Notes {
		printLine("  note   %s", note)
	}
}
