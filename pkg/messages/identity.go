package messages

import "math/bits"

// Digest describes the content that a parser has read.
type Digest struct {
	Content Content `json:"content,omitzero"`
	// Anchors has, at index i, a hash of the AnchorSize bytes before the offset
	// AnchorSize<<i, or 0 if they were not read.
	Anchors []uint16 `json:"anchors,omitempty"`
	// PackedHash is the hash of a compressed file's stored bytes.
	PackedHash *Hash `json:"packed_hash,omitempty"`
	// Members has the hash of each member with rows, in an archive that has several.
	Members []Hash `json:"members,omitempty"`
	// Tail is set if only the complete lines of a growing file were read. It is a
	// hash of the last 4 KiB of Content.
	Tail uint32 `json:"tail,omitempty"`
}

// AnchorSize is the number of bytes that an anchor covers.
const AnchorSize = 64

// CountAnchors returns how many anchors a content of size bytes has.
func CountAnchors(size int64) int { return bits.Len64(uint64(size / AnchorSize)) }

// GetAnchor returns the Content.Anchor of the first size bytes: the last anchor within
// them in its high half, and the one before in its low half. Either is 0 if d lacks it.
func (d *Digest) GetAnchor(size int64) (pair uint32) {
	last := CountAnchors(size) - 1
	for _, i := range [...]int{last, last - 1} {
		if pair <<= 16; i >= 0 && i < len(d.Anchors) {
			pair |= uint32(d.Anchors[i])
		}
	}
	return pair
}

// AddAnchors takes the anchors that d lacks from prefix.
func (d *Digest) AddAnchors(prefix *Content) {
	last := CountAnchors(prefix.Size) - 1
	d.Anchors = append(d.Anchors, make([]uint16, max(last+1-len(d.Anchors), 0))...)
	for i, pair := last-1, prefix.Anchor; i <= last; i, pair = i+1, pair>>16 {
		if i >= 0 && d.Anchors[i] == 0 {
			d.Anchors[i] = uint16(pair)
		}
	}
}

// Stat is what a listing shows of a file.
type Stat struct {
	Size int64 `json:"size"`
	// Modified is in nanoseconds since 1970, which is cheap to encode for millions of files.
	Modified int64  `json:"modified,omitempty"`
	ETag     string `json:"etag,omitempty"`
	// Inode identifies a local file across renames. It is positive if no later file can have it.
	Inode int64 `json:"inode,omitempty"`
	// Changed is a local file's ctime, in nanoseconds since 1970.
	Changed int64 `json:"changed,omitempty"`
}

// HasValidator reports whether an equal Stat implies equal content.
func (s Stat) HasValidator() bool { return s.Modified != 0 || s.ETag != "" }

// Matches reports whether listed is the version that s records. Older records
// have no Inode or Changed.
func (s Stat) Matches(listed Stat) bool {
	if s.Changed == 0 {
		listed.Inode, listed.Changed = s.Inode, 0
	}
	return s == listed && s.HasValidator()
}

// Probe asks a parser for no rows, but whether a file continues Content, and whether
// Content is still at Location, where it had Stat.
type Probe struct {
	Location string  `json:"location"`
	Stat     Stat    `json:"stat,omitzero"`
	Content  Content `json:"content"`
	// Compared is true if the comparison is known, so that the task's file is not read.
	Compared bool `json:"compared,omitempty"`
	// Prefix, if set, is the content of the task's file, which may be a prefix of Content.
	Prefix *Content `json:"prefix,omitempty"`
}

// OriginState is what a parser found at a Probe's Location.
type OriginState string

// The origin states.
const (
	OriginPresent   OriginState = "present"   // it starts with Content, and with any Prefix
	OriginUnrelated OriginState = "unrelated" // it starts with Content, but not with Prefix
	OriginVacated   OriginState = "vacated"   // it has other content
	OriginMissing   OriginState = "missing"   // it has no file
	OriginUnknown   OriginState = "unknown"   // no source gives access to it
)
