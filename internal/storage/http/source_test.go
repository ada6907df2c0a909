package http

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

var check = storagetest.RequireNoError

func openSource(t testing.TB, address string, access config.Access) storage.Source {
	source, err := newSource(address, access, storagetest.FastRetryPolicy)
	check(t, err)
	return source
}

func newFixture(t *testing.T, root string, server *storagetest.Server) storagetest.SourceFixture {
	return storagetest.SourceFixture{
		Server: server,
		Put:    func(name string, data []byte) { storagetest.WriteFile(t, root, name, data) },
		Source: func(path string, policy httpclient.ClientPolicy) storage.Source {
			source, err := newSource(server.URL+"/"+path, config.Access{}, policy)
			check(t, err)
			return source
		},
	}
}

func TestSource(t *testing.T) {
	for name, options := range map[string]storagetest.HTTPOptions{
		"nginx": {}, "json": {Index: storagetest.NginxJSON}, "apache without HEAD": {Index: storagetest.Apache, NoHead: true},
		"python":                        {Index: storagetest.Python, NoRanges: true, NoETag: true},
		"no validators":                 {NoValidators: true},
		"no validators, HEAD or length": {NoValidators: true, NoHead: true, NoLength: true},
		"json and gzip":                 {Index: storagetest.NginxJSON, Gzip: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storagetest.TestRemoteSource(t, func(t *testing.T) storagetest.SourceFixture {
				root := t.TempDir()
				return newFixture(t, root, storagetest.StartHTTP(t, root, options))
			})
		})
	}
}

func TestList_JSONIndexNeedsOneHeadRequest(t *testing.T) {
	root := t.TempDir()
	for i := range 20 {
		storagetest.WriteFile(t, root, fmt.Sprint(i, ".csv"), []byte("x"))
	}
	server := storagetest.StartHTTP(t, root, storagetest.HTTPOptions{Index: storagetest.NginxJSON})
	if listed := storagetest.List(t, openSource(t, server.URL, config.Access{}), storagetest.KeepAll); len(listed) != 20 || server.RequestCount() != 2 {
		t.Errorf("listed %d files in %d requests", len(listed), server.RequestCount())
	}
}

func TestList_IgnoresLinksOutsideRoot(t *testing.T) {
	other := storagetest.StartServer(t, http.NotFoundHandler())
	server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/in/":
			for _, link := range []string{"a.csv", "./a.csv?x=1", "/in/b.csv", "http://" + r.Host + "/in/gone.csv", "moved/", "../x.csv", "%2e%2e/",
				"..%2Fx.csv", "..%5Cx.csv", "/in2/x.csv", other.URL + "/in/x.csv", "#top", "."} {
				fmt.Fprintf(w, `<A HREF='%s'>x</A>`, link)
			}
		case "/in/moved/":
			http.Redirect(w, r, "/in/", http.StatusFound)
		case "/in/gone.csv":
			http.NotFound(w, r)
		case "/in/a.csv", "/in/b.csv":
		default:
			t.Errorf("unexpected request for %s", r.URL)
		}
	}))
	listed := storagetest.List(t, openSource(t, server.URL+"/in/", config.Access{}), storagetest.KeepAll)
	storagetest.RequireErrorIs(t, listed["gone.csv"].Err, fs.ErrNotExist)
	if len(listed) != 4 || listed["a.csv"].Err != nil || listed["b.csv"].Err != nil || listed["moved"].Err == nil || other.RequestCount() > 0 {
		t.Errorf("listed %v", listed)
	}
}

func TestList_SkipsServerSideLinkLoop(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"a.csv", "like/a.csv", "like/like/a.csv", "x/b.csv"} {
		storagetest.WriteFile(t, root, "in/"+name, []byte("x"))
	}
	check(t, os.Mkdir(root+"/in/like/x", 0o700))
	check(t, os.Symlink("..", root+"/in/x/up"))
	server := storagetest.StartHTTP(t, root, storagetest.HTTPOptions{})
	if listed := storagetest.List(t, openSource(t, server.URL+"/in/", config.Access{}), storagetest.KeepAll); len(listed) != 5 || listed["x/up"].SkipReason != skipLoop {
		t.Errorf("listed %v", listed)
	}
}

func compressGzip(text string) string {
	var compressed bytes.Buffer
	compressor := gzip.NewWriter(&compressed)
	_, _ = io.WriteString(compressor, text)
	_ = compressor.Close()
	return compressed.String()
}

func TestRead_ContentTypesAndEncodings(t *testing.T) {
	const table, login = "a,b\n1,2\n", "\n<!DOCTYPE html><form><input type=password></form>"
	compressed := compressGzip(table)
	for _, test := range []struct{ path, header, value, body, expected, expectedErr string }{
		{"a.csv", "Content-Type", "text/html", table, table, ""},
		{"a.csv", "Content-Type", "text/plain", login, "", "login page"},
		{"", "Content-Type", "text/html", login, "", "login page"},
		{"", "Content-Type", "text/csv", table, "", "not a directory index"},
		{"", "Content-Type", "text/xml", `<?xml version="1.0"?><list><file>a</file></list>`, "", "not a directory index"},
		{"a.csv.gz", "Content-Encoding", "gzip", compressed, compressed, ""},
		{"a.csv.gz", "Content-Encoding", "gzip", compressGzip(compressed), compressed, ""},
		{"a.csv", "Content-Encoding", "gzip", compressed[:len(compressed)-4], "", "truncated"},
		{"a.csv", "Content-Encoding", "gzip", compressed[:len(compressed)-8] + "12345678", "", "checksum"},
		{"a.csv", "Content-Encoding", "br", table, "", `"br"`},
	} {
		server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(test.header, test.value)
			_, _ = io.WriteString(w, test.body)
		}))
		source := openSource(t, server.URL+"/"+test.path, config.Access{})
		var actual []byte
		err := source.List(t.Context(), storagetest.KeepAll, func(object storage.Object) (err error) {
			actual, err = storagetest.Read(t, source, object)
			return err
		})
		if string(actual) != test.expected || (err == nil) != (test.expectedErr == "") || !strings.Contains(fmt.Sprint(err), test.expectedErr) {
			t.Errorf("%+v: actual %q, %v", test, actual, err)
		}
	}
}

func TestReadAt_FetchesOnlyNeededRange(t *testing.T) {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "a.csv", nil)
	check(t, os.Truncate(root+"/a.csv", 5<<30))
	server := storagetest.StartHTTP(t, root, storagetest.HTTPOptions{})
	source := openSource(t, server.URL, config.Access{})
	file, err := source.Open(t.Context(), storagetest.Stat(t, source, "a.csv"))
	check(t, err)
	_, err = io.Copy(io.Discard, io.NewSectionReader(file, 3<<30, 64<<20))
	check(t, err)
	check(t, file.Close())
	if server.RequestCount() != 2 || server.SentBytes() > 96<<20 {
		t.Errorf("64 MiB needed %d requests and %d MiB", server.RequestCount(), server.SentBytes()>>20)
	}
}

func TestClose_DetectsChangeAfterBackwardSeekWithoutValidators(t *testing.T) {
	root := t.TempDir()
	data := storagetest.RandomBytes(1, 200_000)
	storagetest.WriteFile(t, root, "a.csv", data)
	source := openSource(t, storagetest.StartHTTP(t, root, storagetest.HTTPOptions{NoValidators: true}).URL, config.Access{})
	file, err := source.Open(t.Context(), storagetest.Stat(t, source, "a.csv"))
	check(t, err)
	_, err = file.ReadAt(make([]byte, 10), 100_000)
	check(t, err)
	data[50_000]++
	storagetest.WriteFile(t, root, "a.csv", data)
	_, err = file.ReadAt(make([]byte, 10), 0)
	check(t, err)
	storagetest.RequireErrorIs(t, file.Close(), storage.ErrChanged)
}
