// Age appends many commits to a table, faster than ingesting files would:
//
//	age -commits N -files M OUTPUT
//
// Each commit records one of M files, which have no rows.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/lease"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

func main() {
	commitCount := flag.Int("commits", 1000, "commits to add")
	fileCount := flag.Int("files", 1000, "distinct files that the commits record")
	flag.Parse()
	if err := appendCommits(context.Background(), flag.Arg(0), *commitCount, *fileCount); err != nil {
		log.Fatal(err)
	}
}

func appendCommits(ctx context.Context, path string, commitCount, fileCount int) error {
	store, err := registry.OpenStore(config.Output{Path: path})
	if err != nil {
		return err
	}
	output, err := table.Acquire(ctx, store, table.AcquireOptions{
		Accept: func(state *ledger.State) (ledger.Settings, error) { return state.Settings, nil },
		OnBusy: func(lease.Holder) error { return fmt.Errorf("%s is being written", path) },
	})
	if err != nil {
		return err
	}
	defer output.Close()
	for i := range commitCount {
		file := &ledger.File{Path: fmt.Sprintf("/missing/file-%07d.csv", i%fileCount), ID: int64(1_000_000 + i%fileCount)}
		if _, err := output.Commit(ctx, &table.Change{Kind: ledger.Ingest, Files: []*ledger.File{file}}); err != nil {
			return err
		}
	}
	return nil
}
