package registry

import (
	"errors"
	"runtime"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestOpen_DeclaresCapabilities(t *testing.T) {
	server := storagetest.StartS3(t, storagetest.S3Options{})
	storagetest.UseS3(t, server.URL)
	for _, test := range []struct {
		location string
		writable bool
		expected storage.Capabilities
	}{
		{t.TempDir(), true, storage.Capabilities{CaseInsensitive: runtime.GOOS == "darwin" || runtime.GOOS == "windows"}},
		{"S3://lake/prefix", true, storage.Capabilities{Remote: true, AtomicWrites: true}},
		{server.URL + "/in/", false, storage.Capabilities{Remote: true}},
	} {
		source, err := OpenSource(config.Source{Path: test.location})
		storagetest.RequireNoError(t, err)
		if actual := source.Capabilities(); actual != test.expected {
			t.Errorf("source %s: capabilities are %+v, expected %+v", test.location, actual, test.expected)
		}
		if !test.writable {
			continue
		}
		store, err := OpenStore(config.Output{Path: test.location})
		storagetest.RequireNoError(t, err)
		if actual := store.Capabilities(); actual != test.expected {
			t.Errorf("store %s: capabilities are %+v, expected %+v", test.location, actual, test.expected)
		}
	}
	if count := server.RequestCount(); count != 0 {
		t.Errorf("opening sent %d requests, expected 0", count)
	}
}

func assertConfigError(t *testing.T, err error, expected string) {
	t.Helper()
	if _, ok := errors.AsType[*config.Error](err); !ok || err.Error() != expected {
		t.Errorf("error is %v (%T), expected the configuration error %q", err, err, expected)
	}
}

func TestOpenSource_RejectsInvalidLocation(t *testing.T) {
	for location, expected := range map[string]string{
		"ftp://user:secret@localhost/in": "a source must be a path, an http(s):// URL or an s3:// prefix, not a ftp:// location",
		"://in":                          "a source must be a path, an http(s):// URL or an s3:// prefix, not a :// location",
		"HTTPS//user:secret@localhost":   "a source starts like a URL, but without ://",
		"s3:/lake":                       "a source starts like a URL, but without ://",
	} {
		_, err := OpenSource(config.Source{Path: location})
		assertConfigError(t, err, expected)
	}
}

func TestOpenStore_RejectsInvalidLocation(t *testing.T) {
	for location, expected := range map[string]string{
		"":                      "no output is given: add -o OUTPUT, or output.path to the pipeline file",
		"https://localhost/out": "the output must be a path or an s3:// prefix, not a https:// location",
		"ftp://localhost/out":   "the output must be a path or an s3:// prefix, not a ftp:// location",
	} {
		_, err := OpenStore(config.Output{Path: location})
		assertConfigError(t, err, expected)
	}
}
