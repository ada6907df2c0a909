package avro

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/millrace-io/millrace/internal/schema"
)

// concatenate copies the blocks of files after a single header. A block is recompressed only if
// its codec differs from the first file's.
func concatenate(dst io.Writer, fields []schema.Field, files []*io.SectionReader) error {
	avroSchema, err := buildSchema(fields)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return writeHeader(dst, avroSchema)
	}
	var from containerReader
	joined := concatenator{dst: bufio.NewWriter(dst), avroSchema: avroSchema}
	for _, file := range files {
		if err := from.open(file, maxBlockBytes); err != nil {
			return err
		}
		if err := joined.addFile(&from); err != nil {
			return err
		}
	}
	return joined.dst.Flush()
}

func writeHeader(dst io.Writer, avroSchema *avro.Schema, options ...ocf.WriterOpt) error {
	writer, err := ocf.NewWriter(dst, avroSchema, options...)
	if err != nil {
		return err
	}
	return writer.Close()
}

type concatenator struct {
	dst        *bufio.Writer
	avroSchema *avro.Schema
	codecs     codecCache
	codec      ocf.Codec
	syncMarker []byte
}

func (j *concatenator) addFile(from *containerReader) error {
	if string(from.metadata["avro.schema"]) != j.avroSchema.String() {
		return errSchemaMismatch
	}
	codec, err := j.codecs.get(from.getCodecName())
	if err == nil && j.syncMarker == nil {
		j.codec, j.syncMarker = codec, []byte(from.syncMarker)
		err = writeHeader(j.dst, j.avroSchema, ocf.WithCodec(codec), ocf.WithSyncMarker([syncSize]byte(j.syncMarker)))
	}
	for err == nil {
		err = j.copyBlock(from, codec)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (j *concatenator) copyBlock(from *containerReader, codec ocf.Codec) error {
	records, block, err := from.readBlock(maxPartBlockBytes)
	if err == nil && codec != j.codec {
		if block, err = decompress(codec, block, maxPartBlockBytes); err == nil && j.codec != nil {
			block, err = j.codec.Compress(block)
		}
	}
	if err != nil {
		return err
	}
	for _, section := range [][]byte{binary.AppendVarint(binary.AppendVarint(nil, records), int64(len(block))), block, j.syncMarker} {
		if _, err := j.dst.Write(section); err != nil {
			return err
		}
	}
	return nil
}
