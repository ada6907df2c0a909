package partition

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// Set is a table's partitions, including those that a commit adds.
type Set struct {
	existing        iter.Seq[string]
	caseInsensitive bool
	// paths is keyed by the store's identity of each path, and built on first use.
	paths map[string]string
}

// NewSet returns the Set that starts with existing, which is read on first use.
func NewSet(existing iter.Seq[string], caseInsensitive bool) *Set {
	return &Set{existing: existing, caseInsensitive: caseInsensitive}
}

// Add adds all of one file's partitions, or none.
func (s *Set) Add(paths []string) (notes []string, err error) {
	if s.paths == nil {
		s.paths = map[string]string{}
		for path := range s.existing {
			s.paths[s.getKey(path)] = path
		}
		delete(s.paths, "")
	}
	added := map[string]string{}
	for _, path := range paths {
		key := s.getKey(path)
		existing, found := s.paths[key]
		if !found {
			existing, found = added[key]
		}
		if !found {
			added[key] = path
		} else if existing != path {
			return nil, fmt.Errorf("the partitions %s and %s would be one directory on this file system: make the values agree, or write to S3 or to a case-sensitive file system", existing, path)
		}
	}
	if len(s.paths)+len(added) > MaxValues {
		return nil, ErrTooManyValues
	}
	maps.Copy(s.paths, added)
	for _, path := range slices.Sorted(maps.Values(added)) {
		if strings.Contains(path+"/", "=/") {
			return []string{fmt.Sprintf("the partition %s has an empty string as a key, which Spark refuses and Delta reads as null", path)}, nil
		}
	}
	return nil, nil
}

func (s *Set) getKey(path string) string {
	if s.caseInsensitive {
		return strings.ToLower(path)
	}
	return path
}
