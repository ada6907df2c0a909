//go:build install

// Package install installs the committed tree as a user would, from a clone.
package install

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestInstall_GoInstall(t *testing.T) {
	source, programDir := cloneRepository(t), t.TempDir()
	t.Setenv("GOBIN", programDir)
	runCommand(t, source, "go", "install", "./cmd/...")
	checkPrograms(t, source, programDir)
}

func TestInstall_ReleaseArchive(t *testing.T) {
	source, dist, programDir := cloneRepository(t), t.TempDir(), t.TempDir()
	runCommand(t, source, "git", "tag", "v1.2.3")
	runCommand(t, source, "go", "run", "./scripts/release", "-platform", runtime.GOOS+"/"+runtime.GOARCH, "-o", dist)
	name := fmt.Sprintf("millrace_v1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	archive, err := os.ReadFile(filepath.Join(dist, name))
	harness.RequireNoError(t, err)
	checksums, err := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	harness.RequireNoError(t, err)
	if expected := fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name); string(checksums) != expected {
		t.Errorf("SHA256SUMS has %q, expected %q", checksums, expected)
	}
	runCommand(t, programDir, "tar", "-xzf", filepath.Join(dist, name))
	millrace := filepath.Join(programDir, "millrace")
	if build := runCommand(t, programDir, "go", "version", "-m", millrace); !strings.Contains(build, "CGO_ENABLED=0") {
		t.Errorf("built with cgo:\n%s", build)
	}
	if version := runCommand(t, programDir, millrace, "--version"); !strings.Contains(version, "v1.2.3") {
		t.Errorf("--version prints %q", version)
	}
	checkPrograms(t, source, programDir)
}

func cloneRepository(t *testing.T) string {
	repositoryRoot := strings.TrimSpace(runCommand(t, ".", "git", "rev-parse", "--show-toplevel"))
	dir := t.TempDir()
	runCommand(t, dir, "git", "clone", "--quiet", "--no-tags", "file://"+repositoryRoot, ".")
	return dir
}

// checkPrograms deletes the clone, and then ingests files with the installed programs.
func checkPrograms(t *testing.T, source, programDir string) {
	harness.RequireNoError(t, os.RemoveAll(source))
	rootDir := t.TempDir()
	for _, name := range []string{"millrace", "lister", "parser", "writer"} {
		if version := runCommand(t, rootDir, filepath.Join(programDir, name), "--version"); !strings.Contains(version, name) {
			t.Errorf("%s --version prints %q", name, version)
		}
	}
	input := harness.NewInput(filepath.Join(rootDir, "drop"))
	for _, file := range []string{"first.csv", "later.csv"} {
		harness.RequireNoError(t, input.AddFile(file, 1000))
		runCommand(t, rootDir, filepath.Join(programDir, "millrace"), "run", "drop", "-o", "out")
		harness.RequireNoError(t, input.VerifyTable(os.DirFS(filepath.Join(rootDir, "out"))))
	}
	checkDaemons(t, programDir)
}

func checkDaemons(t *testing.T, programDir string) {
	input := harness.NewInput(t.TempDir())
	harness.RequireNoError(t, input.AddFile("a.csv", 1000))
	outputDir := t.TempDir()
	configPath := harness.WriteFile(t, filepath.Join(t.TempDir(), "pipeline.yaml"), fmt.Sprintf(
		"sources: [%q]\noutput: {path: %q}\nbroker: {url: %q}\nsettle: 0s\n", input.Dir, outputDir, harness.StartNATS(t, "").URL()))
	var daemons []*harness.Process
	for _, role := range []string{"lister", "parser", "writer"} {
		daemons = append(daemons, harness.StartCommand(t, exec.Command(filepath.Join(programDir, role), "-c", configPath)))
	}
	harness.WaitUntil(t, func() error { return input.VerifyTable(os.DirFS(outputDir)) })
	for _, daemon := range daemons {
		daemon.Stop()
	}
}

func runCommand(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.Command(program, args...)
	command.Dir = dir
	return harness.RunCommand(t, command, harness.ToolTimeout).Stdout()
}
