package app

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/millrace-io/millrace/internal/commandqueue"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/source"
	"github.com/millrace-io/millrace/internal/table"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// Retry implements pipeline.Retry.
func Retry(ctx context.Context, cfg config.Config, choice Choice, options Options) (summary *result.Summary, err error) {
	defer setDuration(&summary, time.Now())
	c, err := resolveConfig(cfg, options)
	if err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", config.Replace, config.Append, config.Ignore, config.Hold}, choice.OnChange) {
		return nil, config.Errorf("on_change: a retry can %s, %s, %s or %s, not %q", config.Replace, config.Append, config.Ignore, config.Hold, choice.OnChange)
	}
	if !slices.Contains([]string{"", config.Append, config.Skip}, choice.OnDuplicate) {
		return nil, config.Errorf("on_duplicate: a retry can %s or %s, not %q", config.Append, config.Skip, choice.OnDuplicate)
	}
	retry := &job{base: c, resolve: c.withStoredDefaults, allowMissingParts: true}
	if len(cfg.Sources) == 0 {
		retry.resolve = c.withStoredSources
	}
	retry.newCommand = func(c *resolvedConfig, state *ledger.State) (*commandqueue.Command, error) {
		if state.Commit == 0 {
			return nil, table.NewNotATableError(c.store)
		}
		selections, err := choice.selectFromLedger(state)
		return &commandqueue.Command{Kind: commandqueue.Reingest, Selections: selections, Repair: true}, err
	}
	return execute(ctx, &process{}, retry)
}

func (c *Choice) includesTime(at time.Time) bool {
	return !at.Before(c.Since.Truncate(time.Second)) && (c.Until.IsZero() || !at.After(c.Until))
}

// selectFromLedger returns the files to retry. Only naming a file, or OnChange,
// is a decision about a held one: a directory, a glob or a period is not.
func (c *Choice) selectFromLedger(state *ledger.State) ([]commandqueue.Selection, error) {
	patterns, err := source.ParsePatterns("glob", c.Glob, false)
	if err != nil {
		return nil, err
	}
	filtered := len(patterns) > 0 || !c.Since.IsZero() || !c.Until.IsZero()
	reprocess := (filtered || len(c.Paths) > 0) && cmp.Or(c.OnChange, config.Replace) == config.Replace && c.OnDuplicate == ""
	matched := commandqueue.Selection{Reingest: ledger.Reingest{Reprocess: reprocess, OnChange: c.OnChange, OnDuplicate: c.OnDuplicate}}
	named := commandqueue.Selection{Reingest: ledger.Reingest{Reprocess: reprocess, OnChange: c.OnChange, OnDuplicate: c.OnDuplicate, Named: true}}
	add := func(selection *commandqueue.Selection, record *ledger.File) {
		if c.includesTime(time.Unix(record.At, 0)) && source.MatchesPatterns(state.Sources, patterns, record.Path) {
			selection.Paths = append(selection.Paths, record.Path)
		}
	}
	for _, path := range c.Paths {
		records, isFile, err := findRecords(state, path)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if isFile {
				add(&named, record)
			} else {
				add(&matched, record)
			}
		}
	}
	if len(c.Paths) == 0 {
		candidates := state.Unresolved
		if filtered {
			candidates = state.Files
		}
		for _, record := range candidates {
			if record.State != ledger.Skipped {
				add(&matched, record)
			}
		}
	}
	return []commandqueue.Selection{matched, named}, nil
}

// findRecords returns the records that path means, and whether it names a file rather than a directory.
func findRecords(state *ledger.State, path string) (records []*ledger.File, isFile bool, err error) {
	records, isFile = source.FindFileOrDirectory(state, path)
	if len(records) == 0 {
		return nil, false, config.Errorf("the table knows no file %s: millrace run ingests new files, and millrace status lists known ones", source.RedactURL(path))
	}
	if isFile && len(records) > 1 && (records[0].FirstPath != 0 || strings.HasSuffix(records[0].Path, "/"+filepath.ToSlash(filepath.Clean(path)))) {
		return nil, false, config.Errorf("%s may be %s or %s: give its whole path", path, records[0].Path, records[1].Path)
	}
	return records, isFile, nil
}
