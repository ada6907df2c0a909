package pipeline

import (
	"context"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
)

// Run adds what is new in the sources to the table. With cfg.Watch it runs until
// ctx ends, and then finishes the tasks in progress. A Result may come with an
// error: what it counts has been committed.
func Run(ctx context.Context, cfg Config, options Options) (*Result, error) {
	return runCommand(ctx, cfg, options, app.Run)
}

// Retry ingests files of the ledger again: those that choice selects or, by
// default, the failed files and those that had rows in a missing part. A held
// file changes only if choice.Paths names it or choice.OnChange is set. A Config
// without sources needs only the output: the ledger supplies the rest, except
// credentials.
func Retry(ctx context.Context, cfg Config, choice Choice, options Options) (*Result, error) {
	return runCommand(ctx, cfg, options, func(ctx context.Context, cfg config.Config, options app.Options) (*result.Summary, error) {
		return app.Retry(ctx, cfg, app.Choice(choice), options)
	})
}

// Replay ingests the files in the broker's files stream again, under the
// settings of cfg. Their rows are replaced in its table or, if into is not nil,
// written to that table.
func Replay(ctx context.Context, cfg Config, choice Choice, into *Output, options Options) (*Result, error) {
	var target *config.Output
	if into != nil {
		target = new(into.toInternal())
	}
	return runCommand(ctx, cfg, options, func(ctx context.Context, cfg config.Config, options app.Options) (*result.Summary, error) {
		return app.Replay(ctx, cfg, app.Choice(choice), target, options)
	})
}

// Compact merges the table's small parts. It uses only cfg.Output.
func Compact(ctx context.Context, cfg Config, options Options) (*Result, error) {
	return runCommand(ctx, cfg, options, app.Compact)
}

// RunLister runs a lister against cfg.Broker until ctx ends.
func RunLister(ctx context.Context, cfg Config, options Options) error {
	return runRole(ctx, cfg, options, app.RunLister)
}

// RunParser runs a parser against cfg.Broker until ctx ends.
func RunParser(ctx context.Context, cfg Config, options Options) error {
	return runRole(ctx, cfg, options, app.RunParser)
}

// RunWriter runs a writer against cfg.Broker until ctx ends. While another
// writer holds the output's lease, it is a standby.
func RunWriter(ctx context.Context, cfg Config, options Options) error {
	return runRole(ctx, cfg, options, app.RunWriter)
}

func runCommand(ctx context.Context, cfg Config, options Options, command func(context.Context, config.Config, app.Options) (*result.Summary, error)) (*Result, error) {
	appOptions, err := options.toInternal()
	if err != nil {
		return nil, err
	}
	summary, err := command(ctx, cfg.toInternal(), appOptions)
	return newResult(summary), err
}

func runRole(ctx context.Context, cfg Config, options Options, role func(context.Context, config.Config, app.Options) error) error {
	appOptions, err := options.toInternal()
	if err != nil {
		return err
	}
	return role(ctx, cfg.toInternal(), appOptions)
}
