package parser

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"

	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/identity"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

// fileParser parses one file, or one range, of a task.
type fileParser struct {
	worker  *worker
	task    *messages.Task
	index   int
	file    *messages.TaskFile
	source  *source.ResolvedSource
	result  *messages.FileResult
	content identity.File
	// deleted has the records to leave out. It is zero unless the file is parsed from its start.
	deleted messages.DeletedRows
}

func (p *fileParser) run(files *prefetcher) {
	probe := p.file.Probe
	if probe == nil || !probe.Compared {
		p.read(files)
	}
	p.result.Content.PathValues = p.source.HashPathValues(p.file.Path, !p.worker.segments.plan.NoHivePartitioning)
	if probe == nil || p.result.Error != nil {
		return
	}
	var err error
	inspector := identity.Inspector{Decoders: p.worker.reader, OnRead: func(int) { p.worker.progress.advance() }}
	if p.result.Origin, err = inspector.ProbeOrigin(files.ctx, files.all, probe); err != nil {
		p.result.Error = p.newSourceError(err)
	}
}

func (p *fileParser) read(files *prefetcher) {
	w := p.worker
	file, err := files.open(p.index)
	if err != nil {
		p.result.Error = p.newSourceError(err)
		return
	}
	w.hasher.Reset(file, p.file.Size, p.task.Range, func(hashedBytes int) {
		w.progress.advance()
		w.counters.Bytes.Add(int64(hashedBytes))
	})
	err = p.parse()
	// An I/O error or a concurrent change explains any error of the decoder.
	if sourceErr := cmp.Or(file.Close(), w.hasher.Err()); sourceErr != nil {
		p.result.Error = p.newSourceError(sourceErr)
	} else if err != nil {
		p.result.Error = newContentError(err, len(p.task.Files))
	}
	if p.result.Error != nil {
		w.segments.dropFileColumns()
	}
}

func (p *fileParser) newSourceError(err error) *messages.FileError {
	if errors.Is(err, storage.ErrChanged) || errors.Is(err, fs.ErrNotExist) && !p.source.Remote {
		return &messages.FileError{Kind: messages.FileChanged, Reason: err.Error()}
	}
	return &messages.FileError{Kind: messages.TransientError, Reason: err.Error()}
}

func newContentError(err error, filesInTask int) *messages.FileError {
	if errors.Is(err, errNoCompleteLine) {
		return &messages.FileError{Kind: messages.StillWritten, Reason: err.Error()}
	}
	if errors.Is(err, format.ErrNotSplittable) {
		return &messages.FileError{Kind: messages.NotSplittable, Reason: err.Error()}
	}
	if _, shared := errors.AsType[*encodeError](err); shared && filesInTask > 1 {
		return &messages.FileError{Kind: messages.NeedsIsolation, Reason: err.Error()}
	}
	if conflict, ok := errors.AsType[*schema.ConflictError](err); ok {
		return &messages.FileError{Kind: messages.SchemaConflict, Line: conflict.Line, Reason: conflict.Reason}
	}
	if lineErr, ok := err.(*format.LineError); ok { //nolint:errorlint // A wrapper has more context, such as an archive's member.
		return &messages.FileError{Kind: messages.InvalidContent, Line: lineErr.Line, Reason: lineErr.Reason}
	}
	return &messages.FileError{Kind: messages.InvalidContent, Reason: err.Error()}
}

func (p *fileParser) parse() (err error) {
	w, prior, result := p.worker, p.file.Prior, p.result
	defer func() {
		if cause := recover(); cause != nil {
			w.options.Log.Error("panic while reading a file", "path", p.file.Path, "panic", cause, "stack", string(debug.Stack()))
			w.resetReaders()
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	p.content = identity.File{Name: p.file.Path, Size: p.file.Size, Options: &p.source.Settings.ReadOptions, Stored: &w.hasher, Decoders: w.reader}
	if rowsNeeded, err := p.content.Evaluate(&p.file.IngestOptions, result); err != nil || !rowsNeeded {
		return err
	}
	p.deleted = p.file.Deleted.Get(result.Comparison)
	emit := p.emit
	if w.reader.Growing = p.file.Growing; p.file.Growing {
		w.hasher.Pause()
		emit = p.emitTerminated
	}
	defer func() { w.reader.Growing = false }()
	var extent format.Extent
	switch {
	case result.Comparison == messages.Appended && prior.Resumable:
		extent, err = p.decodeAppended(prior, emit)
	case p.task.Range != nil:
		extent, err = p.decodeObserved(format.Range{From: p.task.Range.From, To: p.task.Range.To}, emit)
	default:
		extent, err = p.decodeObserved(format.Range{}, emit)
	}
	result.Start, result.End, result.Notes = extent.Start, extent.End, extent.Notes
	if err != nil {
		return err
	}
	if p.file.Growing {
		result.Digest, err = p.finishGrowing(extent.Resume)
	} else {
		result.Digest, err = p.content.Finish()
	}
	result.Content.Resume, result.Content.Lines = extent.Resume, extent.Lines
	return err
}

func (p *fileParser) decodeObserved(byteRange format.Range, emit format.Emit) (format.Extent, error) {
	return p.content.Observe(emit, func(emit format.Emit) (format.Extent, error) { return p.decode(byteRange, 0, emit) })
}
