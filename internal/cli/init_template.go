package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/infer"
)

// renderInitTemplate renders a pipeline file with cfg's sources, output, selection and
// read options, and with the inferred columns.
func renderInitTemplate(cfg *config.Config, inferred *infer.Result) string {
	var file strings.Builder
	writeLine := func(format string, args ...any) { fmt.Fprintf(&file, format+"\n", args...) }
	writeComment := func(format string, args ...any) { writeLine("# %s", escapeLine(fmt.Sprintf(format, args...))) }

	writeComment("A Millrace pipeline. Run it with: millrace run -c FILE")
	writeComment("Found %s (%s)%s; read a sample of %d.", formatCount(inferred.Files, "file"), formatBytes(inferred.Bytes), formatExtensionCounts(inferred.Extensions), inferred.Sampled)
	for _, note := range inferred.Notes[:min(len(inferred.Notes), maxListedItems)] {
		writeComment("  %s", formatFileNote(note.State, note))
	}
	writeLine("\n# Relative paths start from the working directory.\nsources:")
	for _, source := range cfg.Sources {
		writeLine("  - %s", formatYAMLValue(source.Path))
	}
	writeLine("\noutput:\n  path: %s\n  format: %s", formatYAMLValue(cfg.Output.Path), cfg.Output.Format)
	if explicit := collectSettings(cfg.Selection, cfg.ReadOptions); len(explicit) > 0 {
		writeLine("\n# Which files to ingest, and how to parse them.")
		for _, key := range slices.Sorted(maps.Keys(explicit)) {
			writeLine("%s: %s", key, formatYAMLValue(explicit[key]))
		}
	}
	if len(inferred.Columns) > 0 {
		writeLine("\n# The types inferred from the sample. A row with a value of another type is\n# rejected; string accepts any value unchanged. To fail the files that lack a\n# column, remove its optional and list it under columns.\ntypes:")
		for _, column := range inferred.Columns {
			writeLine("  %q: {type: %q, optional: true}", column.Name, column.Type) // Keys are not expanded.
		}
		writeLine("\n# To keep only some columns, in this order:\n# columns:")
		for _, column := range inferred.Columns[:min(len(inferred.Columns), 3)] {
			writeLine("#   - name: %s", formatYAMLValue(column.Name))
		}
	}
	writeLine("\n# To keep only some rows:\n# where: 'amount > 0'")
	writeLine("\n# To replace a file's rows when it is rewritten, instead of holding it:\n# on_change: replace")
	writeLine("\n# To keep running, and ingest files as they arrive:\n# watch: true")
	return file.String()
}

// formatExtensionCounts formats the file count per extension, as in ": 3 .csv, 1 .json".
func formatExtensionCounts(files map[string]int) string {
	if len(files) == 0 {
		return ""
	}
	extensions := slices.SortedFunc(maps.Keys(files), func(a, b string) int { return cmp.Or(files[b]-files[a], cmp.Compare(a, b)) })
	return ": " + strings.Join(mapToStrings(extensions[:min(len(extensions), maxListedItems)], func(extension string) string {
		return fmt.Sprintf("%d %s", files[extension], cmp.Or(extension, "without an extension"))
	}), ", ")
}

// collectSettings returns the non-zero settings of groups, by key.
func collectSettings(groups ...any) map[string]any {
	values := map[string]any{}
	for _, group := range groups {
		text, _ := json.Marshal(group) // Settings are plain data.
		_ = json.Unmarshal(text, &values)
	}
	return values
}

// formatYAMLValue formats value so that config.Load reads it back unchanged. Go's string
// escapes are a subset of YAML's.
func formatYAMLValue(value any) string {
	switch value := value.(type) {
	case string:
		return strconv.Quote(config.EscapeVariables(value))
	case []any:
		return "[" + strings.Join(mapToStrings(value, formatYAMLValue), ", ") + "]"
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	default:
		return fmt.Sprint(value)
	}
}
