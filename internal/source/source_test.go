package source

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/pkg/messages"
)

func TestPattern_MatchesAndCaptures(t *testing.T) {
	for _, test := range []struct{ glob, path, expected string }{
		{"*.csv", "a.csv", "[]"},
		{"*.csv", "A.CSV", "[]"},
		{"*.csv.gz", "a.Csv.GZ", "[]"},
		{"*.csv", "sub/a.csv", "no"},
		{"a*.csv", "A1.csv", "no"},
		{"./**/*.{csv,tsv}", "x/y/a.tsv", "[]"},
		{"{day}/*.csv", "2024-01-02/a.csv", "[{day 2024-01-02}]"},
		{"{day}/*.csv", "a.csv", "no"},
		{"year={year}/**/{shop}_[0-9].{csv,tsv}", "year=2024/a/b/north_east_1.tsv", "[{year 2024} {shop north_east}]"},
		{"{도시}/(a+).csv", "서울/(a+).csv", "[{도시 서울}]"},
	} {
		pattern, err := ParsePattern(test.glob, false)
		if err != nil {
			t.Fatal(err)
		}
		actual := "no"
		if pattern.Matches(test.path) {
			actual = strings.ReplaceAll(fmt.Sprint(pattern.extractConstants(test.path)), " false false", "")
		}
		if actual != test.expected {
			t.Errorf("%s on %s: actual %s, expected %s", test.glob, test.path, actual, test.expected)
		}
	}
	if _, err := ParsePattern("[a", false); err == nil {
		t.Error("ParsePattern accepted an invalid glob")
	}
}

func resolveTestSource(t *testing.T, selection config.Selection, names ...string) *ResolvedSources {
	t.Helper()
	root := t.TempDir()
	for _, name := range names {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	set, err := Open([]config.Source{{Name: "drop", Path: root, Selection: selection}}, "/elsewhere")
	if err != nil {
		t.Fatal(err)
	}
	sources, errs := set.Resolve(t.Context())
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return sources
}

func TestFind_RejectsPathsOutsideSelection(t *testing.T) {
	sources := resolveTestSource(t, config.Selection{Exclude: []string{"private"}})
	if sources.Find(&messages.FileStatus{Source: "drop", Path: "sub/a.csv"}) == nil {
		t.Error("Find rejected a path of the source")
	}
	for _, path := range []string{"", ".", "../a.csv", "sub/../../a.csv", "/a.csv", "sub//a.csv", ".hidden/a.csv", "x/private/a.csv"} {
		if sources.Find(&messages.FileStatus{Source: "drop", Path: path}) != nil {
			t.Errorf("Find accepted %q", path)
		}
	}
	if sources.Find(&messages.FileStatus{Source: "other", Path: "a.csv"}) != nil {
		t.Error("Find accepted another source's file")
	}
}

func TestList_MarkerAppliesToSubdirectories(t *testing.T) {
	sources := resolveTestSource(t, config.Selection{Marker: "_SUCCESS"}, "done/_SUCCESS", "done/a.csv", "done/deep/b.csv", "busy/c.csv", "d.csv")
	var listed []string
	err := sources.NewListing(registry.Inputs()).List(t.Context(), sources.All[0], func(object storage.Object) error {
		listed = append(listed, object.Path)
		return nil
	})
	if slices.Sort(listed); err != nil || !slices.Equal(listed, []string{"done/a.csv", "done/deep/b.csv"}) {
		t.Fatal(listed, err)
	}
}
