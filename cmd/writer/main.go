// Command writer commits published rows to the table.
package main

import (
	"os"

	"github.com/millrace-io/millrace/internal/cli"
	"github.com/millrace-io/millrace/internal/clock"
)

func main() { os.Exit(cli.Main("writer", clock.Clock{})) }
