package identity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Inspector opens files only to identify them. It is not safe for concurrent use.
type Inspector struct {
	Decoders *format.Reader
	// OnRead, if set, is called after each read.
	OnRead func(hashedBytes int)

	stored contenthash.Reader
}

// Inspect opens object, and calls read with it.
func (i *Inspector) Inspect(ctx context.Context, from *source.Source, object storage.Object, read func(*File) error) error {
	opened, err := from.Storage.Open(ctx, object)
	if err != nil {
		return err
	}
	i.stored.Reset(opened, object.Size, nil, i.OnRead)
	err = read(&File{Name: object.Path, Size: object.Size, Options: &from.Settings.ReadOptions, Stored: &i.stored, Decoders: i.Decoders})
	return errors.Join(err, opened.Close())
}

// Compare returns how object relates to prior.
func (i *Inspector) Compare(ctx context.Context, from *source.Source, object storage.Object, prior messages.Content) (comparison messages.Comparison, err error) {
	err = i.Inspect(ctx, from, object, func(file *File) (err error) {
		comparison, err = file.Compare(prior)
		return err
	})
	return comparison, err
}

// ProbeOrigin returns what probe.Location has now. It reads that file only if its stat has changed.
func (i *Inspector) ProbeOrigin(ctx context.Context, sources *source.ResolvedSources, probe *messages.Probe) (messages.OriginState, error) {
	resolved, object, err := sources.StatAnywhere(ctx, probe.Location)
	packed := filename.IsPacked(probe.Location)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return messages.OriginMissing, nil
	case errors.Is(err, source.ErrNotCovered):
		return messages.OriginUnknown, nil
	case err != nil:
		return "", fmt.Errorf("check whether it was moved from %s: %w", probe.Location, err)
	case !packed && object.Size != storage.UnknownSize && object.Size < probe.Content.Size:
		return messages.OriginVacated, nil
	case resolved == nil:
		return messages.OriginUnknown, nil
	}
	object.Growing = !packed
	startsWith := func(content messages.Content) (bool, error) {
		comparison, err := i.Compare(ctx, resolved.Source, object, content)
		if err != nil && packed && i.stored.Err() == nil && !errors.Is(err, storage.ErrChanged) {
			err = storage.ErrChanged // It is probably being compressed.
		}
		return comparison != messages.Rewritten, err
	}
	if !probe.Stat.Matches(source.NewStat(&object)) {
		if present, err := startsWith(probe.Content); err != nil || !present {
			return messages.OriginVacated, err
		}
	}
	if probe.Prefix != nil {
		if related, err := startsWith(*probe.Prefix); err != nil || !related {
			return messages.OriginUnrelated, err
		}
	}
	return messages.OriginPresent, nil
}

// FindArchived returns the one of names that an interrupted clean-up has archived, or else notFound.
func (i *Inspector) FindArchived(ctx context.Context, archive *source.Source, names []string, content messages.Content, notFound error) (storage.Object, error) {
	for _, name := range names {
		object, err := archive.Storage.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		comparison := messages.Rewritten
		if err == nil {
			comparison, err = i.Compare(ctx, archive, object, content)
		}
		if err != nil || comparison == messages.Same {
			return object, err
		}
	}
	return storage.Object{}, notFound
}
