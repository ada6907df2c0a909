package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/result"
)

// job provides what the commands that modify a table share: logging, the progress bar, the
// summary and the JSON result.
type job struct {
	invocation *invocation
	command    *cobra.Command
	logFlags   *logFlags
	options    app.Options
	// longRunning is true if a signal is the normal way for the job to end.
	longRunning bool
	// formatHeadline formats the summary's first line.
	formatHeadline func(*result.Summary) string
}

func (inv *invocation) newJob(command *cobra.Command) *job {
	inv.addJSONFlag(command)
	return &job{invocation: inv, command: command, options: app.Options{Clock: inv.clock}, logFlags: addLogFlags(command), formatHeadline: formatIngestHeadline}
}

// run calls work and reports its result.
func (j *job) run(work func(context.Context, app.Options) (*result.Summary, error)) error {
	ctx := j.command.Context()
	summary, err := j.runWithProgress(ctx, work)
	if ctx.Err() != nil && !j.longRunning {
		err = mapInterruptError(err)
	}
	if summary == nil {
		return err
	}
	j.reportSummary(summary, err)
	if err == nil && !summary.Clean() && !j.longRunning {
		err = errProblems
	}
	if j.invocation.json {
		printErr := j.invocation.printJSON(struct {
			*result.Summary
			exitStatus
		}{summary, newExitStatus(err)})
		if printErr != nil && (err == nil || errors.Is(err, errProblems)) {
			return printErr
		}
	}
	return err
}

func (j *job) runWithProgress(ctx context.Context, work func(context.Context, app.Options) (*result.Summary, error)) (*result.Summary, error) {
	options := j.options
	logWriter := j.invocation.stderr
	if !j.longRunning && isTerminal(logWriter) {
		bar := newProgressBar(logWriter)
		defer bar.close()
		options.Progress = bar.update
		logWriter = bar
	}
	options.Logger = j.invocation.newLogger(j.logFlags, logWriter, j.longRunning)
	return work(ctx, options)
}

func (j *job) reportSummary(summary *result.Summary, err error) {
	if log := j.invocation.errorLogger; log != nil { // Standard error must contain only JSON.
		log.Info("finished", "files", summary.Files, "rows", summary.Rows, "problems", summary.Problems, "glob", summary.Glob)
		return
	}
	if err != nil && summary.Files == (result.FileCounts{}) && summary.PartsWritten == 0 {
		return // There is nothing to summarize; the error is printed instead.
	}
	writeSummary(j.invocation.stderr, j.formatHeadline(summary), summary)
}
