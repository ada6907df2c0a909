package schema

import (
	"fmt"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/millrace-io/millrace/pkg/messages"
)

// MaxTotalNameBytes limits the combined length of a table's column names.
const MaxTotalNameBytes = 4 << 20

// Field is a column's name and type.
type Field struct {
	Name string
	Type Type
}

// NormalizeName returns the key by which names are compared: letter case, surrounding spaces
// and Unicode composition make no difference.
func NormalizeName(name string) string {
	name = strings.TrimSpace(name)
	for i := range len(name) {
		if name[i] >= 0x80 {
			return norm.NFC.String(cases.Fold().String(norm.NFD.String(name)))
		}
	}
	return strings.ToLower(name)
}

// IndexByKey maps each field's normalized name to its index.
func IndexByKey(fields []Field) map[string]int {
	indexes := make(map[string]int, len(fields))
	for i, field := range fields {
		indexes[NormalizeName(field.Name)] = i
	}
	return indexes
}

// Namer makes the names in one file's header distinct. Names that differ in letter
// case stay as they are; see Schema.AssignNames. The zero value is ready to use.
type Namer struct {
	uses map[string]int
}

// Name returns the name of the column at position, counted from 0. A repeated name becomes
// name_2, and an empty one column_N.
func (n *Namer) Name(headerName string, position int) string {
	if n.uses == nil {
		n.uses = map[string]int{}
	}
	base := CleanName(headerName)
	if base == "" {
		base = fmt.Sprintf("column_%d", position+1)
	}
	name := base
	for n.uses[name] > 0 {
		n.uses[base]++
		name = fmt.Sprintf("%s_%d", base, n.uses[base])
	}
	n.uses[name] = 1
	return name
}

// CleanName removes what never distinguishes two names: surrounding spaces and Unicode decomposition.
func CleanName(name string) string { return norm.NFC.String(strings.TrimSpace(name)) }

// AddSuffix returns the first of name_2, name_3 and so on that is not taken.
func AddSuffix(name string, isTaken func(string) bool) string {
	for number := 2; ; number++ {
		if suffixed := fmt.Sprintf("%s_%d", name, number); !isTaken(suffixed) {
			return suffixed
		}
	}
}

func cutSuffix(name string) (base string, found bool) {
	trimmed := strings.TrimRight(name, "0123456789")
	base, found = strings.CutSuffix(trimmed, "_")
	return base, found && trimmed != name
}

// ParseFields converts columns from their form in messages and the ledger.
func ParseFields(columns []messages.Column) ([]Field, error) {
	fields := make([]Field, len(columns))
	for i, column := range columns {
		parsed, err := ParseType(column.Type)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
		fields[i] = Field{column.Name, parsed}
	}
	return fields, nil
}

// FormatFields is the inverse of ParseFields.
func FormatFields(fields []Field) []messages.Column {
	columns := make([]messages.Column, len(fields))
	for i, field := range fields {
		columns[i] = messages.Column{Name: field.Name, Type: field.Type.String()}
	}
	return columns
}

// EqualFields reports whether a and b list the same fields in the same order.
func EqualFields(a, b []Field) bool {
	if len(a) != len(b) {
		return false
	}
	if len(a) == 0 || &a[0] == &b[0] {
		return true
	}
	for i := range a {
		if a[i] != b[i] {
			return false
		}
	}
	return true
}
