package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
)

// renderReference renders one Markdown table for each group of settings.
func renderReference() string {
	var page strings.Builder
	for _, section := range []struct {
		title, intro string
		group        any
		flags        bool
	}{
		{"Pipeline", "At the top level.", config.Config{}, true},
		{"Output", "Under `output`.", config.Output{}, true},
		{"Choosing files", "At the top level, or in a source.", config.Selection{}, true},
		{"Reading files", "At the top level, or in a source.", config.ReadOptions{}, true},
		{"Columns and rows", "At the top level.", config.TransformConfig{}, true},
		{"Source clean-up", "Under `cleanup`, at the top level or in a source.", config.Cleanup{}, true},
		{"Running", "At the top level. None of these changes the table's content.", config.RuntimeOptions{}, true},
		{"A source", "In an item of `sources`.", config.Source{}, false},
		{"A source's credentials", "In an item of `sources`.", config.Access{}, false},
		{"A column", "In an item of `columns` or `types`.", config.Column{}, false},
		{"S3", "Under `s3`, in a source or in `output`.", config.S3{}, false},
		{"Broker", "Under `broker`.", config.Broker{}, false},
		{"TLS", "Under `broker.tls`.", config.TLS{}, false},
	} {
		fmt.Fprintf(&page, "\n### %s\n\n%s\n\n", section.title, section.intro)
		writeRow := func(key, flag, value, description string) {
			cells := []string{key, flag, value, description}
			if !section.flags {
				cells = slices.Delete(cells, 1, 2)
			}
			fmt.Fprintf(&page, "| %s |\n", strings.Join(cells, " | "))
		}
		writeRow("Key", "Flag", "Value", "Meaning")
		writeRow("---", "---", "---", "---")
		for _, setting := range config.ListSettings(reflect.TypeOf(section.group)) {
			if !setting.IsEmbedded() {
				writeRow("`"+setting.Key+"`", formatFlagCell(setting), formatValueCell(setting), strings.NewReplacer("*", `\*`, "|", `\|`).Replace(setting.Help))
			}
		}
	}
	return page.String()
}

func formatFlagCell(setting config.Setting) string {
	switch {
	case setting.Flag == "" || setting.ValueKind() == "mapping":
		return ""
	case setting.Short != "":
		return fmt.Sprintf("`-%s`, `--%s`", setting.Short, setting.Flag)
	default:
		return "`--" + setting.Flag + "`"
	}
}

func formatValueCell(setting config.Setting) string {
	switch {
	case setting.Choices != nil:
		return "`" + strings.Join(setting.Choices, "`, `") + "`"
	case setting.Split:
		return "comma list"
	default:
		return setting.ValueKind()
	}
}
