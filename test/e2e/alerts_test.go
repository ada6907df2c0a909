//go:build unix

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

type ruleFile struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
}

func TestMetrics_MatchAlertsAndDocs(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	lister := s.start("lister")
	parser := s.start("parser")
	writer := s.start("writer")
	served := writer.waitForMetric(`millrace_files{state="done"} 1`) + lister.waitForMetric("millrace_ready 1") + parser.waitForMetric("millrace_ready 1")
	operationsDoc := readRepositoryFile(t, "docs/operations.md")

	for _, rule := range loadYAML[ruleFile](t, "config/alerts.yaml").Groups[0].Rules {
		for _, selector := range findSubmatches(t, `(millrace_\w+(\{.*?\})?)`, rule.Expr) {
			if !regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(selector) + `[ {]`).MatchString(served) {
				t.Errorf("%s uses %s, which no role serves", rule.Alert, selector)
			}
		}
		if !strings.Contains(operationsDoc, "| `"+rule.Alert+"` |") {
			t.Errorf("docs/operations.md has no entry for alert %s", rule.Alert)
		}
	}
	for _, name := range findSubmatches(t, `(?m)^# TYPE (millrace_\w+)`, served) {
		if !regexp.MustCompile("`" + name + "[`{]").MatchString(operationsDoc) {
			t.Errorf("docs/operations.md omits metric %s", name)
		}
	}
	for _, name := range findSubmatches(t, "`(millrace_\\w+)", operationsDoc) {
		if !strings.Contains(served, "# TYPE "+name+" ") {
			t.Errorf("docs/operations.md names %s, which no role serves", name)
		}
	}
}
