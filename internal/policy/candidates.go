package policy

import (
	"cmp"
	"iter"
	"math"
	"path"
	"slices"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// The relations that a file can have to a Candidate, apart from a parser's comparisons.
const (
	shorter     messages.Comparison = "shorter"     // it may be a prefix of the candidate
	similar     messages.Comparison = "similar"     // it may be an edited or shorter copy of a candidate that is gone
	contained   messages.Comparison = "contained"   // it is an archive or a member, and the table has all of it
	overlapping messages.Comparison = "overlapping" // it is an archive, and the table has some of its members
	unverified  messages.Comparison = "unverified"  // an older release did not record enough of the candidate
)

// The most files that may share a name, or a first row, for that to indicate anything.
const (
	maxNameMatches = 2
	maxHeadMatches = 4
)

// Candidate is an ingested content that a listed file may continue or repeat.
type Candidate struct {
	Path    string
	Version ledger.FileVersion
	// Relation is how the file relates to Version. It is empty until they are compared.
	Relation messages.Comparison

	sameInode, cleanedUp bool
	// sibling is true if the two paths differ only in their compression.
	sibling bool
	// mayBeEdited is true if the file is new, and has the candidate's name in another directory.
	mayBeEdited bool
	// edited is true if Version has the stat and content of a rewrite that is held or skipped.
	edited bool
}

// Finder finds the ingested contents that a file may be related to.
type Finder struct {
	Index *Index
	// GetRecord returns the record at a location, or nil.
	GetRecord func(location string) *ledger.File
	// Roots, if not nil, limits the search to these sources.
	Roots []string
}

// listCandidates iterates over the contents at paths, except the one that in's file continues.
func (f *Finder) listCandidates(in *Input, paths ...string) iter.Seq[*Candidate] {
	return func(yield func(*Candidate) bool) {
		for _, location := range paths {
			record := f.GetRecord(location)
			if record == nil || f.Roots != nil && !IsBelowAny(f.Roots, location) {
				continue
			}
			for _, candidate := range newCandidates(in, record) {
				if !yield(candidate) {
					return
				}
			}
		}
	}
}

func newCandidates(in *Input, record *ledger.File) (candidates []*Candidate) {
	inode := in.Listing.Inode
	for _, version := range record.Details().Previous {
		// A file inherits the delete filters of the content that it has replaced.
		if sameInode := inode != 0 && version.Stat.Inode == inode; sameInode || !version.Dropped || record.Path != in.Path {
			candidates = append(candidates, &Candidate{Path: record.Path, Version: version, sameInode: sameInode})
		}
	}
	if !record.IsIngested() || record.Path == in.Path && !in.isNextDelivery() {
		return candidates
	}
	current := &Candidate{Path: record.Path, Version: record.GetVersion(), cleanedUp: record.CleanedUp}
	if candidates = append(candidates, current); record.Path == in.Path {
		return candidates
	}
	current.sameInode = inode != 0 && (current.Version.Stat.Inode == inode || !record.CleanedUp && record.Inode == inode)
	current.sibling = !record.CleanedUp && filename.EqualIgnoringPacking(record.Path, in.Path) && !filename.IsRotated(record.Path)
	// An editor that writes a new file keeps neither the inode nor the time.
	current.mayBeEdited = record.Commit != 0 && !record.CleanedUp && !current.Version.Dropped && !in.Record.IsIngested() && !in.Settings.DeleteMissing &&
		path.Dir(record.Path) != path.Dir(in.Path) && hasSameBaseName(record.Path, in.Path)
	if listed := record.Details().Listed; listed.Size > 0 {
		edited := *current
		edited.edited, edited.Version.Stat, edited.Version.Content, edited.Version.Members = true, record.Stat, listed, nil
		candidates = append(candidates, &edited)
	}
	return candidates
}

// findByStat returns a candidate for a file that has not been read, or nil.
func (f *Finder) findByStat(in *Input) *Candidate {
	listing := &in.Listing
	if listing.Inode != 0 && (!in.Record.IsIngested() || in.Record.Inode != listing.Inode) {
		for candidate := range f.listCandidates(in, f.Index.findPaths(newInodeKey(listing.Inode))...) {
			if !candidate.sameInode {
				continue
			}
			// A reused inode is told apart by its birth time, or else by a time in nanoseconds.
			stat, record := candidate.Version.Stat, f.GetRecord(candidate.Path)
			edited := record.State != ledger.Done && record.Inode == listing.Inode
			if !edited && stat.Inode == listing.Inode && stat.Size == listing.Size && stat.Modified == listing.Modified && (stat.Inode > 0 || hasNanoseconds(stat.Modified)) {
				candidate.Relation = messages.Same
			}
			return candidate
		}
	}
	// Hashing a compressed copy is much cheaper than parsing it.
	if in.Record.IsIngested() && in.Record.Counts.Read > 0 {
		return nil
	}
	paths := append(f.Index.findPaths(newSiblingKey(in.Path)), filename.ListUnpackedNames(in.Path)...)
	for candidate := range f.listCandidates(in, paths...) {
		if candidate.Version.ID == f.GetRecord(candidate.Path).ID && candidate.Version.Counts.Read > 0 && filename.EqualIgnoringPacking(candidate.Path, in.Path) {
			return candidate
		}
	}
	return nil
}

// findByContent returns the candidates for in.Digest, best first.
func (f *Finder) findByContent(in *Input) (candidates []*Candidate) {
	digest := in.Digest
	if digest.Content.Size == 0 {
		return nil
	}
	var paths []string
	// Records without a Head do not have PathValues either.
	for _, pathValues := range slices.Compact([]uint32{digest.Content.PathValues, 0}) {
		paths = append(paths, f.Index.findPaths(newHashKey(digest.Content.Hash, pathValues))...)
		for _, member := range digest.Members {
			paths = append(paths, f.Index.findPaths(newHashKey(member, pathValues))...)
		}
	}
	if digest.Content.PathValues != 0 {
		paths = append(paths, f.Index.findPaths(newTimeKey(&digest.Content, in.Listing.Modified))...)
		paths = append(paths, f.Index.findPaths(newHashTimeKey(&digest.Content, in.Listing.Modified))...)
		paths = append(paths, f.Index.findPaths(newStemTimeKey(in.Path, &digest.Content, in.Listing.Modified))...)
	}
	if digest.PackedHash != nil {
		paths = append(paths, f.Index.findPaths(newHashKey(*digest.PackedHash, 0))...)
	}
	paths = append(paths, f.Index.findPaths(newAnchorKey(digest.Content.Head, 0, digest.Content.PathValues))...)
	for i := range digest.Anchors {
		paths = append(paths, f.Index.findPaths(newAnchorKey(digest.Content.Head, digest.GetAnchor(messages.AnchorSize<<i), digest.Content.PathValues))...)
	}
	// A much shorter copy does not reach the original's anchor.
	if sameHead := f.Index.findPaths(newHeadKey(&digest.Content)); len(sameHead) <= maxHeadMatches {
		paths = append(paths, sameHead...)
	}
	sameNamePaths := f.Index.findPaths(newNameKey(in.Path))
	if len(sameNamePaths) > maxNameMatches {
		sameNamePaths = nil
	}
	if original := filename.GetOriginal(in.Path); original != in.Path {
		sameNamePaths = append(sameNamePaths, original)
	}
	if paths = append(paths, sameNamePaths...); len(paths) == 0 {
		return nil
	}
	slices.Sort(paths)
	knownMembers := map[messages.Hash]bool{}
	for candidate := range f.listCandidates(in, slices.Compact(paths)...) {
		if candidate.relate(in, slices.Contains(sameNamePaths, candidate.Path), knownMembers) || candidate.markSimilar(&digest.Content) {
			candidates = append(candidates, candidate)
		}
	}
	for _, candidate := range candidates {
		if candidate.Relation == overlapping && !slices.ContainsFunc(digest.Members, func(member messages.Hash) bool { return !knownMembers[member] }) {
			candidate.Relation = contained
		}
	}
	slices.SortStableFunc(candidates, func(a, b *Candidate) int {
		return cmp.Or(cmp.Compare(b.getRank(in), a.getRank(in)), cmp.Compare(b.Version.Content.Size, a.Version.Content.Size))
	})
	return candidates
}

// relate sets c.Relation as far as in.Digest shows it, and returns false if they are
// unrelated. It adds the members of in.Digest that c has to knownMembers.
func (c *Candidate) relate(in *Input, sameName bool, knownMembers map[messages.Hash]bool) bool {
	digest := in.Digest
	known, actual := &c.Version.Content, &digest.Content
	switch {
	case c.Version.Counts.Read == 0:
		return false
	case known.Size == 0: // Ledger version 1 has no hash of the contents that append kept.
		c.Relation = unverified
		return sameName && filename.IsRotated(in.Path) && in.Listing.Modified <= c.Version.Stat.Modified
	case !c.hasPathValues(actual.PathValues):
		return c.isSameFile(in) && c.showsMove(in) && (known.Head == actual.Head || known.Hash == actual.Hash)
	}
	for _, member := range digest.Members {
		if member == known.Hash || slices.Contains(c.Version.Members, member) {
			knownMembers[member], c.Relation = true, overlapping
		}
	}
	sameHead := known.Head != 0 && known.Head == actual.Head
	switch {
	case known.Hash == actual.Hash || known.Packed && digest.PackedHash != nil && known.Hash == *digest.PackedHash:
		c.Relation = messages.Same
	case c.Relation != "":
	case slices.Contains(c.Version.Members, actual.Hash):
		c.Relation = contained
	case known.Size >= actual.Size && sameHead:
		c.Relation = shorter
		return mayBePrefix(digest, known)
	case known.Head == 0 || c.Version.PartialRecord.Read == c.Version.Counts.Read:
		return sameName
	default:
		return known.Size < actual.Size && sameHead && digest.GetAnchor(known.Size) == known.Anchor
	}
	return true
}

// markSimilar reports whether content, which is not c's, may be an edit of it, and then sets c.Relation.
func (c *Candidate) markSimilar(content *messages.Content) bool {
	known := &c.Version.Content
	if !c.mayBeEdited || known.Head == 0 || known.Head != content.Head || known.PathValues != content.PathValues {
		return false
	}
	c.Relation = similar
	return true
}

// dependsOnOrigin reports whether only a probe of c.Path can show that the file is a duplicate.
func (c *Candidate) dependsOnOrigin() bool { return c.Relation == shorter || c.Relation == similar }

// mayBePrefix reports whether digest is shorter than known, and agrees with what is recorded of known's start.
func mayBePrefix(digest *messages.Digest, known *messages.Content) bool {
	anchor := digest.GetAnchor(known.Size)
	return digest.Content.Size < known.Size && digest.Content.Head == known.Head && (anchor == 0 || anchor == known.Anchor || anchor == known.Anchor&math.MaxUint16)
}

func (c *Candidate) hasPathValues(pathValues uint32) bool {
	return c.Version.Content.Head == 0 || c.Version.Content.PathValues == pathValues
}

func (c *Candidate) getRank(in *Input) (rank int) {
	for _, preferred := range []bool{c.sameInode, !c.dependsOnOrigin(), c.showsMove(in), c.Relation == messages.Same} {
		if rank *= 2; preferred {
			rank++
		}
	}
	return rank
}

// showsMove reports whether the file is c's, provided that it has c's content and c.Path no longer has.
func (c *Candidate) showsMove(in *Input) bool {
	switch {
	case in.Settings.Rebuild || c.Relation == contained || c.Relation == overlapping || c.Relation == unverified || c.Relation == similar:
		return false
	case c.sameInode || c.Version.Dropped:
		return true
	case in.Settings.LocateOnly && in.Settings.Force && c.Path != in.Path:
		return true // The rebuild would otherwise drop the rows of a missing file, and still leave out its copy.
	case c.cleanedUp || c.Path == in.Path:
		return false
	}
	// If deleted files lose their rows, a move and a new delivery give the same table.
	return in.Settings.DeleteMissing || getOriginalName(c.Path) == getOriginalName(in.Path) || hasSameBaseName(c.Path, in.Path) ||
		isSameTime(c.Version.Stat.Modified, in.Listing.Modified)
}

// isSameFile reports whether more than content shows a move, as a path with other column values requires.
func (c *Candidate) isSameFile(in *Input) bool {
	modified := c.Version.Stat.Modified
	// bzip2 keeps only whole seconds.
	repacked := path.Base(c.Path) != path.Base(in.Path) && hasSameBaseName(c.Path, in.Path) && isSameTime(modified, in.Listing.Modified)
	return c.sameInode || c.sibling || repacked || modified == in.Listing.Modified && hasNanoseconds(modified)
}

func hasSameBaseName(a, b string) bool {
	return filename.EqualIgnoringPacking(path.Base(a), path.Base(b))
}

func hasNanoseconds(modified int64) bool { return modified%1e9 != 0 }

// isSameTime allows for a store or a program that keeps only whole seconds.
func isSameTime(a, b int64) bool { return a != 0 && (a == b || a == b-b%1e9 || b == a-a%1e9) }
