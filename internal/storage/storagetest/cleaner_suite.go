package storagetest

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/storage"
)

// TestCleaner checks the contract of storage.Cleaner. It moves files from "in/" to "archive/".
func TestCleaner(t *testing.T, newFixture func(*testing.T) SourceFixture) {
	for _, testCase := range []sourceCase{
		{"delete", testDelete}, {"archive", testArchive}, {"other version", testCleanOtherVersion},
		{"existing archive file", testExistingArchiveFile}, {"invalid paths", testCleanInvalidPaths}, {"concurrent calls", testConcurrentArchive},
	} {
		t.Run(testCase.name, func(t *testing.T) { testCase.run(t, newFixture(t)) })
	}
}

// AssertFiles fails the test unless source has exactly the expected files, including hidden ones.
func AssertFiles(t *testing.T, source storage.Source, expected map[string][]byte) {
	t.Helper()
	listed := List(t, source, KeepAll)
	if actualNames, expectedNames := slices.Sorted(maps.Keys(listed)), slices.Sorted(maps.Keys(expected)); !slices.Equal(actualNames, expectedNames) {
		t.Fatalf("files are %q, expected %q", actualNames, expectedNames)
	}
	for name, object := range listed {
		if actual, err := Read(t, source, object); err != nil || !bytes.Equal(actual, expected[name]) {
			t.Fatalf("%s: read %.20q and %v, expected %.20q", name, actual, err, expected[name])
		}
	}
}

func (fixture SourceFixture) openArchive() storage.Source {
	return fixture.Source("archive/", FastRetryPolicy)
}

func testDelete(t *testing.T, fixture SourceFixture) {
	fixture.Put("in/b.csv", []byte("b"))
	source, version := fixture.putAndStat(t, []byte("a"))
	RequireNoError(t, source.(storage.Cleaner).Delete(newContext(t), version))
	RequireErrorIs(t, source.(storage.Cleaner).Delete(newContext(t), version), fs.ErrNotExist)
	_, err := source.(storage.Cleaner).Archive(newContext(t), version, fixture.openArchive(), "a.csv")
	RequireErrorIs(t, err, fs.ErrNotExist)
	AssertFiles(t, source, map[string][]byte{"b.csv": []byte("b")})
}

func testArchive(t *testing.T, fixture SourceFixture) {
	files := map[string][]byte{"empty.csv": {}, "deep/er/서울 a+b%20.csv": RandomBytes(1, 200_000)}
	source, archive := fixture.openDirectory(), fixture.openArchive()
	for name, data := range files {
		fixture.Put("in/"+name, data)
		version := Stat(t, source, name)
		for range 2 {
			archived, err := source.(storage.Cleaner).Archive(newContext(t), version, archive, name)
			RequireNoError(t, err)
			if expected := Stat(t, archive, name); archived != expected {
				t.Errorf("Archive returned %+v, expected %+v", archived, expected)
			}
		}
	}
	AssertFiles(t, source, nil)
	AssertFiles(t, archive, files)
}

func testCleanOtherVersion(t *testing.T, fixture SourceFixture) {
	fixture.Put("archive/b.csv", []byte("b"))
	source, version := fixture.putAndStat(t, []byte("old"))
	fixture.Put("in/a.csv", []byte("new"))
	RequireErrorIs(t, source.(storage.Cleaner).Delete(newContext(t), version), storage.ErrChanged)
	_, err := source.(storage.Cleaner).Archive(newContext(t), version, fixture.openArchive(), "a.csv")
	RequireErrorIs(t, err, storage.ErrChanged)
	AssertFiles(t, source, map[string][]byte{"a.csv": []byte("new")})
	AssertFiles(t, fixture.openArchive(), map[string][]byte{"b.csv": []byte("b")})
}

func testExistingArchiveFile(t *testing.T, fixture SourceFixture) {
	data := RandomBytes(1, 300_000)
	existing := map[string][]byte{"equal.csv": data, "shorter.csv": data[:10], "other.csv": slices.Concat(data[:len(data)-1], []byte{^data[len(data)-1]})}
	for name, data := range existing {
		fixture.Put("archive/"+name, data)
	}
	source, version := fixture.putAndStat(t, data)
	for _, name := range []string{"shorter.csv", "other.csv"} {
		_, err := source.(storage.Cleaner).Archive(newContext(t), version, fixture.openArchive(), name)
		RequireErrorIs(t, err, fs.ErrExist)
	}
	_, err := source.(storage.Cleaner).Archive(newContext(t), version, fixture.openArchive(), "equal.csv")
	RequireNoError(t, err)
	AssertFiles(t, source, nil)
	AssertFiles(t, fixture.openArchive(), existing)
}

func testCleanInvalidPaths(t *testing.T, fixture SourceFixture) {
	fixture.Put("beside.csv", []byte("a"))
	source, version := fixture.putAndStat(t, []byte("a"))
	cleaner := source.(storage.Cleaner)
	outside := Stat(t, fixture.Source("", FastRetryPolicy), "beside.csv")
	for _, outside.Path = range []string{"../beside.csv", "x/../../beside.csv", "/beside.csv", ""} {
		RequireErrorIs(t, cleaner.Delete(newContext(t), outside), fs.ErrPermission)
		_, err := cleaner.Archive(newContext(t), outside, fixture.openArchive(), "a.csv")
		RequireErrorIs(t, err, fs.ErrPermission)
		_, err = cleaner.Archive(newContext(t), version, fixture.openArchive(), outside.Path)
		RequireErrorIs(t, err, fs.ErrPermission)
	}
	_, err := cleaner.Archive(newContext(t), version, fixture.openDirectory(), "a.csv")
	RequireErrorIs(t, err, fs.ErrInvalid)
	AssertFiles(t, fixture.Source("", FastRetryPolicy), map[string][]byte{"beside.csv": []byte("a"), "in/a.csv": []byte("a")})
}

func testConcurrentArchive(t *testing.T, fixture SourceFixture) {
	files := map[string][]byte{}
	for i := range 40 {
		name := fmt.Sprintf("%d/%d.csv", i%3, i)
		files[name] = []byte(name)
		fixture.Put("in/"+name, files[name])
	}
	source, archive := fixture.openDirectory(), fixture.openArchive()
	var group errgroup.Group
	for name, version := range List(t, source, KeepAll) {
		group.Go(func() error {
			_, err := source.(storage.Cleaner).Archive(newContext(t), version, archive, name)
			return err
		})
	}
	RequireNoError(t, group.Wait())
	AssertFiles(t, source, nil)
	AssertFiles(t, archive, files)
}
