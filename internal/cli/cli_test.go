package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"pgregory.net/rapid"

	"github.com/millrace-io/millrace/internal/app"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/infer"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/shell"
	"github.com/millrace-io/millrace/pkg/messages"
)

func TestCommands_HaveExampleAndDocs(t *testing.T) {
	page, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range (&invocation{stdout: io.Discard}).newRootCommand().Commands() {
		if !strings.Contains(command.Example, command.CommandPath()) {
			t.Errorf("%s has no example", command.Name())
		}
		if !strings.Contains(string(page), command.CommandPath()) {
			t.Errorf("docs/commands.md does not show %s", command.CommandPath())
		}
	}
}

func TestJobRun_ExitCodes(t *testing.T) {
	clean := &result.Summary{Files: result.FileCounts{Done: 1}}
	held := &result.Summary{Files: result.FileCounts{Done: 1, Held: 1}}
	for _, c := range []struct {
		name             string
		summary          *result.Summary
		err              error
		signalled, watch bool
		code             int
	}{
		{name: "clean", summary: clean, code: 0},
		{name: "held", summary: held, code: 3},
		{name: "error with a summary", summary: held, err: errors.New("disk full"), code: 1},
		{name: "wrapped settings error", err: fmt.Errorf("open: %w", config.Errorf("bad")), code: 2},
		{name: "interrupted", summary: clean, signalled: true, code: 1},
		{name: "watch stopped", summary: held, signalled: true, watch: true, code: 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stdout, stderr strings.Builder
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			inv := &invocation{stdout: &stdout, stderr: &stderr}
			command := &cobra.Command{}
			command.SetContext(ctx)
			job := inv.newJob(command)
			inv.json = true
			job.longRunning = c.watch
			err := job.run(func(context.Context, app.Options) (*result.Summary, error) {
				if c.signalled {
					cancel()
				}
				return c.summary, c.err
			})
			if getExitCode(err) != c.code {
				t.Errorf("exit code %d (%v), expected %d", getExitCode(err), err, c.code)
			}
			if c.summary != nil && (!strings.Contains(stdout.String(), fmt.Sprintf(`"exit_code":%d`, c.code)) || !strings.Contains(stderr.String(), "Ingested 1 file")) {
				t.Errorf("the output lacks the exit code or the summary:\n%s%s", &stdout, &stderr)
			}
		})
	}
}

func TestWriteSummary_BoundedAndEscaped(t *testing.T) {
	summary := &result.Summary{Output: "it's", Glob: "it's/*.csv", Files: result.FileCounts{Failed: 1500}, Table: result.TableTotals{Parts: 1}}
	for range 1500 {
		result.AppendNote(&summary.Problems, result.FileNote{Path: "a\x1b[2J\n\xff\u202eé.csv", State: "failed", Reason: "bad\r"})
	}
	var output strings.Builder
	writeSummary(&output, formatIngestHeadline(summary), summary)
	expected := "No file was ingested.\nOther files: 1,500 failed.\n" +
		strings.Repeat(`  failed a\x1b[2J\n\xff\u202eé.csv: bad\r`+"\n", 10) +
		`  and 1,490 more; see them with: millrace status 'it'\''s'` + "\n" +
		"The table has 0 rows and 0 columns in 1 part (0 B).\nRead it as: it's/*.csv\n"
	if output.String() != expected {
		t.Errorf("actual\n%sexpected\n%s", &output, expected)
	}
}

func TestShellCommand_RoundTripsThroughBash(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("bash is not installed")
	}
	words := []string{"plain/é.csv", "", "a b", "it's", `$HOME"\`, "*", "~", "#a", "{a,b}", "a\n'\\\x1b1\xff", "\u202e"}
	commandLine := shell.Command(words...)
	echoed, err := exec.Command(bash, "-c", `printf '%s|' `+commandLine).Output()
	if err != nil || string(echoed) != strings.Join(words, "|")+"|" || escapeLine(commandLine) != commandLine {
		t.Errorf("%s printed %q, %v", commandLine, echoed, err)
	}
}

func TestProgressBar(t *testing.T) {
	progress := result.Progress{Bytes: 100 << 20, TotalBytes: 400 << 20, Rows: 1234}
	if actual, expected := formatProgressLine(progress, 2*time.Second), "[=====               ] 100 MiB/400 MiB  1,234 rows  50 MiB/s  6s left"; actual != expected {
		t.Errorf("actual %q, expected %q", actual, expected)
	}
	var terminal strings.Builder
	bar := &progressBar{terminal: &terminal, startTime: time.Now().Add(-time.Second)}
	bar.update(result.Progress{})
	line := terminal.String()
	fmt.Fprintln(bar, "a log")
	bar.close()
	if expected := line + "\r" + strings.Repeat(" ", len(line)-1) + "\ra log\n"; terminal.String() != expected {
		t.Errorf("actual %q, expected %q", &terminal, expected)
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2024, 5, 10, 12, 0, 0, 0, time.FixedZone("", 9*3600))
	for text, expected := range map[string]string{
		"2024-05-01T09:00:00Z": "2024-05-01 09:00:00", "2024-05-01": "2024-04-30 15:00:00",
		"90m": "2024-05-10 01:30:00", "7d": "2024-05-03 03:00:00",
	} {
		if actual, err := parseTime(text, now); err != nil || actual.UTC().Format(time.DateTime) != expected {
			t.Errorf("parseTime(%q) = %v, %v; expected %s", text, actual.UTC(), err, expected)
		}
	}
	for _, text := range []string{"", "7", "-1h", "d", "01/05/2024", "999999999d"} {
		if actual, err := parseTime(text, now); err == nil {
			t.Errorf("parseTime(%q) = %v, expected an error", text, actual)
		}
	}
}

func TestInitTemplate_RoundTripsArbitraryNames(t *testing.T) {
	path := filepath.Join(t.TempDir(), "p.yaml")
	fragments := rapid.SampledFrom([]string{"${A}", "$", "<<", "null", "name", ": ", " #", `"`, "'", `\`, "\n", "\r", "\t", "\x00", "\u0085", "\u00a0", "\ufeff", "\U000e0001", ",", "é", " ", "---"})
	text := rapid.Map(rapid.SliceOfN(fragments, 1, 4), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		expected := config.Config{Sources: newSources([]string{text.Draw(t, "source")}), Output: config.Output{Path: text.Draw(t, "output"), Format: "csv"}}
		expected.NullValues = []string{text.Draw(t, "null"), ""}
		expected.Regex = text.Draw(t, "regex")
		expected.SkipRows = new(1000000)
		expected.Delimiter = '\t'
		inferred := infer.Result{Notes: []result.FileNote{{Path: text.Draw(t, "note")}}, Extensions: map[string]int{text.Draw(t, "extension"): 1}}
		for _, name := range rapid.SliceOfNDistinct(text, 1, 5, rapid.ID).Draw(t, "columns") {
			inferred.Columns = append(inferred.Columns, messages.Column{Name: name, Type: "decimal(10,2)"})
			expected.Types = append(expected.Types, config.Column{Name: name, Type: "decimal(10,2)", Optional: true})
		}
		file := renderInitTemplate(&expected, &inferred)
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		if actual, err := config.Load(path); err != nil || !reflect.DeepEqual(*actual, expected) {
			t.Fatalf("%s\nactual %+v, %v\nexpected %+v", file, actual, err, expected)
		}
	})
}
