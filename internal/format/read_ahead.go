package format

import "io"

const (
	readAheadBlockBytes = 256 << 10
	readAheadBlocks     = 4
	// Below this stored size, the goroutine costs more than it saves.
	minReadAheadBytes = 1 << 20
)

// readAheadReader reads a CPU-intensive stream on its own goroutine, so that a single large file
// uses two cores.
type readAheadReader struct {
	buffer     []byte
	free, full chan []byte
	quit       chan struct{}
	err        error // set before full is closed
	block      []byte
	unread     []byte
}

// start begins to read src. Nothing else may use src until stop returns.
func (r *readAheadReader) start(src io.Reader) {
	if r.buffer == nil {
		r.buffer = make([]byte, readAheadBlocks*readAheadBlockBytes)
	}
	*r = readAheadReader{
		buffer: r.buffer,
		free:   make(chan []byte, readAheadBlocks),
		full:   make(chan []byte, readAheadBlocks),
		quit:   make(chan struct{}),
	}
	for i := range readAheadBlocks {
		r.free <- r.buffer[i*readAheadBlockBytes:][:readAheadBlockBytes]
	}
	go r.produce(src)
}

func (r *readAheadReader) produce(src io.Reader) {
	defer close(r.full)
	for r.err == nil {
		select {
		case <-r.quit:
			return
		case block := <-r.free:
			filled := 0
			for filled < readAheadBlockBytes && r.err == nil {
				var n int
				n, r.err = src.Read(block[filled:readAheadBlockBytes])
				filled += n
			}
			r.full <- block[:filled]
		}
	}
}

func (r *readAheadReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.block != nil {
			r.free <- r.block
		}
		var open bool
		if r.block, open = <-r.full; !open {
			return 0, r.err
		}
		r.unread = r.block
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// stop waits for the goroutine to end.
func (r *readAheadReader) stop() {
	close(r.quit)
	for open := true; open; {
		_, open = <-r.full
	}
}
