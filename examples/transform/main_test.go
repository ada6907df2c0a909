//go:build long

package main

import (
	"context"
	"strings"
	"testing"
	"time"
)

func TestRun_IngestsEachOrderOnce(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	output := t.TempDir()
	for range 2 {
		var printed strings.Builder
		if err := run(ctx, "north", "south", output, &printed); err != nil {
			t.Fatal(err)
		}
		if expected := "0001 books 15\n0003 unknown 5\n0104 unknown 60\n"; printed.String() != expected {
			t.Fatalf("output is %q, expected %q", printed.String(), expected)
		}
	}
}
