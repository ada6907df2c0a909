package writer

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/millrace-io/millrace/internal/contenthash"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/writer/commit"
	"github.com/millrace-io/millrace/internal/writer/pending"
	"github.com/millrace-io/millrace/pkg/messages"
)

func (w *Writer) handleOfferFiles(ctx context.Context, request *messages.OfferFilesRequest) (*messages.OfferFilesResponse, error) {
	response := &messages.OfferFilesResponse{}
	if request.CheckMove {
		return response, w.checkForMove(ctx, request, response)
	}
	return response, w.doInSession(request.Session, func(s *session) error {
		if s.files.GetLoad().OpenFiles >= maxOpenFiles {
			return errBacklogFull
		}
		response.Workers = w.parsers.countWorkers()
		response.PlanVersion = s.plan.Version
		settings := w.options.Desired.NewSettings(w.options.Table.Store.Location(), request.ReadFingerprint, s.isRebuilding())
		settings.LocateOnly = s.locating
		now := time.Now()
		w.View(func(snapshot *table.Snapshot) {
			state := snapshot.State
			settings.PreserveRows = s.isRebuilding() && len(s.rebuild.triggers) > 0 && state.HasMixedFilters(&w.options.Desired.Settings)
			finder := &policy.Finder{Index: w.committer.index, Roots: w.getSearchRoots(), GetRecord: func(path string) *ledger.File { return state.Files[path] }}
			in := &policy.Input{}
			for i := range max(len(request.Files), min(len(request.Paths), len(request.StatHashes)/8)) {
				if *in = (policy.Input{Settings: settings}); !readOffer(in, request, i, state) {
					response.Unknown = append(response.Unknown, i)
					continue
				}
				in.Command = w.collectors.getCommand(in.Path)
				switch file, confirm := w.handleOffer(in, finder, now); {
				case confirm:
					response.Confirm = append(response.Confirm, i)
				case file != nil:
					response.Files = slices.Grow(response.Files, max(len(request.Files)-i, 1))
					response.Files = append(response.Files, messages.GrantedFile{Index: i, IngestOptions: file.Options})
				}
			}
		})
		return nil
	})
}

// readOffer sets in's Path, Record and Listing from request's file at index. It
// returns false for a hash that is not that of the record's Stat.
func readOffer(in *policy.Input, request *messages.OfferFilesRequest, index int, state *ledger.State) bool {
	if index < len(request.Files) {
		in.Listing = request.Files[index]
		in.Path = request.Root + "/" + in.Listing.Path
		in.Record = state.Files[in.Path]
		return true
	}
	var buffer [256]byte // It saves an allocation for each of millions of files.
	name := request.Paths[index]
	record := state.Files[string(append(append(append(buffer[:0], request.Root...), '/'), name...))]
	if record == nil || contenthash.SumStat(&record.Stat) != binary.LittleEndian.Uint64(request.StatHashes[8*index:]) {
		return false
	}
	in.Path, in.Record, in.Listing = record.Path, record, messages.OfferedFile{Path: name, Stat: record.Stat}
	return true
}

// handleOffer returns the file, with a token, if it needs a parser. confirm is true if
// it must first be seen to have settled.
func (w *Writer) handleOffer(in *policy.Input, finder *policy.Finder, now time.Time) (granted *pending.File, confirm bool) {
	s := w.session
	delete(s.unlisted, in.Path)
	retry := s.queue.GetRetryState(in.Path)
	in.Omitted = retry.Omitted
	switch writing := &in.Listing.Writing; {
	case *writing == messages.Changing && in.Command != nil:
		return nil, false // The request is sent again, and then reported as abandoned.
	case *writing == messages.Unconfirmed:
		if *writing = ""; retry.Search == nil && in.Listing.SkipReason == "" && !in.IsStatUnchanged() {
			return nil, true
		}
	case *writing == "" && retry.Growing:
		*writing = messages.Growing
	}
	s.queue.Remove(in.Path)
	if s.rebuild != nil {
		delete(s.rebuild.unreadable, in.Path)
	}
	if file := s.files.Get(in.Path); file != nil {
		file.Outdated = file.Outdated || file.Input.Listing.Stat != in.Listing.Stat || file.Input.Listing.Writing != in.Listing.Writing
		return nil, false
	}
	decision := policy.Decide(in)
	switch {
	case s.queue.IsDeferred(in.Path):
	case decision.Action == policy.Keep:
		outcome := commit.Outcome{Path: in.Path, Missing: decision.Missing}
		if !in.Listing.Missing {
			outcome.Record = in.Record
		}
		w.addOutcome(&outcome)
		w.scheduleCleanup(outcome.Record)
	case s.cleanups.Block(in.Path, now):
	case decision.Action == policy.Ingest || decision.Action == policy.Compare:
		return w.grant(&pending.File{Input: *in, Retry: retry}, finder, now), false
	default:
		s.files.AddReady(&pending.File{Input: *in, Retry: retry}, now)
	}
	return nil, false
}

func (w *Writer) grant(file *pending.File, finder *policy.Finder, now time.Time) *pending.File {
	retry, options := &file.Retry, &file.Options
	if retry.Attempts == 0 && retry.Search == nil {
		w.Counters.GrantedBytes.Add(file.Size())
	}
	retry.Search, *options = policy.PlanAttempt(&file.Input, retry.Search, finder)
	if file.Input.Listing.Writing == messages.Growing {
		options.Growing, options.Inode = true, file.Input.Listing.Inode
	}
	// A range does not know its line numbers, which lineage needs.
	options.NoSplit = options.NoSplit || options.Growing || retry.NoSplit || w.options.Desired.Settings.Content.Lineage
	options.Isolated, options.AllRejects = retry.Isolated, retry.AllRejects
	if retry.NoSplit && options.Prior != nil {
		options.Prior.Resume, options.Prior.Tail = 0, 0
	}
	w.session.files.Issue(file, now)
	return file
}

// getSearchRoots returns policy.Finder.Roots. With --source-is new, the files of other sources do not count.
func (w *Writer) getSearchRoots() []string {
	if w.options.Desired.SourceIs == policy.SourceNew {
		return w.sources.roots
	}
	return nil
}

// addOutcome reports outcome. While files are only being located, the others get theirs later.
func (w *Writer) addOutcome(outcome *commit.Outcome) {
	if !w.session.locating {
		w.collectors.addFile(outcome)
	} else if outcome.Moved {
		w.collectors[0].addFile(outcome)
	}
}

// requestUnlisted asks for a stat of a file that the last listing omitted.
func (w *Writer) requestUnlisted(path string) {
	s := w.session
	omitted := policy.IsOmissionReliable(path, w.sources.roots, s.unreliableRoots) && len(s.listingErrors) == 0
	s.queue.Add(pending.Request{Path: path, Reason: pending.Unlisted, Retry: pending.RetryState{Omitted: omitted}})
}
