package parser

import (
	"cmp"
	"context"
	"strings"

	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/pkg/messages"
)

// ParsedFile is what a worker would send for one file.
type ParsedFile struct {
	Counts        messages.Counts
	Rows, Rejects string
}

// ParseContent parses one small file of from, without a broker.
func ParseContent(options *Options, plan *messages.Plan, from *source.ResolvedSource, file *messages.TaskFile, content string) (ParsedFile, error) {
	w := newWorker(options, &Counters{})
	w.sender.ctx = context.Background()
	w.sender.rows.buffer, w.sender.rejects.buffer = make([]byte, 0, 4<<20), make([]byte, 0, 1<<20)
	result := &messages.TaskResult{Files: make([]messages.FileResult, 1)}
	if err := w.beginTask(plan, result); err != nil {
		return ParsedFile{}, err
	}
	file.Size = int64(len(content))
	w.hasher.Reset(strings.NewReader(content), file.Size, nil, nil)
	p := &fileParser{worker: w, task: &messages.Task{}, file: file, source: from, result: &result.Files[0]}
	err := cmp.Or(p.parse(), w.segments.flush())
	return ParsedFile{p.result.Counts, string(w.sender.rows.buffer), string(w.sender.rejects.buffer)}, err
}
