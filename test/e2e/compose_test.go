//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

func TestCompose_IngestsWithFourParsers(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	writer := s.start("writer")
	replicas := []*container{s.start("lister")}
	for range 4 {
		replicas = append(replicas, s.start("parser"))
	}
	for _, c := range append(replicas, writer, s.broker) {
		c.waitForHealth(http.StatusOK, "")
	}
	writer.waitForMetric(`millrace_parsers{state="live"} 4`)
	writer.waitForMetric(`millrace_files{state="done"} 1`)
	harness.WriteFile(t, filepath.Join(s.prepareVolume("./examples/drop"), "class-a.csv"), readRepositoryFile(t, "examples/students/class-a.csv"))
	writer.waitForMetric(`millrace_files{state="done"} 2`)

	rows, err := harness.ReadTable(os.DirFS(s.prepareVolume("table")))
	harness.RequireNoError(t, err)
	var ids []string
	for _, row := range rows {
		ids = append(ids, row["student_id"])
	}
	slices.Sort(ids)
	if fmt.Sprint(ids) != "[007 012 031 044 061 062 063]" {
		t.Errorf("the table has the students %v", ids)
	}
	published := strings.Split(s.Services["writer"].Ports[0], ":")[2]
	waitForResponse(t, "http://"+writer.address(published), http.StatusOK, "class-a.csv")
	for _, c := range append(replicas, writer) {
		c.Stop()
		if entries, err := os.ReadDir(c.root); err != nil || len(entries) > 0 {
			t.Errorf("%s wrote %v outside its volumes (%v)", c.Name, entries, err)
		}
	}
}

func TestHealth_TracksWriterAndBroker(t *testing.T) {
	t.Parallel()
	s := newStack(t)
	lister := s.start("lister")
	parser := s.start("parser")
	lister.waitForHealth(http.StatusServiceUnavailable, "no response from a writer")
	parser.waitForHealth(http.StatusServiceUnavailable, "no response from a writer")
	first := s.start("writer")
	first.waitForMetric(`millrace_files{state="done"} 1`)

	second := s.start("writer")
	second.waitForHealth(http.StatusOK, "standing by")
	if metrics := second.waitForMetric("millrace_standby 1"); strings.Contains(metrics, "millrace_pending_files") {
		t.Error("a standby serves millrace_pending_files, by which MillraceNoWriter detects an active writer")
	}
	first.Kill()
	second.waitForMetric(`millrace_files{state="done"} 1`)

	s.broker.Kill()
	for _, c := range []*container{lister, parser, second} {
		c.waitForHealth(http.StatusServiceUnavailable, "broker")
		c.waitForMetric("millrace_broker_connected 0")
		waitForResponse(t, c.url("http://127.0.0.1:8080/healthz"), http.StatusOK, "ok")
	}
}

func TestCompose_PublishesOnlyLoopbackPortsAndNoneForParsers(t *testing.T) {
	for name, service := range loadYAML[composeFile](t, "compose.yaml").Services {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") || name == "parser" {
				t.Errorf("%s publishes %s", name, port)
			}
		}
	}
}

func TestDockerfile_UserOwnsOutput(t *testing.T) {
	image := readRepositoryFile(t, "Dockerfile")
	output := loadYAML[composeFile](t, "compose.yaml").Services["writer"].Environment["MILLRACE_OUTPUT"]
	user := findSubmatches(t, `(?m)^USER (\d+)`, image)[0]
	name := findSubmatches(t, `adduser -D -u `+user+` (\w+)`, image)[0]
	if owned := findSubmatches(t, `mkdir -p `+output+` && chown -R `+name+`\S* (\S+)`, image)[0]; user == "0" || !strings.HasPrefix(output, owned) {
		t.Errorf("user %s owns %s, and writes %s", user, owned, output)
	}
}
