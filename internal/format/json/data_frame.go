package json

import (
	"bytes"
	"slices"
)

const reasonDataFrame = "the file holds a table by columns or by index, as pandas' to_json does by default; " +
	`save it with orient="records", or use --input-format jsonl to read the whole object as one row`

// isDataFrame reports whether the valid object at start is a data frame that is not in records
// orientation, and would otherwise be read as a single row.
func (d *decoder) isDataFrame(start int) bool {
	const maxSplitKeys = 3 // columns, data and index
	var keys []string
	byColumn := true
	byIndex := true
	lists := true
	sameLength := true
	length := 0
	for at := start; byColumn || byIndex || lists; {
		rawKey, value, _ := d.scanMember(at, at == start)
		if rawKey == nil {
			slices.Sort(keys)
			split := slices.Equal(keys, []string{"columns", "data"}) || slices.Equal(keys, []string{"columns", "data", "index"})
			return len(keys) > 0 && (byColumn || byIndex || split || sameLength && len(keys) > 1 && length > 1)
		}
		if len(keys) <= maxSplitKeys {
			keys = append(keys, string(rawKey))
		}
		isObject := d.text[value] == '{'
		byIndex = byIndex && isObject && isIndex(rawKey)
		if byColumn = byColumn && isObject; byColumn {
			label, _, _ := d.scanMember(value, true)
			byColumn = isIndex(label)
		}
		if lists = lists && d.text[value] == '[' && !d.startsRecords(value); lists {
			elements := d.countElements(value)
			sameLength = sameLength && (at == start || elements == length)
			length = elements
		}
		at, _ = d.scanValue(value, 0)
	}
	return false
}

// isIndex reports whether key is a row number or a timestamp, which pandas writes as a number.
func isIndex(key []byte) bool {
	return len(key) > 0 && len(bytes.Trim(key, "0123456789")) == 0
}

// countElements counts the elements of the valid array at start.
func (d *decoder) countElements(start int) (elements int) {
	for at := start; d.text[at] != ']' && d.text[d.skipSpace(at+1)] != ']'; elements++ {
		end, _ := d.scanValue(d.skipSpace(at+1), 0)
		at = d.skipSpace(end)
	}
	return elements
}
