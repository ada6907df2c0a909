// Package harness runs Millrace's programs and NATS servers as real processes on
// loopback, and reads their tables with third-party readers.
//
// A test package that starts programs calls Main from its TestMain. The programs
// are then the test binary itself, which saves linking each of them. Instead,
// MILLRACE_BIN may name a directory of built programs, and MILLRACE_NATS_SERVER
// a nats-server other than the version in go.mod.
package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

// DefaultTimeout bounds every wait. It is long enough for a loaded machine.
const DefaultTimeout = 90 * time.Second

// ToolTimeout bounds a long external command, such as a build with an empty cache.
const ToolTimeout = 15 * time.Minute

// NewContext returns a context that ends with the test, or after DefaultTimeout.
func NewContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), DefaultTimeout)
	t.Cleanup(cancel)
	return ctx
}

var allocatedAddresses sync.Map

// FreeAddress returns an unused loopback host:port. The port is below the
// ephemeral range, so it stays free while its server is down.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 100 {
		address := fmt.Sprint("127.0.0.1:", 12000+rand.N(20000))
		if _, allocated := allocatedAddresses.LoadOrStore(address, true); allocated {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			RequireNoError(t, listener.Close())
			return address
		}
	}
	t.Fatal("allocate a loopback port: 100 random ports are in use")
	return ""
}

// RequireNoError fails the test immediately if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// WaitUntil polls until check returns nil, and returns the elapsed time.
func WaitUntil(t testing.TB, check func() error) time.Duration {
	t.Helper()
	return WaitUntilWithTimeout(t, DefaultTimeout, check)
}

// WaitUntilWithTimeout is WaitUntil with a timeout other than DefaultTimeout.
func WaitUntilWithTimeout(t testing.TB, timeout time.Duration, check func() error) time.Duration {
	t.Helper()
	start := time.Now()
	for interval := 2 * time.Millisecond; ; interval = min(2*interval, 200*time.Millisecond) {
		elapsed := time.Since(start) // Excludes the duration of the last check.
		err := check()
		if elapsed > timeout {
			t.Fatalf("condition not met within %v; last error: %v", timeout, err)
		}
		if err == nil {
			return elapsed
		}
		time.Sleep(interval)
	}
}

// WriteFile atomically writes a file, creating parent directories, and returns path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	RequireNoError(t, writeFileAtomically(path, content))
	return path
}

func writeFileAtomically(path, content string) error {
	dir, name := filepath.Split(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	tempPath := filepath.Join(dir, "."+name)
	if err := os.WriteFile(tempPath, []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(tempPath, path)
}
