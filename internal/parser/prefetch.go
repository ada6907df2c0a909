package parser

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Small remote files are prefetched, because their cost is the round trip.
const (
	maxPrefetchSize = 512 << 10
	prefetchCount   = 32
)

// prefetcher opens a task's files, in order.
type prefetcher struct {
	ctx     context.Context
	task    *messages.Task
	all     *source.ResolvedSources
	sources []*source.ResolvedSource
	results []chan prefetchResult
	next    int // the first file that has not been considered for fetching

	cancel  context.CancelFunc
	fetchWG sync.WaitGroup
}

type prefetchResult struct {
	data []byte
	err  error
}

type prefetchedFile struct{ *bytes.Reader }

func (prefetchedFile) Close() error { return nil }

func startPrefetcher(ctx context.Context, sources *source.ResolvedSources, task *messages.Task) *prefetcher {
	o := &prefetcher{task: task, all: sources, sources: make([]*source.ResolvedSource, len(task.Files)), results: make([]chan prefetchResult, len(task.Files))}
	o.ctx, o.cancel = context.WithCancel(ctx)
	for i := range task.Files {
		o.sources[i] = sources.Find(&task.Files[i].FileStatus)
	}
	return o
}

// getSource returns nil for a file that none of this parser's own sources covers.
func (o *prefetcher) getSource(index int) *source.ResolvedSource { return o.sources[index] }

func (o *prefetcher) open(index int) (storage.File, error) {
	for o.next = max(o.next, index); o.next < min(index+prefetchCount, len(o.sources)); o.next++ {
		next := o.next
		if resolved, file := o.sources[next], &o.task.Files[next]; resolved != nil && resolved.Remote && file.Size >= 0 && file.Size <= maxPrefetchSize && file.Probe == nil {
			o.results[next] = make(chan prefetchResult, 1)
			o.fetchWG.Go(func() { o.results[next] <- o.fetch(next) })
		}
	}
	if o.results[index] == nil {
		return o.openUnbuffered(index)
	}
	result := <-o.results[index]
	return prefetchedFile{bytes.NewReader(result.data)}, result.err
}

func (o *prefetcher) openUnbuffered(index int) (storage.File, error) {
	file := &o.task.Files[index]
	object := source.NewObject(&file.FileStatus)
	object.Growing, object.Inode = file.Growing, file.Inode
	return o.sources[index].Storage.Open(o.ctx, object)
}

func (o *prefetcher) fetch(index int) prefetchResult {
	file, err := o.openUnbuffered(index)
	if err != nil {
		return prefetchResult{nil, err}
	}
	data := make([]byte, o.task.Files[index].Size)
	_, err = io.ReadFull(io.NewSectionReader(file, 0, int64(len(data))), data)
	return prefetchResult{data, errors.Join(err, file.Close())}
}

func (o *prefetcher) stop() {
	o.cancel()
	o.fetchWG.Wait()
}
