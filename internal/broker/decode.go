package broker

import (
	"bytes"

	"github.com/segmentio/encoding/json"

	"github.com/millrace-io/millrace/pkg/messages"
)

// DecodeJSON decodes a message. It allocates a list of files at its final size,
// because growing those would be a fifth of the garbage from many small files.
func DecodeJSON(body []byte, target any) error {
	const tokenKey, pathKey = `"token":`, `{"path":`
	switch message := target.(type) {
	case *messages.OfferFilesRequest:
		reserve(&message.Files, body, pathKey)
	case *messages.OfferFilesResponse:
		reserve(&message.Files, body, tokenKey)
	case *messages.Task:
		reserve(&message.Files, body, tokenKey)
	case *messages.TaskResult:
		reserve(&message.Files, body, tokenKey)
	}
	return json.Unmarshal(body, target)
}

// reserve gives list the capacity for one element per occurrence of key.
func reserve[T any](list *[]T, body []byte, key string) {
	if count := bytes.Count(body, []byte(key)); count > 0 {
		*list = make([]T, 0, count)
	}
}
