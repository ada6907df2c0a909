package http

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestStat_VerifiesZeroLengthOfHead(t *testing.T) {
	for _, content := range []string{"", "a,b\n1,2\n", strings.Repeat("sent in chunks\n", 1000)} {
		server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"v1"`)
			if r.Method == http.MethodHead {
				w.Header().Set("Content-Length", "0")
				return
			}
			fmt.Fprint(w, content)
		}))
		source := openSource(t, server.URL+"/a.csv", config.Access{})
		version := storagetest.Stat(t, source, "a.csv")
		if actual, err := storagetest.Read(t, source, version); string(actual) != content || err != nil || version.ETag != "v1" {
			t.Errorf("%+v: read %d bytes and %v, expected %d", version, len(actual), err, len(content))
		}
	}
}

func TestRead_ResumesUnderWeakETagOnlyWithEqualBytes(t *testing.T) {
	for _, test := range []struct {
		headETag   string
		secondSeed byte
		expected   error
	}{{`W/"v1"`, 1, nil}, {`W/"v1"`, 2, storage.ErrChanged}, {`"v1"`, 2, storage.ErrChanged}} {
		var getCount atomic.Int64
		server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			etag, seed := `W/"v1"`, byte(1)
			if r.Method == http.MethodHead {
				etag = test.headETag
			} else if getCount.Add(1) > 1 {
				seed = test.secondSeed
			}
			w.Header().Set("ETag", etag)
			http.ServeContent(w, r, "", time.Unix(1e9, 0), bytes.NewReader(storagetest.RandomBytes(seed, 200_000)))
		}))
		source := openSource(t, server.URL+"/a.csv", config.Access{})
		version := storagetest.Stat(t, source, "a.csv")
		if version.ETag != "v1" || version.SequentialOnly != strings.HasPrefix(test.headETag, "W/") {
			t.Errorf("%+v: version is %+v", test, version)
		}
		server.Inject(storagetest.Faults{FaultOffset: 100_000, Disconnects: 1})
		actual, err := storagetest.Read(t, source, version)
		storagetest.RequireErrorIs(t, err, test.expected)
		if err == nil && !bytes.Equal(actual, storagetest.RandomBytes(1, 200_000)) {
			t.Errorf("%+v: the %d bytes differ from the file", test, len(actual))
		}
	}
}

func TestList_RejectsRedirectToLoginDirectory(t *testing.T) {
	for _, page := range []string{"<html><script>signIn()</script></html>", `<html><a href="help.html">Help</a></html>`} {
		servePage := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, page) })
		for _, loginURL := range []string{"/sso/", storagetest.StartServer(t, servePage).URL + "/"} {
			server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/sso/") {
					servePage(w, r)
				} else {
					http.Redirect(w, r, loginURL+"?state=SECRET", http.StatusFound)
				}
			}))
			for _, path := range []string{"", "/", "/in/", "/in"} {
				err := openSource(t, server.URL+path, config.Access{}).List(t.Context(), storagetest.KeepAll, func(storage.Object) error { return nil })
				if text := fmt.Sprint(err); !strings.Contains(text, "login page") || strings.Contains(text, "SECRET") {
					t.Errorf("%q redirected to %s: error is %s", path, loginURL, text)
				}
			}
		}
	}
}

func TestList_FollowsRedirectOfWholeDirectory(t *testing.T) {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "v2/a.csv", []byte("x"))
	storagetest.WriteFile(t, root, "v2/sub/b.csv", []byte("x"))
	files := storagetest.NewHTTPHandler(root, storagetest.HTTPOptions{})
	server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/v2") {
			files.ServeHTTP(w, r)
		} else {
			http.Redirect(w, r, "/v2"+strings.TrimPrefix(r.URL.Path, "/latest"), http.StatusFound)
		}
	}))
	for _, path := range []string{"/", "/latest/", "/latest"} {
		listed := storagetest.List(t, openSource(t, server.URL+path, config.Access{}), storagetest.KeepAll)
		if len(listed) != 2 || listed["a.csv"].Size != 1 || listed["sub/b.csv"].Size != 1 {
			t.Errorf("%s: listed %v", path, listed)
		}
	}
}
