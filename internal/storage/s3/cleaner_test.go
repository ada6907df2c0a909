package s3

import (
	"io/fs"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestCleaner(t *testing.T) {
	for name, options := range map[string]storagetest.S3Options{
		"conditions": {}, "ignored conditions": {IgnoreCondition: true}, "rejected conditions": {RejectCondition: true},
	} {
		t.Run(name, func(t *testing.T) {
			storagetest.TestCleaner(t, func(t *testing.T) storagetest.SourceFixture {
				server := startServer(t, options)
				return newFixture(t, server.Server, "", server.Put)
			})
		})
	}
}

// useMultipartCopy returns data that is copied in two parts for the rest of the test.
func useMultipartCopy(t *testing.T) []byte {
	oldMaxSize, oldPartSize := maxSingleCopySize, copyPartSize
	t.Cleanup(func() { maxSingleCopySize, copyPartSize = oldMaxSize, oldPartSize })
	maxSingleCopySize, copyPartSize = 5<<20, 5<<20
	return storagetest.RandomBytes(1, 5<<20+1)
}

// prepareArchive puts in/a.csv, and returns a function that archives that version.
func prepareArchive(t *testing.T, fixture storagetest.SourceFixture, data []byte) func() error {
	fixture.Put("in/a.csv", data)
	source, archive := fixture.Source("in/", storagetest.FastRetryPolicy), fixture.Source("archive/", storagetest.FastRetryPolicy)
	version := storagetest.Stat(t, source, "a.csv")
	return func() error {
		_, err := source.(storage.Cleaner).Archive(t.Context(), version, archive, "a.csv")
		return err
	}
}

func TestArchive_KeepsConcurrentWrite(t *testing.T) {
	other := []byte("new")
	for _, data := range [][]byte{[]byte("old"), useMultipartCopy(t)} {
		for _, test := range []struct {
			method, key   string
			expectedErr   error
			expectedFiles map[string][]byte
		}{
			{http.MethodPut, "in/a.csv", storage.ErrChanged, map[string][]byte{"in/a.csv": other}},
			{http.MethodPut, "archive/a.csv", fs.ErrExist, map[string][]byte{"in/a.csv": data, "archive/a.csv": other}},
			{http.MethodDelete, "in/a.csv", storage.ErrChanged, map[string][]byte{"in/a.csv": other, "archive/a.csv": data}},
		} {
			server := startServer(t, storagetest.S3Options{})
			fixture := newFixture(t, server.Server, "", server.Put)
			archiveFile := prepareArchive(t, fixture, data)
			writeOnce := sync.OnceFunc(func() { server.Put(test.key, other) })
			// The filter runs just before the server handles the request.
			server.Inject(storagetest.Faults{Filter: func(r *http.Request) bool {
				if r.Method == test.method {
					writeOnce()
				}
				return false
			}})
			storagetest.RequireErrorIs(t, archiveFile(), test.expectedErr)
			storagetest.AssertFiles(t, fixture.Source("", storagetest.FastRetryPolicy), test.expectedFiles)
			if uploads := server.Uploads(); len(uploads) > 0 {
				t.Errorf("the uploads %q were not aborted", uploads)
			}
		}
	}
}

func TestArchive_CompletesAfterFailedRequests(t *testing.T) {
	for _, data := range [][]byte{[]byte("old"), useMultipartCopy(t)} {
		for _, method := range []string{http.MethodPut, http.MethodDelete} {
			server := startServer(t, storagetest.S3Options{})
			fixture := newFixture(t, server.Server, "", server.Put)
			archiveFile := prepareArchive(t, fixture, data)
			// The abort fails too, which leaves an upload as a crash does.
			server.Inject(storagetest.Faults{ErrorResponses: 100, Status: http.StatusForbidden, Filter: func(r *http.Request) bool {
				return r.Method == method || r.Method == http.MethodDelete
			}})
			storagetest.RequireErrorIs(t, archiveFile(), fs.ErrPermission)
			server.Inject(storagetest.Faults{DroppedResponses: 1, Filter: func(r *http.Request) bool { return r.Method == method }})
			check(t, archiveFile())
			storagetest.AssertFiles(t, fixture.Source("", storagetest.FastRetryPolicy), map[string][]byte{"archive/a.csv": data})
			if uploads := server.Uploads(); len(uploads) > 0 {
				t.Errorf("the uploads %q were not aborted", uploads)
			}
		}
	}
}

func TestArchive_KeepsOriginalAfterErrorInSuccessResponse(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	address, err := url.Parse(server.URL)
	check(t, err)
	forwarder := httputil.NewSingleHostReverseProxy(address)
	proxy := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPut {
			_, _ = w.Write([]byte("<Error><Code>" + minio.InternalError + "</Code></Error>"))
		} else {
			forwarder.ServeHTTP(w, r)
		}
	}))
	storagetest.UseS3(t, proxy.URL)
	fixture := newFixture(t, proxy, "", server.Put)
	if err := prepareArchive(t, fixture, []byte("a"))(); err == nil || !strings.Contains(err.Error(), "copy to") {
		t.Errorf("error is %v, expected a failed copy", err)
	}
	storagetest.AssertFiles(t, fixture.Source("", storagetest.FastRetryPolicy), map[string][]byte{"in/a.csv": []byte("a")})
}
