package source

import (
	"context"
	"fmt"
	"path"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
)

// checkNotInTable rejects a source that is the root of a table, or a directory or Parquet
// file in one. A shell expands table/*.parquet to such files.
// Success is cached: listings detect a table that is created later.
func (r *ResolvedSource) checkNotInTable(ctx context.Context) error {
	if r.fileName != "" && path.Ext(r.fileName) != ".parquet" || r.tableChecked.Load() {
		return nil
	}
	table, err := r.Storage.FindTable(ctx, ".")
	if err != nil && r.fileName == "" { // The credentials for one file may not allow a listing.
		return err
	}
	if table != nil {
		return config.Errorf("the source %s %s", r.Root, describeTableConflict(table))
	}
	r.tableChecked.Store(true)
	return nil
}

// findTable returns the outermost table that contains directory, or nil.
func (l *Listing) findTable(ctx context.Context, source *ResolvedSource, directory string) (*storage.Table, error) {
	if source.fileName != "" {
		return nil, nil
	}
	return l.tables.get(source, directory, func() (*storage.Table, error) {
		if directory != "." {
			if table, err := l.findTable(ctx, source, path.Dir(directory)); table != nil || err != nil {
				return table, err
			}
		}
		return source.Storage.FindTable(ctx, directory)
	})
}

// newTableFileError is the Err of a file that belongs to table.
func newTableFileError(table *storage.Table) error {
	if table.Directory == "." {
		return fmt.Errorf("the file %s", describeTableConflict(table))
	}
	// The "./" anchors the pattern, which would otherwise match the name at any depth.
	pattern := "./" + filename.EscapeGlob(table.Directory)
	return fmt.Errorf("the file %s; to skip the table, add %s", describeTableConflict(table), shell.Command("--exclude", pattern))
}

func describeTableConflict(table *storage.Table) string {
	return fmt.Sprintf("belongs to the %s table %s, whose data files include deleted and superseded rows: "+
		"export its current rows with a reader of that format (millrace export, if Millrace wrote it), and ingest the exported files",
		table.Format, table.Location)
}
