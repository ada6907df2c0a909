package storage

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestWriteThrough_PreservesContent(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	content := make([]byte, 2*syncIntervalBytes+writebackIntervalBytes+777)
	random := rand.New(source)
	_, _ = source.Read(content)
	for _, size := range []int{0, 1, cachedHeadSize, cachedHeadSize + 1, cachedHeadSize + writebackIntervalBytes, len(content)} {
		for _, maxWriteSize := range []int{5000, 3 * writebackIntervalBytes} {
			path := filepath.Join(t.TempDir(), "file")
			created, err := OS.Create(path)
			if err != nil {
				t.Fatal(err)
			}
			file := created.WriteThrough()
			for remaining := content[:size]; len(remaining) > 0; {
				writeSize := min(len(remaining), 1+random.IntN(maxWriteSize))
				if n, err := file.Write(remaining[:writeSize]); n != writeSize || err != nil {
					t.Fatalf("wrote %d of %d bytes: %v", n, writeSize, err)
				}
				remaining = remaining[writeSize:]
			}
			closeErr := file.Close()
			if actual, err := os.ReadFile(path); err != nil || closeErr != nil || !bytes.Equal(actual, content[:size]) {
				t.Errorf("wrote %d bytes, and read %d different bytes: %v, %v", size, len(actual), closeErr, err)
			}
		}
	}
}

func openWritebackDevice(t *testing.T, path string) io.WriteCloser {
	t.Helper()
	device, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	return osFile{device}.WriteThrough()
}

func TestWriteThrough_CloseReturnsWriteError(t *testing.T) {
	file := openWritebackDevice(t, "/dev/full")
	_, writeErr := file.Write([]byte("row"))
	if closeErr := file.Close(); !errors.Is(writeErr, syscall.ENOSPC) || !errors.Is(closeErr, syscall.ENOSPC) {
		t.Errorf("Write returned %v, and Close %v", writeErr, closeErr)
	}
}

// /dev/null accepts every write, and cannot be synced.
func TestWriteThrough_CloseReturnsBackgroundSyncError(t *testing.T) {
	for _, extraWrites := range []int{0, 200} {
		file := openWritebackDevice(t, os.DevNull)
		data := make([]byte, syncIntervalBytes)
		if _, err := file.Write(data); err != nil {
			t.Fatal(err)
		}
		for range extraWrites {
			_, _ = file.Write(data[:writebackIntervalBytes])
		}
		if pathErr, ok := errors.AsType[*os.PathError](file.Close()); !ok || pathErr.Op != "sync" {
			t.Errorf("after %d more writes, Close returned %v", extraWrites, pathErr)
		}
	}
}
