// Command transform combines two source directories into one table of UK orders:
//
//	go run ./examples/transform examples/transform/north examples/transform/south orders
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/millrace-io/millrace/pkg/pipeline"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: transform DIRECTORY DIRECTORY OUTPUT")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2], os.Args[3], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

var ukOrders = &pipeline.Transform{
	Version: "1",
	Columns: []pipeline.Column{
		{Name: "order_id"}, {Name: "category"}, {Name: "quantity", Type: "int"},
		{Name: "unit_price", Type: "float"}, {Name: "total", Type: "float"},
	},
	Apply: func(in *pipeline.Batch, out *pipeline.Builder) error {
		for row := range in.Rows() {
			if row.Text("county") != "UK" {
				continue
			}
			order := out.Copy(row).Set("total", row.Float("quantity")*row.Float("unit_price"))
			if !in.Has("category") || row.IsNull("category") {
				order.Set("category", "unknown")
			}
		}
		return nil
	},
}

func run(ctx context.Context, north, south, output string, stdout io.Writer) error {
	cfg := pipeline.Config{
		Sources: []pipeline.Source{{Name: "north", Path: north}, {Name: "south", Path: south}},
		Output:  pipeline.Output{Path: output},
	}
	result, err := pipeline.Run(ctx, cfg, pipeline.Options{Transform: ukOrders})
	if err != nil {
		return err
	}
	for _, problem := range result.Problems {
		fmt.Fprintln(stdout, problem.State, problem.Path, problem.Reason)
	}
	table, err := pipeline.Open(ctx, cfg.Output)
	if err != nil {
		return err
	}
	for row, err := range table.Rows(ctx) {
		if err != nil {
			return err
		}
		fmt.Fprintln(stdout, row.Text("order_id"), row.Text("category"), row.Float("total"))
	}
	return nil
}
