package http

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestList_TableDetectionAddsNoRequests(t *testing.T) {
	root := t.TempDir()
	for i := range 5 {
		storagetest.WriteFile(t, root, fmt.Sprint(i, "/metadata/a.json"), []byte("x"))
	}
	server := storagetest.StartHTTP(t, root, storagetest.HTTPOptions{})
	const expectedRequests = 11 + 5 // indexes and files
	if listed := storagetest.List(t, openSource(t, server.URL, config.Access{}), storagetest.KeepAll); len(listed) != 5 || server.RequestCount() != expectedRequests {
		t.Errorf("listed %d files in %d requests, expected 5 in %d", len(listed), server.RequestCount(), expectedRequests)
	}
}

func TestFindTable_ServerRespondsAlikeToEveryPath(t *testing.T) {
	for status, expectError := range map[int]bool{
		http.StatusOK: false, http.StatusForbidden: false, http.StatusInternalServerError: false, http.StatusServiceUnavailable: true,
	} {
		server := storagetest.StartServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasPrefix(r.URL.Path, "/in/") {
				t.Errorf("unexpected request for %s, outside the source", r.URL)
			}
			w.WriteHeader(status)
			fmt.Fprint(w, `<a href="a.csv">a.csv</a>`)
		}))
		if table, err := openSource(t, server.URL+"/in/", config.Access{}).FindTable(t.Context(), "."); table != nil || (err != nil) != expectError {
			t.Errorf("status %d: FindTable returned %v and error %v", status, table, err)
		}
	}
}
