package storagetest

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// IndexStyle is the format of a directory index.
type IndexStyle int

// The index formats of common servers.
const (
	NginxHTML IndexStyle = iota
	NginxJSON
	Apache
	Python
)

// HTTPOptions configures the test web server. The zero value behaves like nginx.
type HTTPOptions struct {
	Index                                            IndexStyle
	NoRanges, NoHead, NoLength, NoETag, NoValidators bool
	// Gzip compresses every file, regardless of Accept-Encoding.
	Gzip bool
	// HideDotFiles omits names that start with a dot from indexes, but still serves them.
	HideDotFiles bool
}

// StartHTTP serves the directory root.
func StartHTTP(t testing.TB, root string, options HTTPOptions) *Server {
	return StartServer(t, NewHTTPHandler(root, options))
}

// NewHTTPHandler returns the handler that StartWeb serves.
func NewHTTPHandler(root string, options HTTPOptions) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if options.NoHead && r.Method == http.MethodHead {
			w.WriteHeader(http.StatusMethodNotAllowed)
			return
		}
		file, err := os.Open(filepath.Join(root, path.Clean(r.URL.Path)))
		if err != nil {
			http.NotFound(w, r)
			return
		}
		defer file.Close()
		switch info, err := file.Stat(); {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case !info.IsDir():
			options.serveFile(w, r, file, info)
		case !strings.HasSuffix(r.URL.Path, "/"):
			http.Redirect(w, r, r.URL.EscapedPath()+"/", http.StatusMovedPermanently)
		default:
			options.Index.write(w, file, options.HideDotFiles)
		}
	})
}

func (o HTTPOptions) serveFile(w http.ResponseWriter, r *http.Request, file *os.File, info fs.FileInfo) {
	header := w.Header()
	header.Set("Content-Type", "application/octet-stream")
	if !o.NoValidators {
		header.Set("Last-Modified", info.ModTime().UTC().Format(http.TimeFormat))
		if !o.NoETag {
			header.Set("ETag", fmt.Sprintf(`"%x-%x"`, info.ModTime().Unix(), info.Size()))
		}
	}
	var body io.Writer = w
	finish := func() error { return nil } // Not deferred: an injected disconnect panics.
	switch {
	case o.Gzip:
		header.Set("Content-Encoding", "gzip")
		compressor, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		body = compressor
		finish = compressor.Close
	case o.NoLength:
		_ = http.NewResponseController(w).Flush()
	case o.NoRanges:
		header.Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	default:
		http.ServeContent(w, r, "", time.Time{}, file)
		return
	}
	if r.Method != http.MethodHead {
		_, _ = io.Copy(body, file)
	}
	_ = finish()
}

func (style IndexStyle) write(w http.ResponseWriter, directory *os.File, hideDotFiles bool) {
	names, _ := directory.Readdirnames(0)
	lines := []map[string]any{}
	var page strings.Builder
	for _, name := range names {
		info, err := os.Stat(filepath.Join(directory.Name(), name))
		if err != nil || hideDotFiles && name[0] == '.' {
			continue
		}
		line := map[string]any{"name": name, "type": "file", "mtime": info.ModTime().UTC().Format(http.TimeFormat), "size": info.Size()}
		link := strings.ReplaceAll(url.PathEscape(name), ":", "%3A")
		if info.IsDir() {
			line["type"], link = "directory", link+"/"
			delete(line, "size")
		}
		lines = append(lines, line)
		fmt.Fprintf(&page, indexPages[style].line, html.EscapeString(link), html.EscapeString(name))
	}
	if style == NginxJSON {
		_ = json.NewEncoder(w).Encode(lines)
		return
	}
	w.Header().Set("Content-Type", "text/html")
	fmt.Fprintf(w, indexPages[style].frame, page.String())
}

// The dates and sizes are deliberately wrong, because a client must not rely on them.
var indexPages = map[IndexStyle]struct{ frame, line string }{
	NginxHTML: {
		"<html>\r\n<head><title>Index</title></head><body><hr><pre><a href=\"../\">../</a>\r\n%s</pre><hr></body></html>",
		"<a href=\"%s\">%.8s..&gt;</a>   02-Jan-2006 15:04      12K\r\n",
	},
	Apache: {
		`<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 3.2 Final//EN"><html><body><table><tr><th><a href="?C=N;O=D">Name</a></th></tr>` +
			`<tr><td><a href="/">Parent Directory</a></td></tr>%s</table><address><a href="mailto:admin@localhost">Apache</a></address></body></html>`,
		`<tr><td><a href="%[1]s"><img src="/icons/text.gif"></a></td><td><a href="%[1]s">%[2]s</a></td><td>2006-01-02 15:04</td><td>1.2K</td></tr>`,
	},
	Python: {"<!DOCTYPE HTML>\n<html lang=\"en\"><body><ul>\n%s</ul></body></html>", "<li><a href=\"%s\">%s</a></li>\n"},
}

var versionCounter atomic.Int64

// WriteFile atomically replaces a file, and creates its directories. Each call sets a different
// modification time in the past, because HTTP dates have a resolution of one second.
func WriteFile(t testing.TB, root, name string, data []byte) {
	target := filepath.Join(root, name)
	version := versionCounter.Add(1)
	tempPath := filepath.Join(root, fmt.Sprintf(".temp%d", version))
	modified := time.Unix(1_700_000_000+version, 0)
	// Not Fatal, because Faults.OnFaultOffset may call this on a server goroutine.
	if err := errors.Join(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(tempPath, data, 0o644),
		os.Chtimes(tempPath, modified, modified), os.Rename(tempPath, target)); err != nil {
		t.Error(err)
	}
}
