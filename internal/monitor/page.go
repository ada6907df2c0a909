package monitor

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/millrace-io/millrace/internal/inspect"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

const (
	// A list shows defaultListLimit entries, or expandedListLimit with the "more" parameter.
	defaultListLimit  = 10
	expandedListLimit = 500

	rejectsTimeout = 10 * time.Second
)

//go:embed assets
var assets embed.FS

// pageQuery holds the status page's query parameters.
type pageQuery struct {
	SearchText, State     string
	Expanded, AutoRefresh bool
	values                url.Values
}

func parsePageQuery(query url.Values) pageQuery {
	return pageQuery{SearchText: strings.TrimSpace(query.Get("q")), State: query.Get("state"), Expanded: query.Has("more"), AutoRefresh: query.Has("live"), values: query}
}

func (r pageQuery) getListLimit() int {
	if r.Expanded {
		return expandedListLimit
	}
	return defaultListLimit
}

// LinkWith returns a link to the same page with parameter key set to value, or removed if
// value is empty.
func (r pageQuery) LinkWith(key, value string) string {
	query := maps.Clone(r.values)
	query.Set(key, value)
	if value == "" {
		query.Del(key)
	}
	return "?" + query.Encode()
}

// pageView is the data that the page template renders.
type pageView struct {
	Options
	Metrics
	Query          pageQuery
	Now            time.Time
	Standby        bool
	ReadinessError error
	Charts         []chart
	// Table is nil unless this process writes it.
	Table *tableView
}

type tableView struct {
	*inspect.Totals
	Commits     []ledger.CommitSummary // newest first
	States      []stateCount
	ListedFiles []inspect.File
	MatchCount  int

	Rejects      []inspect.Reject
	MoreRejects  bool
	RejectsError error
}

type stateCount struct {
	State string
	Count int
}

// ShortenPath strips the source's root from path, if the table has only one source.
func (t *tableView) ShortenPath(path string) string {
	if len(t.Sources) == 1 {
		return strings.TrimPrefix(path, t.Sources[0]+"/")
	}
	return path
}

// RejectsCommand returns the command line that prints every rejected row.
func (t *tableView) RejectsCommand() string { return shell.Command("millrace", "rejects", t.Output) }

// pageHandler serves the status page.
type pageHandler struct {
	Options
	history  *history
	template *template.Template
	// buildMutex serializes buildView, which bounds the CPU and memory taken from the
	// pipeline.
	buildMutex sync.Mutex
}

func newPageHandler(options Options, samples *history) *pageHandler {
	return &pageHandler{Options: options, history: samples, template: template.Must(template.New("page.html").Funcs(newTemplateFuncs()).ParseFS(assets, "assets/*.html"))}
}

func (p *pageHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var html bytes.Buffer
	if err := p.template.Execute(&html, p.buildView(r.Context(), parsePageQuery(r.URL.Query()))); err != nil {
		writeTextResponse(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w) // The client may have disconnected.
}

func (p *pageHandler) buildView(ctx context.Context, query pageQuery) *pageView {
	p.buildMutex.Lock()
	defer p.buildMutex.Unlock()
	v := &pageView{Options: p.Options, Metrics: p.Process.ReadMetrics(), Query: query, Now: time.Now(), ReadinessError: p.Process.Ready()}
	if errors.Is(v.ReadinessError, ErrStandby) {
		v.Standby = true
		v.ReadinessError = nil
	}
	rates, backlogs, span := p.history.getSeries(chartPoints)
	if v.Writer != nil || v.Parser != nil {
		v.Charts = append(v.Charts, newChart("Throughput", "rows/s", rates, span))
	}
	if v.Writer != nil && ctx.Err() == nil {
		v.Charts = append(v.Charts, newChart("Backlog", "files", backlogs, span))
		v.Table = buildTableView(ctx, p.Process, query)
	}
	return v
}

func buildTableView(ctx context.Context, process Process, query pageQuery) (t *tableView) {
	var files []*ledger.File
	var store storage.Store
	// This callback blocks commits, so it only copies pointers. A ledger.File is immutable.
	process.ViewTable(func(snapshot *table.Snapshot) {
		state := snapshot.State
		t = &tableView{Totals: inspect.GetStatus(snapshot), Commits: slices.Clone(state.Recent[max(len(state.Recent)-defaultListLimit, 0):])}
		for _, fileState := range fileStates {
			t.States = append(t.States, stateCount{fileState.String(), state.Totals.Files[fileState]})
		}
		files = slices.AppendSeq(make([]*ledger.File, 0, len(state.Files)), maps.Values(state.Files))
		store = snapshot.Store
	})
	if t == nil {
		return nil
	}
	slices.Reverse(t.Commits)
	found, withRejects := searchFiles(files, query)
	emptySnapshot := &table.Snapshot{State: &ledger.State{}} // The page does not list parts.
	t.ListedFiles = inspect.DescribeFiles(emptySnapshot, found.getSorted())
	t.MatchCount = found.totalCount
	t.readRejects(ctx, store, withRejects)
	return t
}

var errLimitReached = errors.New("row limit reached")

func (t *tableView) readRejects(ctx context.Context, store storage.Store, files *topFiles) {
	ctx, cancel := context.WithTimeout(ctx, rejectsTimeout)
	defer cancel()
	err := inspect.ReadRejects(ctx, store, files.getSorted(), func(row inspect.Reject) error {
		if len(t.Rejects) == files.limit {
			return errLimitReached
		}
		row.Raw, row.Reason = sanitizeText(row.FormatText()), sanitizeText(row.Reason)
		t.Rejects = append(t.Rejects, row)
		return nil
	})
	t.MoreRejects = errors.Is(err, errLimitReached) || files.totalCount > files.limit
	if !errors.Is(err, errLimitReached) {
		t.RejectsError = err
	}
}
