package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// choiceValue is a flag value that must be one of choices.
type choiceValue struct {
	target  *string
	choices []string
}

func addChoiceFlag(command *cobra.Command, target *string, name, help string, choices ...string) {
	command.Flags().Var(choiceValue{target, choices}, name, help)
	registerChoices(command, name, choices)
}

// registerChoices adds a flag's choices to its help text and to shell completion.
func registerChoices(command *cobra.Command, name string, choices []string) {
	if len(choices) == 0 {
		return
	}
	flag := command.Flags().Lookup(name)
	flag.Usage = strings.Join(choices, ", ") + ": " + flag.Usage
	// It fails only for an unknown flag.
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func (c choiceValue) Set(text string) error {
	if !slices.Contains(c.choices, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.choices, ", "))
	}
	*c.target = text
	return nil
}

func (c choiceValue) Type() string   { return "text" }
func (c choiceValue) String() string { return "" }

// timeValue is a flag value that holds a timestamp.
type timeValue struct{ target *time.Time }

const timeFormatsHelp = "a time such as 2024-05-01T09:00:00Z, a local date such as 2024-05-01, or an age such as 24h or 7d"

func addTimeFlag(command *cobra.Command, target *time.Time, name, help string) {
	command.Flags().Var(timeValue{target}, name, help+": "+timeFormatsHelp)
}

func (t timeValue) Set(text string) (err error) {
	*t.target, err = parseTime(text, time.Now())
	return err
}

func (t timeValue) Type() string   { return "time" }
func (t timeValue) String() string { return "" }

// parseTime parses a timestamp, a date, or an age relative to now. A value without a time
// zone is in now's location.
func parseTime(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if timestamp, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return timestamp, nil
		}
	}
	if number, found := strings.CutSuffix(text, "d"); found {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.Add(-time.Duration(days) * 24 * time.Hour), nil
		}
	}
	if age, err := time.ParseDuration(text); err == nil && age > 0 {
		return now.Add(-age), nil
	}
	return time.Time{}, errors.New("use " + timeFormatsHelp)
}
