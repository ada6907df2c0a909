package policy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// maxProbes bounds how often one file is read in order to identify it.
const maxProbes = 4

// Search finds out whether a content that is new at its path was ingested at
// another. Each probe is one attempt by a parser, and the Search is carried between them.
type Search struct {
	// Next is the candidate that the current attempt probes, or nil if the attempt parses the file.
	Next *Candidate

	stat      messages.Stat
	digest    *messages.Digest
	checked   []*Candidate
	duplicate *Candidate
	// rewrittenSibling is a missing file that this one replaces, unless it is related to another.
	rewrittenSibling *Candidate
	// extendsRecord is true if the file starts with rows that were ingested at its path.
	extendsRecord bool
	// parsed is true once the file is known not to continue its own record.
	parsed bool
}

// PlanAttempt returns the options for an attempt at a file whose action is Ingest or
// Compare. search is from the file's last attempt, or nil.
func PlanAttempt(in *Input, search *Search, finder *Finder) (*Search, messages.IngestOptions) {
	if search = search.start(in, finder); search != nil && search.Next != nil {
		return search, search.getProbeOptions()
	}
	return search, GetIngestOptions(*in)
}

// DecideAttempt returns the decision after an attempt that had options, and sets in's
// Comparison and Digest. If the action is Compare, another attempt is needed.
func DecideAttempt(in *Input, search *Search, finder *Finder, options *messages.IngestOptions, result *messages.FileResult) (*Search, Decision) {
	var probed *messages.FileResult
	switch {
	case options.Probe != nil && options.Probe.Compared:
		probed = result
	case options.Probe != nil:
		probed, search.Next.Relation, in.Digest = result, result.Comparison, &result.Digest
	case result.Comparison == messages.Same && result.Content.Size == 0:
		in.Comparison, in.Digest = messages.Same, nil
	case in.isNextDelivery():
		in.Comparison, in.Digest = messages.Rewritten, &result.Digest
	case options.Prior == nil && in.Record.IsIngested():
		in.Comparison, in.Digest = InferComparison(in.Record, result.Content), &result.Digest
	default:
		in.Comparison, in.Digest = result.Comparison, &result.Digest
	}
	if probed == nil && in.Record.IsIngested() && in.Comparison == messages.Same {
		return nil, Decide(in)
	}
	search, decision, decided := search.advance(in, finder, probed)
	if !decided || in.Settings.LocateOnly && decision.Action == Update {
		decision = Decide(in)
	}
	return search, decision
}

// start returns s, which may be nil, if it still applies to the listed version, and otherwise a new Search or nil.
func (s *Search) start(in *Input, finder *Finder) *Search {
	switch {
	case s != nil && s.stat == in.Listing.Stat:
		in.Digest = s.digest
		return s
	case s != nil && in.Listing.Writing == messages.Growing && s.stat.Inode == in.Listing.Inode && s.stat.Size < in.Listing.Size:
		if s.stat, s.digest = in.Listing.Stat, nil; s.Next != nil {
			s.Next.Relation = ""
		}
		return s
	case in.Settings.Rebuild:
		return nil
	}
	next := finder.findByStat(in)
	if known := in.getKnownDuplicate(); known != nil && (known.Relation == messages.Same || known.Relation == messages.Appended) {
		for candidate := range finder.listCandidates(in, known.Path) {
			if candidate.Version.Content.Hash == known.Hash {
				next = candidate
				next.Relation = known.Relation
			}
		}
	}
	if next == nil {
		return nil
	}
	return &Search{Next: next, stat: in.Listing.Stat, parsed: in.getKnownDuplicate() != nil}
}

func (s *Search) getProbeOptions() messages.IngestOptions {
	next := s.Next
	probe := &messages.Probe{Location: next.Path, Stat: next.Version.Stat, Content: next.Version.Content, Compared: next.Relation != ""}
	if next.Relation == shorter {
		probe.Prefix = &s.digest.Content
	}
	return messages.IngestOptions{Probe: probe, NoSplit: true}
}

// advance returns the decision after an attempt: Move, an Update for a duplicate, or
// Compare if another attempt is needed. It returns false if the file is to be decided
// by its own record. probed is the result of a probe, and nil after any other attempt.
// s may be nil; the returned Search replaces it.
func (s *Search) advance(in *Input, finder *Finder, probed *messages.FileResult) (*Search, Decision, bool) {
	var candidates []*Candidate
	if in.Digest != nil {
		candidates = finder.findByContent(in)
	}
	// A file that was first seen empty or incomplete may since have become a copy of another.
	extendsRecord := s != nil && s.extendsRecord || in.Comparison == messages.Appended && in.Record.Counts.Read > in.Record.Details().PartialRecord.Read
	if extendsRecord {
		candidates = slices.DeleteFunc(candidates, func(c *Candidate) bool {
			return c.Relation == shorter || c.Version.Content.Size <= in.Record.Content.Size
		})
	}
	if s == nil && len(candidates) == 0 && in.getKnownDuplicate() == nil {
		return nil, Decision{}, false
	}
	if s == nil {
		s = &Search{stat: in.Listing.Stat}
	}
	s.digest, s.parsed, s.extendsRecord = in.Digest, s.parsed || probed == nil, extendsRecord
	if probed != nil {
		if !finder.IsCurrent(s.Next) {
			return nil, Decision{Action: Compare}, true
		}
		if decision, moved := s.evaluateProbe(in, probed); moved {
			return s, decision, true
		}
		if in.Record.IsIngested() && !s.parsed {
			s.Next = nil
			return s, Decision{Action: Compare}, true
		}
	}
	if s.selectNext(in, candidates) {
		return s, Decision{Action: Compare}, true
	}
	decision, isDuplicate := s.decideDuplicate(in)
	if c := s.rewrittenSibling; !isDuplicate && c != nil && finder.IsCurrent(c) {
		return s, Decision{Action: Move, Origin: c, Wait: true}, true
	}
	if !isDuplicate && probed != nil {
		return s, Decision{Action: Compare}, true
	}
	return s, decision, isDuplicate
}

// IsCurrent reports whether the candidate's path still has its version, with the same content.
func (f *Finder) IsCurrent(candidate *Candidate) bool {
	record := f.GetRecord(candidate.Path)
	if candidate.edited {
		return record.Details().Listed == candidate.Version.Content && record.ID == candidate.Version.ID
	}
	return slices.ContainsFunc(record.Versions(), func(version ledger.FileVersion) bool {
		return version.ID == candidate.Version.ID && version.Content == candidate.Version.Content
	})
}

// evaluateProbe returns the Move that probed shows. Otherwise it notes any duplicate.
func (s *Search) evaluateProbe(in *Input, probed *messages.FileResult) (move Decision, moved bool) {
	c := s.Next
	s.checked = append(s.checked, c)
	samePathValues := c.hasPathValues(probed.Content.PathValues)
	gone := probed.Origin == messages.OriginVacated || probed.Origin == messages.OriginMissing
	if c.predatesQuery(in) && probed.Origin == messages.OriginUnknown {
		gone, c.sameInode = true, true
	}
	showsMove := gone && c.showsMove(in) && (samePathValues || c.isSameFile(in))
	move = Decision{Action: Move, Origin: c, Reprocess: !samePathValues}
	switch c.Relation {
	case messages.Rewritten:
		if showsMove && c.Version.Content.Packed && !c.sameInode {
			c.Relation = unverified
			break
		}
		if showsMove && c.sibling && probed.Origin == messages.OriginMissing && !c.Version.Dropped && len(c.Version.Members)+len(probed.Members) == 0 {
			s.rewrittenSibling = c
		}
		if moved = showsMove && c.sameInode && in.Listing.Inode >= 0; moved || !gone || !c.markSimilar(&s.digest.Content) {
			return move, moved
		}
	case similar:
		if !gone {
			return move, false
		}
	case shorter:
		// The table has lines that were written between a rotation's copy and its truncation.
		// A file that has all of the content takes precedence, so this one waits.
		hasAnchor := messages.CountAnchors(c.Version.Content.Size) < 2 || s.digest.GetAnchor(c.Version.Content.Size) != 0
		if move.Wait = true; showsMove && !c.Version.Dropped && filename.IsRotated(in.Path) && hasAnchor {
			return move, true
		}
		if !showsMove && !c.relateShorter(in, probed.Origin) {
			return move, false
		}
	default:
		if showsMove {
			return move, true
		}
	}
	if samePathValues && c.Version.Counts.Read > 0 {
		s.duplicate = cmp.Or(s.duplicate, c)
	}
	return move, false
}

// relateShorter reports whether a shorter file may be a copy of c, given what c.Path has now.
// c.Relation becomes similar if c's content could not be read to confirm that.
func (c *Candidate) relateShorter(in *Input, origin messages.OriginState) bool {
	switch {
	case origin == messages.OriginPresent:
		return true
	case origin == messages.OriginUnrelated || in.Record.IsIngested() && !in.isNextDelivery():
		return false
	}
	c.Relation = similar
	return true
}

// predatesQuery reports whether c is the record of in's URL from before queries were part of a location.
func (c *Candidate) predatesQuery(in *Input) bool {
	root, rest, hasQuery := strings.Cut(in.Path, "?")
	_, name, _ := strings.Cut(rest, "/")
	return hasQuery && c.Version.Content.Head == 0 && c.Path == root+"/"+name
}

// selectNext sets s.Next to the first candidate that needs a probe, and reports whether there is one.
func (s *Search) selectNext(in *Input, candidates []*Candidate) bool {
	s.Next = nil
	for _, c := range candidates {
		mayHaveMoved := c.showsMove(in)
		switch {
		case slices.ContainsFunc(s.checked, func(checked *Candidate) bool { return checked.Version.ID == c.Version.ID && checked.edited == c.edited }):
		case !mayHaveMoved && c.Relation != "" && !c.dependsOnOrigin():
			s.duplicate = cmp.Or(s.duplicate, c)
		case !mayHaveMoved && (s.duplicate != nil || in.getOnDuplicate() == config.Append):
		case len(s.checked) < maxProbes:
			s.Next = c
			return true
		case c.Relation == messages.Same:
			s.duplicate = cmp.Or(s.duplicate, c)
		}
	}
	return false
}
