package commandqueue

import (
	"context"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
)

// DeleteRequest selects the rows that are from Paths, if there are any, and that match
// Where, if it is set.
type DeleteRequest struct {
	Paths []string `json:"paths,omitempty"` // locations
	// Named are the Paths that the user gave as files. They leave out earlier files that a rename has displaced.
	Named []string `json:"named,omitempty"`
	// Where has values that are being erased, so it must reach no log.
	Where string `json:"where,omitempty"`
	Purge bool   `json:"purge,omitempty"`
}

// Validate refuses a request without a selection. A blank element is refused rather
// than ignored, because that would select more rows. r may be nil.
func (r *DeleteRequest) Validate() error {
	isBlank := func(text string) bool { return strings.TrimSpace(text) == "" }
	switch {
	case r == nil || len(r.Paths) == 0 && isBlank(r.Where):
		return config.Errorf("no rows are selected: give a PATH, --where FILTER, or both")
	case r.Where != "" && isBlank(r.Where):
		return config.Errorf("--where is blank: give a filter, or leave it out")
	case slices.ContainsFunc(r.Paths, isBlank):
		return config.Errorf("a PATH is blank: name a file or a directory")
	}
	return nil
}

// RemoveAll deletes the files of all commands. Only a writer that is no daemon may call
// it: a live sender then gets ErrNoWriter.
func RemoveAll(ctx context.Context, store storage.Store) error {
	objects, err := store.List(ctx, queueDir)
	if err != nil {
		return err
	}
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Path
	}
	return store.Remove(ctx, names...)
}
