package parser

import (
	"context"
	"fmt"

	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/transform"
	"github.com/millrace-io/millrace/pkg/messages"
)

// A redelivered task runs alone in its process. At splitDeliveryCount a task with
// several files is split. At failDeliveryCount one file has crashed three parsers.
const (
	splitDeliveryCount = 3
	failDeliveryCount  = 5
)

// worker runs one task at a time, and reuses its buffers.
type worker struct {
	options  *Options
	counters *Counters
	progress progress

	reader      *format.Reader
	transformer *transform.Transformer
	step        Step
	hasher      contenthash.Reader
	sender      *sender
	segments    *segmenter
	matchers    matcherCache
	// dropper is nil unless the current file has deleted records.
	dropper *deletedRowDropper
}

func newWorker(options *Options, counters *Counters) *worker {
	w := &worker{options: options, counters: counters}
	w.resetReaders()
	w.sender = newSender(options.Broker, w.progress.advance)
	w.segments = newSegmenter(options, w.sender)
	return w
}

func (w *worker) resetReaders() {
	w.reader = w.options.Inputs.NewReader()
	w.transformer = w.options.Transform.NewTransformer()
	w.matchers.matchers = nil
	if w.options.NewStep != nil {
		w.step = w.options.NewStep()
	}
}

// run makes one attempt at task. A file's errors go into its result, and are not returned.
func (w *worker) run(ctx context.Context, task *messages.Task, plan *messages.Plan, deliveryCount int) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.sender.begin(ctx, task.Session)
	defer w.sender.abort()
	result := &messages.TaskResult{Range: task.Range, Files: make([]messages.FileResult, len(task.Files))}
	taskErr := checkDeliveryCount(len(task.Files), deliveryCount)
	if err := w.beginTask(plan, result); err != nil {
		taskErr = &messages.FileError{Kind: messages.TransientError, Reason: "invalid plan: " + err.Error()}
	}
	if taskErr == nil {
		if err := w.parseFiles(ctx, task, result); err != nil {
			return err
		}
		if err := w.segments.flush(); err != nil {
			taskErr = newContentError(&encodeError{err}, len(task.Files))
		}
	}
	for i := range task.Files {
		result.Files[i].Token = task.Files[i].Token
		if taskErr != nil {
			result.Files[i].Error = taskErr
		}
	}
	return w.sender.finish(result)
}

func (w *worker) beginTask(plan *messages.Plan, result *messages.TaskResult) error {
	w.matchers.filters = plan.DeleteFilters
	return w.segments.beginTask(plan, result)
}

func checkDeliveryCount(fileCount, deliveryCount int) *messages.FileError {
	switch {
	case fileCount > 1 && deliveryCount >= splitDeliveryCount:
		return &messages.FileError{Kind: messages.NeedsIsolation, Reason: "parsers died while they read the task that contains it"}
	case deliveryCount >= failDeliveryCount:
		reason := fmt.Sprintf("%d parsers died while they read it; give them more memory or fix the file, then run millrace retry", deliveryCount-1)
		return &messages.FileError{Kind: messages.InvalidContent, Reason: reason}
	}
	return nil
}

func (w *worker) parseFiles(ctx context.Context, task *messages.Task, result *messages.TaskResult) error {
	sources, resolveErrs := w.options.Sources.Resolve(ctx)
	files := startPrefetcher(ctx, sources, task)
	defer files.stop()
	for i := range task.Files {
		file := fileParser{worker: w, task: task, index: i, file: &task.Files[i], source: files.getSource(i), result: &result.Files[i]}
		if file.source == nil {
			file.result.Error = newNoSourceError(resolveErrs)
			continue
		}
		file.run(files)
		if err := w.sender.getError(); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}

func newNoSourceError(resolveErrs []error) *messages.FileError {
	reason := "none of the parser's sources covers its path"
	if len(resolveErrs) > 0 {
		reason = "a parser cannot reach its source: " + resolveErrs[0].Error()
	}
	return &messages.FileError{Kind: messages.TransientError, Reason: reason}
}
