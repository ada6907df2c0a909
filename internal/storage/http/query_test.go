package http

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestFormatRootSuffix(t *testing.T) {
	// The queries of one group have one suffix, and those of different groups have different ones.
	groups := [][]string{
		{
			"", "&", "Token=a", "API_KEY=a&expires=1", "AWSAccessKeyId=a&Signature=b&Expires=1", "Policy=a&Signature=b&Key-Pair-Id=c",
			"X-Amz-Algorithm=a&X-Amz-Date=b&X-Amz-Signature=c&x-id=GetObject&response-content-disposition=d",
			"X-Goog-Credential=a&X-Goog-Signature=b", "sv=1&sp=r&se=2&st=3&sr=b&sig=a",
		},
		{"year=2024&city=a%20b", "city=a+b&year=2024", "token=a&city=a b&%79ear=2024&"},
		{"year=2025&city=a%20b"}, {"Year=2025&city=a%20b"}, {"st=CA"}, {"st=NY"}, {"policy=1"}, {"a=1;b=2"}, {"a=1;b=3"},
		{"a=%zz"}, {"a=1&b=2"}, {"a=1%26b=2"}, {"a=1&a=2"}, {"a=2&a=1"}, {"versionId=1", "versionId=1&X-Amz-Signature=a"},
	}
	seen := map[string]bool{}
	for _, group := range groups {
		expected := FormatRootSuffix(group[0])
		if seen[expected] || (expected == "") != (group[0] == "") {
			t.Errorf("%q has the suffix %q of another group", group[0], expected)
		}
		seen[expected] = true
		for _, query := range group[1:] {
			if actual := FormatRootSuffix(query); actual != expected {
				t.Errorf("%q: actual %q, expected %q", query, actual, expected)
			}
		}
	}
}

func TestResolveRoot_HasQueryDigest(t *testing.T) {
	server := storagetest.StartServer(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	const suffix = "?q-5c7428c9e5c0" // Ledgers store this value: the start of the SHA-256 of "year=2024".
	for path, expected := range map[string]string{"/in/a.csv": "/in", "/in/": "/in", "/a.csv": "", "": ""} {
		root, _, err := openSource(t, server.URL+path+"?year=2024&token=SECRET", config.Access{}).ResolveRoot(t.Context())
		if root != server.URL+expected+suffix || err != nil {
			t.Errorf("%q: root is %q, error %v", path, root, err)
		}

		requestCount := server.RequestCount()
		stored := openSource(t, root+"/", config.Access{})
		if actual, _, err := stored.ResolveRoot(t.Context()); actual != root || err != nil {
			t.Errorf("the stored root is %q, error %v, expected %q", actual, err, root)
		}
		_, statErr := stored.Stat(t.Context(), "a.csv")
		_, openErr := stored.Open(t.Context(), storage.Object{Path: "a.csv"})
		_, err = stored.FindTable(t.Context(), ".")
		check(t, err)
		for _, err := range []error{statErr, openErr, stored.List(t.Context(), storagetest.KeepAll, nil)} {
			if !strings.Contains(fmt.Sprint(err), "-c FILE") || errors.Is(err, fs.ErrNotExist) || server.RequestCount() != requestCount {
				t.Errorf("%s: error is %v after %d requests", root, err, server.RequestCount()-requestCount)
			}
		}
	}
}
