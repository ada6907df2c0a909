package storagetest

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/millrace-io/millrace/internal/storage"
)

// operationTimeout is the deadline of every request and wait in this package.
const operationTimeout = time.Minute

// newContext returns a context that ends after operationTimeout, or with the test.
func newContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), operationTimeout)
	t.Cleanup(cancel)
	return ctx
}

// RequireNoError fails the test immediately if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// RequireErrorIs fails the test immediately unless err matches expected.
func RequireErrorIs(t testing.TB, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Fatalf("error is %v, expected %v", err, expected)
	}
}

// RandomBytes returns size incompressible bytes, which seed determines.
func RandomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// KeepAll is a filter for Source.List that accepts every path.
func KeepAll(string, bool) bool { return true }

// List returns the objects of source by path, and fails the test on a duplicate.
func List(t testing.TB, source storage.Source, keep func(string, bool) bool) map[string]storage.Object {
	t.Helper()
	objects := map[string]storage.Object{}
	ctx, cancel := context.WithTimeout(t.Context(), operationTimeout)
	defer cancel()
	RequireNoError(t, source.List(ctx, keep, func(object storage.Object) error {
		if _, twice := objects[object.Path]; twice {
			t.Errorf("%s is listed twice", object.Path)
		}
		objects[object.Path] = object
		return nil
	}))
	return objects
}

// Stat returns the current version of path.
func Stat(t testing.TB, source storage.Source, path string) storage.Object {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), operationTimeout)
	defer cancel()
	object, err := source.Stat(ctx, path)
	RequireNoError(t, err)
	return object
}

// Read returns the content of version, and the errors of opening, reading and closing it.
func Read(t testing.TB, source storage.Source, version storage.Object) ([]byte, error) {
	ctx, cancel := context.WithTimeout(t.Context(), operationTimeout)
	defer cancel()
	file, err := source.Open(ctx, version)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<62))
	return data, errors.Join(err, file.Close())
}

// CreateSpool returns a closed spool that contains content.
func CreateSpool(staging *storage.Staging, content []byte) (*storage.Spool, error) {
	spool, err := staging.Create()
	if err != nil {
		return nil, err
	}
	_, err = spool.Write(content)
	return spool, errors.Join(err, spool.Close())
}
