// Command parser reads the files of tasks and publishes their rows.
package main

import (
	"os"

	"github.com/millrace-io/millrace/internal/cli"
	"github.com/millrace-io/millrace/internal/clock"
)

func main() { os.Exit(cli.Main("parser", clock.Clock{})) }
