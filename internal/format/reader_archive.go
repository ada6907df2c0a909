package format

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
)

// maxListItems bounds the notes of an archive, and the member names in one message.
const maxListItems = 20

func (r *Reader) readArchive(archive *Archive, options *config.ReadOptions, emit Emit) (Extent, error) {
	read := func(data *io.SectionReader) (Extent, error) {
		members, err := archive.List(data)
		if err != nil {
			return Extent{}, err
		}
		return r.readMembers(members, options, emit)
	}
	switch {
	case r.source.size < 0:
		return withSpool(r.sectionFrom(0), read)
	case r.source.size == 0:
		return Extent{}, nil
	default:
		return read(r.sectionFrom(0))
	}
}

func (r *Reader) readMembers(members []ArchiveMember, options *config.ReadOptions, emit Emit) (total Extent, err error) {
	members = slices.DeleteFunc(members, func(member ArchiveMember) bool { return isHidden(member.Name()) })
	// Beside members of another format, a .txt file is probably documentation.
	skipText := options.InputFormat == "" && options.Delimiter == 0 && slices.ContainsFunc(members, func(member ArchiveMember) bool {
		file := r.newRequest(member.Name(), options, nil)
		return file.input != nil && !isPlainText(file.name)
	})
	var unknown, skippedText []string
	members, sidecars := r.removeSidecars(members, options)
	readCount := 0
	for _, member := range members {
		origin := &memberOrigin{name: member.Name(), emit: emit}
		file := r.newRequest(origin.name, options, origin.emitBatch)
		if emit == nil {
			file.emit = nil
		}
		if file.input == nil || r.inputs.findArchive(file.name) != nil {
			unknown = append(unknown, origin.name)
			continue
		}
		if skipText && isPlainText(file.name) {
			skippedText = append(skippedText, origin.name)
			continue
		}
		readCount++
		extent, err := r.readMember(member, file)
		if err != nil {
			return total, origin.wrapError(err)
		}
		total.Lines += extent.Lines
		for _, note := range extent.Notes {
			total.Notes = append(total.Notes, origin.name+": "+note)
		}
	}
	if readCount == 0 && len(unknown) > 0 {
		return total, fmt.Errorf("the archive holds no file of a known format, only %s: give --input-format, or leave it out with --exclude",
			strings.Join(truncateList(unknown), ", "))
	}
	if first := slices.IndexFunc(total.Notes, IsUnreadNote); first > 0 {
		total.Notes[0], total.Notes[first] = total.Notes[first], total.Notes[0]
	}
	total.Notes = truncateList(total.Notes)
	if len(unknown) > 0 {
		total.Notes = append(total.Notes, "not read, of no known format: "+strings.Join(truncateList(unknown), ", "))
	}
	if len(skippedText) > 0 {
		total.Notes = append(total.Notes, "not read, as they may be notes (--delimiter reads them): "+strings.Join(truncateList(skippedText), ", "))
	}
	if len(sidecars) > 0 {
		total.Notes = append(total.Notes, "not read, as they are named like manifests (--input-format reads them): "+strings.Join(truncateList(sidecars), ", "))
	}
	return total, nil
}

// removeSidecars removes the members that describe the others. Beside data of another
// format, any JSON member may be one, whatever its record count.
func (r *Reader) removeSidecars(members []ArchiveMember, options *config.ReadOptions) (kept []ArchiveMember, sidecars []string) {
	hasData, hasOtherFormat := false, false
	for _, member := range members {
		if file := r.newRequest(member.Name(), options, nil); file.input != nil && !filename.IsSidecar(file.name, 1) {
			hasData, hasOtherFormat = true, hasOtherFormat || file.input != r.inputs.findFormat(".json", options)
		}
	}
	recordCount := int64(math.MaxInt64)
	if hasOtherFormat {
		recordCount = 1
	}
	for _, member := range members {
		if file := r.newRequest(member.Name(), options, nil); hasData && options.InputFormat == "" && file.input != nil && !isPlainText(file.name) && filename.IsSidecar(file.name, recordCount) {
			sidecars = append(sidecars, member.Name())
		} else {
			kept = append(kept, member)
		}
	}
	return kept, sidecars
}

func (r *Reader) readMember(member ArchiveMember, file decodeRequest) (Extent, error) {
	content, err := member.Open()
	if err != nil {
		return Extent{}, err
	}
	defer content.Close()
	return r.readStream(file, content, member.StoredSize())
}

func isPlainText(name string) bool { return lowerExtension(name) == ".txt" }

func isHidden(name string) bool {
	for segment := range strings.FieldsFuncSeq(name, func(c rune) bool { return c == '/' || c == '\\' }) {
		if segment != "." && segment != ".." && (segment[0] == '.' || segment[0] == '_' || strings.HasPrefix(segment, "~$")) {
			return true
		}
	}
	return false
}

func truncateList(items []string) []string {
	if len(items) <= maxListItems {
		return items
	}
	return append(items[:maxListItems], fmt.Sprintf("and %d more", len(items)-maxListItems))
}

// memberOrigin adds the name of an archive member to its batches, rejects and errors.
type memberOrigin struct {
	batch.Origin
	name    string
	emit    Emit
	emitErr error
}

// Package transform finds this method by type assertion.
var _ interface{ Member() string } = (*memberOrigin)(nil)

// Member returns the name of the member that Line refers to.
func (m *memberOrigin) Member() string { return m.name }

func (m *memberOrigin) emitBatch(b *batch.Batch) error {
	named := *b
	named.Unterminated = false
	named.Rejects = nil
	for _, reject := range b.Rejects {
		reject.Member = m.name
		reject.Reason = m.name + ": " + reject.Reason
		named.Rejects = append(named.Rejects, reject)
	}
	if b.Origin != nil {
		m.Origin = b.Origin
		named.Origin = m
	}
	m.emitErr = m.emit(&named)
	return m.emitErr
}

// wrapError adds the member's name to a decoder's error. An error of emit is returned unchanged.
func (m *memberOrigin) wrapError(err error) error {
	if m.emitErr != nil {
		return m.emitErr
	}
	if lineErr, ok := errors.AsType[*LineError](err); ok {
		return &LineError{Line: lineErr.Line, Reason: m.name + ": " + lineErr.Reason}
	}
	return fmt.Errorf("%s: %w", m.name, err)
}
