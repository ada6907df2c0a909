package local

import (
	"errors"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/millrace-io/millrace/internal/storage"
)

// The default file systems of macOS and Windows are case-insensitive.
var defaultCapabilities = storage.Capabilities{CaseInsensitive: runtime.GOOS == "darwin" || runtime.GOOS == "windows"}

func (*source) Capabilities() storage.Capabilities { return defaultCapabilities }

// Capabilities probes the mount by looking up storage.MetadataDir in upper case, which writes
// nothing. Until that directory exists, it returns the operating system's default.
func (s *store) Capabilities() storage.Capabilities {
	if probed := s.probedCapabilities.Load(); probed != nil {
		return *probed
	}
	if _, err := s.disk.ReadDir(s.LocalStateDir()); err != nil {
		return defaultCapabilities
	}
	_, err := s.disk.ReadDir(filepath.Join(s.root, strings.ToUpper(storage.MetadataDir)))
	probed := storage.Capabilities{CaseInsensitive: !errors.Is(err, fs.ErrNotExist)}
	if storage.IgnoreMissing(err) == nil {
		s.probedCapabilities.Store(&probed)
	}
	return probed
}
