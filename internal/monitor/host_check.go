package monitor

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

const contentSecurityPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// withSecurityChecks sets headers that block cross-origin access. If loopback is true, it
// also rejects non-loopback Host headers, which prevents DNS rebinding.
func withSecurityChecks(next http.Handler, loopback bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentSecurityPolicy)
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		if loopback && !isLoopback(parseHostname(r.Host)) {
			writeTextResponse(w, http.StatusForbidden, "this port serves only localhost and loopback addresses; to serve others, give --http a host, such as 0.0.0.0:8080")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// requireKnownHost rejects a dotted host name other than the one in address, because a
// third party could own it. A container listens on all addresses even if its port is
// published only on loopback, and the page shows user data.
func requireKnownHost(next http.Handler, address string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := parseHostname(r.Host)
		if _, err := netip.ParseAddr(host); err != nil && strings.Contains(host, ".") && host != parseHostname(address) {
			writeTextResponse(w, http.StatusForbidden, "open this page by IP address or by a name without dots, or give --http the full name, such as --http ingest.example.com:8080")
			return
		}
		next.ServeHTTP(w, r)
	})
}

func parseHostname(address string) string {
	return strings.ToLower((&url.URL{Host: address}).Hostname())
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback() || host == "localhost"
}
