package storage

import (
	"context"
	"slices"
	"strings"
)

// ListSingleFile implements Source.List for a source that is the single file fileName.
func ListSingleFile(ctx context.Context, source Source, fileName string, keep func(string, bool) bool, visit func(Object) error) error {
	if !keep(fileName, false) {
		return nil
	}
	object, err := source.Stat(ctx, fileName)
	if err != nil {
		return err
	}
	return visit(object)
}

// SortByPath sorts objects in the order of Store.List.
func SortByPath(objects []Object) {
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Path, b.Path) })
}
