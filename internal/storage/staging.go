package storage

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/zeebo/xxh3"
)

// Staging is one writer's local directory for unpublished files.
type Staging struct {
	Disk Disk
	Dir  string
	// Durable is true if the spools will be synced, which makes early writeback worthwhile.
	Durable bool
}

// StagingDir returns the staging directory of epoch below a store's LocalStateDir.
func StagingDir(stateDir string, epoch int64) string {
	return filepath.Join(stateDir, "staging", strconv.FormatInt(epoch, 10))
}

// CleanStagingDirs deletes the staging directories of all epochs before epoch.
func CleanStagingDirs(disk Disk, stateDir string, epoch int64) error {
	directories, err := disk.ReadDir(filepath.Dir(StagingDir(stateDir, epoch)))
	for _, directory := range directories {
		if directoryEpoch, parseErr := strconv.ParseInt(directory.Name(), 10, 64); parseErr == nil && directoryEpoch < epoch {
			err = errors.Join(err, (&Staging{Disk: disk, Dir: StagingDir(stateDir, directoryEpoch)}).Clear())
		}
	}
	return IgnoreMissing(err)
}

// Clear deletes the directory and its spools.
func (s *Staging) Clear() error {
	spools, err := s.Disk.ReadDir(s.Dir)
	if err != nil {
		return IgnoreMissing(err)
	}
	for _, spool := range spools {
		if err := IgnoreMissing(s.Disk.Remove(filepath.Join(s.Dir, spool.Name()))); err != nil {
			return err
		}
	}
	// A fenced writer may have added a spool concurrently. The next CleanStaging deletes it.
	return IgnoreExisting(IgnoreMissing(s.Disk.Remove(s.Dir)))
}

// IgnoreMissing returns nil if err matches fs.ErrNotExist, and otherwise err.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Spool is a local file that is written once, closed, and then read or stored.
type Spool struct {
	Path string
	Size int64

	staging   *Staging
	file      io.WriteCloser
	hash      *xxh3.Hasher
	checksum  uint64
	discarded bool
}

// Create returns an empty spool.
func (s *Staging) Create() (*Spool, error) { return s.create(s.Durable) }

// CreateScratch returns an empty spool that will probably be read, and not stored.
func (s *Staging) CreateScratch() (*Spool, error) { return s.create(false) }

func (s *Staging) create(writeThrough bool) (*Spool, error) {
	path := filepath.Join(s.Dir, rand.Text()+".spool")
	file, err := s.Disk.Create(path)
	if err != nil {
		return nil, err
	}
	spool := &Spool{Path: path, staging: s, file: file, hash: xxh3.New()}
	if writeThrough {
		spool.file = file.WriteThrough()
	}
	return spool, nil
}

// Write appends to the spool.
func (s *Spool) Write(data []byte) (int, error) {
	n, err := s.file.Write(data)
	_, _ = s.hash.Write(data[:n])
	s.Size += int64(n)
	return n, err
}

// Close finishes writing. It is idempotent.
func (s *Spool) Close() error {
	if s.file == nil {
		return nil
	}
	file := s.file
	s.file = nil
	s.checksum = s.hash.Sum64()
	s.hash = nil
	return file.Close()
}

// Checksum returns the XXH3-64 of a closed spool.
func (s *Spool) Checksum() uint64 { return s.checksum }

// Open reads a closed spool.
func (s *Spool) Open() (*Blob, error) { return s.staging.Disk.Open(s.Path) }

// Discard deletes the spool. If that fails, the next writer's CleanStaging deletes it.
func (s *Spool) Discard() {
	if s.discarded {
		return
	}
	s.discarded = true
	_ = s.Close()
	_ = s.staging.Disk.Remove(s.Path)
}
