package source

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// resolveURLs resolves paths on a server that has every file.
func resolveURLs(t *testing.T, paths ...string) (serverURL string, sources *ResolvedSources, errs []error) {
	server := storagetest.StartServer(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	var settings []config.Source
	for _, path := range paths {
		settings = append(settings, config.Source{Path: server.URL + path})
	}
	set, err := Open(settings, t.TempDir())
	storagetest.RequireNoError(t, err)
	sources, errs = set.Resolve(t.Context())
	return server.URL, sources, errs
}

func TestResolve_RefusesOnlyQueriesWithOneIdentity(t *testing.T) {
	for queries, isRefused := range map[[2]string]bool{
		{"year=2024", "year=2025"}: false, {"", "year=2025"}: false, {"a=1&key=SECRET", "key=SECRET&a=1"}: false,
		{"a=1&key=SECRET1", "a=1&key=SECRET2"}: true, {"", "token=SECRET"}: true,
	} {
		_, _, errs := resolveURLs(t, "/a.csv?"+queries[0], "/a.csv?"+queries[1])
		if (len(errs) > 0) != isRefused || strings.Contains(fmt.Sprint(errs), "SECRET") {
			t.Errorf("%q: errors are %v, expected a refusal: %v", queries, errs, isRefused)
		}
	}
}

func TestFindFilesByPath_DistinguishesQueries(t *testing.T) {
	serverURL, sources, errs := resolveURLs(t, "/in/a.csv", "/in/a.csv?year=2024", "/in/?year=2025&x=1")
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	locations := []string{sources.All[0].Location("a.csv"), sources.All[1].Location("a.csv"), sources.All[2].Location("sub/b c.csv")}
	state := &ledger.State{Files: map[string]*ledger.File{}}
	for _, location := range locations {
		state.Files[location] = &ledger.File{Path: location}
	}
	for address, expected := range map[string][]string{
		serverURL + "/in/a.csv?token=1":               locations[:1],
		serverURL + "/in/a.csv?year=2024&token=1#top": locations[1:2],
		serverURL + "/in/sub/b%20c.csv?x=1&year=2025": locations[2:],
		serverURL + "/in/sub/?x=1&year=2025":          locations[2:],
		serverURL + "/in/?x=1&year=2025":              locations[2:],
		serverURL + "/in/a.csv?year=2023":             nil,
		locations[1]:                                  locations[1:2],
		sources.All[2].Root:                           locations[2:],
		sources.All[1].Location("missing.csv"):        nil,
	} {
		var actual []string
		for _, file := range FindFilesByPath(state, address) {
			actual = append(actual, file.Path)
		}
		if !slices.Equal(actual, expected) {
			t.Errorf("%s: actual %q, expected %q", address, actual, expected)
		}
	}
	if actual := RedactURL(locations[1] + "?token=SECRET"); actual != locations[1] {
		t.Errorf("RedactURL returned %q, expected %q", actual, locations[1])
	}
}
