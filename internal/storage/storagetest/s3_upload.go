package storagetest

import (
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const minUploadPartSize = 5 << 20

type s3Upload struct {
	key   string
	parts map[int]s3Object
}

// Uploads returns the sorted keys of the uploads that are neither completed nor aborted.
func (s *S3Server) Uploads() []string {
	s.stateMutex.Lock()
	defer s.stateMutex.Unlock()
	var keys []string
	for _, upload := range s.uploads {
		keys = append(keys, upload.key)
	}
	slices.Sort(keys)
	return keys
}

func (s *S3Server) handleMultipart(method, key string, query url.Values, body []byte) any {
	id := query.Get("uploadId")
	upload := s.uploads[id]
	switch {
	case query.Has("uploads") && method == http.MethodGet:
		return s.listUploads(query)
	case query.Has("uploads"):
		s.uploadCount++
		id = fmt.Sprintf("%08d", s.uploadCount)
		s.uploads[id] = &s3Upload{key, map[int]s3Object{}}
		return struct {
			XMLName  xml.Name `xml:"InitiateMultipartUploadResult"`
			UploadID string   `xml:"UploadId"`
		}{UploadID: id}
	case upload == nil || upload.key != key:
		return newS3Error(http.StatusNotFound, "NoSuchUpload")
	case method == http.MethodGet:
		return upload.listParts()
	case method == http.MethodPut:
		number, _ := strconv.Atoi(query.Get("partNumber"))
		upload.parts[number] = newS3Object(body)
		return upload.parts[number]
	case method == http.MethodDelete:
		delete(s.uploads, id)
		return nil
	}
	return s.completeUpload(id, upload, body)
}

func (u *s3Upload) listParts() any {
	type listedPart struct{ PartNumber int }
	var page struct {
		XMLName xml.Name `xml:"ListPartsResult"`
		Part    []listedPart
	}
	for _, number := range slices.Sorted(maps.Keys(u.parts)) {
		page.Part = append(page.Part, listedPart{number})
	}
	return page
}

func (s *S3Server) completeUpload(id string, upload *s3Upload, body []byte) any {
	var request struct {
		Part []struct {
			PartNumber int
			ETag       string
		}
	}
	if xml.Unmarshal(body, &request) != nil || len(request.Part) == 0 {
		return newS3Error(http.StatusBadRequest, "MalformedXML")
	}
	var data []byte
	for i, part := range request.Part {
		uploadedPart, ok := upload.parts[part.PartNumber]
		if !ok || strings.Trim(uploadedPart.etag, `"`) != strings.Trim(part.ETag, `"`) {
			return newS3Error(http.StatusBadRequest, "InvalidPart")
		}
		if i < len(request.Part)-1 && len(uploadedPart.data) < minUploadPartSize {
			return newS3Error(http.StatusBadRequest, "EntityTooSmall")
		}
		data = append(data, uploadedPart.data...)
	}
	object := newS3Object(data)
	// As on Amazon S3, the ETag differs from that of a single put of the same bytes.
	object.etag = fmt.Sprintf(`%s-%d"`, strings.TrimSuffix(object.etag, `"`), len(request.Part))
	s.objects[upload.key] = object
	delete(s.uploads, id)
	return struct {
		XMLName      xml.Name `xml:"CompleteMultipartUploadResult"`
		Bucket, ETag string
	}{Bucket: Bucket, ETag: s.objects[upload.key].etag}
}

func (s *S3Server) listUploads(query url.Values) any {
	type listed struct {
		Key      string
		UploadID string `xml:"UploadId"`
	}
	page := struct {
		XMLName                     xml.Name `xml:"ListMultipartUploadsResult"`
		EncodingType, NextKeyMarker string
		NextUploadID                string `xml:"NextUploadIdMarker"`
		IsTruncated                 bool
		Upload                      []listed
	}{EncodingType: "url"}
	for _, id := range slices.Sorted(maps.Keys(s.uploads)) {
		key := s.uploads[id].key
		if id <= query.Get("upload-id-marker") || !strings.HasPrefix(key, query.Get("prefix")) {
			continue
		}
		page.IsTruncated = len(page.Upload) == s.options.PageSize
		if page.IsTruncated {
			break
		}
		page.NextKeyMarker, page.NextUploadID = url.QueryEscape(key), id
		page.Upload = append(page.Upload, listed{page.NextKeyMarker, id})
	}
	return page
}
