package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

// SourceFixture is an empty directory that a suite writes with Put and reads through Source.
type SourceFixture struct {
	Put func(name string, data []byte)
	// Source opens path, which is relative to the fixture and has the syntax of user input.
	Source func(path string, policy httpclient.ClientPolicy) storage.Source
	// Server is nil for a local directory.
	Server *Server
}

func (fixture SourceFixture) openDirectory() storage.Source {
	return fixture.Source("in/", FastRetryPolicy)
}

// putAndStat writes one file, and returns its source and version.
func (fixture SourceFixture) putAndStat(t *testing.T, data []byte) (storage.Source, storage.Object) {
	fixture.Put("in/a.csv", data)
	source := fixture.openDirectory()
	return source, Stat(t, source, "a.csv")
}

type sourceCase struct {
	name string
	run  func(*testing.T, SourceFixture)
}

// TestSource checks the contract of storage.Source.
func TestSource(t *testing.T, newFixture func(*testing.T) SourceFixture) {
	for _, testCase := range []sourceCase{
		{"list and read", testListAndRead}, {"keep filter", testKeepFilter}, {"list stops", testListStops},
		{"canonical root", testCanonicalRoot}, {"paths outside root", testPathsOutsideRoot}, {"random access", testRandomAccess},
		{"change detection", testChangeDetection},
	} {
		t.Run(testCase.name, func(t *testing.T) { testCase.run(t, newFixture(t)) })
	}
}

func testListAndRead(t *testing.T, fixture SourceFixture) {
	files := map[string][]byte{"empty.csv": {}, "deep/er/still.csv": RandomBytes(0, 200_000), "deep.csv": []byte("x")}
	for _, name := range []string{"a b.csv", "a+b.csv", "100%.csv", "a%20b.csv", "q&a#1;.csv", "매출 자료/서울+1.csv", strings.Repeat("long", 30) + ".csv"} {
		files[name] = []byte(name)
	}
	for name, data := range files {
		fixture.Put("in/"+name, data)
	}
	fixture.Put("in2/beside.csv", []byte("x"))
	source := fixture.openDirectory()
	listed := List(t, source, KeepAll)
	again := List(t, fixture.openDirectory(), KeepAll)
	if len(listed) != len(files) {
		t.Fatalf("listed %v, expected %d files", listed, len(files))
	}
	for name, expected := range files {
		object := listed[name]
		if stat := Stat(t, source, name); object != stat || object != again[name] {
			t.Errorf("listed %+v, then %+v, and Stat returned %+v", object, again[name], stat)
		}
		if object.Size != int64(len(expected)) && (object.Size != storage.UnknownSize || !object.SequentialOnly) {
			t.Errorf("%s has size %d, expected %d", name, object.Size, len(expected))
		}
		if actual, err := Read(t, source, object); err != nil || !bytes.Equal(actual, expected) {
			t.Errorf("%s: read %d bytes and %v, expected %d", name, len(actual), err, len(expected))
		}
	}
}

func testKeepFilter(t *testing.T, fixture SourceFixture) {
	for _, name := range []string{"a.csv", "b.txt", "old.csv", "old2/c.csv", "z/old/c.csv", "old/1", "old/2", "old/3", "old/4", "old/x/5"} {
		fixture.Put("in/"+name, []byte("x"))
	}
	listed := List(t, fixture.openDirectory(), func(path string, isDir bool) bool {
		if strings.HasPrefix(path, "old/") {
			t.Errorf("keep was called for %s in an excluded directory", path)
		}
		return (isDir && path != "old") || strings.HasSuffix(path, ".csv")
	})
	if len(listed) != 4 || listed["a.csv"].Path == "" || listed["old.csv"].Path == "" || listed["old2/c.csv"].Path == "" || listed["z/old/c.csv"].Path == "" {
		t.Errorf("listed %v", listed)
	}
}

func testListStops(t *testing.T, fixture SourceFixture) {
	for i := range 6 {
		fixture.Put(fmt.Sprintf("in/%d/a.csv", i), []byte("x"))
	}
	errStop := errors.New("stop")
	visits := 0
	RequireErrorIs(t, fixture.openDirectory().List(newContext(t), KeepAll, func(storage.Object) error { visits++; return errStop }), errStop)
	ctx, cancel := context.WithCancel(newContext(t))
	cancel()
	RequireErrorIs(t, fixture.openDirectory().List(ctx, KeepAll, func(storage.Object) error { visits++; return nil }), context.Canceled)
	if visits != 1 {
		t.Errorf("%d visits, expected 1", visits)
	}
}

func testCanonicalRoot(t *testing.T, fixture SourceFixture) {
	fixture.Put("in/a.csv", []byte("x"))
	fixture.Put("in/a.csv2", []byte("y"))
	expected, _, err := fixture.openDirectory().ResolveRoot(newContext(t))
	if err != nil || !strings.HasSuffix(expected, "in") {
		t.Fatalf("root is %q, error %v", expected, err)
	}
	for path, expectedFileName := range map[string]string{"in": "", "in/": "", "in/a.csv": "a.csv"} {
		if actual, fileName, err := fixture.Source(path, FastRetryPolicy).ResolveRoot(newContext(t)); actual != expected || fileName != expectedFileName || err != nil {
			t.Errorf("%s is %q and %q, %v", path, actual, fileName, err)
		}
	}
	if listed := List(t, fixture.Source("in/a.csv", FastRetryPolicy), KeepAll); len(listed) != 1 || listed["a.csv"] != Stat(t, fixture.openDirectory(), "a.csv") {
		t.Errorf("one file is listed as %v", listed)
	}
	_, _, err = fixture.Source("in/missing.csv", FastRetryPolicy).ResolveRoot(newContext(t))
	RequireErrorIs(t, err, fs.ErrNotExist)
}

func testPathsOutsideRoot(t *testing.T, fixture SourceFixture) {
	fixture.Put("secret.csv", []byte("x"))
	fixture.Put("in/b.csv", []byte("x"))
	source, version := fixture.putAndStat(t, []byte("x"))
	for _, version.Path = range []string{"../secret.csv", "x/../../secret.csv", "/secret.csv", "..", ""} {
		_, err := source.Stat(newContext(t), version.Path)
		RequireErrorIs(t, err, fs.ErrPermission)
		_, err = Read(t, source, version)
		RequireErrorIs(t, err, fs.ErrPermission)
	}
	_, err := Read(t, fixture.Source("in/a.csv", FastRetryPolicy), Stat(t, source, "b.csv"))
	RequireErrorIs(t, err, fs.ErrPermission)

	version.Path = "missing.csv"
	_, err = source.Stat(newContext(t), version.Path)
	RequireErrorIs(t, err, fs.ErrNotExist)
	_, err = Read(t, source, version)
	RequireErrorIs(t, err, fs.ErrNotExist)
}

func testRandomAccess(t *testing.T, fixture SourceFixture) {
	for _, size := range []int{1000, 700_000} {
		data := RandomBytes(1, size)
		source, version := fixture.putAndStat(t, data)
		file, err := source.Open(newContext(t), version)
		RequireNoError(t, err)
		random := rand.New(rand.NewPCG(1, 2))
		offset := 0
		for range 30 {
			if random.IntN(2) == 0 {
				offset = random.IntN(size + size/10)
			}
			buffer := make([]byte, 1+random.IntN(size/3))
			expected := data[min(offset, size):min(offset+len(buffer), size)]
			n, err := file.ReadAt(buffer, int64(offset))
			if !bytes.Equal(buffer[:n], expected) || (n < len(buffer)) != errors.Is(err, io.EOF) {
				t.Fatalf("%d bytes at %d of %d: read %d, error %v", len(buffer), offset, size, n, err)
			}
			offset += n
		}
		RequireNoError(t, file.Close())
	}
}

func testChangeDetection(t *testing.T, fixture SourceFixture) {
	source, version := fixture.putAndStat(t, RandomBytes(1, 1000))
	for _, size := range []int{1000, 1001, 999, 0} {
		fixture.Put("in/a.csv", RandomBytes(2, size))
		actual, err := Read(t, source, version)
		if version.ETag == "" && version.Modified.IsZero() && (version.Size == storage.UnknownSize || size == 1000) {
			// No validator distinguishes the versions, so the new one is read.
			if err != nil || !bytes.Equal(actual, RandomBytes(2, size)) {
				t.Fatalf("read %d bytes and %v, expected the new %d", len(actual), err, size)
			}
			continue
		}
		RequireErrorIs(t, err, storage.ErrChanged)
	}
}
