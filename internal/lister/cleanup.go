package lister

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// runCleanups archives or deletes committed files, and returns one result for each request.
func (s *session) runCleanups(ctx context.Context, requests []messages.CleanupRequest) []messages.CleanupResult {
	results := make([]messages.CleanupResult, len(requests))
	var group errgroup.Group
	group.SetLimit(concurrentStats)
	for i := range requests {
		group.Go(func() error {
			request, result := &requests[i], &results[i]
			*result = messages.CleanupResult{Location: request.Location, FileID: request.FileID, State: messages.CleanupDone}
			switch err := s.cleanFile(ctx, request, result); {
			case errors.Is(err, storage.ErrChanged), errors.Is(err, fs.ErrNotExist) && request.FindOnly:
				result.State = messages.CleanupSkipped
			case errors.Is(err, fs.ErrNotExist):
				result.State = messages.CleanupMissing
			case err != nil:
				result.State, result.Error = messages.CleanupFailed, err.Error()
			}
			return nil
		})
	}
	_ = group.Wait()
	return results
}

// cleanFile fails with storage.ErrChanged if it leaves the file in its source.
func (s *session) cleanFile(ctx context.Context, request *messages.CleanupRequest, result *messages.CleanupResult) error {
	resolved, name := s.sources.FindOwner(request.Location)
	if resolved == nil || !resolved.Settings.Cleanup.IsEnabled() || request.FindOnly && resolved.Archive == nil {
		return storage.ErrChanged
	}
	cleaner, stat := resolved.Storage.(storage.Cleaner), request.Stat
	version := storage.Object{Path: name, Size: stat.Size, Modified: time.Unix(0, stat.Modified).UTC(), ETag: stat.ETag, Inode: stat.Inode, Changed: stat.Changed}
	if request.Verify {
		object, err := resolved.Storage.Stat(ctx, name)
		if result.State = messages.CleanupVerified; err == nil && !stat.Matches(source.NewStat(&object)) {
			return storage.ErrChanged
		}
		return err
	}
	if resolved.Archive == nil {
		return cleaner.Delete(ctx, version)
	}
	names := source.GetArchiveNames(name, request.FileID)
	if request.NameTaken {
		names = names[1:]
	}
	var archived storage.Object
	err := fs.ErrExist
	if request.FindOnly {
		if archived, err = resolved.Storage.Stat(ctx, name); err == nil && stat.Matches(source.NewStat(&archived)) {
			return storage.ErrChanged
		}
		err = storage.ErrChanged
	}
	for i := 0; i < len(names) && errors.Is(err, fs.ErrExist); i++ {
		archived, err = cleaner.Archive(ctx, version, resolved.Archive.Storage, names[i])
	}
	if errors.Is(err, storage.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		inspector := identity.Inspector{Decoders: s.Inputs.NewReader()}
		archived, err = inspector.FindArchived(ctx, resolved.Archive, names, request.Content, err)
	}
	if err == nil {
		result.Archived, result.Stat = resolved.GetArchiveLocation(archived.Path), source.NewStat(&archived)
	}
	return err
}
