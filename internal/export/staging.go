package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/storage"
	storageregistry "github.com/millrace-io/millrace/internal/storage/registry"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// stagingDir is a hidden directory next to the destination. Files are written there, and
// renamed when all are complete.
type stagingDir struct {
	path             string // as the user specified it
	numbered         bool
	state            *ledger.State
	firstDestination string // the resolved path of the first file
	directory        string
}

func newStagingDir(path string, state *ledger.State, numbered bool) (s *stagingDir, err error) {
	if storageregistry.IsURL(path) {
		return nil, config.Errorf("cannot export to a URL: give a local file, or -o - for standard output")
	}
	s = &stagingDir{path: path, numbered: numbered, state: state}
	if s.firstDestination, err = s.resolveDestination(0); err != nil {
		return nil, err
	}
	s.directory, err = os.MkdirTemp(filepath.Dir(s.firstDestination), ".millrace-export-")
	return s, err
}

func (s *stagingDir) remove() { _ = os.RemoveAll(s.directory) }

// getFileName returns the path of the file at index, as shown to the user.
func (s *stagingDir) getFileName(index int) string {
	if !s.numbered {
		return s.path
	}
	stem, extension := splitExtension(s.path)
	return fmt.Sprintf("%s-%04d%s", stem, index+1, extension)
}

// resolveDestination returns the resolved path of the file at index. It rejects
// non-regular files, paths inside an output, and the table's source files.
func (s *stagingDir) resolveDestination(index int) (string, error) {
	name := s.getFileName(index)
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return "", config.Errorf("%s is not a regular file: give a regular file, or write to standard output with -o -", name)
	}
	resolved, err := resolvePath(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the directory of %s does not exist", name)
	}
	if err != nil {
		return "", err
	}
	for child, directory := resolved, filepath.Dir(resolved); directory != child; child, directory = directory, filepath.Dir(directory) {
		if info, err := os.Stat(filepath.Join(directory, storage.MetadataDir)); err == nil && info.IsDir() {
			return "", config.Errorf("%s is inside the output %s, which must contain only its table: export to another directory", name, directory)
		}
	}
	if s.state.Files[filepath.ToSlash(resolved)] != nil {
		if _, err := os.Stat(resolved); err == nil {
			return "", config.Errorf("%s is one of the table's source files: export under another name", name)
		}
	}
	return resolved, nil
}

// resolvePath returns the absolute path, with symbolic links resolved, of a file that may
// not exist.
func resolvePath(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil {
		directory, base := filepath.Split(name)
		if directory, err = filepath.EvalSymlinks(cmp.Or(directory, ".")); err != nil {
			return "", err
		}
		resolved = filepath.Join(directory, base)
	}
	if filepath.IsAbs(resolved) {
		return resolved, nil
	}
	workingDir, err := os.Getwd()
	if err == nil {
		workingDir, err = filepath.EvalSymlinks(workingDir)
	}
	return filepath.Join(workingDir, resolved), err
}

// writeFile writes the staged file at index, replacing any earlier attempt.
func (s *stagingDir) writeFile(index int, encoder *fileEncoder, writeContent contentWriter) (File, error) {
	path := filepath.Join(s.directory, strconv.Itoa(index))
	if err := storage.IgnoreMissing(os.Remove(path)); err != nil {
		return File{}, err
	}
	created, err := storage.OS.Create(path)
	if err != nil {
		return File{}, err
	}
	dst := created.WriteThrough()
	file, err := encoder.writeFile(dst, writeContent)
	file.Path = s.getFileName(index)
	file.stagedPath = path
	return file, cmp.Or(err, dst.Close())
}

// publish syncs all files, and then renames them to their destinations.
func (s *stagingDir) publish(ctx context.Context, files []File) (err error) {
	destinations := make([]string, len(files))
	for i, file := range files {
		if destinations[i], err = s.resolveDestination(i); err != nil {
			return err
		}
		if err := cmp.Or(ctx.Err(), storage.OS.Sync(file.stagedPath, false)); err != nil {
			return err
		}
		// Preserve the permissions of a file that is overwritten.
		if old, err := os.Stat(destinations[i]); err == nil {
			if err := os.Chmod(file.stagedPath, old.Mode().Perm()); err != nil {
				return err
			}
		}
	}
	for i, file := range files {
		if err := storage.OS.Rename(file.stagedPath, destinations[i]); err != nil {
			return err
		}
	}
	return storage.OS.Sync(filepath.Dir(s.firstDestination), true)
}

// collectWarnings reports conditions that could cause rows to be read twice.
func (s *stagingDir) collectWarnings(files int) (notes []string) {
	if _, err := os.Lstat(s.getFileName(files)); s.numbered && err == nil {
		notes = append(notes, s.getFileName(files)+" and any later ones already existed, and are not part of this export")
	}
	for _, source := range s.state.Sources {
		if _, inside := ledger.RelativePath(source.Root, filepath.ToSlash(s.firstDestination)); inside {
			return append(notes, "the export is inside the source directory "+source.Root+": a run that lists it would add its rows to the table again")
		}
	}
	return notes
}
