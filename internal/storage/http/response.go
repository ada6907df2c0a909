package http

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

const sniffLength = 512

var errHTMLPage = errors.New("the server sent an HTML page, such as a login page, instead of the file; check the URL and the credentials")

func getContentEncoding(response *http.Response) string {
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); encoding {
	case "identity", "utf-8", "binary": // The last two are common misconfigurations for "identity".
		return ""
	case "x-gzip":
		return "gzip"
	default:
		return encoding
	}
}

// parseObjectHeaders returns the file version that response describes.
func parseObjectHeaders(response *http.Response) storage.Object {
	// Servers alter the ETag of a compressed response, although the version is the same.
	tag := strings.Trim(strings.TrimPrefix(response.Header.Get("ETag"), "W/"), `"`)
	object := storage.Object{ETag: strings.TrimSuffix(tag, "-gzip"), Size: httpclient.NewResponse(nil, response.Header).Size}
	if modified, err := http.ParseTime(response.Header.Get("Last-Modified")); err == nil {
		object.Modified = modified.UTC()
	}
	validated := object.ETag != "" || !object.Modified.IsZero()
	// Servers that generate a file on request may report a length of 0 for HEAD.
	if getContentEncoding(response) != "" || (object.Size == 0 && !validated) {
		object.Size = storage.UnknownSize
	}
	ranges := response.StatusCode == http.StatusPartialContent || response.Header.Get("Accept-Ranges") == "bytes"
	object.SequentialOnly = !ranges || !validated || hasWeakETag(response) || object.Size == storage.UnknownSize
	return object
}

// hasWeakETag reports whether the bytes may differ between responses with this ETag, so
// that their ranges must not be combined (RFC 9110, section 15.3.7.3).
func hasWeakETag(response *http.Response) bool {
	return strings.HasPrefix(response.Header.Get("ETag"), "W/")
}

func hasHTMLType(response *http.Response) bool {
	return strings.Contains(response.Header.Get("Content-Type"), "html")
}

// isSameVersion prefers the ETag, because modification times may differ between mirrors.
func isSameVersion(actual, listed storage.Object) bool {
	if listed.ETag != "" && actual.ETag != "" {
		return actual.ETag == listed.ETag
	}
	if !listed.Modified.IsZero() {
		return actual.Modified.Equal(listed.Modified)
	}
	return listed.ETag == ""
}

// fileResponse is the decoded response to a GET of a file.
type fileResponse struct {
	httpclient.Response
	version                  storage.Object
	hasWeakETag, hasHTMLType bool
}

// decodeFileResponse decodes the Content-Encoding of the file name, and rejects an HTML page.
func decodeFileResponse(response *http.Response, name string) (fileResponse, error) {
	decoded := fileResponse{httpclient.NewResponse(response.Body, response.Header), parseObjectHeaders(response), hasWeakETag(response), hasHTMLType(response)}
	if response.StatusCode == http.StatusPartialContent && (getContentEncoding(response) != "" || decoded.End == 0) {
		return decoded, retry.Permanent(errors.New("the server sent a range that is compressed or has no valid Content-Range"))
	}
	if decoded.Start > 0 {
		return decoded, nil
	}
	content, err := decodeBody(response, isGzipName(name))
	if err != nil {
		return decoded, err
	}
	sniffed := bufio.NewReaderSize(content, sniffLength)
	start, err := sniffed.Peek(sniffLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return decoded, err
	}
	if isHTMLPage(start, decoded.hasHTMLType) {
		return decoded, retry.Permanent(errHTMLPage)
	}
	decoded.Body = struct {
		io.Reader
		io.Closer
	}{sniffed, response.Body}
	if getContentEncoding(response) != "" {
		decoded.Size = storage.UnknownSize
	}
	return decoded, nil
}

func isGzipName(name string) bool {
	return slices.Contains([]string{".gz", ".gzip", ".tgz"}, strings.ToLower(path.Ext(name)))
}

// decodeBody decodes the Content-Encoding. Servers often declare gzip for a .gz file that they
// send unchanged, so if gzipFile is true the body is decoded only if it is compressed twice.
func decodeBody(response *http.Response, gzipFile bool) (io.Reader, error) {
	switch encoding := getContentEncoding(response); encoding {
	case "":
		return response.Body, nil
	case "gzip":
	default:
		return nil, retry.Permanent(fmt.Errorf("the server sent Content-Encoding %q; only gzip is supported", encoding))
	}
	var raw io.Reader = response.Body
	if gzipFile {
		var consumed bytes.Buffer
		magic := make([]byte, 2)
		if inner, err := gzip.NewReader(io.TeeReader(raw, &consumed)); err == nil {
			_, _ = io.ReadFull(inner, magic) // An error recurs when the body is read.
		}
		raw = io.MultiReader(&consumed, raw)
		if string(magic) != "\x1f\x8b" {
			return raw, nil
		}
	}
	content, err := gzip.NewReader(raw)
	if errors.Is(err, io.EOF) {
		return http.NoBody, nil
	}
	return content, err
}

// isHTMLPage inspects the content, because some servers send CSV as text/html.
func isHTMLPage(start []byte, hasHTMLType bool) bool {
	start = bytes.TrimLeft(start, "\ufeff \t\r\n")
	if !bytes.HasPrefix(start, []byte("<")) {
		return false
	}
	start = bytes.ToLower(start)
	return bytes.HasPrefix(start, []byte("<!doctype html")) || bytes.HasPrefix(start, []byte("<html")) || hasHTMLType
}
