// Command millrace turns files that keep arriving into one table.
package main

import (
	"os"

	"github.com/millrace-io/millrace/internal/cli"
	"github.com/millrace-io/millrace/internal/clock"
)

func main() { os.Exit(cli.Main("millrace", clock.Clock{})) }
