package parquet

import (
	"fmt"
	"io"
	"slices"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

const copyBufferBytes = 256 << 10

// concatenator copies the column chunks of several files and writes a new footer.
type concatenator struct {
	out        fileWriter
	state      encoderState
	nullWriter columnWriter

	file *io.SectionReader
	// Chunks that follow each other in the file are copied together.
	pendingStart, pendingEnd int64
}

func concatenate(dst io.Writer, fields []schema.Field, files []*io.SectionReader) error {
	j := concatenator{}
	j.state.acquireScratch()
	defer j.state.releaseScratch()
	if err := j.out.begin(dst, fields); err != nil {
		return err
	}
	positions := schema.IndexByKey(fields)
	for _, file := range files {
		if err := j.addFile(file, positions); err != nil {
			return err
		}
	}
	return j.out.end()
}

func (j *concatenator) addFile(file *io.SectionReader, positions map[string]int) error {
	footer, part, err := readPartSchema(file)
	if err != nil {
		return err
	}
	output := j.out.schema
	sources := slices.Repeat([]int{-1}, len(output.leaves)) // leaf indices in the file
	for i, field := range part.fields {
		position, found := positions[schema.NormalizeName(field.Name)]
		if !found || output.fields[position].Type != field.Type {
			return fmt.Errorf("concatenate Parquet files: the result has no column %q of type %s", field.Name, field.Type)
		}
		for source, target := part.nodes[i].firstLeaf, output.firstLeaves[position]; source < part.nodes[i].endLeaf; source, target = source+1, target+1 {
			if sources[target] = source; part.leaves[source].levels != output.leaves[target].maxLevels {
				return newForeignColumnError(field.Name)
			}
		}
	}
	j.file = file
	for index := range footer.encodedGroups {
		group, err := footer.decodeRowGroup(index, len(part.leaves))
		if err != nil {
			return err
		}
		if err := j.addGroup(group, sources); err != nil {
			return err
		}
	}
	return j.copyPending()
}

func (j *concatenator) addGroup(group *rowGroup, sources []int) (err error) {
	for i, source := range sources {
		if source < 0 {
			err = j.addNullChunk(&j.out.schema.leaves[i], int(group.NumRows), group.Columns[0].MetaData.Codec)
		} else {
			err = j.addChunk(&group.Columns[source].MetaData)
		}
		if err != nil {
			return err
		}
	}
	return j.out.endGroup(group.NumRows)
}

func (j *concatenator) addChunk(chunk *chunkMetadata) error {
	start := chunk.getStartOffset()
	if start != j.pendingEnd {
		if err := j.copyPending(); err != nil {
			return err
		}
		j.pendingStart = start
	}
	j.pendingEnd = start + chunk.TotalCompressedSize
	return j.out.addChunk(chunk, chunk.DataPageOffset-start)
}

func (j *concatenator) copyPending() error {
	for j.pendingStart < j.pendingEnd {
		j.state.scratch.body = batch.Resize(j.state.scratch.body, int(min(j.pendingEnd-j.pendingStart, copyBufferBytes)))
		if err := readAt(j.file, j.state.scratch.body, j.pendingStart); err != nil {
			return err
		}
		if err := j.out.write(j.state.scratch.body); err != nil {
			return err
		}
		j.pendingStart += int64(len(j.state.scratch.body))
	}
	return nil
}

// addNullChunk adds an all-null chunk of one small page. It is still compressed, because
// parquet-go uses the codec of a column's first chunk for all of them.
func (j *concatenator) addNullChunk(leaf *outputLeaf, rowCount int, codec meta.CompressionCodec) error {
	if err := j.copyPending(); err != nil {
		return err
	}
	j.state.codec, j.nullWriter = codec, newColumnWriter(&j.state, leaf)
	j.nullWriter.startChunk()
	j.nullWriter.leadingNulls = rowCount
	return j.nullWriter.writeChunk(&j.out)
}

// readPartSchema reads the footer and the schema of a file that Output wrote. The fields have their
// stored names.
func readPartSchema(file *io.SectionReader) (*footer, *fileSchema, error) {
	footer, part, err := readSchema(file, partLimits)
	if err != nil {
		return nil, nil, err
	}
	if len(part.fields) == 0 && len(footer.encodedGroups) > 0 {
		return nil, nil, newCorruptionError("it has rows but no columns")
	}
	for i := range part.leaves {
		if !part.leaves[i].matchesOutput() {
			return nil, nil, newForeignColumnError(part.leaves[i].columnName)
		}
	}
	for i, column := range part.nodes {
		if part.fields[i].Name = column.name; column.definitionLevel != 1 {
			return nil, nil, newForeignColumnError(column.name)
		}
	}
	return footer, part, nil
}

func newForeignColumnError(name string) error {
	return fmt.Errorf("column %q of the Parquet file was not written by Millrace", name)
}
