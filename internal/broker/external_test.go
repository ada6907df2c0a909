package broker

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/pkg/messages"
)

func startServer(t *testing.T, options *server.Options) string {
	options.Host = "127.0.0.1"
	options.Port = server.RANDOM_PORT
	options.NoSigs = true
	options.StoreDir = t.TempDir()
	running, err := server.NewServer(options)
	check(t, err)
	running.Start()
	t.Cleanup(running.Shutdown)
	if !running.ReadyForConnections(time.Minute) {
		t.Fatal("the server did not start")
	}
	return running.ClientURL()
}

func connect(t *testing.T, url string) (*Broker, error) {
	options := testOptions
	options.Settings.URL = url
	b, err := Connect(newContext(t), options, false)
	if err != nil {
		return nil, err
	}
	t.Cleanup(b.Close)
	return b, b.CreateStreams(newContext(t), false)
}

func TestChunkSize_FollowsMaxPayload(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{minPayloadSize, 100_000, 8 << 20} {
		b, err := connect(t, startServer(t, &server.Options{JetStream: true, MaxPayload: int32(limit)}))
		check(t, err)
		if size := b.ChunkSize(); size < min(limit*3/4, maxChunkSize) || size > maxChunkSize {
			t.Errorf("chunks of %d bytes for a max_payload of %d", size, limit)
		}
		sent := Chunk{strings.Repeat("s", 60), rand.Text(), 1 << 30, messages.RejectsChunk, bytes.Repeat([]byte{7}, b.ChunkSize())}
		check(t, b.PublishChunk(newContext(t), &sent, func() {}))
		if actual := receiveChunks(t, b, 1)[0]; fmt.Sprint(actual) != fmt.Sprint(sent) {
			t.Errorf("the received chunk differs from the sent one: %.100s", fmt.Sprint(actual))
		}
		sent.Data = make([]byte, limit)
		if _, permanent := errors.AsType[*config.Error](b.PublishChunk(newContext(t), &sent, func() {})); !permanent {
			t.Error("a chunk over the limit was not rejected")
		}
	}
}

func TestCheckSingleOutput_RejectsOnlyOtherTable(t *testing.T) {
	t.Parallel()
	b, err := connect(t, startServer(t, &server.Options{JetStream: true}))
	check(t, err)
	check(t, b.CheckSingleOutput(newContext(t), "A"))
	rpcServer := b.NewRPCServer(func(err error) { t.Error(err) })
	defer rpcServer.Close()
	check(t, Handle(rpcServer, messages.TopicHeartbeat, func(*messages.ParserHeartbeat) (*messages.SessionResponse, error) {
		return &messages.SessionResponse{Session: "AB.1.x"}, nil
	}))
	check(t, b.CheckSingleOutput(newContext(t), "AB"))
	if _, refused := errors.AsType[*config.Error](b.CheckSingleOutput(newContext(t), "A")); !refused {
		t.Error("CheckSingleOutput accepted a second output")
	}
}

func TestConnect_NamesUnsupportedServerSetting(t *testing.T) {
	t.Parallel()
	for expected, options := range map[string]*server.Options{
		"is JetStream enabled": {},
		"max_payload":          {JetStream: true, MaxPayload: minPayloadSize - 1},
		"max_memory_store":     {JetStream: true, JetStreamMaxMemory: 1 << 20, JetStreamMaxStore: 1 << 30},
		"max_file_store":       {JetStream: true, JetStreamMaxMemory: 1 << 30, JetStreamMaxStore: 1 << 20},
	} {
		if _, err := connect(t, startServer(t, options)); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("actual %v, expected %q", err, expected)
		}
	}
}

func TestConnect_RejectsOldServerVersion(t *testing.T) {
	t.Parallel()
	for version, supported := range map[string]bool{"2.9.99": false, "2.10.28": false, "": false, "2.10.29": true, "2.11.0-RC.1": true, "3.0.0": true} {
		if err := checkServerVersion(version); (err == nil) != supported {
			t.Errorf("%q: %v", version, err)
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serveHandshake("2.9.1", client)
		}
	}()
	if _, err := connect(t, listener.Addr().String()); err == nil || !strings.Contains(err.Error(), "NATS 2.9.1: upgrade") {
		t.Errorf("unexpected error value %v", err)
	}
}

func TestConnect_RetriesAfterImmediateDisconnect(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	go func() {
		var clients []net.Conn
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			// Complete the second connection's handshake only once the first is reconnecting.
			clients = append(clients, client)
			switch len(clients) {
			case 2:
				_ = clients[0].Close()
			case 3:
				_ = client.Close()
				go serveHandshake("2.11.0", clients[1])
			default:
				go serveHandshake("2.11.0", client)
			}
		}
	}()
	options := testOptions
	options.Settings.URL = listener.Addr().String()
	b, err := Connect(newContext(t), options, true)
	check(t, err)
	b.Close()
}

func serveHandshake(version string, client net.Conn) {
	defer client.Close()
	fmt.Fprintf(client, "INFO {\"version\": %q, \"max_payload\": 1048576}\r\n", version)
	for lines := bufio.NewScanner(client); lines.Scan(); {
		if lines.Text() == "PING" {
			fmt.Fprint(client, "PONG\r\n")
		}
	}
}

func TestParseHosts_OmitsCredentials(t *testing.T) {
	for urls, expected := range map[string]string{
		"nats://ann:secret@a:1, tls://secret@b/": "a:1,b",
		"nats://ann:se%2Fc@ret@[::1]:1,b:2":      "[::1]:1,b:2",
		"nats://ann:secret,x@a":                  "",
		"nats://":                                "",
		"nats://:4222":                           "",
		"nats://secret,x@a":                      "",
		"nats://secret/x@a":                      "",
		"nats://secret#x@a":                      "",
		"nats://ann:secret%@a":                   "",
	} {
		if actual, err := parseHosts(urls); actual != expected || (err != nil) != (expected == "") || err != nil && strings.Contains(err.Error(), "//secret") {
			t.Errorf("%s: actual %q, expected %q; %v", urls, actual, expected, err)
		}
	}
}
