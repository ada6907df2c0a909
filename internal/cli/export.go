package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/export"
)

// exportMemoryBytes is the soft memory limit of an export, in addition to the memory that
// the loaded ledger uses.
const exportMemoryBytes = 176 << 20

// exportFlags holds the export options, and the flag values that need conversion.
type exportFlags struct {
	export.Options
	limit, sample int64
	maxSize       config.Size
}

func (inv *invocation) newExportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export OUTPUT -o FILE",
		Short: "Write the table, or a subset of it, as one file",
		Long: `Write one snapshot of the table as one file, which is created atomically.
The extension selects the format; .gz may follow it. With -o - the rows go to
standard output. In a CSV file, cells that a spreadsheet would run as formulas
are escaped with a leading apostrophe, unless --raw is given.`,
		Example: `  millrace export out -o all.csv
  millrace export trips -o taxi.csv --where 'vendor_id == "CMT"' --columns medallion,tip_amount --sample 1000 --seed 0
  millrace export out -o - --format jsonl --since-commit 42`,
		Args: cobra.MaximumNArgs(1),
	}
	settings := addConfigFlags(command)
	flags := addExportFlags(command)
	inv.addJSONFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		options, err := inv.buildExportOptions(command, flags)
		if err != nil {
			return err
		}
		snapshot, _, _, err := settings.readSnapshot(args)
		if err != nil {
			return err
		}
		limitExportMemory()
		summary, err := export.Run(command.Context(), snapshot, options)
		if err != nil {
			return err
		}
		return inv.reportExport(summary)
	}
	return command
}

func limitExportMemory() {
	var memStats runtime.MemStats
	runtime.ReadMemStats(&memStats)
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), int64(memStats.Sys)+exportMemoryBytes))
}

func addExportFlags(command *cobra.Command) *exportFlags {
	f := &exportFlags{}
	flags := command.Flags()
	flags.StringVarP(&f.Path, "output", "o", "", "the `file` to write, or - for standard output")
	flags.StringVar(&f.Format, "format", "", "the `format`, optionally with .gz (default: from the file extension; csv for -)")
	registerChoices(command, "format", export.ListFormats())
	flags.StringSliceVar(&f.Columns, "columns", nil, "only the columns with these `names`, in this order")
	flags.StringVar(&f.Where, "where", "", "only rows that match this `filter`")
	flags.Int64Var(&f.SinceCommit, "since-commit", 0, "only rows that were added after commit `N`")
	flags.Int64Var(&f.limit, "limit", 0, "only the first `N` rows")
	flags.Int64Var(&f.sample, "sample", 0, "only a random sample of `N` rows")
	flags.Uint64Var(&f.Seed, "seed", 0, "seed the random sample with this `number` (default 0)")
	flags.Func("max-size", "split into numbered files of at most this `size`, such as 100MB", func(text string) error {
		return f.maxSize.UnmarshalText([]byte(text))
	})
	flags.BoolVar(&f.Raw, "raw", false, "do not escape cells that look like formulas")
	return f
}

func (inv *invocation) buildExportOptions(command *cobra.Command, flags *exportFlags) (export.Options, error) {
	isSet := command.Flags().Changed
	options := flags.Options
	options.Stream = inv.stdout
	options.MaxSize = int64(flags.maxSize)
	if isSet("limit") {
		options.Limit = &flags.limit
	}
	if isSet("sample") {
		options.Sample = &flags.sample
	}
	var problem string
	switch streamed := options.Path == export.StreamPath; {
	case options.Path == "":
		problem = "give the file to write with -o FILE, or -o - for standard output"
	case streamed && inv.json:
		problem = "--json and -o - both need standard output: give only one; --format json exports JSON"
	case streamed && isTerminal(inv.stdout) && !export.IsText(options.Format):
		problem = options.Format + " is a binary format: redirect standard output, or give -o FILE"
	case isSet("seed") && !isSet("sample"):
		problem = "--seed needs --sample N"
	case isSet("max-size") && options.MaxSize == 0:
		problem = "--max-size must be greater than 0"
	case isSet("columns") && len(options.Columns) == 0:
		problem = "--columns names no column"
	case isSet("where") && strings.TrimSpace(options.Where) == "":
		problem = "--where is empty"
	default:
		return options, nil
	}
	return options, newUsageError(command, "%s", problem)
}

func (inv *invocation) reportExport(summary *export.Result) (err error) {
	printLine := newLinePrinter(inv.stderr)
	files := summary.Files
	destination := files[0].Path
	if len(files) > 1 {
		destination = fmt.Sprintf("%s, %s to %s", formatCount(len(files), "file"), destination, files[len(files)-1].Path)
	} else if destination == export.StreamPath {
		destination = "standard output"
	}
	printLine("Exported %s (%s) of commit %d to %s.", formatCount(summary.Rows, "row"), formatBytes(summary.Bytes), summary.Commit, destination)
	for _, note := range summary.Notes {
		printLine("  note: %s", note)
	}
	if summary.FilterErrorRows > 0 {
		err = errProblems
	}
	if inv.json {
		if printErr := inv.printJSON(struct {
			*export.Result
			exitStatus
		}{summary, newExitStatus(err)}); printErr != nil {
			return printErr
		}
	}
	return err
}
