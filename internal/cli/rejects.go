package cli

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/inspect"
)

// rejectIterator calls visit for each rejected row.
type rejectIterator func(visit func(inspect.Reject) error) error

func (inv *invocation) newRejectsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rejects OUTPUT [PATH...]",
		Short: "Print the rejected rows",
		Long: `Print each rejected row, of all files or of the named ones, on one line:
file:line, the reason and the raw text, with tabs between them.

The output stores no raw text that has values which the table leaves out or
masks. That text is read from the source file, if it is unchanged or has only
grown; -c supplies a remote source's credentials. Otherwise the stored values
of the table's own columns, if any, are printed as a JSON object.`,
		Example: "  millrace rejects out\n  millrace rejects out 2024/march.csv --json",
	}
	settings := addConfigFlags(command)
	inv.addJSONFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		snapshot, cfg, paths, err := settings.readSnapshot(args)
		if err != nil {
			return err
		}
		files, unknown := findFilesByPaths(snapshot.State, paths)
		if len(unknown) > 0 {
			return config.Errorf("%s: %s", unknown[0], unknownFileMessage)
		}
		if len(paths) == 0 {
			files = inspect.ListFilesWithRejects(snapshot.State)
		}
		inspect.WaitForRejects(command.Context(), snapshot)
		shorten := newPathShortener()
		options := inspect.RawTextOptions{
			Sources: cfg.EffectiveSources(),
			OnUnavailable: func(path string, cause error) {
				fmt.Fprintln(inv.stderr, escapeLine(shorten(fmt.Sprintf("%s: raw text is not stored in the output, and cannot be read from the source: %v", path, cause))))
			},
		}
		rejects := func(visit func(inspect.Reject) error) error {
			return inspect.ReadRejectsWithRawText(command.Context(), snapshot, files, options, visit)
		}
		out, printRejects := bufio.NewWriter(inv.stdout), inv.printRejectLines
		if inv.json {
			printRejects = inv.printRejectsJSON
		}
		return cmp.Or(printRejects(out, rejects), out.Flush())
	}
	return command
}

func (inv *invocation) printRejectLines(out *bufio.Writer, rejects rejectIterator) error {
	shorten := newPathShortener()
	isEmpty := true
	err := rejects(func(row inspect.Reject) error {
		isEmpty = false
		_, err := fmt.Fprintf(out, "%s:%d\t%s\t%s\n", escapeLine(shorten(row.File)), row.Line, escapeLine(row.Reason), escapeLine(row.FormatText()))
		return err
	})
	if isEmpty && err == nil {
		fmt.Fprintln(inv.stderr, "No row was rejected.")
	}
	return err
}

// printRejectsJSON streams its single JSON object, because there may be many rows.
func (inv *invocation) printRejectsJSON(out *bufio.Writer, rejects rejectIterator) error {
	inv.printedJSON = true
	encoder, separator := json.NewEncoder(out), ""
	encoder.SetEscapeHTML(false)
	fmt.Fprintln(out, `{"rejects":[`)
	err := rejects(func(row inspect.Reject) error {
		fmt.Fprint(out, separator)
		separator = ","
		return encoder.Encode(row)
	})
	ending, _ := json.Marshal(newExitStatus(err))
	fmt.Fprintf(out, "],%s\n", ending[len("{"):])
	return err
}
