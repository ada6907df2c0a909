package http

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestRedirect_DoesNotForwardCredentials(t *testing.T) {
	other := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if received := fmt.Sprint(r.URL, r.Header); strings.Contains(received, "SECRET") || strings.Contains(received, "Authorization") || r.URL.RawQuery != "own=1" {
			t.Errorf("the other server received %s", received)
		}
		fmt.Fprint(w, "data")
	}))
	for authorization, test := range map[string]struct {
		user   string
		access config.Access
	}{
		"Bearer SECRET":      {"", config.Access{BearerToken: "SECRET\n"}},
		"Basic dTpTRUNSRVQ=": {"", config.Access{Username: "u", Password: "SECRET"}},
		"Basic djpTRUNSRVQ=": {"v:SECRET@", config.Access{}},
	} {
		server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Authorization") != authorization || r.Header.Get("X-Api-Key") != "SECRET" || r.URL.RawQuery != "sig=SECRET":
				w.WriteHeader(http.StatusUnauthorized)
			case r.URL.Path == "/a.csv":
				http.Redirect(w, r, "/b.csv?"+r.URL.RawQuery, http.StatusFound)
			default:
				http.Redirect(w, r, other.URL+"/c.csv?own=1&"+r.URL.RawQuery, http.StatusFound)
			}
		}))
		test.access.Headers = map[string]string{"x-api-key": "SECRET"}
		source := openSource(t, strings.Replace(server.URL, "://", "://"+test.user, 1)+"/a.csv?sig=SECRET", test.access)
		if actual, err := storagetest.Read(t, source, storagetest.Stat(t, source, "a.csv")); string(actual) != "data" {
			t.Errorf("read %q, %v", actual, err)
		}
		if directory, _, err := source.ResolveRoot(t.Context()); directory != server.URL {
			t.Errorf("root is %q, error %v", directory, err)
		}
	}
}

func TestMayShareSecrets(t *testing.T) {
	for pair, expected := range map[string]bool{
		"https://a.test https://A.test:443": true, "http://a.test https://a.test": true,
		"https://a.test http://a.test": false, "https://a.test https://b.a.test": false,
		"https://a.test https://a.test:8443": false, "https://a.test:443 http://a.test:443": false,
	} {
		first, second, _ := strings.Cut(pair, " ")
		from, _ := url.Parse(first)
		to, _ := url.Parse(second)
		if actual := mayShareSecrets(from, to); actual != expected {
			t.Errorf("%s: actual %v", pair, actual)
		}
	}
}

func TestList_ErrorsNameCauseWithoutSecrets(t *testing.T) {
	server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/cut/":
			panic(http.ErrAbortHandler)
		case "/circle/":
			w.Header().Set("Location", r.URL.String())
		case "/bad/":
			w.Header().Set("Location", "http://[/?"+r.URL.RawQuery)
		case "/private/":
			w.Header().Set("Location", "/login?"+r.URL.RawQuery)
		case "/login":
			return
		default:
			http.Error(w, r.URL.String(), http.StatusForbidden)
			return
		}
		w.WriteHeader(http.StatusFound)
	}))
	for path, cause := range map[string]string{
		"cut/": "truncated", "circle/": "more than 10", "bad/": "not an HTTP address", "private/": "login page", "a.csv": "403", "%zz": "not a valid",
	} {
		source, err := newSource(strings.Replace(server.URL, "://", "://u:SECRET@", 1)+"/"+path+"?sig=SECRET", config.Access{}, storagetest.FastRetryPolicy)
		if err == nil {
			err = source.List(t.Context(), storagetest.KeepAll, nil)
		}
		if text := fmt.Sprint(err); !strings.Contains(text, cause) || strings.Contains(text, "SECRET") {
			t.Errorf("%s: %s", path, text)
		}
	}
}
