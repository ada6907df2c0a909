package harness

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// minRowDataBytes is a read size that only row data reaches.
const minRowDataBytes = 8 << 10

// Direction is the direction of traffic through a proxy.
type Direction int

// The directions.
const (
	ToServer Direction = iota
	ToClient
)

// FaultProxy breaks connections that pass through its proxies.
type FaultProxy struct{ armed [2]atomic.Bool }

// DisconnectNext closes the next connection that carries row data in direction,
// in the middle of a message.
func (p *FaultProxy) DisconnectNext(direction Direction) { p.armed[direction].Store(true) }

// HasPendingDisconnect reports whether a requested disconnect has not happened yet.
func (p *FaultProxy) HasPendingDisconnect() bool {
	return p.armed[ToServer].Load() || p.armed[ToClient].Load()
}

// Start forwards TCP connections to server until the test ends, and returns the
// listening address. Call it before starting the clients.
func (p *FaultProxy) Start(t testing.TB, server string) string {
	t.Helper()
	listener, err := net.Listen("tcp", FreeAddress(t))
	RequireNoError(t, err)
	var goroutines sync.WaitGroup
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			goroutines.Go(func() {
				defer client.Close()
				defer context.AfterFunc(t.Context(), func() { _ = client.Close() })()
				if upstream, err := net.DialTimeout("tcp", server, DefaultTimeout); err == nil {
					goroutines.Go(func() { p.forward(client, upstream, ToClient) })
					p.forward(upstream, client, ToServer)
				}
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		goroutines.Wait()
	})
	return listener.Addr().String()
}

func (p *FaultProxy) forward(destination, source net.Conn, direction Direction) {
	defer destination.Close()
	defer source.Close()
	for buffer := make([]byte, 32<<10); ; {
		size, err := source.Read(buffer)
		if err != nil {
			return
		}
		if size >= minRowDataBytes && p.armed[direction].CompareAndSwap(true, false) {
			_, _ = destination.Write(buffer[:size/2])
			return
		}
		if _, err := destination.Write(buffer[:size]); err != nil {
			return
		}
	}
}
