//go:build unix

package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/millrace-io/millrace/test/harness"
)

const repositoryRoot = "../.."

type service struct {
	Build       any
	Command     []string
	Environment map[string]string
	Volumes     []string
	Ports       []string
	Healthcheck struct{ Test []string }
}

type composeFile struct {
	Services map[string]service
	Volumes  map[string]any
}

func readRepositoryFile(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(repositoryRoot, name))
	harness.RequireNoError(t, err)
	return string(text)
}

func loadYAML[T any](t *testing.T, name string) (document T) {
	t.Helper()
	// The option lets a service override a key that it has merged in.
	harness.RequireNoError(t, yaml.UnmarshalWithOptions([]byte(readRepositoryFile(t, name)), &document, yaml.AllowDuplicateMapKey()))
	return document
}

// findSubmatches returns the first group of each match, and requires at least one match.
func findSubmatches(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

// stack simulates a container engine. Mounts become temporary copies, and each
// container's ports become free loopback ports. Nothing else is changed.
type stack struct {
	composeFile
	t       *testing.T
	rootDir string
	broker  *container
}

type container struct {
	*harness.Process
	stack *stack
	// root holds every path outside the mounts.
	root      string
	mounts    map[string]string
	ports     map[string]string
	healthURL string
}

func newStack(t *testing.T) *stack {
	s := &stack{composeFile: loadYAML[composeFile](t, "compose.yaml"), t: t, rootDir: t.TempDir()}
	s.broker = s.start("nats")
	s.broker.WaitForLog("Server is ready")
	return s
}

func (s *stack) prepareVolume(source string) string {
	hostPath := filepath.Join(s.rootDir, source)
	if _, err := os.Stat(hostPath); err == nil {
		return hostPath
	}
	if _, named := s.Volumes[source]; named {
		harness.RequireNoError(s.t, os.Mkdir(hostPath, 0o777))
	} else if path.Ext(source) == "" {
		harness.RequireNoError(s.t, os.CopyFS(hostPath, os.DirFS(filepath.Join(repositoryRoot, source))))
	} else {
		harness.WriteFile(s.t, hostPath, readRepositoryFile(s.t, source))
	}
	return hostPath
}

func (s *stack) start(name string) *container {
	definition := s.Services[name]
	c := &container{stack: s, root: s.t.TempDir(), mounts: map[string]string{}, ports: map[string]string{}}
	for _, volume := range definition.Volumes {
		fields := strings.Split(volume, ":")
		c.mounts[fields[1]] = s.prepareVolume(fields[0])
	}
	args := slices.Clone(definition.Command)
	if definition.Build != nil {
		args = append(findSubmatches(s.t, `(?m)^ENTRYPOINT \["(\w+)"\]$`, readRepositoryFile(s.t, "Dockerfile")), args...)
	}
	for i, arg := range args {
		args[i] = c.translateArg(arg)
	}
	command := harness.Command(args[0], args[1:]...)
	command.Dir = c.root
	for key, value := range definition.Environment {
		command.Env = append(command.Env, key+"="+c.translateArg(value))
	}
	c.Process = harness.StartCommand(s.t, command)
	c.healthURL = c.url(definition.Healthcheck.Test[len(definition.Healthcheck.Test)-1])
	return c
}

func (c *container) translateArg(arg string) string {
	if port, found := strings.CutPrefix(arg, "nats://nats:"); found {
		return "nats://" + c.stack.broker.address(port)
	}
	switch port := strings.TrimPrefix(arg, "0.0.0.0:"); {
	case arg == "0.0.0.0":
		return "127.0.0.1"
	case strings.Trim(port, "0123456789") == "":
		_, c.ports[port], _ = net.SplitHostPort(harness.FreeAddress(c.stack.t))
		if port == arg {
			return c.ports[port]
		}
		return c.address(port)
	case c.mounts[arg] != "":
		return c.mounts[arg]
	case path.IsAbs(arg):
		return filepath.Join(c.root, arg)
	}
	return arg
}

func (c *container) address(port string) string {
	if c.ports[port] == "" {
		c.stack.t.Fatalf("nothing in the container listens on port %s", port)
	}
	return "127.0.0.1:" + c.ports[port]
}

// url translates a URL inside the container to one on the host.
func (c *container) url(containerURL string) string {
	port, resource, _ := strings.Cut(strings.TrimPrefix(containerURL, "http://127.0.0.1:"), "/")
	return "http://" + c.address(port) + "/" + resource
}

func httpGet(url string) (status int, body string, err error) {
	client := http.Client{Timeout: harness.DefaultTimeout}
	response, err := client.Get(url)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}

// waitForResponse returns the first response body that has the expected status and contains text.
func waitForResponse(t *testing.T, url string, expected int, text string) (body string) {
	t.Helper()
	harness.WaitUntil(t, func() (err error) {
		var status int
		if status, body, err = httpGet(url); err == nil && (status != expected || !strings.Contains(body, text)) {
			err = fmt.Errorf("%s: expected status %d and %q, actual status %d:\n%s", url, expected, text, status, body)
		}
		return err
	})
	return body
}

func (c *container) waitForHealth(status int, text string) {
	c.stack.t.Helper()
	waitForResponse(c.stack.t, c.healthURL, status, text)
}

func (c *container) waitForMetric(line string) (all string) {
	c.stack.t.Helper()
	return waitForResponse(c.stack.t, c.url("http://127.0.0.1:8080/metrics"), http.StatusOK, "\n"+line+"\n")
}
