package xlsx

import (
	"bufio"
	"fmt"

	"github.com/millrace-io/millrace/internal/format/tempfile"
)

const (
	// maxSharedBytes bounds a workbook's shared strings. Each string also counts sharedOverhead.
	maxSharedBytes = 128 << 20
	sharedOverhead = 24
	// defaultSharedMemory is how much of that stays in memory.
	defaultSharedMemory = 16 << 20
)

// sharedStrings stores the strings that cells refer to by index. Those beyond memoryLimit spill to
// a temporary file.
type sharedStrings struct {
	memoryLimit int
	size        int // including sharedOverhead
	inMemory    []string

	file    *tempfile.File
	writer  *bufio.Writer
	offsets []uint32 // in file: the start of each spilled string, then the end of the last
}

func (s *sharedStrings) count() int { return len(s.inMemory) + max(len(s.offsets)-1, 0) }

func (s *sharedStrings) add(text string) (err error) {
	if s.size += len(text) + sharedOverhead; s.size > maxSharedBytes {
		return fmt.Errorf("the workbook's shared strings are over the limit of %d MiB: save the sheet as CSV", maxSharedBytes>>20)
	}
	if s.size <= s.memoryLimit {
		s.inMemory = append(s.inMemory, text)
		return nil
	}
	if s.file == nil {
		if s.file, err = tempfile.Create(); err != nil {
			return err
		}
		s.writer = bufio.NewWriterSize(s.file, flushSize)
		s.offsets = []uint32{0}
	}
	s.offsets = append(s.offsets, s.offsets[len(s.offsets)-1]+uint32(len(text)))
	_, err = s.writer.WriteString(text)
	return err
}

// get returns the string at index, which must be in [0, count).
func (s *sharedStrings) get(index int) (string, error) {
	if index < len(s.inMemory) {
		return s.inMemory[index], nil
	}
	if err := s.writer.Flush(); err != nil {
		return "", err
	}
	offsets := s.offsets[index-len(s.inMemory):]
	text := make([]byte, offsets[1]-offsets[0])
	if _, err := s.file.ReadAt(text, int64(offsets[0])); err != nil {
		return "", fmt.Errorf("read shared string %d: %w", index, err)
	}
	return string(text), nil
}

func (s *sharedStrings) close() {
	if s.file != nil {
		s.file.Discard()
	}
}
