package storagetest

import (
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

const copySourceHeader = "X-Amz-Copy-Source"

// checkConditions returns the error response for a write to key whose If-Match or If-None-Match fails, or nil.
func (s *S3Server) checkConditions(header http.Header, key string) any {
	object, exists := s.objects[key]
	ifMatch, ifNoneMatch := header.Get("If-Match"), header.Get("If-None-Match")
	switch {
	case s.options.IgnoreCondition, ifMatch == "" && ifNoneMatch == "":
		return nil
	case s.options.RejectCondition:
		return newS3Error(http.StatusNotImplemented, "NotImplemented")
	case ifMatch != "" && !exists:
		return newS3Error(http.StatusNotFound, "NoSuchKey")
	case ifMatch != "" && ifMatch != object.etag, ifNoneMatch == "*" && exists:
		return newS3Error(http.StatusPreconditionFailed, "PreconditionFailed")
	}
	return nil
}

// readCopySource returns the bytes that a copy request selects, or an error response.
func (s *S3Server) readCopySource(header http.Header) (data []byte, errorResponse any) {
	location, _ := url.PathUnescape(header.Get(copySourceHeader))
	object, exists := s.objects[strings.TrimPrefix(location, Bucket+"/")]
	if !exists {
		return nil, newS3Error(http.StatusNotFound, "NoSuchKey")
	}
	if etag := header.Get(copySourceHeader + "-If-Match"); etag != "" && etag != object.etag && !s.options.IgnoreCondition {
		return nil, newS3Error(http.StatusPreconditionFailed, "PreconditionFailed")
	}
	first, last := 0, len(object.data)-1
	if text := header.Get(copySourceHeader + "-Range"); text != "" {
		if _, err := fmt.Sscanf(text, "bytes=%d-%d", &first, &last); err != nil || first > last || last >= len(object.data) {
			return nil, newS3Error(http.StatusBadRequest, "InvalidArgument")
		}
	}
	return object.data[first : last+1], nil
}

// handleCopy handles a copy as a put of the source's bytes, to an object or to a part.
func (s *S3Server) handleCopy(r *http.Request, key string) any {
	data, response := s.readCopySource(r.Header)
	if response == nil {
		response = s.handleOperation(r, key, data)
	}
	if stored, ok := response.(s3Object); ok {
		return struct {
			XMLName xml.Name `xml:"CopyObjectResult"`
			ETag    string
		}{ETag: stored.etag}
	}
	return response
}
