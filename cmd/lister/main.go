// Command lister finds new files and publishes them as tasks.
package main

import (
	"os"

	"github.com/millrace-io/millrace/internal/cli"
	"github.com/millrace-io/millrace/internal/clock"
)

func main() { os.Exit(cli.Main("lister", clock.Clock{})) }
