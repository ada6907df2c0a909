package pipeline

import (
	"log/slog"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/storage"
)

// Options are the inputs that are not part of a pipeline file.
type Options struct {
	// Logger and Transform may be nil.
	Logger    *slog.Logger
	Transform *Transform
	// Progress, if set, is called several times a second, from one goroutine.
	Progress func(Progress)

	// Rebuild replaces the table with a new one from the sources. With Force it
	// does so even if that loses the rows of deleted, rewritten or failing files.
	Rebuild, Force bool
	// FromNow applies a changed filter, or Transform, to new files only.
	FromNow bool
	// SourceIs says whether an unknown source is a known one at a new location:
	// "moved" or "new". By default each file is identified by its content.
	SourceIs string

	// Tests inject faults and shorten timeouts through these.
	store storage.Store
	clock clock.Clock
}

// Choice selects files for Retry and Replay.
type Choice struct {
	// Paths name files or directories. Retry only.
	Paths []string
	// Glob matches paths relative to their source.
	Glob []string
	// Since and Until bound when a file was last committed (Retry) or published (Replay).
	Since, Until time.Time
	// FromSequence is a message number of the files stream. Replay only.
	FromSequence uint64
	// OnChange is what Retry does with a rewritten file: "replace", "append",
	// "ignore" or "hold". The default is the table's on_change, except for a file that
	// Paths names, which is replaced or, if the table appends, held.
	OnChange string
	// OnDuplicate is what Retry does with a file that is held as a duplicate: "append"
	// or "skip". The default is "append" for a file that Paths names.
	OnDuplicate string
}
