package monitor

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

func generateFiles(count int) []*ledger.File {
	random := rand.New(rand.NewPCG(1, 2))
	files := make([]*ledger.File, count)
	for i := range files {
		files[i] = &ledger.File{Path: fmt.Sprintf("/data/drop/2024/Vendor-%d/trips-%07d.csv", i%7, i), Commit: random.Int64N(50)}
		if i%1000 == 0 {
			files[i].State, files[i].Detail = ledger.Failed, &ledger.Detail{Reason: "a quote never closes"}
		}
	}
	return files
}

func TestSearchFiles_MatchesPrefixOfFullSort(t *testing.T) {
	files := generateFiles(5000)
	expected := slices.SortedFunc(slices.Values(files), compareUnresolvedFirst)
	if expected[4].State != ledger.Failed || expected[5].State != ledger.Done || expected[5].Commit != 49 {
		t.Fatalf("the order begins with %+v and %+v", expected[4], expected[5])
	}
	for _, query := range []pageQuery{{}, {Expanded: true}} {
		if found, _ := searchFiles(files, query); !slices.Equal(found.getSorted(), expected[:query.getListLimit()]) || found.totalCount != len(files) {
			t.Errorf("the result of query %+v differs from the prefix of a full sort", query)
		}
	}
	for expected, query := range map[int]pageQuery{714: {SearchText: "VENDOR-3/"}, 5: {SearchText: "quote"}, 4995: {State: "done"}, 0: {SearchText: "quote", State: "done"}} {
		if found, _ := searchFiles(files, query); found.totalCount != expected {
			t.Errorf("%+v matches %d files, expected %d", query, found.totalCount, expected)
		}
	}
}

func BenchmarkPage_MillionFiles(b *testing.B) {
	store, err := storageregistry.OpenStore(config.Output{Path: b.TempDir()})
	if err != nil {
		b.Fatal(err)
	}
	tableFormat, err := table.NewFormat(ledger.Settings{Content: ledger.ContentSettings{Format: "csv"}})
	if err != nil {
		b.Fatal(err)
	}
	state := &ledger.State{}
	state.Apply(&ledger.Entry{Kind: ledger.Rebuild, Files: generateFiles(1_000_000)})
	process := &fakeProcess{metrics: Metrics{Writer: &Writer{}}, snapshot: &table.Snapshot{Store: store, State: state, Format: tableFormat}}
	for _, query := range []string{"q=", "q=vendor-3"} {
		b.Run(query, func(b *testing.B) {
			for b.Loop() {
				if actual := serveRequest(Options{Process: process}, true, http.MethodGet, "http://localhost/?"+query); actual.Code != http.StatusOK {
					b.Fatal(actual.Body)
				}
			}
		})
	}
}
