package export

import (
	"cmp"
	"context"

	"github.com/millrace-io/millrace/internal/config"
)

const (
	maxFiles = 9999 // so that four-digit file names sort in order
	// The splitter aims at targetFillRatio of the size limit, and accepts a file from
	// minFillRatio.
	targetFillRatio    = 0.98
	minFillRatio       = 0.9
	initialRowEstimate = 1024
	maxEstimateGrowth  = 16
)

// splitter finds the row count of each file by trial encoding, because compressed sizes
// are not known in advance. The previous file's row count is nearly always right for the
// next.
type splitter struct {
	staging      *stagingDir
	encoder      *fileEncoder
	maxFileBytes int64
	spill        spillBuffer
	files        []File

	rowEstimate int64
	// fittingRows and overflowingRows are the bounds that trials have established for the
	// next file, or 0 if unknown.
	fittingRows, overflowingRows int64
}

func writeSplitFiles(ctx context.Context, staging *stagingDir, encoder *fileEncoder, rows *selection, maxFileBytes int64) ([]File, error) {
	s := &splitter{staging: staging, encoder: encoder, maxFileBytes: maxFileBytes, rowEstimate: initialRowEstimate, spill: spillBuffer{directory: staging.directory, fields: rows.fields}}
	err := rows.readChunks(ctx, func(c *chunk) error {
		err := s.spill.push(c)
		for err == nil && s.spill.rowCount > s.rowEstimate {
			err = s.tryNextFile(ctx)
		}
		return err
	})
	for err == nil && (s.spill.rowCount > 0 || len(s.files) == 0) {
		err = s.tryNextFile(ctx)
	}
	return s.files, err
}

// tryNextFile writes the next file with rowEstimate rows. It keeps the file if its size is
// acceptable, and updates rowEstimate.
func (s *splitter) tryNextFile(ctx context.Context) error {
	if len(s.files) == maxFiles {
		return config.Errorf("the export would exceed %d files: increase --max-size", maxFiles)
	}
	rows := min(s.rowEstimate, s.spill.rowCount)
	maxRows := cmp.Or(s.encoder.maxRows, unlimited)
	file, err := s.staging.writeFile(len(s.files), s.encoder, s.encoder.newChunkContent(ctx, s.spill.peekRows(rows)))
	if err != nil {
		return err
	}
	fillRatio := float64(file.Bytes) / float64(s.maxFileBytes)
	s.rowEstimate = min(max(int64(float64(rows)*min(targetFillRatio/fillRatio, maxEstimateGrowth)), 1), maxRows)
	switch {
	case file.Bytes > s.maxFileBytes && rows <= 1:
		return config.Errorf("--max-size is %d bytes, but a file with %s has %d bytes", s.maxFileBytes, [...]string{"no rows", "a single row"}[rows], file.Bytes)
	case file.Bytes > s.maxFileBytes:
		s.overflowingRows = rows
	case fillRatio < minFillRatio && rows < min(s.spill.rowCount, maxRows) && rows+1 != s.overflowingRows:
		s.fittingRows = rows
	default:
		s.files = append(s.files, file)
		s.fittingRows, s.overflowingRows = 0, 0
		return s.spill.discardRows(rows)
	}
	// A proportional estimate is unreliable when row sizes vary widely, so bisect once both
	// bounds are known.
	s.rowEstimate = max(s.rowEstimate, s.fittingRows+1)
	if s.fittingRows > 0 && s.overflowingRows > 0 {
		s.rowEstimate = (s.fittingRows + s.overflowingRows) / 2
	}
	return nil
}
