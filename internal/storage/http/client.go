package http

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

const (
	maxRedirects = 10
	// Python's http.server has a listen backlog of 5, and drops further connections.
	maxHTTP10Requests = 4
)

// client implements redirects, because net/http's client would forward headers to other hosts and
// include URL queries in errors.
type client struct {
	httpclient.ClientPolicy
	secretHeaders http.Header

	isHTTP10        atomic.Bool // if true, each request opens a new connection
	http10Semaphore chan struct{}
}

func newClient(user *url.Userinfo, access config.Access, policy httpclient.ClientPolicy) (*client, error) {
	secrets := http.Header{}
	for name, value := range access.Headers {
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, errors.New("a name in headers has a character that HTTP does not allow")
		}
		secrets.Set(name, strings.TrimSpace(value))
	}
	if access.Username != "" || access.Password != "" {
		user = url.UserPassword(access.Username, access.Password)
	}
	switch {
	case user != nil && access.BearerToken != "":
		return nil, errors.New("give a source either a username or a bearer_token, not both")
	case user != nil:
		password, _ := user.Password()
		secrets.Set("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	case access.BearerToken != "":
		secrets.Set("Authorization", "Bearer "+strings.TrimSpace(access.BearerToken))
	}
	for name := range secrets {
		if !httpguts.ValidHeaderFieldValue(secrets.Get(name)) {
			return nil, fmt.Errorf("the value of the %s header has a line break or control character", name)
		}
	}
	return &client{ClientPolicy: policy, secretHeaders: secrets, http10Semaphore: make(chan struct{}, maxHTTP10Requests)}, nil
}

// send makes one attempt and follows redirects. Any status but 200 or 206 is an error.
func (c *client) send(ctx context.Context, method string, initialURL *url.URL, byteRange httpclient.Range) (*http.Response, error) {
	target := initialURL
	trusted := true
	for range maxRedirects + 1 {
		response, err := c.sendOnce(ctx, method, target, byteRange, trusted)
		if err != nil {
			return nil, err
		}
		if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusPartialContent {
			return response, nil
		}
		location := response.Header.Get("Location")
		if response.StatusCode/100 != 3 || location == "" {
			return nil, httpclient.NewResponseError(response)
		}
		httpclient.DiscardResponse(response)
		next, err := target.Parse(location)
		if err != nil || !isHTTPURL(next) {
			return nil, retry.Permanent(errors.New("the server redirects to something that is not an HTTP address"))
		}
		trusted = trusted && mayShareSecrets(target, next)
		if !trusted {
			next.RawQuery = removeEchoedQuery(next.RawQuery, initialURL.RawQuery)
		}
		target = next
	}
	return nil, retry.Permanent(fmt.Errorf("the server redirects more than %d times", maxRedirects))
}

func (c *client) sendOnce(ctx context.Context, method string, target *url.URL, byteRange httpclient.Range, trusted bool) (*http.Response, error) {
	request := &http.Request{Method: method, URL: target, Header: http.Header{"User-Agent": {"millrace"}}}
	if trusted {
		maps.Copy(request.Header, c.secretHeaders)
		request.Host = c.secretHeaders.Get("Host")
	}
	// Offsets and sizes must refer to the unencoded content.
	request.Header.Set("Accept-Encoding", "identity")
	if header := byteRange.FormatHeader(); header != "" {
		request.Header.Set("Range", header)
	}
	if c.isHTTP10.Load() {
		select {
		case c.http10Semaphore <- struct{}{}:
			defer func() { <-c.http10Semaphore }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	response, err := c.RoundTrip(request.WithContext(ctx))
	if err == nil && !response.ProtoAtLeast(1, 1) {
		c.isHTTP10.Store(true)
	}
	return response, err
}

func isHTTPURL(address *url.URL) bool {
	return (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != ""
}

// getOrigin returns the normalized scheme, host and port.
func getOrigin(address *url.URL) string {
	defaultPort := ":80"
	if address.Scheme == "https" {
		defaultPort = ":443"
	}
	return address.Scheme + "://" + strings.TrimSuffix(strings.ToLower(address.Host), defaultPort)
}

// mayShareSecrets allows redirects to the same origin, and upgrades from HTTP to HTTPS.
func mayShareSecrets(from, to *url.URL) bool {
	return getOrigin(to) == getOrigin(from) || getOrigin(to) == "https"+strings.TrimPrefix(getOrigin(from), "http")
}

// removeEchoedQuery removes the pairs of signed from a redirect's query if it repeats all of them.
// A newly signed query shares only some pairs, and needs them.
func removeEchoedQuery(query, signed string) string {
	pairs := strings.Split(query, "&")
	secret := strings.Split(signed, "&")
	if slices.ContainsFunc(secret, func(pair string) bool { return !slices.Contains(pairs, pair) }) {
		return query
	}
	return strings.Join(slices.DeleteFunc(pairs, func(pair string) bool { return slices.Contains(secret, pair) }), "&")
}

// formatRedactedURL returns address without credentials or query. It escapes as little as
// possible, so that a directory's URL is a prefix of its files' locations.
func formatRedactedURL(address *url.URL) string {
	return getOrigin(address) + pathEscaper.Replace(address.Path)
}

var pathEscaper = strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23")
