package pipeline

import (
	"context"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
)

// Deletion selects the rows for Delete. It needs Paths or Where. With both, it
// selects the matching rows of those files.
type Deletion struct {
	// Paths name files or directories, as Choice.Paths does.
	Paths []string
	// Where is a filter on the table's columns.
	Where string
	// Purge also removes the rows from rejects, and deletes a Delta table's
	// retained parts and earlier versions.
	Purge bool
}

// Delete removes rows in one commit. They do not return when their files are parsed
// again. It uses only cfg.Output and cfg.DryRun, and needs no Transform.
func Delete(ctx context.Context, cfg Config, deletion Deletion, options Options) (*Result, error) {
	return runCommand(ctx, cfg, options, func(ctx context.Context, cfg config.Config, options app.Options) (*result.Summary, error) {
		return app.Delete(ctx, cfg, app.Deletion(deletion), options)
	})
}
