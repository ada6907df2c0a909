package parquet

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

type decoder struct{ groupReader groupReader }

// Decode reads the row groups that start in the file's range.
func (d *decoder) Decode(file *format.File, emit format.Emit) (format.Extent, error) {
	extent := format.Extent{Start: file.Range.From}
	footer, fileSchema, err := readSchema(file.Random, inputLimits)
	if err != nil {
		return extent, err
	}
	first, end := 0, len(footer.encodedGroups)
	extent.End = footer.size
	isRange := file.Range != format.Range{Exact: file.Range.Exact}
	if isRange {
		starts, err := listGroupOffsets(footer, len(fileSchema.leaves))
		if err != nil {
			return extent, err
		}
		if file.Range.From > 0 {
			first, _ = slices.BinarySearch(starts[:end], file.Range.From)
			extent.Start = starts[first]
		}
		if file.Range.To > 0 {
			end, _ = slices.BinarySearch(starts[:end], file.Range.To)
			extent.End = starts[end]
		}
	}
	isChanged, err := d.chooseInt96Units(file.Random, footer, fileSchema, first, end)
	if isChanged && isRange {
		err = format.ErrNotSplittable // The other ranges may choose other units.
	} else if isChanged {
		err = fileSchema.setFieldTypes()
	}
	if err != nil {
		return extent, err
	}
	if file.Range.From == 0 {
		extent.Notes = fileSchema.notes
	}
	d.groupReader.open(file.Random, footer, fileSchema, nil, inputLimits)
	defer d.groupReader.close()
	d.groupReader.batch.Origin, d.groupReader.readAheadEnd = &d.groupReader, extent.End
	err = d.readGroups(footer, first, end, emit)
	extent.Lines = d.groupReader.emittedRows
	return extent, err
}

func readSchema(file *io.SectionReader, limits readLimits) (*footer, *fileSchema, error) {
	footer, err := readFooter(file, limits.footer)
	if err != nil {
		return nil, nil, err
	}
	fileSchema, err := parseSchema(footer, limits)
	return footer, fileSchema, err
}

// listGroupOffsets returns the start offset of each row group, followed by the file size. The
// offsets are non-decreasing even if the row groups are out of order, so ranges preserve row
// order.
func listGroupOffsets(footer *footer, leaves int) ([]int64, error) {
	starts, start := make([]int64, 0, len(footer.encodedGroups)+1), int64(0)
	for index := range footer.encodedGroups {
		group, err := footer.decodeRowGroup(index, leaves)
		if err != nil {
			return nil, err
		}
		if leaves > 0 {
			start = max(start, min(group.Columns[0].MetaData.getStartOffset(), footer.size-1))
		}
		starts = append(starts, start)
	}
	return append(starts, footer.size), nil
}

func (d *decoder) readGroups(footer *footer, first, end int, emit format.Emit) error {
	g := &d.groupReader
	if len(g.chunks) == 0 {
		return nil
	}
	for index := first; index < end; index++ {
		group, err := footer.decodeRowGroup(index, len(g.chunks))
		if err != nil {
			return err
		}
		if err := g.readGroup(group, emit); err != nil {
			return err
		}
	}
	if g.emittedRows > 0 {
		return nil
	}
	return emit(&g.batch)
}

var partDecoderPool = sync.Pool{New: func() any { return new(decoder) }}

// readPart emits all of fields. Columns that projection excludes are null.
func readPart(file *io.SectionReader, fields []schema.Field, projection []bool, emit format.Emit) error {
	footer, fileSchema, err := readSchema(file, partLimits)
	if err != nil {
		return err
	}
	positions, needed := schema.IndexByKey(fields), make([]bool, len(fileSchema.fields))
	for i, field := range fileSchema.fields {
		position, found := positions[schema.NormalizeName(field.Name)]
		if found && fields[position].Type != field.Type {
			return fmt.Errorf("column %q is %s in the Parquet file, not %s", field.Name, field.Type, fields[position].Type)
		}
		needed[i] = found && (projection == nil || projection[position])
	}
	d := partDecoderPool.Get().(*decoder)
	defer partDecoderPool.Put(d)
	d.groupReader.open(file, footer, fileSchema, needed, partLimits)
	defer d.groupReader.close()
	aligner := batch.NewAligner(fields)
	return d.readGroups(footer, 0, len(footer.encodedGroups), func(b *batch.Batch) error { return emit(aligner.Align(b)) })
}
