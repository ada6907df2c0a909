package table

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

const rejectsDir = storage.MetadataDir + "/rejects"

// Format is how a table's rows are stored.
type Format struct {
	Output      format.Output
	TableFormat tableformat.Format
	Compression string
	Partitions  *partition.Scheme // nil if there are none
}

// NewFormat validates settings and returns their Format.
func NewFormat(settings ledger.Settings) (*Format, error) {
	output, err := registry.FindOutput(settings.Content.Format, settings.Compression)
	if err != nil {
		return nil, err
	}
	f := &Format{Output: output, TableFormat: registry.TableFormat(output), Compression: settings.Compression}
	if len(settings.Content.PartitionBy) > 0 {
		if f.Partitions, err = partition.Parse(settings.Content.PartitionBy); err != nil {
			return nil, &config.Error{Err: err}
		}
	}
	return f, nil
}

// Glob returns the path or glob to give a reader of the table at location.
func (f *Format) Glob(location string) string {
	return f.TableFormat.GetReaderPath(location, f.Output.Extension, f.Partitions != nil)
}

// StoredFields returns those of fields that the parts in partitionPath contain.
func (f *Format) StoredFields(fields []schema.Field, partitionPath string) []schema.Field {
	if partitionPath == "" {
		return fields
	}
	return f.Partitions.StoredFields(fields)
}

// formatPartName returns a name that is never reused, and that sorts by sequence.
// A part that commit rewrites gets that commit as a suffix.
func (f *Format) formatPartName(partitionPath string, sequence ledger.Sequence, commit int64) string {
	name := fmt.Sprintf("part-%010d-%06d", sequence.Commit, sequence.Index)
	if commit != sequence.Commit {
		name += fmt.Sprintf("-r%d", commit)
	}
	return path.Join(partitionPath, name+f.Output.Extension)
}

func formatRejectsName(commit int64, index int) string {
	return fmt.Sprintf("%s/part-%010d-%06d.rejects", rejectsDir, commit, index)
}

// parseCommitNumber returns the commit that created the part or rejects file name.
func parseCommitNumber(name string) (commit int64, valid bool) {
	rest, hasPrefix := strings.CutPrefix(path.Base(name), "part-")
	rest, _, _ = strings.Cut(rest, ".")
	digits, _, _ := strings.Cut(rest, "-")
	if _, revision, rewritten := strings.Cut(rest, "-r"); rewritten {
		digits = revision
	}
	commit, err := strconv.ParseInt(digits, 10, 64)
	return commit, hasPrefix && err == nil
}
