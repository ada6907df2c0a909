//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/storage/storagetest"
	"github.com/millrace-io/millrace/pkg/messages"
	"github.com/millrace-io/millrace/test/harness"
)

func TestWatch_DetectsNewFilesAndDirectories(t *testing.T) {
	t.Parallel()
	p := newTestPipeline(t, notifyOnlyConfig)
	p.writeInput("first.csv", 3)
	daemon := p.startWatch()
	p.waitUntilComplete()
	for _, name := range []string{"second.csv", "new/deep/a.csv", "new/deep/b.csv"} {
		p.writeInput(name, 20)
		p.waitUntilComplete()
	}
	p.writeInput("second.csv", 30)
	p.waitUntilComplete()

	stagingDir := filepath.Join(p.rootDir, "elsewhere")
	harness.WriteFile(t, filepath.Join(stagingDir, "sub", "a.csv"), p.GenerateCSV("moved/sub/a.csv", 5))
	harness.RequireNoError(t, os.Rename(stagingDir, filepath.Join(p.Dir, "moved")))
	p.waitUntilComplete()
	p.writeInput("moved/sub/b.csv", 5)
	p.waitUntilComplete()

	harness.RequireNoError(t, os.MkdirAll(filepath.Join(p.Dir, "draft", "sub"), 0o777))
	p.writeInput("third.csv", 1) // Once this is ingested, the directories above are watched.
	p.waitUntilComplete()
	harness.RequireNoError(t, os.Rename(filepath.Join(p.Dir, "draft"), filepath.Join(p.Dir, "final")))
	for _, name := range []string{"fourth.csv", "final/a.csv", "final/sub/a.csv"} {
		p.writeInput(name, 5)
		p.waitUntilComplete()
	}

	harness.RequireNoError(t, os.RemoveAll(filepath.Join(p.Dir, "new")))
	p.writeInput("new/deep/c.csv", 5)
	p.waitUntilComplete()
	daemon.Stop()
}

func TestWatch_SourceCreatedAfterStart(t *testing.T) {
	t.Parallel()
	p := newTestPipeline(t, "settle: 0s\ninterval: 200ms")
	harness.RequireNoError(t, os.Remove(p.Dir))
	p.startWatch().WaitForLog("could not be listed")
	p.writeInput("a.csv", 3)
	p.waitUntilComplete()
}

func TestWatch_WaitsForSettlePeriod(t *testing.T) {
	t.Parallel()
	p := newTestPipeline(t, "settle: 3s\ninterval: 500ms")
	p.startWatch()
	text := p.GenerateCSV("slow.csv", 100)
	file, err := os.Create(filepath.Join(p.Dir, "slow.csv"))
	harness.RequireNoError(t, err)
	for step := len(text)/20 + 1; text != ""; text = text[min(step, len(text)):] {
		_, err := file.WriteString(text[:min(step, len(text))])
		harness.RequireNoError(t, err)
		p.requireStableRowCount(0, 200*time.Millisecond)
	}
	harness.RequireNoError(t, file.Close())
	p.waitUntilComplete()
}

func TestWatch_WaitsForMarker(t *testing.T) {
	t.Parallel()
	p := newTestPipeline(t, notifyOnlyConfig+"marker: _SUCCESS")
	p.writeInput("early/a.csv", 4)
	harness.WriteFile(t, filepath.Join(p.Dir, "early", "_SUCCESS"), "")
	p.startWatch()
	p.waitUntilComplete()
	p.writeInput("day/a.csv", 5)
	p.writeInput("day/hour/b.csv", 6)
	p.requireStableRowCount(4, time.Second)
	harness.WriteFile(t, filepath.Join(p.Dir, "day", "_SUCCESS"), "")
	p.waitUntilComplete()
}

func TestNotification_TriggersIngestion(t *testing.T) {
	t.Parallel()
	broker := harness.StartNATS(t, "")
	p := newTestPipeline(t, "")
	server := storagetest.StartHTTP(t, p.Dir, storagetest.HTTPOptions{}) // It sends no notifications.
	p.useHTTPSource(server, brokerConfig(broker.URL())+notifyOnlyConfig)
	p.writeInput("first.csv", 4)
	lister := p.startRoles()[0]
	connection := harness.ConnectJetStream(t, broker.URL()).Conn()
	p.waitUntilComplete()
	publishNotification := func(body string) {
		harness.RequireNoError(t, connection.Publish(messages.Subject("p", messages.Notices), []byte(body)))
	}

	p.writeInput("sub/a.csv", 5)
	malformed := []string{"", "not JSON", "{}", `{"path": 7}`, `{"path": "../pipeline.yaml"}`, `{"source": "other", "path": "sub/a.csv"}`}
	for _, body := range malformed {
		publishNotification(body)
	}
	harness.WaitUntil(t, func() error {
		if dropped := strings.Count(lister.Log(), "dropped a file notice"); dropped != len(malformed) {
			return fmt.Errorf("%d of %d notices were dropped", dropped, len(malformed))
		}
		return nil
	})
	publishNotification(`{"path": "first.csv"}`)
	publishNotification(`{"path": "missing.csv"}`)
	p.requireStableRowCount(4, time.Second)
	publishNotification(`{"path": "sub/a.csv"}`)
	p.waitUntilComplete()
	p.writeInput("b.csv", 6)
	publishNotification(fmt.Sprintf(`{"path": %q}`, server.URL+"/b.csv"))
	p.waitUntilComplete()
	harness.Run(t, 0, "run", "-c", p.configPath) // The missing file is no failure.
}
