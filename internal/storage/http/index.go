package http

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/millrace-io/millrace/internal/retry"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/storage/httpclient"
)

const maxIndexSize = 512 << 20

var (
	errNoIndex   = errors.New("the page is not a directory index in HTML or nginx's JSON")
	errLoginPage = errors.New("the server sent a login page instead of a directory index; check the credentials")
)

// indexEntry is one entry of a directory index.
type indexEntry struct {
	name  string
	isDir bool
	// metadata is nil unless the index gives the file's exact size and modification time.
	metadata *storage.Object
}

// fetchIndex returns the sorted entries of directory, which is relative to root, and is empty or ends in a slash.
func (c *client) fetchIndex(ctx context.Context, root *url.URL, directory string) (entries []indexEntry, err error) {
	address := appendPath(root, directory)
	var finalURL *url.URL
	err = c.Do(ctx, func() error {
		response, err := c.send(ctx, http.MethodGet, address, httpclient.Range{})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if finalURL = response.Request.URL; !strings.HasSuffix(finalURL.Path, "/"+directory) {
			return retry.Permanent(newIndexRedirectError(finalURL))
		}
		content, err := decodeBody(response, false)
		if err != nil {
			return err
		}
		entries, err = parseIndex(content, response.Request.URL)
		return err
	})
	if err == nil && directory == "" && !isSameDirectoryName(address, finalURL) {
		err = c.checkDirectoryAlias(ctx, address, finalURL, entries)
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", formatRedactedURL(address), err)
	}
	slices.SortFunc(entries, func(a, b indexEntry) int { return strings.Compare(a.name, b.name) })
	return slices.CompactFunc(entries, isSameEntry), nil
}

func newIndexRedirectError(finalURL *url.URL) error {
	return fmt.Errorf("the server redirects to %s, which may be a login page, instead of listing the directory; check the URL and the credentials",
		getOrigin(finalURL)+finalURL.EscapedPath())
}

// isSameDirectoryName compares the last path segments or, for a server's top directory, the origins.
func isSameDirectoryName(address, finalURL *url.URL) bool {
	return path.Base(address.Path) == path.Base(finalURL.Path) && (address.Path != "/" || mayShareSecrets(address, finalURL))
}

// checkDirectoryAlias verifies that finalURL, which has entries, is the directory address under
// another name. Redirects to an alias keep an entry's name, and those to a login page do not.
func (c *client) checkDirectoryAlias(ctx context.Context, address, finalURL *url.URL, entries []indexEntry) error {
	if len(entries) == 0 {
		return newIndexRedirectError(finalURL)
	}
	name := entries[0].name
	if entries[0].isDir {
		name += "/"
	}
	_, target, err := c.head(ctx, appendPath(address, name))
	if err != nil {
		// Not %w: fs.ErrNotExist would mean that the directory is missing.
		return fmt.Errorf("%w (%s)", newIndexRedirectError(finalURL), err.Error())
	}
	if target.address.Path == finalURL.Path || !strings.HasSuffix(target.address.Path, "/"+name) {
		return newIndexRedirectError(finalURL)
	}
	return nil
}

func isSameEntry(a, b indexEntry) bool { return a.name == b.name && a.isDir == b.isDir }

func parseIndex(content io.Reader, page *url.URL) (entries []indexEntry, err error) {
	limited := &io.LimitedReader{R: content, N: maxIndexSize}
	buffered := bufio.NewReader(limited)
	start, err := buffered.Peek(sniffLength)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	start = bytes.TrimLeft(start, "\ufeff \t\r\n")
	switch {
	case bytes.HasPrefix(start, []byte("[")):
		entries, err = parseJSONIndex(buffered)
	case bytes.HasPrefix(start, []byte("<")):
		entries, err = parseHTMLIndex(buffered, page)
	default:
		err = retry.Permanent(errNoIndex)
	}
	if limited.N == 0 {
		return nil, retry.Permanent(fmt.Errorf("the index page is over the limit of %d MiB", maxIndexSize>>20))
	}
	return slices.DeleteFunc(entries, func(e indexEntry) bool { return strings.Contains(e.name, "/") || !isSafePath(e.name) }), err
}

func parseJSONIndex(content io.Reader) ([]indexEntry, error) {
	var lines []struct {
		Name, Type, Mtime string
		Size              int64
	}
	err := json.NewDecoder(content).Decode(&lines)
	_, badSyntax := errors.AsType[*json.SyntaxError](err)
	if _, badType := errors.AsType[*json.UnmarshalTypeError](err); badSyntax || badType {
		return nil, retry.Permanent(errNoIndex)
	} else if err != nil {
		return nil, err
	}
	entries := make([]indexEntry, len(lines))
	for i, line := range lines {
		if line.Name == "" || line.Type == "" {
			return nil, retry.Permanent(errNoIndex)
		}
		entries[i] = indexEntry{name: line.Name, isDir: line.Type == "directory"}
		if modified, err := http.ParseTime(line.Mtime); err == nil && line.Type == "file" {
			nginxTag := fmt.Sprintf("%x-%x", modified.Unix(), line.Size)
			entries[i].metadata = &storage.Object{Size: line.Size, Modified: modified.UTC(), ETag: nginxTag}
		}
	}
	return entries, nil
}

// parseHTMLIndex reads only the links, because the displayed names are truncated and the sizes are rounded.
func parseHTMLIndex(content io.Reader, page *url.URL) ([]indexEntry, error) {
	var entries []indexEntry
	hasPasswordInput := false
	tokens := html.NewTokenizer(content)
	for kind := tokens.Next(); kind != html.ErrorToken; kind = tokens.Next() {
		if kind != html.StartTagToken && kind != html.SelfClosingTagToken {
			continue
		}
		tag := tokens.Token()
		if tag.Data == "list" || tag.Data == "listbucketresult" {
			return nil, retry.Permanent(errNoIndex) // An XML index has no links, and would appear empty.
		}
		for _, attribute := range tag.Attr {
			if tag.DataAtom == atom.A && attribute.Key == "href" {
				if linked, ok := parseEntryLink(page, attribute.Val); ok {
					entries = append(entries, linked)
				}
			} else if tag.DataAtom == atom.Input && attribute.Key == "type" && strings.EqualFold(attribute.Val, "password") {
				hasPasswordInput = true
			}
		}
	}
	if err := tokens.Err(); !errors.Is(err, io.EOF) {
		return nil, err
	}
	if hasPasswordInput {
		return nil, retry.Permanent(errLoginPage)
	}
	return entries, nil
}

func parseEntryLink(page *url.URL, link string) (indexEntry, bool) {
	target, err := page.Parse(strings.TrimSpace(link))
	if err != nil || getOrigin(target) != getOrigin(page) {
		return indexEntry{}, false
	}
	name, isBelow := strings.CutPrefix(target.Path, page.Path)
	name, directory := strings.CutSuffix(name, "/")
	return indexEntry{name: name, isDir: directory}, isBelow
}
