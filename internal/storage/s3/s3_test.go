package s3

import (
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

var check = storagetest.RequireNoError

func startServer(t *testing.T, options storagetest.S3Options) *storagetest.S3Server {
	server := storagetest.StartS3(t, options)
	storagetest.UseS3(t, server.URL)
	return server
}

func openStore(t *testing.T, prefix string) storage.Store {
	store, err := newStore("s3://lake/"+prefix, config.S3{}, storagetest.FastRetryPolicy)
	check(t, err)
	return store
}

func newFixture(t *testing.T, server *storagetest.Server, prefix string, put func(string, []byte)) storagetest.SourceFixture {
	return storagetest.SourceFixture{
		Server: server,
		Put:    func(name string, data []byte) { put(prefix+name, data) },
		Source: func(path string, policy httpclient.ClientPolicy) storage.Source {
			source, err := newSource("s3://lake/"+prefix+path, config.S3{}, policy)
			check(t, err)
			return source
		},
	}
}

func TestSource(t *testing.T) {
	storagetest.TestRemoteSource(t, func(t *testing.T) storagetest.SourceFixture {
		server := startServer(t, storagetest.S3Options{PageSize: 2})
		server.Put("in/", nil)
		return newFixture(t, server.Server, "", server.Put)
	})
}

func TestStore(t *testing.T) {
	for _, prefix := range []string{"", "my table/"} {
		storagetest.TestStore(t, func(t *testing.T) func() storage.Store {
			startServer(t, storagetest.S3Options{PageSize: 2})
			return func() storage.Store { return openStore(t, prefix) }
		})
	}
}

func TestList_SkipsMetadataDirectory(t *testing.T) {
	server := startServer(t, storagetest.S3Options{PageSize: 5})
	for i := range 100 {
		server.Put(fmt.Sprint("out/_millrace/ledger/", i), nil)
	}
	server.Put("out/part", nil)
	if objects, err := openStore(t, "out").List(t.Context(), ""); len(objects) != 1 || server.RequestCount() != 2 {
		t.Errorf("listed %v and %v in %d requests", objects, err, server.RequestCount())
	}
}

func TestBegin_RejectsStoreWithoutConditionalPut(t *testing.T) {
	server := startServer(t, storagetest.S3Options{IgnoreCondition: true})
	_, err := openStore(t, "out").Begin(t.Context(), 1)
	if !strings.Contains(fmt.Sprint(err), "conditional writes") || len(server.Objects()) > 0 {
		t.Errorf("error is %v, remaining objects are %v", err, server.Objects())
	}
}

func TestOpen_MissingBucketIsNotErrNotExist(t *testing.T) {
	startServer(t, storagetest.S3Options{})
	store, err := NewStore("s3://other/out", config.S3{})
	check(t, err)
	if _, err = store.Open(t.Context(), "a"); !strings.Contains(fmt.Sprint(storage.IgnoreMissing(err)), "bucket does not exist") {
		t.Errorf("unexpected error value %v", err)
	}
}

func TestStore_RetriesAfterDroppedResponses(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	store := openStore(t, "out")
	staging, err := store.Begin(t.Context(), 1)
	check(t, err)
	spool := func() []*storage.Spool {
		spool, err := storagetest.CreateSpool(staging, []byte("x"))
		check(t, err)
		return []*storage.Spool{spool}
	}
	server.Inject(storagetest.Faults{DroppedResponses: 1})
	storagetest.RequireErrorIs(t, store.PutNew(t.Context(), "entry", spool()[0]), fs.ErrExist)
	server.Inject(storagetest.Faults{DroppedResponses: 1})
	staged, err := store.Stage(t.Context(), []string{"part"}, spool())
	check(t, err)
	server.Inject(storagetest.Faults{ErrorResponses: 1, Status: http.StatusNotFound})
	if store.Publish(t.Context(), staged) == nil {
		t.Error("Publish ignored a 404 that is not NoSuchUpload")
	}
	server.Inject(storagetest.Faults{DroppedResponses: 1})
	check(t, store.Publish(t.Context(), staged))

	server.Inject(storagetest.Faults{ErrorResponses: 1, Status: http.StatusForbidden, Filter: func(r *http.Request) bool { return r.Method == http.MethodPut }})
	_, err = store.Stage(t.Context(), []string{"refused"}, spool())
	storagetest.RequireErrorIs(t, err, fs.ErrPermission)
	if objects := server.Objects(); string(objects["out/entry"])+string(objects["out/part"]) != "xx" || !slices.Equal(server.Uploads(), []string{"out/part"}) {
		t.Fatalf("objects %q, uploads %q", objects, server.Uploads())
	}
	// Only the output that owns it aborts the upload whose ID was lost.
	for _, test := range []struct {
		prefix          string
		expectedUploads int
	}{{"ou", 1}, {"out", 0}} {
		check(t, openStore(t, test.prefix).CleanStaging(t.Context(), 2, func(string) bool { return true }))
		if len(server.Uploads()) != test.expectedUploads {
			t.Errorf("CleanStaging of %s left %q", test.prefix, server.Uploads())
		}
	}
}

func TestStore_WithoutListPartsPermission(t *testing.T) {
	server := startServer(t, storagetest.S3Options{})
	server.Inject(storagetest.Faults{ErrorResponses: 100, Status: http.StatusForbidden, Filter: func(r *http.Request) bool {
		return r.Method == http.MethodGet && r.URL.Query().Has("uploadId")
	}})
	storagetest.TestMissingStaged(t, func() storage.Store { return openStore(t, "out") })
}
