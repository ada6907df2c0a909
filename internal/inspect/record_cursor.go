package inspect

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/klauspost/compress/zip"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/transform"
)

var errCursorClosed = errors.New("the record cursor is closed")

// recordCursor finds records by line while it decodes a file once, holding one batch
// at a time.
type recordCursor struct {
	content storage.File
	size    int64
	next    func() (*batch.Batch, bool)
	stop    func()
	err     error // of the decoder

	// memberCounts is read before the decoder starts, because content is not safe for
	// concurrent use.
	started      bool
	memberCounts map[string]int

	batch                 *batch.Batch // nil before the first batch and after the last
	rowIndex, rejectIndex int          // the first records of batch not yet consumed

	// The last lookup is kept, because several rejects may share a line.
	member     string
	line       int64
	raw        string
	matchCount int
}

// newRecordCursor decodes the first size bytes of content, and takes ownership of it.
func newRecordCursor(ctx context.Context, decoders *format.Reader, name string, content storage.File, size int64, options *config.ReadOptions) *recordCursor {
	c := &recordCursor{content: content, size: size}
	c.next, c.stop = iter.Pull(func(yield func(*batch.Batch) bool) {
		_, c.err = decoders.Read(name, content, size, options, format.Range{}, func(b *batch.Batch) error {
			if !yield(b) {
				return errCursorClosed
			}
			return ctx.Err()
		})
	})
	return c
}

func (c *recordCursor) close() {
	c.stop()
	// Close reports a change for a file that merely grew while it was being read.
	_ = c.content.Close()
}

// findRaw returns the text of the record that starts at line of member. Calls must
// be in file order. It returns an error rather than choose between several records.
func (c *recordCursor) findRaw(member string, line int64) (string, error) {
	if !c.started {
		c.started = true
		if member != "" {
			c.memberCounts = countMembers(c.content, c.size)
		}
	}
	if c.memberCounts[member] > 1 {
		return "", fmt.Errorf("the archive has several members named %q", member)
	}
	if member != c.member || line != c.line {
		c.seek(member, line)
	}
	switch {
	case c.matchCount == 1:
		return c.raw, nil
	case c.matchCount > 1:
		return "", fmt.Errorf("%d records start at line %d", c.matchCount, line)
	case c.err != nil:
		return "", c.err
	default:
		return "", fmt.Errorf("no record starts at line %d: the source's read options may have changed", line)
	}
}

// seek consumes all records up to and including line of member, and counts those at line.
func (c *recordCursor) seek(member string, line int64) {
	c.member, c.line = member, line
	c.matchCount = 0
	for c.batch != nil || c.advance() {
		if transform.GetMember(c.batch.Origin) != member {
			if c.matchCount > 0 {
				return
			}
		} else if c.scanBatch(line) {
			return
		}
		c.batch = nil
	}
}

func (c *recordCursor) advance() (ok bool) {
	c.batch, ok = c.next()
	c.rowIndex, c.rejectIndex = 0, 0
	return ok
}

// scanBatch consumes the batch's records up to and including line, and reports
// whether any remain.
func (c *recordCursor) scanBatch(line int64) bool {
	b := c.batch
	for ; c.rejectIndex < len(b.Rejects) && b.Rejects[c.rejectIndex].Line <= line; c.rejectIndex++ {
		if reject := &b.Rejects[c.rejectIndex]; reject.Line == line {
			c.raw = reject.Raw
			c.matchCount++
		}
	}
	for ; c.rowIndex < b.Rows; c.rowIndex++ {
		rowLine := b.Origin.Line(c.rowIndex)
		if rowLine > line {
			break
		}
		if rowLine == line {
			c.raw = b.Origin.Raw(c.rowIndex)
			c.matchCount++
		}
	}
	return c.rejectIndex < len(b.Rejects) || c.rowIndex < b.Rows
}

// countMembers counts the members of a zip archive by name. It leaves it to the
// decoder to report an unreadable archive.
func countMembers(content io.ReaderAt, size int64) map[string]int {
	counts := map[string]int{}
	if directory, _ := zip.NewReader(content, size); directory != nil {
		for _, entry := range directory.File {
			counts[entry.Name]++
		}
	}
	return counts
}
