package http

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

const maxHudiPropertiesSize = 64 << 10

var (
	deltaLogFile = regexp.MustCompile(`^\d{20}\.`)
	// The fields are the file ID, the write token and the instant time.
	hudiBaseFile = regexp.MustCompile(`^[^_]+_\d+-\d+-\d+_\d{14,17}\.(parquet|orc)$`)
)

func (s *source) FindTable(ctx context.Context, directory string) (*storage.Table, error) {
	if s.isStoredRoot() {
		return nil, nil
	}
	root, err := s.getRoot(ctx)
	if err != nil {
		return nil, err
	}
	if directory != "." {
		address, err := s.resolveURL(ctx, directory)
		if err != nil {
			return nil, err
		}
		return s.probeTable(ctx, appendPath(address, "/"), directory)
	}
	table, err := s.probeTable(ctx, root.address, directory)
	if table != nil || err != nil || s.ancestorsChecked.Load() {
		return table, err
	}
	// Requests leave the configured URL only if its name is typical of a table's subdirectory.
	for address := root.address; isTableSubdirectoryName(path.Base(address.Path)); {
		address = address.ResolveReference(&url.URL{Path: "../", RawQuery: address.RawQuery})
		if table, err := s.probeTable(ctx, address, directory); table != nil || err != nil {
			return table, err
		}
	}
	s.ancestorsChecked.Store(true)
	return nil, nil
}

// isTableSubdirectoryName matches a Hive-style partition and Iceberg's data directory.
func isTableSubdirectoryName(name string) bool { return name == "data" || strings.Contains(name, "=") }

// probeTable returns the table whose root is address, or nil. It does not fetch the index
// of address, which may be large. Each probe checks the response's content, because some
// servers respond 200 to every path.
func (c *client) probeTable(ctx context.Context, address *url.URL, directory string) (*storage.Table, error) {
	var isDelta, isHudi, isIceberg bool
	var probes errgroup.Group
	probes.Go(func() error {
		entries, err := c.fetchIndex(ctx, address, storage.DeltaLogDir+"/")
		isDelta = containsFile(entries, deltaLogFile.MatchString)
		return ignoreProbeRejection(err)
	})
	probes.Go(func() error {
		entries, err := c.fetchIndex(ctx, address, storage.IcebergLogDir+"/")
		isIceberg = containsFile(entries, storage.IsIcebergMetadataFile)
		return ignoreProbeRejection(err)
	})
	probes.Go(func() (err error) {
		isHudi, err = c.hasHudiProperties(ctx, address)
		return err
	})
	switch err := cmp.Or(probes.Wait(), ctx.Err()); {
	case isDelta:
		return newTable(storage.Delta, address, directory), nil
	case isHudi:
		return newTable(storage.Hudi, address, directory), nil
	case isIceberg:
		return newTable(storage.Iceberg, address, directory), nil
	default:
		return nil, err
	}
}

func (c *client) hasHudiProperties(ctx context.Context, directory *url.URL) (bool, error) {
	var properties []byte
	address := appendPath(directory, storage.HudiLogDir+"/hoodie.properties")
	err := c.Do(ctx, func() error {
		response, err := c.send(ctx, http.MethodGet, address, httpclient.Range{})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		content, err := decodeBody(response, false)
		if err == nil {
			properties, err = io.ReadAll(io.LimitReader(content, maxHudiPropertiesSize))
		}
		return err
	})
	if ignoreProbeRejection(err) != nil {
		return false, fmt.Errorf("read %s: %w", formatRedactedURL(address), err)
	}
	return bytes.Contains(properties, []byte("hoodie.table.")), nil
}

// ignoreProbeRejection returns err only if the server is unreachable or overloaded.
// Servers report a missing path in many ways, including status 500 and a login page.
func ignoreProbeRejection(err error) error {
	if status, ok := errors.AsType[*httpclient.StatusError](err); ok && status.Retryable && status.Status != http.StatusInternalServerError {
		return err
	}
	if _, ok := errors.AsType[net.Error](err); ok {
		return err
	}
	return nil
}

func newTable(format storage.TableFormat, address *url.URL, directory string) *storage.Table {
	return &storage.Table{Format: format, Location: strings.TrimSuffix(formatRedactedURL(address), "/"), Directory: directory}
}

func containsFile(entries []indexEntry, matches func(name string) bool) bool {
	return slices.ContainsFunc(entries, func(e indexEntry) bool { return !e.isDir && matches(e.name) })
}

func containsDirectory(entries []indexEntry, name string) bool {
	return slices.ContainsFunc(entries, func(e indexEntry) bool { return e.isDir && e.name == name })
}

// detectTable sets directory.table from the directory's entries.
func (w *walker) detectTable(directory *directoryNode) error {
	setTable := func(format storage.TableFormat, root *directoryNode) {
		directory.table = newTable(format, appendPath(w.root, root.path), path.Clean(root.path))
	}
	switch {
	case directory.parent != nil && directory.parent.table != nil:
		directory.table = directory.parent.table
	case containsDirectory(directory.entries, storage.DeltaLogDir):
		setTable(storage.Delta, directory)
	case containsDirectory(directory.entries, storage.HudiLogDir):
		setTable(storage.Hudi, directory)
	case containsFile(directory.entries, isHudiBaseFile):
		// nginx and Apache omit storage.HudiLogDir from indexes, because it starts with a dot.
		for root := directory; root != nil && directory.table == nil; root = root.parent {
			isHudi, err := w.hasHudiProperties(w.ctx, appendPath(w.root, root.path))
			if err != nil {
				return err
			}
			if isHudi {
				setTable(storage.Hudi, root)
			}
		}
	case containsDirectory(directory.entries, storage.IcebergLogDir):
		entries, err := w.fetchIndex(w.ctx, w.root, directory.path+storage.IcebergLogDir+"/")
		directory.metadataEntries = entries
		if containsFile(entries, storage.IsIcebergMetadataFile) {
			setTable(storage.Iceberg, directory)
		}
		return ignoreProbeRejection(err)
	}
	return nil
}

func isHudiBaseFile(name string) bool {
	return strings.Count(name, "_") == 2 && hudiBaseFile.MatchString(name)
}
