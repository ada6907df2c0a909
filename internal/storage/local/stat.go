package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/millrace-io/millrace/internal/storage"
)

// fileStat is the portable part of a stat result.
type fileStat struct {
	size, modified   int64
	isRegular, isDir bool
	// These are zero on systems that do not provide them.
	device, inode      uint64
	changed, birthTime int64
}

// StatLocation returns the regular file at the absolute path, with its base name as Path. It follows
// symbolic links and does not open the file. The error matches fs.ErrNotExist if there is no such file.
func StatLocation(path string) (storage.Object, error) {
	stat, err := statPath(path)
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, errLoop) || (err == nil && !stat.isRegular) {
		err = fmt.Errorf("%s is not a regular file: %w", path, fs.ErrNotExist)
	}
	if err != nil {
		return storage.Object{}, err
	}
	return stat.toObject(filepath.Base(path)), nil
}

func (s fileStat) toObject(path string) storage.Object {
	if !s.isRegular {
		return storage.Object{Path: path, SkipReason: skipSpecial}
	}
	return storage.Object{Path: path, Size: s.size, Modified: time.Unix(0, s.modified).UTC(), Inode: s.getInode(), Changed: s.changed}
}

func (s fileStat) hasSizeAndMtimeOf(version storage.Object) bool {
	return s.isRegular && s.size == version.Size && s.modified == version.Modified.UnixNano()
}

// getInode returns Object.Inode. Ledgers store it, so the formula must not change. It omits
// the device number, which can differ after a remount.
func (s fileStat) getInode() int64 {
	if s.inode == 0 {
		return 0
	}
	if s.birthTime <= 0 {
		return -max(1, int64(s.inode<<1>>1))
	}
	var key [16]byte
	binary.LittleEndian.PutUint64(key[:], s.inode)
	binary.LittleEndian.PutUint64(key[8:], uint64(s.birthTime))
	return max(1, int64(xxh3.Hash(key[:])>>1))
}
