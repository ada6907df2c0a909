// Package partition assigns a table's rows to Hive-style directories, such as
// city=Seoul/ts_day=2024-01-02, and parses the key values from their paths.
package partition

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/suggest"
)

// MaxValues is the maximum number of partitions in a table.
const MaxValues = 10_000

// ErrTooManyValues reports more than MaxValues partitions.
var ErrTooManyValues = errors.New("partition_by gives more than 10,000 partitions: use fewer keys or a coarser one, such as month(ts) for day(ts), or a region for a city")

// period is the calendar unit, in UTC, to which a derived key is truncated.
type period struct {
	layout string
	schema.Type
}

var periods = map[string]*period{
	"day":   {"2006-01-02", schema.Type{Kind: schema.Date}},
	"month": {"2006-01", schema.Type{Kind: schema.String}},
	"year":  {"2006", schema.Type{Kind: schema.Int}},
}

// key is one directory level.
type key struct {
	column string
	suffix string  // of a derived key's name
	period *period // nil for a plain key
}

// Scheme lists the keys that a table is partitioned by. It is safe for
// concurrent use.
type Scheme struct{ keys []key }

var derivedKeyPattern = regexp.MustCompile(`^(?i)(day|month|year)\s*\((.*)\)$`)

// Parse parses keys such as city, day(ts), month(ts) and year(ts). Without keys, every
// row has the partition path "".
func Parse(specs []string) (*Scheme, error) {
	s := &Scheme{}
	for _, spec := range specs {
		k := key{column: strings.TrimSpace(spec)}
		if parts := derivedKeyPattern.FindStringSubmatch(k.column); parts != nil {
			unit := strings.ToLower(parts[1])
			k = key{strings.TrimSpace(parts[2]), "_" + unit, periods[unit]}
		}
		if k.column == "" {
			return nil, fmt.Errorf("partition_by: %q names no column: write it like city or day(ts)", spec)
		}
		if slices.ContainsFunc(s.keys, func(other key) bool { return schema.NormalizeName(other.name()) == schema.NormalizeName(k.name()) }) {
			return nil, fmt.Errorf("partition_by: %q is there twice: remove one", k.name())
		}
		s.keys = append(s.keys, k)
	}
	return s, nil
}

func (k key) name() string { return k.column + k.suffix }

// KeyFields returns the names and types of the partition keys, outermost first. A derived key
// is named like ts_day. A day is a date, a month is text such as 2024-01, and a year is
// an int.
func (s *Scheme) KeyFields(table []schema.Field) ([]schema.Field, error) {
	indexByName := schema.IndexByKey(table)
	fields := make([]schema.Field, len(s.keys))
	for i, k := range s.keys {
		index, found := indexByName[schema.NormalizeName(k.column)]
		if !found {
			return nil, fmt.Errorf("partition_by: there is no column %q (%s): name a column, or its day(), month() or year()", k.column, suggest.FormatColumnHint(k.column, table))
		}
		field := table[index]
		_, exists := indexByName[schema.NormalizeName(k.name())]
		switch kind := field.Type.Kind; {
		case kind == schema.JSON || kind == schema.Binary || field.Type.IsNested():
			return nil, fmt.Errorf("partition_by: column %q is of type %s: choose another, or add --types %s:string", field.Name, field.Type, field.Name)
		case k.period == nil:
			fields[i] = field
		case kind != schema.String && kind != schema.Date && kind != schema.Timestamp && kind != schema.Null:
			return nil, fmt.Errorf("partition_by: column %q is of type %s, and has no %s: add --types %s:timestamp", field.Name, field.Type, k.suffix[1:], field.Name)
		case exists:
			return nil, fmt.Errorf("partition_by: the table already has a column %q: partition by that, or rename it", k.name())
		default:
			fields[i] = schema.Field{Name: field.Name + k.suffix, Type: k.period.Type}
		}
	}
	if len(s.keys) > 0 && len(s.StoredFields(table)) == 0 {
		return nil, errors.New("partition_by: every column is a key, which leaves none for the files: use fewer keys")
	}
	return fields, nil
}

// StoredFields returns the columns that are stored in the part files: all except the
// plain keys, whose values are in the partition paths.
func (s *Scheme) StoredFields(table []schema.Field) []schema.Field {
	return slices.DeleteFunc(slices.Clone(table), func(field schema.Field) bool { return s.findPlainKey(field.Name) >= 0 })
}

// findPlainKey returns the level at which a column is a plain key, or -1.
func (s *Scheme) findPlainKey(column string) int {
	return slices.IndexFunc(s.keys, func(k key) bool {
		return k.period == nil && schema.NormalizeName(k.column) == schema.NormalizeName(column)
	})
}
