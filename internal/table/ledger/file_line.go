package ledger

import (
	"bytes"
	stdjson "encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/internal/filename"
)

// A ledger may have millions of files, so their lines are tab-separated instead
// of JSON: the quoted path, the quoted ETag, the state, the hash, the integer
// fields that the header's file_fields lists, and optionally a storedDetail.

// fileFieldNames names the elements of fileFields.
var fileFieldNames = []string{
	"size", "modified", "commit", "at", "id", "content_size", "resume", "lines", "read", "written", "filtered", "rejected", "added",
	"deleted", "inode", "changed", "first_path", "head", "anchor", "path_values", "flags",
}

type fileFields [21]int64

// The bits of the field "flags".
const (
	packedFlag = 1 << iota
	cleanedUpFlag
	deletingFlag
)

func (f *File) getFields() fileFields {
	content, counts, flags := &f.Content, &f.Counts, int64(0)
	if content.Packed {
		flags |= packedFlag
	}
	if f.CleanedUp {
		flags |= cleanedUpFlag
	}
	if f.Deleting {
		flags |= deletingFlag
	}
	return fileFields{
		f.Size, f.Modified, f.Commit, f.At, f.ID, content.Size, content.Resume, content.Lines,
		counts.Read, counts.Written, counts.Filtered, counts.Rejected, counts.Added, counts.Deleted,
		f.Inode, f.Changed, f.FirstPath, int64(content.Head), int64(content.Anchor), int64(content.PathValues), flags,
	}
}

func (f *File) setFields(fields *fileFields) {
	content, counts := &f.Content, &f.Counts
	for i, field := range [...]*int64{
		&f.Size, &f.Modified, &f.Commit, &f.At, &f.ID, &content.Size, &content.Resume, &content.Lines,
		&counts.Read, &counts.Written, &counts.Filtered, &counts.Rejected, &counts.Added, &counts.Deleted,
		&f.Inode, &f.Changed, &f.FirstPath,
	} {
		*field = fields[i]
	}
	content.Head, content.Anchor, content.PathValues = uint32(fields[17]), uint32(fields[18]), uint32(fields[19])
	content.Packed, f.CleanedUp, f.Deleting = fields[20]&packedFlag != 0, fields[20]&cleanedUpFlag != 0, fields[20]&deletingFlag != 0
}

// storedDetail is a Detail without the leading list elements that the file's
// preceding record has. An entry's size thus does not grow with a file's history.
type storedDetail struct {
	Detail
	inheritance
}

// inheritance counts the elements to copy from the preceding record.
type inheritance struct {
	InheritedRejects  int `json:"inherited_rejects,omitempty"`
	InheritedPrevious int `json:"inherited_previous,omitempty"`
}

func newStoredDetail(detail, preceding Detail) *storedDetail {
	stored := &storedDetail{Detail: detail}
	stored.InheritedRejects = countCommonPrefix(detail.Rejects, preceding.Rejects, func(a, b *RejectSpan) bool { return *a == *b })
	stored.InheritedPrevious = countCommonPrefix(detail.Previous, preceding.Previous, func(a, b *FileVersion) bool { return reflect.DeepEqual(a, b) })
	stored.Rejects = detail.Rejects[stored.InheritedRejects:]
	stored.Previous = detail.Previous[stored.InheritedPrevious:]
	return stored
}

func countCommonPrefix[T any](a, b []T, equal func(a, b *T) bool) int {
	count := 0
	for count < min(len(a), len(b)) && equal(&a[count], &b[count]) {
		count++
	}
	return count
}

// restore prepends the inherited elements to detail, and reports whether preceding has them.
func (i inheritance) restore(detail *Detail, preceding Detail) bool {
	if uint(i.InheritedRejects) > uint(len(preceding.Rejects)) || uint(i.InheritedPrevious) > uint(len(preceding.Previous)) {
		return false
	}
	detail.Rejects = slices.Concat(preceding.Rejects[:i.InheritedRejects], detail.Rejects)
	detail.Previous = slices.Concat(preceding.Previous[:i.InheritedPrevious], detail.Previous)
	return true
}

// appendFileLine encodes file. preceding is the record that it replaces, or nil.
func appendFileLine(line []byte, file, preceding *File) (_ []byte, err error) {
	line = append(strconv.AppendQuote(line, file.Path), '\t')
	line = append(strconv.AppendQuote(line, file.ETag), '\t')
	line = append(append(line, file.State.String()...), '\t')
	hash, _ := file.Content.Hash.MarshalText()
	line = append(line, hash...)
	for _, field := range file.getFields() {
		line = strconv.AppendInt(append(line, '\t'), field, 10)
	}
	if file.Detail != nil {
		var detail []byte
		detail, err = stdjson.Marshal(newStoredDetail(*file.Detail, preceding.Details())) // Only this one supports omitzero.
		line = append(append(line, '\t'), detail...)
	}
	return append(line, '\n'), err
}

// fileLineParser parses the file lines of one document.
type fileLineParser struct {
	version int
	// fieldIndexes maps each integer of a line to fileFields, or to -1 if
	// this release does not know the field.
	fieldIndexes []int
	// hashesPackedBytes is true if the lines predate the hashing of decompressed content.
	hashesPackedBytes bool
	// slab backs the strings of many files, which reduces the GC's work.
	slab strings.Builder

	lines, rest []byte
	invalid     bool
}

func newFileLineParser(documentHeader *header) *fileLineParser {
	parser := &fileLineParser{version: documentHeader.Version, hashesPackedBytes: !slices.Contains(documentHeader.FileFields, "flags")}
	for _, name := range documentHeader.FileFields {
		parser.fieldIndexes = append(parser.fieldIndexes, slices.Index(fileFieldNames, name))
	}
	return parser
}

func (p *fileLineParser) parse(line []byte, file *File) (inherited inheritance, valid bool) {
	p.rest = line[:len(line)-1]
	file.Path = p.nextString()
	file.ETag = p.nextString()
	p.check(file.State.UnmarshalText(p.next()))
	p.check(file.Content.Hash.UnmarshalText(p.next()))
	var fields fileFields
	for _, index := range p.fieldIndexes {
		if value := p.nextInteger(); index >= 0 {
			fields[index] = value
		}
	}
	file.setFields(&fields)
	if p.hashesPackedBytes {
		file.Content.Packed = file.IsIngested() && filename.IsPacked(file.Path)
	}
	if len(p.rest) > 0 {
		if p.version == 1 {
			p.rest = upgradeV1Detail(p.rest)
		}
		stored := new(storedDetail)
		p.check(json.Unmarshal(p.rest, stored))
		file.Detail = &stored.Detail
		inherited = stored.inheritance
		if p.version == 1 {
			upgradeV1Previous(file)
		}
	}
	return inherited, !p.invalid
}

func (p *fileLineParser) next() (field []byte) {
	field, p.rest, _ = bytes.Cut(p.rest, []byte{'\t'})
	return field
}

// nextInteger finds the end of a non-negative field while it converts it, which halves the time to load a ledger.
func (p *fileLineParser) nextInteger() int64 {
	const maxDigits = 19
	rest, digits, magnitude := p.rest, 0, uint64(0)
	for ; digits < len(rest) && rest[digits]-'0' <= 9; digits++ {
		magnitude = 10*magnitude + uint64(rest[digits]-'0')
	}
	if digits > 0 && digits <= maxDigits && magnitude <= math.MaxInt64 && digits < len(rest) && rest[digits] == '\t' {
		p.rest = rest[digits+1:]
		return int64(magnitude)
	}
	value, err := strconv.ParseInt(string(p.next()), 10, 64)
	p.check(err)
	return value
}

func (p *fileLineParser) check(err error) { p.invalid = p.invalid || err != nil }

func (p *fileLineParser) nextString() string {
	field := p.next()
	if last := len(field) - 1; last > 0 && field[0] == '"' && field[last] == '"' && bytes.IndexByte(field, '\\') < 0 {
		if p.slab.Cap()-p.slab.Len() < len(field) {
			size := max(len(field), min(2*p.slab.Cap(), slabBytes)) // Most entries have few files.
			p.slab.Reset()
			p.slab.Grow(size)
		}
		start := p.slab.Len()
		p.slab.Write(field[1:last])
		return p.slab.String()[start:]
	}
	value, err := strconv.Unquote(string(field))
	p.check(err)
	return value
}
