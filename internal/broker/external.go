package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
)

// minPayloadSize fits one FileStatus and the headers.
const minPayloadSize = 4 << 10

// minServerVersion is the oldest release that the tests run against.
var minServerVersion = []int{2, 10, 29}

// Connect connects to an external server. If retryForever is true, it retries while the server is unreachable.
func Connect(ctx context.Context, options Options, retryForever bool) (*Broker, error) {
	servers, err := parseHosts(options.Settings.URL)
	if err != nil {
		return nil, err
	}
	natsOptions, err := buildConnectionOptions(options)
	if err != nil {
		return nil, err
	}
	var b *Broker
	var version string
	var warnOnce sync.Once
	err = reconnectBackoff.Do(ctx, func() (err error) {
		if b, err = dial(options, options.Settings.URL, natsOptions); err == nil {
			// The version is empty if the connection was lost.
			version = b.control.ConnectedServerVersion()
			if version != "" {
				return nil
			}
			b.Close()
			err = io.EOF
		}
		if !retryForever || !isUnreachable(err) {
			return retry.Permanent(fmt.Errorf("connect to the broker at %s: %w", servers, err))
		}
		warnOnce.Do(func() { options.Log.Warn("waiting for the broker", "broker", servers, "err", err) })
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkServerVersion(version), checkMaxPayload(b.control.MaxPayload())); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// parseHosts returns the hosts of a comma-separated URL list, without credentials. It rejects a
// list in which part of a password would be parsed as a host, and so be resolved and logged.
func parseHosts(urls string) (string, error) {
	var names []string
	for server := range strings.SplitSeq(urls, ",") {
		server = strings.TrimSpace(server)
		hasNoScheme := !strings.Contains(server, "://")
		if hasNoScheme {
			server = "nats://" + server
		}
		parsed, err := url.Parse(server)
		if err != nil || parsed.Hostname() == "" || strings.Contains(parsed.Path+parsed.RawQuery+parsed.Fragment, "@") || hasNoScheme && parsed.User != nil {
			return "", config.Errorf("broker.url is not a list of nats:// or tls:// URLs; a secret with punctuation goes in broker.password or broker.token")
		}
		names = append(names, parsed.Host)
	}
	return strings.Join(names, ","), nil
}

func checkMaxPayload(size int64) error {
	if size < minPayloadSize {
		return config.Errorf("the broker's max_payload is %d bytes: raise it to %d or more", size, minPayloadSize)
	}
	return nil
}

func checkServerVersion(version string) error {
	parsed := make([]int, 3)
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &parsed[0], &parsed[1], &parsed[2])
	if slices.Compare(parsed, minServerVersion) < 0 {
		return config.Errorf("the broker is NATS %s: upgrade it to %d.%d.%d or later", version, minServerVersion[0], minServerVersion[1], minServerVersion[2])
	}
	return nil
}

func buildConnectionOptions(options Options) ([]nats.Option, error) {
	settings := options.Settings
	log := options.Log
	all := []nats.Option{
		nats.Name("millrace " + options.Pipeline),
		nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond), nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(3 * time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(10 * time.Second),
		// Every sender retries, so a reconnect buffer would only add stale duplicates.
		nats.ReconnectBufSize(-1),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("disconnected from the broker", "err", err) }),
		nats.ReconnectHandler(func(c *nats.Conn) { log.Info("reconnected to the broker", "broker", c.ConnectedAddr()) }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("broker error", "err", err) }),
	}
	if settings.Credentials != "" {
		all = append(all, nats.UserCredentials(settings.Credentials))
	}
	if settings.NKey != "" {
		nkey, err := nats.NkeyOptionFromSeed(settings.NKey)
		if err != nil {
			return nil, config.Errorf("broker.nkey must be the path of a file that holds a user's NKey seed")
		}
		all = append(all, nkey)
	}
	if settings.Token != "" {
		all = append(all, nats.Token(settings.Token))
	}
	if settings.Username != "" {
		all = append(all, nats.UserInfo(settings.Username, settings.Password))
	}
	if settings.TLS.CA != "" {
		all = append(all, nats.RootCAs(settings.TLS.CA))
	}
	if settings.TLS.Cert != "" {
		all = append(all, nats.ClientCert(settings.TLS.Cert, settings.TLS.Key))
	}
	return all, nil
}

// isUnreachable distinguishes a server that is not running from one that rejects the connection.
func isUnreachable(err error) bool {
	opErr, isNetworkErr := errors.AsType[*net.OpError](err)
	isNetworkErr = isNetworkErr && opErr.Op != "remote error" // crypto/tls reports an alert with this Op.
	_, isDNSErr := errors.AsType[*net.DNSError](err)
	return isNetworkErr || isDNSErr || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.Is(err, nats.ErrTimeout)
}
