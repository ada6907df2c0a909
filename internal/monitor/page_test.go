//go:build unix

package monitor_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/net/html"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/test/harness"
)

const (
	markupName = `<script>"a&b' #1+.csv`
	markupRow  = `</code><img src=x onerror=alert(1)>,<b>,&amp;`
)

var wideName = strings.Repeat("W", 200) + ".csv"

// serveEdgeCaseFiles runs a pipeline on files with markup and very long text, and returns
// its status page's URL.
func serveEdgeCaseFiles(t *testing.T) string {
	t.Helper()
	source := t.TempDir()
	validRows := "id,name\n" + strings.Repeat("1,x\n", 30)
	for name, content := range map[string]string{
		markupName:           validRows + markupRow + "\n",
		wideName:             validRows + strings.Repeat("y", 100_000) + "\n",
		"photo\u202egpj.csv": validRows,
		"<h1>open.csv":       "id,name\n1,\"never closed\n",
		"many.csv":           validRows + strings.Repeat("1,2,3\n", 12),
	} {
		harness.WriteFile(t, filepath.Join(source, name), content)
	}
	cfg := config.Config{Sources: []config.Source{{Path: source}}, Output: config.Output{Path: t.TempDir()}}
	cfg.Watch, cfg.OnDuplicate = true, config.Append
	cfg.Settle = new(config.Duration(0))
	cfg.HTTP = harness.FreeAddress(t)
	var running sync.WaitGroup
	running.Go(func() {
		if _, err := app.Run(t.Context(), cfg, app.Options{}); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	page := "http://" + cfg.HTTP + "/"
	harness.WaitUntil(t, func() error {
		metrics, err := fetchBody(t.Context(), page+"metrics")
		for _, expected := range []string{`files{state="done"} 4`, `files{state="failed"} 1`, `rows{outcome="rejected"} 14`, `rows{outcome="written"} 120`, "pending_files 0"} {
			if err == nil && !strings.Contains(metrics, "\nmillrace_"+expected+"\n") {
				return fmt.Errorf("no %s in\n%s", expected, metrics)
			}
		}
		return err
	})
	return page
}

func fetchBody(ctx context.Context, address string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, harness.DefaultTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

// document summarizes a parsed HTML page.
type document struct {
	texts, links []string
	elements     map[string]int
}

func parseHTML(t *testing.T, markup string) document {
	t.Helper()
	root, err := html.Parse(strings.NewReader(markup))
	harness.RequireNoError(t, err)
	d := document{elements: map[string]int{}}
	for node := range root.Descendants() {
		if node.Type == html.TextNode {
			d.texts = append(d.texts, node.Data)
			continue
		}
		d.elements[node.Data]++
		for _, attribute := range node.Attr {
			if attribute.Key == "href" || attribute.Key == "src" {
				d.links = append(d.links, attribute.Val)
			}
		}
	}
	return d
}

func (d document) hasText(text string) bool { return slices.Contains(d.texts, text) }

// assertUserDataEscaped checks that the expanded page renders user data as text, not as
// markup.
func assertUserDataEscaped(t *testing.T, d document) {
	t.Helper()
	for _, expected := range []string{markupName, markupRow, wideName, "<h1>open.csv", "photo\uFFFDgpj.csv", strings.Repeat("y", 1000) + "…", "1 parser", "ingest"} {
		if !d.hasText(expected) {
			t.Errorf("the page lacks the text %.60q", expected)
		}
	}
	for element, expected := range map[string]int{"script": 0, "img": 1, "h1": 1, "code": 14} {
		if d.elements[element] != expected {
			t.Errorf("the page has %d <%s>, expected %d", d.elements[element], element, expected)
		}
	}
	for _, link := range d.links {
		if target, err := url.Parse(link); err != nil || target.Scheme+target.Host != "" {
			t.Errorf("link %q is not relative (parse error: %v)", link, err)
		}
	}
}

func TestPage_ListsSearchesAndEscapes(t *testing.T) {
	page := serveEdgeCaseFiles(t)
	open := func(query string) document {
		markup, err := fetchBody(t.Context(), page+query)
		harness.RequireNoError(t, err)
		return parseHTML(t, markup)
	}
	all := open("?more=1&live=1")
	assertUserDataEscaped(t, all)
	if d := open(""); d.elements["code"] != 10 || !slices.Contains(d.links, "?more=1#rejects") {
		t.Errorf("%d rejected rows are shown at first, with the links %q", d.elements["code"], d.links)
	}
	for _, query := range []string{"?q=NEVER+closes", "?state=failed"} {
		if d := open(query); !d.hasText("<h1>open.csv") || d.hasText("many.csv") || d.elements["code"] > 0 {
			t.Errorf("%s shows %q", query, d.texts)
		}
	}
	link := all.links[slices.IndexFunc(all.links, func(link string) bool { return strings.Contains(link, "script") })]
	if d := open(link); !d.hasText(markupRow) || d.elements["code"] != 1 {
		t.Errorf("%s shows %q", link, d.texts)
	}
	if d := open("?q=" + url.QueryEscape(`"><script>x</script>`)); !d.hasText("No file matches.") || d.elements["script"] > 0 {
		t.Errorf("a search for markup shows %q", d.texts)
	}
}
