// Transform ingests a directory through the Go API, with or without an identity transform.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/millrace-io/millrace/pkg/pipeline"
)

func main() {
	source := flag.String("source", "", "the source directory")
	output := flag.String("o", "", "the output directory")
	copyAll := flag.Bool("copy", false, "pass every batch through a transform")
	flag.Parse()

	var options pipeline.Options
	if *copyAll {
		options.Transform = &pipeline.Transform{Version: "1", Apply: func(_ *pipeline.Batch, out *pipeline.Builder) error {
			out.CopyAll()
			return nil
		}}
	}
	cfg := pipeline.Config{Sources: []pipeline.Source{{Path: *source}}, Output: pipeline.Output{Path: *output}}
	if _, err := pipeline.Run(context.Background(), cfg, options); err != nil {
		log.Fatal(err)
	}
}
