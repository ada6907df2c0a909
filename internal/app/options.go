// Package app resolves a pipeline's configuration, wires the roles together and
// implements the commands. Both the command line and pkg/pipeline call it.
package app

import (
	"log/slog"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/parser"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
)

// Options are the inputs of a command that are not part of a pipeline file.
// pipeline.Options documents the fields that the two share.
type Options struct {
	Logger    *slog.Logger
	Transform Transform
	Progress  func(result.Progress)

	Rebuild, Force, FromNow bool
	SourceIs                string

	Clock clock.Clock
	// Store, if set, replaces the output's store. Tests inject faults through it.
	Store storage.Store
}

// Transform is user-defined logic that runs in the parsers. The zero value is none.
type Transform struct {
	Version string
	Fields  []schema.Field // nil if the output has the input's columns
	NewStep func() parser.Step
}

// Choice selects files for Retry and Replay. pipeline.Choice documents its fields.
type Choice struct {
	Paths        []string
	Glob         []string
	Since, Until time.Time
	FromSequence uint64
	OnChange     string
	OnDuplicate  string
}
