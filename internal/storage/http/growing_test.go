package http

import (
	"bytes"
	"io"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

func TestOpen_GrowingFile(t *testing.T) {
	const listedSize = 300_000
	data := storagetest.RandomBytes(1, 3*listedSize)
	for name, options := range map[string]storagetest.HTTPOptions{
		"ranges": {}, "no ranges": {NoRanges: true}, "no validators": {NoValidators: true}, "no length": {NoLength: true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			putFile := func(data []byte) { storagetest.WriteFile(t, root, "a.csv", data) }
			putFile(data[:listedSize])
			server := storagetest.StartHTTP(t, root, options)
			source := openSource(t, server.URL, config.Access{})
			version := storagetest.Stat(t, source, "a.csv")
			version.Size, version.Growing = listedSize, true
			for _, test := range []struct {
				name                   string
				atOpen, afterReconnect []byte
				expected               error
			}{
				{"appended", data[:2*listedSize], nil, nil},
				{"appended during the read", data[:2*listedSize], data, nil},
				{"replaced during the read", data, storagetest.RandomBytes(2, len(data)), storage.ErrChanged},
				{"truncated", data[:listedSize-1], nil, storage.ErrChanged},
				{"emptied", nil, nil, storage.ErrChanged},
			} {
				t.Run(test.name, func(t *testing.T) {
					putFile(test.atOpen)
					if test.afterReconnect != nil {
						server.Inject(storagetest.Faults{FaultOffset: 100_000, Disconnects: 1, OnFaultOffset: func() { putFile(test.afterReconnect) }})
					}
					actual, err := storagetest.Read(t, source, version)
					storagetest.RequireErrorIs(t, err, test.expected)
					if err == nil && !bytes.Equal(actual, data[:listedSize]) {
						t.Errorf("read %d bytes, expected the first %d", len(actual), listedSize)
					}
				})
			}
		})
	}
}

func TestOpen_GrowingFileFetchesOnlyRequestedRange(t *testing.T) {
	root := t.TempDir()
	data := storagetest.RandomBytes(1, 900_000)
	storagetest.WriteFile(t, root, "a.csv", data[:300_000])
	server := storagetest.StartHTTP(t, root, storagetest.HTTPOptions{})
	source := openSource(t, server.URL, config.Access{})
	version := storagetest.Stat(t, source, "a.csv")
	version.Growing = true
	storagetest.WriteFile(t, root, "a.csv", data)
	file, err := source.Open(t.Context(), version)
	check(t, err)
	actual, err := io.ReadAll(io.NewSectionReader(file, 299_000, 10_000))
	check(t, err)
	check(t, file.Close())
	if !bytes.Equal(actual, data[299_000:300_000]) || server.SentBytes() != 1000 {
		t.Errorf("read %d bytes of %d sent, expected 1000", len(actual), server.SentBytes())
	}
}

func TestOpen_GrowingFileRejectsLoginPage(t *testing.T) {
	root := t.TempDir()
	storagetest.WriteFile(t, root, "a.csv", []byte("a,b\n1,2\n3,4\n5,6\n"))
	source := openSource(t, storagetest.StartHTTP(t, root, storagetest.HTTPOptions{}).URL, config.Access{})
	version := storagetest.Stat(t, source, "a.csv")
	version.Growing = true
	storagetest.WriteFile(t, root, "a.csv", []byte("<html><input type=password></html>"))
	_, err := storagetest.Read(t, source, version)
	storagetest.RequireErrorIs(t, err, errHTMLPage)
}
