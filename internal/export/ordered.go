package export

import (
	"context"
	"sync"
)

// producer sends a sequence of results.
type producer[T any] func(ctx context.Context, send func(T) error) error

// runOrdered runs the producers that schedule starts, at most concurrency at a time and
// each buffering at most bufferSize results. It passes the results to consume in
// sequential order. It returns the first error in that order, after all its goroutines
// have exited.
func runOrdered[T any](ctx context.Context, concurrency, bufferSize int, schedule func(ctx context.Context, start func(producer[T]) error) error, consume func(T) error) error {
	type activeProducer struct {
		results chan T
		err     error
	}
	var (
		goroutines  sync.WaitGroup
		scheduleErr error
		queue       = make(chan *activeProducer, concurrency-1)
	)
	defer goroutines.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	goroutines.Go(func() {
		defer close(queue)
		scheduleErr = schedule(ctx, func(produce producer[T]) error {
			next := &activeProducer{results: make(chan T, bufferSize)}
			if err := sendWithContext(ctx, queue, next); err != nil {
				return err
			}
			goroutines.Go(func() {
				defer close(next.results)
				next.err = produce(ctx, func(result T) error { return sendWithContext(ctx, next.results, result) })
			})
			return nil
		})
	})
	for next := range queue {
		for result := range next.results {
			if err := consume(result); err != nil {
				return err
			}
		}
		if next.err != nil {
			return next.err
		}
	}
	return scheduleErr
}

func sendWithContext[T any](ctx context.Context, channel chan<- T, value T) error {
	select {
	case channel <- value:
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
