package delta

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

const pointerName = logDir + "/_last_checkpoint"

func checkpointName(version int64) string {
	return fmt.Sprintf("%s/%020d.checkpoint.parquet", logDir, version)
}

// checkpointInterval grows with a checkpoint's size, which keeps its cost per
// version small.
func checkpointInterval(state *ledger.State) int64 {
	return int64(min(max((len(state.Parts)+len(state.Retained))/50, 10), 200))
}

// writeCheckpoint writes the full state of the newest version, from the ledger alone.
func writeCheckpoint(ctx context.Context, table tableformat.Table, staging *storage.Staging, version int64) error {
	state, columns := table.State, newTableSchema(table)
	actions := []action{newProtocolAction(state.LogState.Features), columns.metaData(state.ID, state.LogState.First)}
	for _, part := range state.Parts {
		added, err := columns.newAddAction(part, false)
		if err != nil {
			return err
		}
		actions = append(actions, added)
	}
	for _, part := range state.Retained {
		actions = append(actions, newRemoveAction(part.Name, time.UnixMilli(part.Since), false))
	}
	err := putNew(ctx, table.Store, staging, checkpointName(version), func(dst io.Writer) error {
		return parquet.Write(dst, actions, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1),
			parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain))
	})
	if storage.IgnoreExisting(err) != nil {
		return err
	}
	// Readers treat this file as a hint, so a stale or torn one only costs time.
	return table.Store.Put(ctx, pointerName, fmt.Appendf(nil, `{"version":%d,"size":%d}`, version, len(actions)))
}

// prune deletes the log before the newest checkpoint that is past the retention.
func prune(ctx context.Context, table tableformat.Table) error {
	listing, err := table.Store.List(ctx, logDir)
	if err != nil {
		return err
	}
	var base int64
	for _, object := range listing {
		version, ok := parseVersion(object.Path)
		if ok && version <= table.State.LogState.Checkpoint && time.Since(object.Modified) > table.State.Retention && object.Path == checkpointName(version) {
			base = max(base, version)
		}
	}
	return removeVersionsBefore(ctx, table.Store, listing, base)
}

// PurgeLog implements tableformat.Format.
func (Log) PurgeLog(ctx context.Context, table tableformat.Table) error {
	listing, err := table.Store.List(ctx, logDir)
	if err != nil {
		return err
	}
	return removeVersionsBefore(ctx, table.Store, listing, table.State.LogState.Checkpoint)
}

func removeVersionsBefore(ctx context.Context, store storage.Store, listing []storage.Object, base int64) error {
	var names []string
	for _, object := range listing {
		if version, ok := parseVersion(object.Path); ok && version < base {
			names = append(names, object.Path)
		}
	}
	return store.Remove(ctx, names...)
}
