package policy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// getKnownDuplicate returns what the listed version has been found to repeat, or nil.
func (in *Input) getKnownDuplicate() *ledger.Duplicate {
	if duplicate := in.Record.Details().Duplicate; duplicate != nil && in.isSameVersion() {
		return duplicate
	}
	return nil
}

// getOnDuplicate returns the policy for the file if it is a duplicate.
func (in *Input) getOnDuplicate() string {
	command, known := in.GetCommand(), in.getKnownDuplicate()
	switch {
	case known == nil:
	case command != nil && command.OnDuplicate != "":
		return command.OnDuplicate
	case command != nil && command.Named && command.OnChange == config.Ignore:
		return config.Skip
	case command != nil && command.Named && command.OnChange != config.Hold:
		return config.Append
	case known.Dismissed:
		return config.Skip
	}
	return cmp.Or(in.Settings.OnDuplicate, config.Hold)
}

var duplicateReasons = map[messages.Comparison]string{
	messages.Same:     "it has the same content as %s",
	messages.Appended: "it starts with the content of %s, and has more",
	shorter:           "it is a shorter copy of %s",
	similar:           "it may be an edited or shorter copy of %s, which has the same first row and can no longer be compared",
	contained:         "the table has all of its content, from files such as %s",
	overlapping:       "some of its members repeat ingested files, such as %s",
	unverified:        "it may be a compressed or rotated copy of %s, which the table's record of that file is too old to show",
}

func (s *Search) decideDuplicate(in *Input) (decision Decision, isDuplicate bool) {
	// What the file repeats may have grown or been replaced since. That does not make it new.
	// If deleted files lose their rows, however, a copy stays out only while the table has its rows.
	known, lacksRows := in.getKnownDuplicate(), false
	var duplicate *ledger.Duplicate
	if !in.Settings.DeleteMissing {
		duplicate = known
	}
	if c := s.duplicate; c != nil {
		lacksRows = c.Version.Dropped
		duplicate = &ledger.Duplicate{Path: c.Path, Hash: c.Version.Content.Hash, Relation: c.Relation}
		decision.Recheck = c.showsMove(in) || in.Settings.Rebuild                      // Deleting the original would complete a move.
		decision.Wait = known == nil && c.showsMove(in) && filename.IsRotated(in.Path) // So would its truncation, which may be imminent.
	}
	if in.Settings.DeleteMissing || lacksRows {
		decision.Recheck, decision.Wait = true, decision.Wait || !in.Settings.Rebuild
	}
	onDuplicate, command := in.getOnDuplicate(), in.GetCommand()
	if duplicate == nil || onDuplicate == config.Append {
		return Decision{}, false
	}
	decision.Action, decision.State, decision.Duplicate = Update, ledger.Skipped, new(*duplicate)
	decision.Duplicate.Dismissed = onDuplicate == config.Skip && known != nil && (known.Dismissed || command != nil && (command.Named || command.OnDuplicate != ""))
	decision.Reason = fmt.Sprintf(duplicateReasons[duplicate.Relation], duplicate.Path)
	if duplicate.Path == in.Path {
		decision.Reason = fmt.Sprintf(duplicateReasons[duplicate.Relation], "an earlier delivery under its name")
	}
	if lacksRows {
		decision.Reason = "it repeats some of " + duplicate.Path + ", which is no longer in the table, and from which rows were deleted"
	}
	mayHaveNewRows := lacksRows || slices.Contains([]messages.Comparison{messages.Appended, overlapping, unverified, similar}, duplicate.Relation)
	if onDuplicate == config.Skip && (decision.Duplicate.Dismissed || !mayHaveNewRows) {
		return decision, true
	}
	add := in.FormatRetry()
	if in.Record.IsIngested() && in.Settings.OnChange != config.Replace {
		add = in.FormatRetry("--on-change", config.Append)
	}
	decision.State = ledger.Held
	decision.Reason += fmt.Sprintf("; if it was sent again: %s; to add all its rows: %s", in.FormatRetry("--on-duplicate", config.Skip), add)
	if !mayHaveNewRows {
		decision.Reason += "; --on-duplicate decides for all such files"
	}
	return decision, true
}
