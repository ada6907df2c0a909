package parquet

// pageBuffer stores a row group's finished pages in fixed-size blocks that all columns share, so
// growth neither copies data nor wastes capacity.
type pageBuffer struct {
	blockSize  int
	blocks     [][]byte
	usedBlocks int
	free       []byte // the rest of the last used block
}

func (s *pageBuffer) reset() { s.usedBlocks, s.free = 0, nil }

func (s *pageBuffer) size() int { return s.usedBlocks*s.blockSize - len(s.free) }

// add copies data into the buffer, and appends the slices that hold the copy to buffers.
func (s *pageBuffer) add(buffers [][]byte, data []byte) [][]byte {
	for len(data) > 0 {
		if len(s.free) == 0 {
			if s.usedBlocks == len(s.blocks) {
				s.blocks = append(s.blocks, make([]byte, s.blockSize))
			}
			s.free = s.blocks[s.usedBlocks]
			s.usedBlocks++
		}
		n := copy(s.free, data)
		buffers = append(buffers, s.free[:n])
		s.free, data = s.free[n:], data[n:]
	}
	return buffers
}

// trim frees the blocks of an empty buffer beyond size bytes.
func (s *pageBuffer) trim(size int) {
	keep := min(len(s.blocks), size/s.blockSize+1)
	clear(s.blocks[keep:])
	s.blocks = s.blocks[:keep]
}
