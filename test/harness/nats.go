package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a nats-server with JetStream, which keeps its port and store when it
// is started again.
type NATS struct {
	*Process // nil before the first Start
	Address  string
	t        testing.TB
	rootDir  string
}

// NewNATS configures a server without starting it. settings is appended to its
// configuration file.
func NewNATS(t testing.TB, settings string) *NATS {
	t.Helper()
	n := &NATS{Address: FreeAddress(t), t: t, rootDir: t.TempDir()}
	WriteFile(t, filepath.Join(n.rootDir, "nats.conf"), fmt.Sprintf(
		"listen: %q\njetstream { store_dir: store, max_memory_store: 1GB, max_file_store: 4GB }\n%s\n", n.Address, settings))
	return n
}

// StartNATS is NewNATS and Start.
func StartNATS(t testing.TB, settings string) *NATS {
	t.Helper()
	n := NewNATS(t, settings)
	n.Start()
	return n
}

// URL returns the client URL.
func (n *NATS) URL() string { return "nats://" + n.Address }

// Start starts the server, and waits until it accepts connections.
func (n *NATS) Start() {
	n.t.Helper()
	command := Command("nats-server", "-c", "nats.conf")
	command.Dir = n.rootDir
	n.Process = StartCommand(n.t, command)
	n.WaitForLog("Server is ready")
}

// DeleteStore deletes the JetStream store. The server must not be running.
func (n *NATS) DeleteStore() { RequireNoError(n.t, os.RemoveAll(filepath.Join(n.rootDir, "store"))) }

// ConnectJetStream returns a client that reconnects until the test ends.
func ConnectJetStream(t testing.TB, url string) jetstream.JetStream {
	t.Helper()
	connection, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond))
	RequireNoError(t, err)
	t.Cleanup(connection.Close)
	js, err := jetstream.New(connection)
	RequireNoError(t, err)
	return js
}
