package pipeline_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace-io/millrace/pkg/pipeline"
)

// newTempPipeline returns a pipeline in a temporary directory, and a function that adds source files.
func newTempPipeline() (cfg pipeline.Config, writeFile func(name, content string), remove func()) {
	root, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	cfg = pipeline.Config{Sources: []pipeline.Source{{Path: root}}, Output: pipeline.Output{Path: filepath.Join(root, "table")}}
	return cfg, func(name, content string) {
		if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o666); err != nil {
			log.Fatal(err)
		}
	}, func() { _ = os.RemoveAll(root) }
}

func ExampleRun() {
	cfg, writeFile, remove := newTempPipeline()
	defer remove()
	writeFile("monday.csv", "id,tip\n007,1.5\n008,0\n")
	cfg.Where = "tip > 0"

	summary, err := pipeline.Run(context.Background(), cfg, pipeline.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(summary.Rows.Written, "written,", summary.Rows.Filtered, "filtered out")
	// Output: 1 written, 1 filtered out
}

func ExampleTransform() {
	cfg, writeFile, remove := newTempPipeline()
	defer remove()
	writeFile("posts.csv", "id,tags\n1,go nats\n2,\n")

	oneRowPerTag := &pipeline.Transform{
		Version: "1",
		Columns: []pipeline.Column{{Name: "id", Type: "int"}, {Name: "tag"}},
		Apply: func(in *pipeline.Batch, out *pipeline.Builder) error {
			for row := range in.Rows() {
				for tag := range strings.FieldsSeq(row.Text("tags")) {
					out.Copy(row).Set("tag", tag)
				}
			}
			return nil
		},
	}
	ctx := context.Background()
	if _, err := pipeline.Run(ctx, cfg, pipeline.Options{Transform: oneRowPerTag}); err != nil {
		fmt.Println(err)
		return
	}

	table, err := pipeline.Open(ctx, cfg.Output)
	if err != nil {
		fmt.Println(err)
		return
	}
	for row, err := range table.Rows(ctx) {
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Println(row.Int("id"), row.Text("tag"))
	}
	// Output:
	// 1 go
	// 1 nats
}

func ExampleTable_RowsSince() {
	cfg, writeFile, remove := newTempPipeline()
	defer remove()
	ctx := context.Background()

	var seen int64 // A downstream job keeps this between its runs.
	for _, day := range []string{"monday", "tuesday"} {
		writeFile(day+".csv", "day\n"+day+"\n")
		if _, err := pipeline.Run(ctx, cfg, pipeline.Options{}); err != nil {
			fmt.Println(err)
			return
		}

		table, err := pipeline.Open(ctx, cfg.Output)
		if err != nil {
			fmt.Println(err)
			return
		}
		for row, err := range table.RowsSince(ctx, seen) {
			if err != nil { // With pipeline.ErrReplaced, start again from all rows.
				fmt.Println(err)
				return
			}
			fmt.Println("new:", row.Text("day"))
		}
		seen = table.Commit()
	}
	// Output:
	// new: monday
	// new: tuesday
}
