package config

import (
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestExampleNATSConfig_JetStreamOnLoopback(t *testing.T) {
	options, err := server.ProcessConfigFile("../../config/nats.conf")
	if err != nil {
		t.Fatal(err)
	}
	if !options.JetStream || options.Host != "127.0.0.1" {
		t.Errorf("JetStream %v on %q", options.JetStream, options.Host)
	}
}
