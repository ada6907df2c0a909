package export

import (
	"context"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/scan"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// canConcatenate reports whether the export can concatenate the parts without decoding
// them.
func (e *fileEncoder) canConcatenate(rows *selection) bool {
	snapshot := rows.scan.Snapshot
	options := rows.options
	return e.Concatenate != nil && e.compression == "" && e.Name == snapshot.Format.Output.Name && snapshot.Format.Partitions == nil &&
		!e.escapesFormulas && rows.predicate == nil && options.Limit == nil && options.Sample == nil && slices.Equal(e.fields, snapshot.Fields) &&
		!slices.ContainsFunc(rows.scan.Parts, func(part *ledger.Part) bool {
			return rows.scan.CountRows(part) < part.RowCount() || part.ColumnCount < len(e.fields) && !e.ConcatenateFillsNulls
		})
}

func (e *fileEncoder) concatenateParts(ctx context.Context, parts *scan.Scan, dst io.Writer, file *File) error {
	opener := &partOpener{ctx: ctx, scan: parts}
	defer opener.close()
	files := make([]*io.SectionReader, len(parts.Parts))
	for i, part := range parts.Parts {
		files[i] = io.NewSectionReader(partReader{opener, part}, 0, part.Size)
		file.Rows += part.RowCount()
	}
	return e.Concatenate(dst, e.fields, files)
}

// partOpener keeps one part open at a time, and verifies each part's checksum on opening
// it.
type partOpener struct {
	ctx         context.Context
	scan        *scan.Scan
	currentPart *ledger.Part
	blob        *storage.Blob
}

func (o *partOpener) openPart(part *ledger.Part) error {
	if o.currentPart == part {
		return o.ctx.Err()
	}
	o.close()
	blob, err := o.scan.OpenPart(o.ctx, part)
	if err != nil {
		return err
	}
	if err := table.CheckPart(blob.SectionReader, part); err != nil {
		_ = blob.Close()
		return o.scan.WrapPartError(part, err)
	}
	o.currentPart, o.blob = part, blob
	return nil
}

func (o *partOpener) close() {
	if o.currentPart != nil {
		_ = o.blob.Close()
		o.currentPart = nil
	}
}

type partReader struct {
	*partOpener
	part *ledger.Part
}

func (r partReader) ReadAt(p []byte, offset int64) (int, error) {
	if err := r.openPart(r.part); err != nil {
		return 0, err
	}
	n, err := r.blob.ReadAt(p, offset)
	if n < len(p) {
		return n, r.scan.WrapPartError(r.part, err)
	}
	return n, nil
}
