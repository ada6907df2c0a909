// Package pending tracks the files of one writer session between their listing
// and their commit. Its types are not safe for concurrent use.
package pending

import (
	"iter"
	"maps"
	"time"

	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/writer/receiver"
	"github.com/millrace-io/millrace/pkg/messages"
)

// File is a file that has a token, or that needs no parser.
type File struct {
	Input   policy.Input
	Options messages.IngestOptions
	// Retry is what earlier attempts have shown about the file.
	Retry    RetryState
	IssuedAt time.Time
	// Results cover the file once it is ready. They are empty if it needs no
	// parser, or if Err is set.
	Results []Result
	Err     *messages.FileError
	// Outdated is true if another version of the file has been offered since.
	Outdated bool
	// Delayed is the decision that waits for other files, from Delay on.
	Delayed *policy.Decision

	activeAt     time.Time
	rangeStarts  map[int64]bool
	coveredBytes int64
}

// Result refers to one file's result within a task's output.
type Result struct {
	Output *receiver.TaskOutput
	Index  int
}

// Get returns the file's result.
func (r Result) Get() *messages.FileResult { return &r.Output.Result.Files[r.Index] }

// Size returns the listed size, or 0 if it is unknown.
func (f *File) Size() int64 { return max(f.Input.Listing.Size, 0) }

// Set holds each file from Issue or AddReady until Remove. A file is open while
// its token is valid, and then ready until TakeReady.
type Set struct {
	lastToken uint64
	byPath    map[string]*File
	open      map[uint64]*File
	ready     []*File
	delayed   map[string]*File
	load      Load
}

// Load is the amount of work in a Set.
type Load struct {
	Files, OpenFiles, ReadyFiles int
	// OpenBytes are source bytes, and ReadyBytes spooled bytes.
	OpenBytes, ReadyBytes int64
	ReadySince            time.Time
	DelayedFiles          int
	// FirstDelayed and LastDelayed are when the oldest and the newest of them were delayed.
	FirstDelayed, LastDelayed time.Time
}

// NewSet returns an empty Set.
func NewSet() *Set {
	return &Set{byPath: map[string]*File{}, open: map[uint64]*File{}, delayed: map[string]*File{}}
}

// GetLoad returns the current Load.
func (s *Set) GetLoad() Load {
	load := s.load
	load.Files, load.OpenFiles, load.ReadyFiles = len(s.byPath), len(s.open), len(s.ready)
	load.DelayedFiles = len(s.delayed)
	return load
}

// Get returns the file at path, or nil.
func (s *Set) Get(path string) *File { return s.byPath[path] }

// All iterates over the files in no particular order.
func (s *Set) All() iter.Seq[*File] { return maps.Values(s.byPath) }

// Issue adds file with a new token.
func (s *Set) Issue(file *File, now time.Time) {
	s.lastToken++
	file.Options.Token = s.lastToken
	file.IssuedAt, file.activeAt = now, now
	s.byPath[file.Input.Path] = file
	s.open[s.lastToken] = file
	s.load.OpenBytes += file.Size()
}

// AddReady adds a file that needs no parser.
func (s *Set) AddReady(file *File, now time.Time) {
	s.Issue(file, now)
	s.markReady(file, now)
}

func (s *Set) markReady(file *File, now time.Time) {
	delete(s.open, file.Options.Token)
	s.load.OpenBytes -= file.Size()
	s.appendReady(file, now)
}

func (s *Set) appendReady(file *File, now time.Time) {
	if len(s.ready) == 0 {
		s.load.ReadySince = now
	}
	s.ready = append(s.ready, file)
}

// Match gives output to the open files that it has results for. If there are
// none, it returns false and the caller still owns output.
func (s *Set) Match(output *receiver.TaskOutput, now time.Time) (matched bool) {
	byteRange := output.Result.Range
	for i := range output.Result.Files {
		file := s.open[output.Result.Files[i].Token]
		if file == nil || !file.addResult(Result{output, i}) {
			continue
		}
		matched = true
		file.activeAt = now
		if byteRange != nil && file.coveredBytes < file.Size() {
			continue
		}
		s.markReady(file, now)
		for _, result := range file.Results {
			if result.Index == 0 { // Counts a shared output once.
				s.load.ReadyBytes += result.Output.Size()
			}
		}
	}
	return matched
}

// addResult returns false for a duplicate.
func (f *File) addResult(result Result) bool {
	if byteRange := result.Output.Result.Range; byteRange != nil {
		if f.rangeStarts[byteRange.From] {
			return false
		}
		if f.rangeStarts == nil {
			f.rangeStarts = map[int64]bool{}
		}
		f.rangeStarts[byteRange.From] = true
		f.coveredBytes += byteRange.To - byteRange.From
	} else if len(f.Results) > 0 {
		return false
	}
	f.Results = append(f.Results, result)
	return true
}

// TakeReady returns the ready files. They stay in the Set until Remove.
func (s *Set) TakeReady() []*File {
	ready := s.ready
	s.ready = nil
	s.load.ReadyBytes = 0
	return ready
}

// Remove deletes a file that TakeReady has returned.
func (s *Set) Remove(path string) {
	delete(s.byPath, path)
	delete(s.delayed, path)
}

// Delay keeps a file that TakeReady has returned until ReleaseDelayed.
func (s *Set) Delay(file *File, now time.Time) {
	if len(s.delayed) == 0 {
		s.load.FirstDelayed = now
	}
	s.load.LastDelayed = now
	s.delayed[file.Input.Path] = file
}

// IsDelayed reports whether the file at path waits for ReleaseDelayed.
func (s *Set) IsDelayed(path string) bool { return s.delayed[path] != nil }

// ReleaseDelayed makes the delayed files ready again.
func (s *Set) ReleaseDelayed(now time.Time) {
	for _, file := range s.delayed {
		file.Retry.Waited = true
		s.appendReady(file, now)
	}
	clear(s.delayed)
}

// HasIdle reports whether an open file has had no result since cutoff.
func (s *Set) HasIdle(cutoff time.Time) bool {
	for _, file := range s.open {
		if file.activeAt.Before(cutoff) {
			return true
		}
	}
	return false
}

// ExpireIdle revokes the token of each open file that has had no result since
// cutoff, and makes the file ready with a retryable Err. It returns their number.
func (s *Set) ExpireIdle(cutoff, now time.Time) (count int) {
	for _, file := range s.open {
		if file.activeAt.Before(cutoff) {
			file.discardResults() // These are ranges, which no other file shares.
			file.Err = &messages.FileError{Kind: messages.FileChanged, Reason: "its task or its result was lost between the lister, the broker and the parsers"}
			s.markReady(file, now)
			count++
		}
	}
	return count
}

// DiscardAll deletes the spools of all files.
func (s *Set) DiscardAll() {
	for _, file := range s.byPath {
		file.discardResults()
	}
}

func (f *File) discardResults() {
	for _, result := range f.Results {
		result.Output.Discard()
	}
	f.Results = nil
}
