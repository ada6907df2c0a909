package parquet

import (
	"encoding/json"
	"slices"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/millrace-io/millrace/internal/schema"
)

// json values are annotated as strings, since Polars shows the JSON annotation as bytes and Delta
// lacks it. These footer keys list them.
const (
	jsonColumnsKey = "millrace.json_columns" // the names of top-level columns
	jsonLeavesKey  = "millrace.json_leaves"  // the paths of the leaves of nested columns
)

// listKeyValues returns the footer entries for the types that the Parquet schema does not express.
func (s *outputSchema) listKeyValues() (pairs []meta.KeyValue, err error) {
	var names []string
	var paths [][]string
	for _, leaf := range s.leaves {
		if leaf.Kind == schema.JSON && len(leaf.path) == 1 {
			names = append(names, leaf.path[0])
		} else if leaf.Kind == schema.JSON {
			paths = append(paths, leaf.path)
		}
	}
	pairs = appendList(appendList(pairs, jsonColumnsKey, names), jsonLeavesKey, paths)
	if slices.ContainsFunc(s.leaves, func(leaf outputLeaf) bool { return leaf.Kind == schema.Duration || leaf.Kind == schema.Null }) {
		encoded, err := encodeArrowSchema(s.fields)
		return append(pairs, meta.KeyValue{Key: arrowSchemaKey, Value: encoded}), err
	}
	return pairs, nil
}

func appendList[T string | []string](pairs []meta.KeyValue, key string, items []T) []meta.KeyValue {
	if len(items) == 0 {
		return pairs
	}
	list, _ := json.Marshal(items) // Strings cannot fail.
	return append(pairs, meta.KeyValue{Key: key, Value: string(list)})
}

func findValue(pairs []meta.KeyValue, key string) string {
	for _, pair := range pairs {
		if pair.Key == key {
			return pair.Value
		}
	}
	return ""
}

// parseList returns nil for a missing or invalid list.
func parseList[T string | []string](pairs []meta.KeyValue, key string) (items []T) {
	if value := findValue(pairs, key); value == "" || json.Unmarshal([]byte(value), &items) != nil {
		return nil
	}
	return items
}

// parseJSONPaths returns the sorted paths of the json leaves. Other tools copy the lists into files
// of their own, so a path only counts for a leaf of strings.
func parseJSONPaths(pairs []meta.KeyValue) [][]string {
	paths := parseList[[]string](pairs, jsonLeavesKey)
	for _, name := range parseList[string](pairs, jsonColumnsKey) {
		paths = append(paths, []string{name})
	}
	slices.SortFunc(paths, slices.Compare)
	return paths
}
