package cli

import (
	"cmp"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

// logFlags holds the values of --log-format and --log-level.
type logFlags struct{ format, level string }

func addLogFlags(command *cobra.Command) *logFlags {
	flags := &logFlags{}
	addChoiceFlag(command, &flags.format, "log-format", "the log format (default: text)", "text", "json")
	addChoiceFlag(command, &flags.level, "log-level", "the minimum log level (default: info in a long-running process, else warn)",
		"debug", "info", "warn", "error")
	return flags
}

// newLogger returns a logger that writes to w, which is standard error or wraps it.
func (inv *invocation) newLogger(flags *logFlags, w io.Writer, longRunning bool) *slog.Logger {
	var level slog.Level
	defaultLevel := "warn"
	if longRunning {
		defaultLevel = "info"
	}
	_ = level.UnmarshalText([]byte(cmp.Or(flags.level, defaultLevel))) // Every choice of --log-level is a valid level.
	options := &slog.HandlerOptions{Level: level}
	if flags.format != "json" {
		return slog.New(slog.NewTextHandler(w, options))
	}
	inv.errorLogger = slog.New(slog.NewJSONHandler(inv.stderr, nil))
	return slog.New(slog.NewJSONHandler(w, options))
}
