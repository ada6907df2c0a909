//go:build unix && servers

package e2e

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

func runTool(t *testing.T, input string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(harness.NewContext(t), args[0], args[1:]...)
	command.Dir, command.Stdin = repositoryRoot, strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestCompose_ConfigMatchesTestParser(t *testing.T) {
	var resolved struct {
		Services map[string]struct {
			Command []string
			Volumes []any
		}
	}
	// A warning in the output would make the JSON invalid.
	harness.RequireNoError(t, json.Unmarshal([]byte(runTool(t, "", "docker-compose", "config", "--format", "json")), &resolved))
	for name, expected := range loadYAML[composeFile](t, "compose.yaml").Services {
		if actual := resolved.Services[name]; !slices.Equal(actual.Command, expected.Command) || len(actual.Volumes) != len(expected.Volumes) {
			t.Errorf("%s: docker-compose resolves %+v, expected %+v", name, actual, expected)
		}
	}
}

func TestHealthCheck_RunsInBusyBox(t *testing.T) {
	s := newStack(t)
	parser := s.start("parser")
	check := func(name string, c *container) error {
		args := s.Services[name].Healthcheck.Test
		return exec.CommandContext(harness.NewContext(t), "busybox", slices.Concat(args[1:len(args)-1], []string{c.healthURL})...).Run()
	}
	parser.waitForHealth(http.StatusServiceUnavailable, "")
	if check("parser", parser) == nil {
		t.Error("a parser without a writer passes its check")
	}
	s.start("writer")
	harness.WaitUntil(t, func() error { return check("parser", parser) })
	harness.WaitUntil(t, func() error { return check("nats", s.broker) })
}

func TestMetrics_PassPromtool(t *testing.T) {
	s := newStack(t)
	for _, c := range []*container{s.start("writer"), s.start("lister"), s.start("parser")} {
		runTool(t, c.waitForMetric("millrace_ready 1"), "promtool", "check", "metrics")
	}
}

func TestAlerts_PassPromtoolRuleTests(t *testing.T) {
	runTool(t, "", "promtool", "check", "rules", "config/alerts.yaml")
	runTool(t, "", "promtool", "test", "rules", "test/e2e/testdata/alert_cases.yaml")
}
