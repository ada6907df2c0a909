package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/clock"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// PublishBackoff bounds how long a reader waits for a writer to publish a commit: about 10
// s.
var PublishBackoff = retry.Policy{InitialInterval: 5 * time.Millisecond, MaxInterval: 500 * time.Millisecond, MaxAttempts: 26}

// MissingPartError reports that a file in the snapshot is not visible in the output.
type MissingPartError struct {
	Output, Name string
	// Retired is true if a later commit removed the file.
	Retired bool
}

func (e *MissingPartError) Error() string {
	if e.Retired {
		return fmt.Sprintf("a writer replaced %s of %s while the table was being read: read it again", e.Name, e.Output)
	}
	return fmt.Sprintf("%s of %s is missing or has been changed, or its writer stopped in the middle of a commit: repair it with: %s",
		e.Name, e.Output, shell.Command("millrace", "retry", e.Output))
}

// RetryOnMissingPart calls attempt, and retries while it returns a MissingPartError that a
// concurrent writer caused. If the part was retired, it first replaces *snapshot with the
// newest snapshot.
func RetryOnMissingPart(ctx context.Context, snapshot *table.Snapshot, attempt func() error) error {
	return PublishBackoff.Do(ctx, func() error {
		err := attempt()
		missing, ok := errors.AsType[*MissingPartError](err)
		if !ok {
			return retry.Permanent(err)
		}
		// Check the lease before reading the ledger: a writer that has exited makes no further
		// changes.
		publishing := IsPublishing(ctx, snapshot, missing.Name)
		newer, readErr := table.ReadSnapshot(ctx, snapshot.Store)
		if readErr != nil {
			return retry.Permanent(readErr)
		}
		hasMissingName := func(part *ledger.Part) bool { return part.Name == missing.Name }
		missing.Retired = !slices.ContainsFunc(newer.State.Parts, hasMissingName)
		if _, final := errors.AsType[*finalError](err); final || !publishing && !missing.Retired && !isPartVisible(ctx, snapshot, missing.Name) {
			return retry.Permanent(err)
		}
		if missing.Retired {
			*snapshot = *newer
		}
		return err
	})
}

type finalError struct{ error }

func (e *finalError) Unwrap() error { return e.error }

// MarkFinal wraps err so that RetryOnMissingPart does not retry.
func MarkFinal(err error) error { return &finalError{err} }

// IsPublishing reports whether a live writer may be about to publish or remove the named
// file.
func IsPublishing(ctx context.Context, snapshot *table.Snapshot, name string) bool {
	last := snapshot.State.PendingPublish
	if !slices.Contains(last.Remove, name) && !slices.ContainsFunc(last.Staged, func(file storage.Staged) bool { return file.Name == name }) {
		return false
	}
	leaseStatus, err := lease.NewMonitor(snapshot.Store, clock.Clock{}).Poll(ctx)
	return err == nil && !leaseStatus.Free
}

func isPartVisible(ctx context.Context, snapshot *table.Snapshot, name string) bool {
	report, err := snapshot.CheckConsistency(ctx)
	return err == nil && !slices.ContainsFunc(report.Missing, func(part *ledger.Part) bool { return part.Name == name })
}

// pinParts checks that all parts are visible. If they are local and within the pin limit,
// it keeps them open, so that they stay readable if a writer retires them. Otherwise each
// part is open only while it is read.
func (s *Scan) pinParts(ctx context.Context) error {
	if len(s.Parts) > getPinLimit() || s.Snapshot.Store.Capabilities().Remote {
		report, err := s.Snapshot.CheckConsistency(ctx)
		for _, part := range report.Missing {
			if s.CountRows(part) > 0 {
				return s.newMissingPartError(part)
			}
		}
		return err
	}
	s.pinned = make(map[*ledger.Part]*storage.Blob, len(s.Parts))
	for _, part := range s.Parts {
		blob, err := s.OpenPart(ctx, part)
		if err != nil {
			return err
		}
		s.pinned[part] = blob
	}
	return nil
}

// OpenPart opens a part. It does not verify the checksum; see table.CheckPart.
func (s *Scan) OpenPart(ctx context.Context, part *ledger.Part) (*storage.Blob, error) {
	if blob := s.pinned[part]; blob != nil {
		return &storage.Blob{SectionReader: io.NewSectionReader(blob, 0, part.Size), Closer: io.NopCloser(nil)}, nil
	}
	blob, err := s.Snapshot.Store.Open(ctx, part.Name)
	if err != nil {
		return nil, s.WrapPartError(part, err)
	}
	if blob.Size() != part.Size {
		_ = blob.Close()
		return nil, s.newMissingPartError(part)
	}
	return blob, nil
}

// WrapPartError adds the part's name and advice to a read error.
func (s *Scan) WrapPartError(part *ledger.Part, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, storage.ErrChanged) {
		return s.newMissingPartError(part)
	}
	output := s.Snapshot.Store.Location()
	return fmt.Errorf("read %s of %s: %w (%s checks the table)", part.Name, output, err, shell.Command("millrace", "verify", output))
}

func (s *Scan) newMissingPartError(part *ledger.Part) error {
	return &MissingPartError{Output: s.Snapshot.Store.Location(), Name: part.Name}
}
