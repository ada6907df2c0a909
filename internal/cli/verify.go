package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/table"
)

func (inv *invocation) newVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "verify OUTPUT",
		Short: "Check the table against its ledger",
		Long: `Check every part's size, checksum and rows, and every file's counts, against the
ledger, and report each problem with its repair. Nothing is changed.
The exit code is 1 for corruption, and 3 if the only problems are lost rows or
files that --sources found.`,
		Example: "  millrace verify out\n  millrace verify -c pipeline.yaml --sources",
		Args:    cobra.MaximumNArgs(1),
	}
	settings := addConfigFlags(command)
	var options inspect.VerifyOptions
	command.Flags().BoolVar(&options.CheckSources, "sources", false, "also check that every file in the sources is in the table")
	inv.addJSONFlag(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		snapshot, cfg, _, err := settings.readSnapshotWith(table.ReadLedgerSnapshot, args) // Verify reports external commits itself.
		if err != nil {
			return err
		}
		options.Sources = cfg.EffectiveSources()
		verifyResult, err := inspect.Verify(command.Context(), snapshot, options)
		if err != nil {
			return err
		}
		if verifyResult.IsCorrupt() {
			err = fmt.Errorf("%s is corrupt: %s found", verifyResult.Output, formatCount(len(verifyResult.Problems), "problem"))
		} else if len(verifyResult.Problems) > 0 {
			err = errProblems
		}
		printErr := inv.printResult(struct {
			*inspect.VerifyResult
			exitStatus
		}{verifyResult, newExitStatus(err)}, func(printLine linePrinter) { printVerifyResult(printLine, verifyResult) })
		if printErr != nil {
			return printErr
		}
		return err
	}
	return command
}

func printVerifyResult(printLine linePrinter, verifyResult *inspect.VerifyResult) {
	for _, problem := range verifyResult.Problems {
		printLine("%s: %s", problem.Name, problem.Description)
		printLine("  repair: %s", problem.Repair)
	}
	if verifyResult.IsCorrupt() || slices.ContainsFunc(verifyResult.Problems, func(problem inspect.Problem) bool { return problem.Kind == inspect.LostRows }) {
		return
	}
	printLine("The table is valid at commit %d: %s in %s (%s), from %s.", verifyResult.Commit,
		formatCount(verifyResult.Rows, "row"), formatCount(verifyResult.Parts, "part"), formatBytes(verifyResult.Bytes), formatCount(verifyResult.Files, "known file"))
	if verifyResult.Listed != nil {
		printLine("The sources list %s, with %d not accounted for.", formatCount(*verifyResult.Listed, "file"), len(verifyResult.Problems))
	}
}
