//go:build unix

package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/millrace-io/millrace/pkg/pipeline"
	"github.com/millrace-io/millrace/test/harness"
	"github.com/millrace-io/millrace/test/long"
)

func listPages(t *testing.T) []string {
	paths, err := filepath.Glob(repositoryRoot + "/docs/*.md")
	harness.RequireNoError(t, err)
	return append(paths, repositoryRoot+"/README.md")
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	harness.RequireNoError(t, err)
	return string(text)
}

func findCodeBlocks(t *testing.T, path, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(readFile(t, path), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// runScript runs script in a directory with copies of examples/ and config/, and
// with the programs on PATH.
func runScript(t *testing.T, script string) (dir string) {
	dir = t.TempDir()
	for _, name := range []string{"examples", "config"} {
		harness.RequireNoError(t, os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(repositoryRoot, name))))
	}
	command := exec.Command("bash", "-ex", "-c", script)
	command.Dir, command.Env = dir, append(os.Environ(), "PATH="+filepath.Dir(harness.ProgramPath("millrace"))+":"+os.Getenv("PATH"))
	harness.RunCommand(t, command, harness.DefaultTimeout)
	return dir
}

func assertRowCounts(t *testing.T, dir string, expected map[string]int) {
	for name, rows := range expected {
		table, err := pipeline.Open(harness.NewContext(t), pipeline.Output{Path: filepath.Join(dir, name)})
		harness.RequireNoError(t, err)
		for _, err := range table.Rows(harness.NewContext(t)) {
			harness.RequireNoError(t, err)
			rows--
		}
		if rows != 0 {
			t.Errorf("%s has %d rows, expected %d", name, expected[name]-rows, expected[name])
		}
	}
}

func TestReadme_CommandsRun(t *testing.T) {
	t.Parallel()
	script := strings.Join(findCodeBlocks(t, repositoryRoot+"/README.md", "sh"), "")
	script = strings.ReplaceAll(script, "go run ./cmd/millrace", "millrace")
	script = regexp.MustCompile(`(?m)^go .*`).ReplaceAllString(script, "")
	assertRowCounts(t, runScript(t, script), map[string]int{"out": 9, "passed": 7, "typed": 9})
}

func TestRecipes_CommandsRun(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"csv/test.csv": {Data: []byte("a,b\n1,2\n")}}))
	defer server.Close()
	script := strings.Join(findCodeBlocks(t, repositoryRoot+"/docs/recipes.md", "sh"), "")
	dir := runScript(t, strings.ReplaceAll(script, "http://localhost:8080", server.URL))
	assertRowCounts(t, dir, map[string]int{"students": 9, "web": 1, "honours": 5, "honours-delta": 5})
	if lines := strings.Count(readFile(t, filepath.Join(dir, "sample.csv")), "\n"); lines != 6 {
		t.Errorf("the sample has %d lines, expected 6", lines)
	}
}

// The other pages use files that the user supplies, so their commands are only parsed.
func TestDocs_CommandFlagsExist(t *testing.T) {
	long.SkipUnlessEnabled(t)
	t.Parallel()
	commandPattern := regexp.MustCompile(`(?m)^(?:millrace|lister|parser|writer) [^#>|&\n]*$`)
	var script strings.Builder
	for _, page := range listPages(t) {
		for _, block := range findCodeBlocks(t, page, "sh") {
			block = regexp.MustCompile(` +#.*`).ReplaceAllString(strings.ReplaceAll(block, "\\\n", " "), "")
			for _, line := range commandPattern.FindAllString(block, -1) {
				script.WriteString(line + " --help >/dev/null\n")
			}
		}
	}
	if strings.Count(script.String(), "\n") < 20 {
		t.Fatalf("found fewer than 20 commands:\n%s", script.String())
	}
	runScript(t, script.String())
}

func TestDocs_PipelinesLoad(t *testing.T) {
	for _, page := range listPages(t) {
		for _, block := range findCodeBlocks(t, page, "yaml") {
			for _, variable := range regexp.MustCompile(`\$\{(\w+)`).FindAllStringSubmatch(block, -1) {
				t.Setenv(variable[1], "value")
			}
			if _, err := pipeline.Load(harness.WriteFile(t, filepath.Join(t.TempDir(), "shown.yaml"), block)); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestDocs_LinksResolve(t *testing.T) {
	for _, page := range listPages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(#[^)]*)?\)`).FindAllStringSubmatch(readFile(t, page), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
