package json

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/format"
)

// layout describes how a file stores its records. The zero value is a sequence of objects and
// arrays of objects.
type layout struct {
	lines     bool
	dataFrame bool // a data frame that is not in records orientation
	wrapped   bool
	wrapper   string // the key of the record array in the top-level object
}

func isDeclaredLines(file *format.File) bool {
	name := strings.ToLower(cmp.Or(file.Options.InputFormat, path.Ext(file.Name)))
	name = strings.TrimPrefix(name, ".")
	return name == "jsonl" || name == "ndjson"
}

// detectLayout inspects the first value without consuming it. named, which is true if the
// extension or --input-format says JSON Lines, applies only if the content is ambiguous.
func (d *decoder) detectLayout(named bool) (layout, error) {
	if bytes.IndexByte(d.text[:min(d.end, 2)], 0) >= 0 {
		return layout{}, d.errorAt(0, reasonNotUTF8)
	}
	for {
		found, scannedTo := d.classifyWindow(named)
		if scannedTo < d.end || d.eof || d.end > d.maxRecordBytes {
			return found, nil
		}
		if err := d.readMore(); err != nil {
			return layout{}, err
		}
	}
}

// classifyWindow returns the layout that the window indicates, and the last offset that it
// inspected.
func (d *decoder) classifyWindow(named bool) (found layout, scannedTo int) {
	start := d.skipSpace(0)
	if d.text[start] == '[' {
		first := d.skipSpace(start + 1)
		return layout{lines: named && d.text[first] != '{' && d.text[first] != ']'}, first
	}
	end, status := d.scanValue(start, 0)
	if status != scanOK && (end < d.end || d.eof) {
		second := start + bytes.IndexByte(d.text[start:d.end], '\n') + 1
		isRecord, scannedTo := d.isRecordLine(second)
		return layout{lines: named || start == d.end || isRecord}, max(scannedTo, end)
	}
	next := end
	if status == scanOK {
		next = d.skipSpace(end)
	}
	found.lines = status == scanOK && bytes.IndexByte(d.text[start:end], '\n') < 0 &&
		(next == d.end || bytes.IndexByte(d.text[end:next], '\n') >= 0 || named && d.text[next] != '{')
	if next == d.end && !named && d.text[start] == '{' {
		if wrapper, certain := d.findWrapper(start); certain {
			return layout{wrapped: true, wrapper: wrapper}, next
		}
		found.dataFrame = status == scanOK && d.isDataFrame(start)
	}
	return found, next
}

func (d *decoder) isRecordLine(at int) (isRecord bool, scannedTo int) {
	if d.text[at] != '{' {
		return false, at
	}
	d.oneLine = true
	end, status := d.scanRecord(at)
	d.oneLine = false
	return status == scanOK, end
}

// An object wraps its only array of objects if the array's key is in wrapperKeys, or if all other
// keys are typical of a paginated API response. Any other object, such as an order with its items,
// is a record.
var (
	wrapperKeys  = strings.Fields("data records rows features")
	pageKeys     = strings.Fields("results items value entries") // trusted only for an empty page
	envelopeKeys = strings.Fields(`meta metadata info schema links paging pagination count total totalcount totalresults
		totalitems totalpages page pages pagesize perpage limit offset next previous prev cursor nextcursor nextpage
		nextpagetoken hasmore status success ok error errors message version apiversion kind etag object
		generated generatedat exportedat odatacontext odatacount odatanextlink`)
	withoutPunctuation = strings.NewReplacer("_", "", "-", "", "@", "", ".", "", "$", "")
)

func isEnvelopeKey(name string) bool {
	return slices.Contains(envelopeKeys, withoutPunctuation.Replace(strings.ToLower(name)))
}

// findWrapper examines the object at start, as far as it is in the window.
func (d *decoder) findWrapper(start int) (wrapper string, certain bool) {
	var arrayKey, emptyKey []byte
	var arrayCount, emptyCount, otherCount int
	for at, status := start, scanOK; status == scanOK; {
		rawKey, value, _ := d.scanMember(at, at == start)
		if rawKey == nil {
			break
		}
		switch {
		case isEnvelopeKey(string(rawKey)):
		case d.startsRecords(value):
			arrayKey = rawKey
			arrayCount++
		case d.text[value] == '[' && d.text[d.skipSpace(value+1)] == ']':
			emptyKey = rawKey
			emptyCount++
		default:
			otherCount++
		}
		at, status = d.scanValue(value, 0)
	}
	if arrayCount == 0 && emptyCount == 1 && otherCount == 0 {
		name := strings.ToLower(string(emptyKey))
		return string(emptyKey), slices.Contains(wrapperKeys, name) || slices.Contains(pageKeys, name)
	}
	if arrayCount != 1 {
		return "", false
	}
	wrapper = string(arrayKey)
	return wrapper, otherCount+emptyCount == 0 || slices.Contains(wrapperKeys, strings.ToLower(wrapper))
}

func (d *decoder) startsRecords(at int) bool {
	return d.text[at] == '[' && d.text[d.skipSpace(at+1)] == '{'
}

const maxKeysInNote = 10

func formatWrapperNote(wrapper string, others []string) string {
	if len(others) > maxKeysInNote {
		others = append(others[:maxKeysInNote], "...")
	}
	return fmt.Sprintf("read the records in %q and left out %s; --input-format jsonl reads the whole object as one row",
		wrapper, strings.Join(others, ", "))
}
