package delta

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

const logDir = "_delta_log"

// Log implements tableformat.Format. A ledger entry holds the exact bytes of its
// version, which is written only if absent. Every process that completes a commit
// thus writes the same file, and a fenced writer changes nothing.
type Log struct{}

// Capabilities implements tableformat.Format.
func (Log) Capabilities() tableformat.Capabilities {
	return tableformat.Capabilities{Versioned: true, StoresSchema: true}
}

// GetReaderPath returns location: a glob would also match the retained parts.
func (Log) GetReaderPath(location, _ string, _ bool) string { return location }

// ListLog implements tableformat.Format.
func (Log) ListLog(ctx context.Context, table tableformat.Table) ([]string, error) {
	objects, err := table.Store.List(ctx, logDir)
	names := make([]string, len(objects))
	for i, object := range objects {
		names[i] = object.Path
	}
	return names, err
}

func formatVersionName(version int64) string { return fmt.Sprintf("%s/%020d.json", logDir, version) }

// parseVersion returns the version that the log file name belongs to.
func parseVersion(name string) (int64, bool) {
	digits, _, _ := strings.Cut(strings.TrimPrefix(name, logDir+"/"), ".")
	version, err := strconv.ParseInt(digits, 10, 64)
	return version, err == nil && len(digits) == 20
}

// PrepareCommit implements tableformat.Format.
func (Log) PrepareCommit(ctx context.Context, table tableformat.Table, entry *ledger.Entry, forceCheckpoint bool) error {
	if len(table.Fields) == 0 {
		return nil // Delta cannot describe a table without columns.
	}
	last, columns := table.State.LogState, newTableSchema(table)
	if err := columns.checkKeyNames(); err != nil {
		return err
	}
	logState := last
	if !last.Open {
		// Versions are never reused, even if the table had another format in between.
		logState = ledger.TableLogState{Open: true, First: last.Versions, Versions: last.Versions}
	}
	version := logState.Versions
	logState.Versions++
	if columns.hasNaive() {
		logState.Features = []string{naiveFeature}
	}
	actions := []action{newCommitInfoAction(entry)}
	if !last.Open || len(logState.Features) > len(last.Features) {
		actions = append(actions, newProtocolAction(logState.Features))
	}
	meta := columns.metaData(table.State.ID, logState.First)
	if logState.Schema = config.Fingerprint(meta); logState.Schema != last.Schema {
		actions = append(actions, meta)
	}
	dataChange := entry.Kind != ledger.Compact
	for _, name := range entry.RemoveParts {
		if last.Open {
			actions = append(actions, newRemoveAction(name, entry.At, dataChange))
		}
	}
	for _, part := range entry.Parts {
		added, err := columns.newAddAction(part, dataChange)
		if err != nil {
			return err
		}
		actions = append(actions, added)
	}
	if len(actions) == 1 && !forceCheckpoint {
		return nil
	}
	if forceCheckpoint || version == logState.First || version-logState.Checkpoint >= checkpointInterval(table.State) {
		logState.Checkpoint = version
	}
	var record strings.Builder
	for _, line := range actions {
		if err := json.NewEncoder(&record).Encode(line); err != nil {
			return err
		}
	}
	entry.LogState, entry.LogRecord = &logState, record.String()
	present, err := exists(ctx, table.Store, formatVersionName(version))
	if present {
		return newExternalCommitError(table, version)
	}
	return err
}

func newCommitInfoAction(entry *ledger.Entry) action {
	info := &commitInfo{entry.At.UnixMilli(), "WRITE", map[string]string{}, "Millrace", entry.Commit}
	switch {
	case entry.Kind == ledger.Compact:
		info.Operation = "OPTIMIZE"
	case entry.Kind == ledger.Delete:
		info.Operation = "DELETE" // Without Delta's usual predicate parameter, which has deleted values.
	case entry.Kind == ledger.Rebuild || entry.Kind == ledger.Convert:
		info.Parameters["mode"] = "Overwrite"
	case entry.Replaces:
		info.Operation = "MERGE"
	default:
		info.Parameters["mode"] = "Append"
	}
	return action{CommitInfo: info}
}

// Publish implements tableformat.Format.
func (Log) Publish(ctx context.Context, table tableformat.Table, staging *storage.Staging) error {
	version, record := table.State.LogState.Versions-1, table.State.PendingPublish.LogRecord
	err := putNew(ctx, table.Store, staging, formatVersionName(version), func(dst io.Writer) error {
		_, err := io.WriteString(dst, record)
		return err
	})
	if errors.Is(err, fs.ErrExist) {
		var stored []byte
		if stored, err = storage.ReadAll(ctx, table.Store, formatVersionName(version)); err == nil && string(stored) != record {
			return newExternalCommitError(table, version)
		}
	}
	if err != nil || version == 0 || version != table.State.LogState.Checkpoint {
		return err
	}
	if err := writeCheckpoint(ctx, table, staging, version); err != nil {
		return err
	}
	return prune(ctx, table)
}

// CheckLog implements tableformat.Format.
func (Log) CheckLog(table tableformat.Table, names []string) (bool, error) {
	logState, present := table.State.LogState, make(map[string]bool, len(names))
	for _, name := range names {
		present[name] = true
		if version, ok := parseVersion(name); ok && version >= logState.Versions {
			return false, &tableformat.ExternalCommitError{Output: table.Store.Location(), Name: name}
		}
	}
	if !logState.Open {
		return true, nil
	}
	for version := logState.Versions - 1; version >= logState.First; version-- {
		// Some readers need the JSON of the newest version even beside a checkpoint.
		if present[checkpointName(version)] && (version < logState.Versions-1 || present[formatVersionName(version)]) {
			return true, nil
		}
		if !present[formatVersionName(version)] {
			return false, nil
		}
	}
	return logState.First == 0, nil
}

func newExternalCommitError(table tableformat.Table, version int64) error {
	return &tableformat.ExternalCommitError{Output: table.Store.Location(), Name: formatVersionName(version)}
}

func exists(ctx context.Context, store storage.Store, name string) (bool, error) {
	blob, err := store.Open(ctx, name)
	if err != nil {
		return false, storage.IgnoreMissing(err)
	}
	return true, blob.Close()
}

func putNew(ctx context.Context, store storage.Store, staging *storage.Staging, name string, write func(io.Writer) error) error {
	spool, err := staging.Create()
	if err != nil {
		return err
	}
	defer spool.Discard()
	if err := errors.Join(write(spool), spool.Close()); err != nil {
		return err
	}
	return store.PutNew(ctx, name, spool)
}
