package receiver

import (
	"fmt"
	"io/fs"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// verify returns the attempt's output. If the result does not account for every
// byte and row, it returns an error and an output in which each file has that
// error, so that the attempt counts towards the file's retry limit.
func (a *attempt) verify(attemptID string) (*TaskOutput, error) {
	output := new(a.output) // A copy lets the GC free the attempt's buffers.
	result := &output.Result
	err := broker.DecodeJSON(a.resultJSON, result)
	if err == nil {
		err = a.checkStreams(result)
	}
	if err == nil {
		err = output.parseSchemas()
	}
	if err == nil {
		err = output.checkRowCounts()
	}
	if err == nil {
		return output, nil
	}
	err = fmt.Errorf("invalid result of attempt %s: %w", attemptID, err)
	output.Discard()
	failed := &TaskOutput{Schemas: [][]schema.Field{nil}}
	if len(result.Files) == 1 {
		failed.Result.Range = result.Range
	}
	for _, file := range result.Files {
		failed.Result.Files = append(failed.Result.Files, messages.FileResult{
			Token: file.Token, Error: &messages.FileError{Kind: messages.NeedsIsolation, Reason: err.Error()},
		})
	}
	return failed, err
}

func (a *attempt) checkStreams(result *messages.TaskResult) error {
	var rowBytes, rejectBytes int64
	for _, segment := range result.Segments {
		if segment.Size < 0 {
			return fmt.Errorf("segment size is %d", segment.Size)
		}
		rowBytes += segment.Size
	}
	for i := range result.Files {
		if result.Files[i].RejectBytes < 0 {
			return fmt.Errorf("reject size is %d", result.Files[i].RejectBytes)
		}
		rejectBytes += result.Files[i].RejectBytes
	}
	rowsChecksum := getChecksum(a.output.Rows)
	if a.sentRowsHash != nil {
		rowsChecksum = a.sentRowsHash.Sum64()
	}
	switch rejectsChecksum := getChecksum(a.output.Rejects); {
	case rowsChecksum != result.RowsChecksum:
		return fmt.Errorf("rows checksum is %016x, expected %016x", rowsChecksum, result.RowsChecksum)
	case rejectsChecksum != result.RejectsChecksum:
		return fmt.Errorf("rejects checksum is %016x, expected %016x", rejectsChecksum, result.RejectsChecksum)
	case getSize(a.output.Rows) != rowBytes:
		return fmt.Errorf("rows have %d bytes, expected %d", getSize(a.output.Rows), rowBytes)
	case getSize(a.output.Rejects) != rejectBytes:
		return fmt.Errorf("rejects have %d bytes, expected %d", getSize(a.output.Rejects), rejectBytes)
	}
	return nil
}

func (o *TaskOutput) parseSchemas() error {
	for _, columns := range o.Result.Schemas {
		fields, err := schema.ParseFields(columns)
		if err != nil {
			return err
		}
		o.Schemas = append(o.Schemas, fields)
	}
	o.Result.Schemas = nil
	return nil
}

func (o *TaskOutput) checkRowCounts() error {
	result := &o.Result
	if result.Range != nil && len(result.Files) != 1 {
		return fmt.Errorf("a range has %d files, expected 1", len(result.Files))
	}
	rows := make([]int64, len(result.Files))
	for _, segment := range result.Segments {
		if !isInBounds(segment.Schema, o.Schemas) || segment.Partition != "" && !fs.ValidPath(segment.Partition) {
			return fmt.Errorf("segment has invalid schema index %d or partition %q", segment.Schema, segment.Partition)
		}
		for _, rowRange := range segment.RowRanges {
			if !isInBounds(rowRange.File, rows) || rowRange.Rows <= 0 {
				return fmt.Errorf("row range has invalid file index %d or row count %d", rowRange.File, rowRange.Rows)
			}
			rows[rowRange.File] += rowRange.Rows
		}
	}
	for i := range result.Files {
		file := &result.Files[i]
		switch counts := file.Counts; {
		case !isInBounds(file.Schema, o.Schemas) || file.SyntheticColumnCount < 0 || file.SyntheticColumnCount > len(o.Schemas[file.Schema]):
			return fmt.Errorf("file %d has invalid schema index %d or synthetic column count %d", i, file.Schema, file.SyntheticColumnCount)
		case file.Provenance != 0 && !isInBounds(file.Provenance-1, result.Provenances):
			return fmt.Errorf("file %d has invalid provenance index %d", i, file.Provenance)
		case file.Error != nil:
		case rows[i] != counts.Written:
			return fmt.Errorf("file %d has %d rows in segments, expected %d", i, rows[i], counts.Written)
		case counts.Read+counts.Added != counts.Written+counts.Filtered+counts.Rejected+counts.Deleted:
			return fmt.Errorf("file %d has counts that do not add up: %+v", i, counts)
		}
	}
	return nil
}

func isInBounds[T any](index int, list []T) bool { return index >= 0 && index < len(list) }

func getSize(spool *storage.Spool) int64 {
	if spool == nil {
		return 0
	}
	return spool.Size
}

func getChecksum(spool *storage.Spool) uint64 {
	if spool == nil {
		return xxh3.Hash(nil)
	}
	return spool.Checksum()
}
