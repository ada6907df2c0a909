package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

var (
	onChangeValues = []string{config.Hold, config.Replace, config.Append, config.Ignore, config.Rebuild}
	comparisons    = []messages.Comparison{messages.Same, messages.Appended, messages.Rewritten}
	recordedStat   = messages.Stat{Size: 10, Modified: 1}
	changedListing = messages.OfferedFile{Size: 20, Modified: 2}

	// commands are what each command passes for a file.
	commands = map[string]*ledger.Reingest{
		"run":                       nil,
		"retry":                     {},
		"retry --glob":              {Reprocess: true},
		"retry PATH":                {Reprocess: true, Named: true},
		"retry --on-change replace": {OnChange: config.Replace},
		"retry --on-change append":  {OnChange: config.Append},
		"retry --on-change ignore":  {OnChange: config.Ignore},
		"replay":                    {Reprocess: true, OnChange: config.Hold},
		"rebuild":                   nil,
		"rebuild --force":           nil,
	}
)

func newInput(command, onChange string, comparison messages.Comparison) *Input {
	return &Input{
		Path: "/in/a.csv", Listing: changedListing, Comparison: comparison, Command: commands[command],
		Record:   &ledger.File{Path: "/in/a.csv", Stat: recordedStat, ID: 1, Counts: messages.Counts{Read: 2, Written: 2}},
		Settings: &Settings{OnChange: onChange, Fingerprint: "now", Rebuild: strings.HasPrefix(command, "rebuild"), Force: command == "rebuild --force"},
	}
}

func describe(decision Decision) string {
	if decision.Action == Update {
		return decision.State.String()
	}
	if decision.Action == Replace {
		return string(decision.Removal)
	}
	return [...]string{Keep: "keep", Compare: "compare", Ingest: "ingest", Extend: "extend", Append: "append", Forget: "forget", StartRebuild: "rebuild"}[decision.Action]
}

// Each line has the result for the same and for appended content, which is
// independent of on_change, and then for rewritten content under each of onChangeValues.
func TestDecide_IngestedFile(t *testing.T) {
	expectations := map[string]string{
		"run":                       "done        extend      | held     replaced append   skipped  rebuild",
		"retry":                     "done        extend      | held     replaced append   skipped  rebuild",
		"retry --glob":              "reprocessed reprocessed | held     replaced append   skipped  rebuild",
		"retry PATH":                "reprocessed reprocessed | replaced replaced held     replaced replaced",
		"retry --on-change replace": "done        extend      | replaced replaced replaced replaced replaced",
		"retry --on-change append":  "done        extend      | append   append   append   append   append",
		"retry --on-change ignore":  "done        extend      | skipped  skipped  skipped  skipped  skipped",
		"replay":                    "reprocessed reprocessed | held     held     held     skipped  held",
		"rebuild":                   "reprocessed reprocessed | held     replaced held     held     replaced",
		"rebuild --force":           "reprocessed reprocessed | forced   replaced forced   forced   replaced",
	}
	for command := range commands {
		cells := strings.Fields(expectations[command])
		for i, onChange := range onChangeValues {
			for j, expected := range []string{cells[0], cells[1], cells[3+i]} {
				if actual := describe(Decide(newInput(command, onChange, comparisons[j]))); actual != expected {
					t.Errorf("%s, on_change %s, %s content: actual %s, expected %s", command, onChange, comparisons[j], actual, expected)
				}
			}
		}
	}
}

func TestDecide_BeforeComparison(t *testing.T) {
	unchanged := messages.OfferedFile{Size: 10, Modified: 1}
	failed := func(id int64, fingerprint string) *ledger.File {
		return &ledger.File{ID: id, State: ledger.Failed, Stat: recordedStat, Detail: &ledger.Detail{Reason: "x", SettingsFingerprint: fingerprint}}
	}
	done := &ledger.File{ID: 1, Stat: recordedStat}
	for name, test := range map[string]struct {
		record   *ledger.File
		listing  messages.OfferedFile
		expected string // for run, retry and rebuild
	}{
		"new":                     {nil, unchanged, "ingest ingest ingest"},
		"unchanged":               {done, unchanged, "keep compare compare"},
		"changed":                 {done, changedListing, "compare compare compare"},
		"no validator":            {&ledger.File{ID: 1}, messages.OfferedFile{}, "compare compare compare"},
		"failed":                  {failed(0, "now"), unchanged, "keep ingest ingest"},
		"failed, other settings":  {failed(0, "earlier"), unchanged, "ingest ingest ingest"},
		"failed transiently":      {failed(1, ""), unchanged, "compare compare compare"},
		"stat error":              {done, messages.OfferedFile{Error: "x"}, "failed failed failed"},
		"skipped":                 {nil, messages.OfferedFile{SkipReason: "x"}, "skipped skipped skipped"},
		"ingested, now skipped":   {done, messages.OfferedFile{SkipReason: "x"}, "keep skipped skipped"},
		"missing, unknown":        {nil, messages.OfferedFile{Missing: true}, "keep keep keep"},
		"missing, done":           {done, messages.OfferedFile{Missing: true}, "keep done keep"},
		"missing, failed":         {failed(1, "now"), messages.OfferedFile{Missing: true}, "done done keep"},
		"missing, never ingested": {failed(0, "now"), messages.OfferedFile{Missing: true}, "forget forget keep"},
	} {
		var actual []string
		for _, command := range []string{"run", "retry", "rebuild"} {
			in := newInput(command, config.Hold, "")
			in.Record, in.Listing = test.record, test.listing
			actual = append(actual, describe(Decide(in)))
		}
		if strings.Join(actual, " ") != test.expected {
			t.Errorf("%s: actual %v, expected %s", name, actual, test.expected)
		}
	}
}

// forEachInput visits every combination of command, on_change, comparison, record and listing.
func forEachInput(visit func(in *Input, command string, stored bool)) {
	listings := []messages.OfferedFile{changedListing, {Size: 10, Modified: 1}, {}, {Missing: true}, {Error: "x"}, {SkipReason: "x"}}
	for command := range commands {
		for _, onChange := range onChangeValues {
			for _, comparison := range comparisons {
				for variant := range len(listings) * 4 * 2 * 2 {
					in := newInput(command, onChange, comparison)
					in.Record.State = ledger.FileState(variant % 4)
					in.Record.Detail = &ledger.Detail{LostRows: int64(variant / 4 % 2)}
					in.Listing = listings[variant/16]
					stored := variant/8%2 == 1
					if stored {
						in.Record.Detail.Reingest, in.Command = in.Command, nil
					}
					visit(in, command, stored)
				}
			}
		}
	}
}

func TestDecide_RemovesRowsOnlyOnRequest(t *testing.T) {
	forEachInput(func(in *Input, command string, stored bool) {
		decision := Decide(in)
		decided := commands[command] != nil && (commands[command].OnChange == config.Replace || commands[command].Named) && (!stored || in.Listing.Stat == recordedStat)
		chosen := in.Settings.OnChange == config.Replace || in.Settings.OnChange == config.Rebuild && in.Settings.Rebuild
		requested := in.Settings.Rebuild || commands[command] != nil && commands[command].Reprocess
		var allowed bool
		switch decision.Removal {
		case "":
			allowed = decision.Action != Replace && decision.Action != Extend && decision.Action != Forget && decision.Action != Ingest
		case Reread:
			allowed = in.Comparison != messages.Rewritten
		case Reprocessed:
			allowed = in.Comparison != messages.Rewritten && requested
		case Replaced:
			allowed = decided || chosen
		case Forced:
			allowed = in.Settings.Force
		}
		if !allowed {
			t.Fatalf("%s (stored: %v) gives %+v for %+v with %+v and %+v", command, stored, decision, in, in.Record, in.Settings)
		}
	})
}

func TestGetIngestOptions_AgreesWithDecide(t *testing.T) {
	forEachInput(func(in *Input, command string, _ bool) {
		comparison := in.Comparison
		if in.Comparison = ""; Decide(in).Action != Compare {
			return
		}
		options := GetIngestOptions(*in)
		in.Comparison = comparison
		if action := Decide(in).Action; options.Prior != nil && slices.Contains(options.Skip, comparison) == action.AddsRows() ||
			comparison == messages.Appended && (options.Prior != nil && options.Prior.Resumable) != (action == Extend) {
			t.Fatalf("%s, %s content: options = %+v, but action = %v", command, comparison, options, action)
		}
	})
}

func TestCheckCommit(t *testing.T) {
	content := func(size int64, hash uint64) messages.Content {
		return messages.Content{Size: size, Hash: messages.Hash{Lo: hash}}
	}
	same, grown, rewritten := content(10, 1), content(20, 2), content(10, 3)
	for _, test := range []struct {
		reason              RemovalReason
		content             messages.Content
		kept, added, filter int64
		valid               bool
	}{
		{"", same, 4, 0, 0, true},
		{"", same, 3, 0, 0, false},
		{"", same, 0, 4, 0, false},
		{Completed, grown, 3, 2, 0, true},
		{Completed, grown, 2, 2, 0, false},
		{Completed, same, 3, 1, 0, false},
		{Reread, grown, 0, 5, 0, true},
		{Reread, grown, 0, 2, 0, false},
		{Reread, grown, 0, 5, 1, false},
		{Reread, rewritten, 0, 4, 0, false},
		{Reprocessed, same, 0, 1, 3, true},
		{Reprocessed, rewritten, 0, 4, 0, false},
		{Replaced, rewritten, 0, 1, 0, true},
		{Replaced, messages.Content{}, 0, 0, 0, false},
		{Forced, messages.Content{}, 0, 0, 0, true},
	} {
		state := &ledger.State{Parts: []*ledger.Part{{Name: "old", RowRanges: []ledger.RowRange{{FileID: 1, Rows: 4, Commit: 1}}}}}
		state.Files = map[string]*ledger.File{"a": {
			Path: "a", ID: 1, Content: same, Counts: messages.Counts{Written: 4}, Detail: &ledger.Detail{PartialRecord: messages.Counts{Written: 1}},
		}}
		entry := &ledger.Entry{
			Commit: 2, RemoveParts: []string{"old"}, Metadata: &ledger.TableMetadata{MixedFilters: true},
			Parts: []*ledger.Part{{RowRanges: []ledger.RowRange{{FileID: 1, Rows: test.kept, Commit: 1}, {FileID: 1, Rows: test.added, Commit: 2}}}},
		}
		if test.content.Size > 0 {
			entry.Files = []*ledger.File{{Path: "a", ID: 1, Content: test.content, Counts: messages.Counts{Written: test.kept + test.added, Filtered: test.filter}}}
		}
		if err := CheckCommit(state, entry, Authorization{Reasons: map[int64]RemovalReason{1: test.reason}}); (err == nil) != test.valid {
			t.Errorf("%+v: err = %v", test, err)
		}
		if err := CheckCommit(state, entry, Authorization{MissingParts: map[string]bool{"old": true}}); err != nil {
			t.Errorf("%+v with the part missing: err = %v", test, err)
		}
		for _, unrequested := range []*ledger.Entry{{RemoveFiles: []string{"a"}}, {Kind: ledger.Rebuild}} {
			if err := CheckCommit(state, unrequested, Authorization{}); !strings.Contains(fmt.Sprint(err), "4 rows of a") {
				t.Errorf("%+v: err = %v", unrequested, err)
			}
		}
	}
}
