package source

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format/registry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/storagetest"
)

const testUUID = "17ec5f15-ead8-47ba-a053-c4267f0c447f"

// The data files sort before and after the logs, because S3 lists in key order.
var testTables = []struct {
	format             storage.TableFormat
	logFile, partition string
	dataFiles          []string
}{
	{storage.Delta, "_delta_log/00000000000000000000.json", "Day=1", []string{"Day=1/a.parquet", "Day=1/b.parquet", "part-0000000001-000000.parquet"}},
	{storage.Iceberg, "metadata/00001-" + testUUID + ".metadata.json", "data/day=1", []string{"data/day=1/a.parquet", "data/day=1/b.parquet", "data/z.parquet"}},
	{storage.Hudi, ".hoodie/hoodie.properties", "day=1", []string{"day=1/" + testUUID + "-0_0-1-2_20240101120000123.parquet"}},
}

// testBackend is an empty directory on one kind of storage.
type testBackend struct {
	root   string
	write  func(name string)
	server *storagetest.Server // nil for a local directory
}

func runOnBackends(t *testing.T, test func(*testing.T, testBackend)) {
	content := []byte("hoodie.table.name=test\n")
	newLocalBackend := func(t *testing.T) testBackend {
		root, err := filepath.EvalSymlinks(t.TempDir())
		storagetest.RequireNoError(t, err)
		return testBackend{root: filepath.ToSlash(root), write: func(name string) { storagetest.WriteFile(t, root, name, content) }}
	}
	t.Run("local", func(t *testing.T) { test(t, newLocalBackend(t)) })
	for name, options := range map[string]storagetest.HTTPOptions{"http": {}, "http without dot files": {HideDotFiles: true}} {
		t.Run(name, func(t *testing.T) {
			backend := newLocalBackend(t)
			backend.server = storagetest.StartHTTP(t, backend.root, options)
			backend.root = backend.server.URL
			test(t, backend)
		})
	}
	t.Run("s3", func(t *testing.T) {
		server := storagetest.StartS3(t, storagetest.S3Options{PageSize: 2})
		storagetest.UseS3(t, server.URL)
		test(t, testBackend{"s3://" + storagetest.Bucket, func(name string) { server.Put(name, content) }, server.Server})
	})
}

func (b testBackend) writeAll(directory string, names ...string) {
	for _, name := range names {
		b.write(directory + name)
	}
}

func (b testBackend) resolve(t *testing.T, path string, selection config.Selection) (*ResolvedSources, error) {
	t.Helper()
	set, err := Open([]config.Source{{Path: b.root + "/" + path, Selection: selection}}, b.root+"/in/output")
	storagetest.RequireNoError(t, err)
	sources, errs := set.Resolve(t.Context())
	return sources, errors.Join(errs...)
}

// listErrors returns the Err of each listed path, and checks that Stat returns the same.
func listErrors(t *testing.T, sources *ResolvedSources) map[string]error {
	t.Helper()
	errs := map[string]error{}
	storagetest.RequireNoError(t, sources.NewListing(registry.Inputs()).List(t.Context(), sources.All[0], func(object storage.Object) error {
		errs[object.Path] = object.Err
		return nil
	}))
	listing := sources.NewListing(registry.Inputs())
	for path, expected := range errs {
		if object, _ := listing.Stat(t.Context(), sources.All[0], path); fmt.Sprint(object.Err) != fmt.Sprint(expected) {
			t.Errorf("%s: Stat returned error %v, and List returned %v", path, object.Err, expected)
		}
	}
	return errs
}

func (b testBackend) assertOnlyListed(t *testing.T, path string, selection config.Selection, expected ...string) {
	t.Helper()
	sources, err := b.resolve(t, path, selection)
	storagetest.RequireNoError(t, err)
	errs := listErrors(t, sources)
	if !slices.Equal(slices.Sorted(maps.Keys(errs)), expected) || errors.Join(slices.Collect(maps.Values(errs))...) != nil {
		t.Errorf("listed %v, expected %q without errors", errs, expected)
	}
}

func assertErrorContains(t *testing.T, err error, fragments ...string) {
	t.Helper()
	for _, fragment := range fragments {
		if err == nil || !strings.Contains(err.Error(), fragment) {
			t.Errorf("error is %v, expected it to contain %q", err, fragment)
		}
	}
}

func TestResolve_RejectsSourceInTable(t *testing.T) {
	runOnBackends(t, func(t *testing.T, backend testBackend) {
		for i, table := range testTables {
			directory := fmt.Sprint("table", i)
			backend.writeAll(directory+"/", append(table.dataFiles, table.logFile)...)
			suffixes := []string{"", "/", "/" + table.partition + "/", "/**/*.parquet"}
			if file := "/" + table.dataFiles[0]; strings.Contains(t.Name(), "/http") {
				backend.assertOnlyListed(t, directory+file, config.Selection{}, path.Base(file)) // One URL has no directory to list.
			} else {
				suffixes = append(suffixes, file)
			}
			for _, suffix := range suffixes {
				_, err := backend.resolve(t, directory+suffix, config.Selection{})
				assertErrorContains(t, err, string(table.format)+" table", directory+",", "millrace export")
				if _, ok := errors.AsType[*config.Error](err); !ok {
					t.Errorf("%s: error %v is not a configuration error", directory+suffix, err)
				}
			}
		}
	})
}

func TestListing_FailsFilesOfNestedTable(t *testing.T) {
	runOnBackends(t, func(t *testing.T, backend testBackend) {
		for i, table := range testTables {
			root := fmt.Sprintf("in%d/", i)
			otherFiles := []string{"a.parquet", "x/t[1].parquet", "x/t[1]2/a.parquet", "z.parquet"}
			backend.writeAll(root, otherFiles...)
			backend.writeAll(root+"x/t[1]/", append(table.dataFiles, table.logFile)...)
			for _, glob := range [][]string{nil, {"**/*.parquet"}, {"x/*/" + table.partition + "/*"}} {
				sources, err := backend.resolve(t, root, config.Selection{Glob: glob})
				storagetest.RequireNoError(t, err)
				errs := listErrors(t, sources)
				assertErrorContains(t, errs["x/t[1]/"+table.dataFiles[0]], string(table.format)+" table", `--exclude './x/t\[1\]'`)
				for path, err := range errs {
					if (err != nil) != strings.HasPrefix(path, "x/t[1]/") {
						t.Errorf("%s with glob %q: error is %v", path, glob, err)
					}
				}
			}
			backend.assertOnlyListed(t, root, config.Selection{Exclude: []string{`./x/t\[1\]`}}, otherFiles...)
		}
	})
}

func TestListing_DetectsTableCreatedAfterResolve(t *testing.T) {
	runOnBackends(t, func(t *testing.T, backend testBackend) {
		backend.write("in/A.parquet")
		sources, err := backend.resolve(t, "in/", config.Selection{})
		storagetest.RequireNoError(t, err)
		storagetest.RequireNoError(t, listErrors(t, sources)["A.parquet"])
		backend.write("in/" + testTables[0].logFile)
		assertErrorContains(t, listErrors(t, sources)["A.parquet"], "Delta Lake table")
	})
}

func TestListing_AcceptsOrdinaryDirectoriesAndOwnOutput(t *testing.T) {
	runOnBackends(t, func(t *testing.T, backend testBackend) {
		files := []string{"data/a.csv", "metadata/2024-01-01.metadata.json", "metadata/a.avro", "x/metadata", "y/metadata/z/v1.metadata.json"}
		backend.writeAll("in/", files...)
		backend.writeAll("in/", "y/_delta_log", "output/a.parquet", "output/"+testTables[0].logFile)
		backend.assertOnlyListed(t, "in/", config.Selection{}, files...)
		backend.assertOnlyListed(t, "in/data/", config.Selection{}, "a.csv")
	})
}

func TestListing_DetectsIcebergLogAfterOtherFiles(t *testing.T) {
	runOnBackends(t, func(t *testing.T, backend testBackend) {
		// The first S3 page ends in the log, which the glob excludes.
		backend.writeAll("in/t/", "data/a.parquet", "metadata/.v1.metadata.json.crc", "metadata/v1.metadata.json")
		sources, err := backend.resolve(t, "in/", config.Selection{Glob: []string{"t/data/*"}})
		storagetest.RequireNoError(t, err)
		assertErrorContains(t, listErrors(t, sources)["t/data/a.parquet"], "Iceberg table")
	})
}

func TestListing_DetectsTableBehindSymbolicLink(t *testing.T) {
	root := t.TempDir()
	backend := testBackend{root: root, write: func(name string) { storagetest.WriteFile(t, root, name, nil) }}
	backend.writeAll("", "in/a.csv", "table/day=1/a.parquet", "table/"+testTables[0].logFile)
	if err := os.Symlink(filepath.Join(root, "table", "day=1"), filepath.Join(root, "in", "link")); err != nil {
		t.Skip(err)
	}
	sources, err := backend.resolve(t, "in", config.Selection{FollowLinks: true})
	storagetest.RequireNoError(t, err)
	assertErrorContains(t, listErrors(t, sources)["link/a.parquet"], "Delta Lake table", "--exclude ./link")
	_, err = backend.resolve(t, "in/link", config.Selection{})
	assertErrorContains(t, err, "Delta Lake table")
}
