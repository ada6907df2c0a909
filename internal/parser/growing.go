package parser

import (
	"errors"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/pkg/messages"
)

var errNoCompleteLine = errors.New("it has no new complete line")

// emitTerminated leaves out the last record of a growing file, if it may be incomplete.
func (p *fileParser) emitTerminated(rows *batch.Batch) error {
	if rows.Unterminated {
		return nil
	}
	return p.emit(rows)
}

// finishGrowing returns the digest of the file's complete records, which end at end.
func (p *fileParser) finishGrowing(end int64) (digest messages.Digest, err error) {
	hasher := &p.worker.hasher
	// end is 0 if the file has no record boundary to resume at, as in UTF-16.
	if end == 0 || end < hasher.GetOffset() {
		return digest, errNoCompleteLine
	}
	hasher.Truncate(end)
	p.content.Size = end
	if digest, err = p.content.Finish(); err == nil {
		digest.Tail, err = hasher.ReadTail(end)
	}
	return digest, err
}
