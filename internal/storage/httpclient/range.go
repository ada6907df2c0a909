package httpclient

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/millrace-io/millrace/internal/storage"
)

// Range is the byte range [Start, End). An End of 0 means the end of the file.
type Range struct{ Start, End int64 }

// FormatHeader returns the value of the Range header, or "" for the whole file.
func (r Range) FormatHeader() string {
	switch {
	case r.End > 0:
		return fmt.Sprintf("bytes=%d-%d", r.Start, r.End-1)
	case r.Start > 0:
		return fmt.Sprintf("bytes=%d-", r.Start)
	}
	return ""
}

// Response is a body and the byte range that it contains.
type Response struct {
	Body io.ReadCloser
	Range
	Size int64 // of the whole file, or storage.UnknownSize
}

// FetchFunc sends one request for a byte range. The response may cover a larger range. It fails
// with storage.ErrChanged if the validators do not match.
type FetchFunc func(ctx context.Context, requested Range) (Response, error)

// NewResponse parses the range and the file size from header.
func NewResponse(body io.ReadCloser, header http.Header) Response {
	response := Response{Body: body, Size: storage.UnknownSize}
	if text := header.Get("Content-Range"); text != "" {
		// A field that does not parse, such as a size of "*", stays unknown.
		if n, _ := fmt.Sscanf(text, "bytes %d-%d/%d", &response.Start, &response.End, &response.Size); n >= 2 {
			response.End++
		}
	} else if size, err := strconv.ParseInt(header.Get("Content-Length"), 10, 64); err == nil {
		response.Size = size
	}
	return response
}
