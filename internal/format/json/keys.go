package json

import (
	"github.com/millrace-io/millrace/internal/schema"
)

// key is one literal form of a column name, with the key that last followed it. Records usually
// repeat their keys in order, so one comparison with prefix advances the parser from the end of a
// value to the start of the next.
type key struct {
	prefix    []byte
	next      *key
	column    int
	duplicate *key // used when a record has this key again
}

// keyTable assigns a file's keys to columns. Keys with the same schema.CleanName share a column
// until they occur in the same record; the later key then gets its own column.
type keyTable struct {
	start    key // sentinel before a record's first key
	byRawKey map[string]*key
	byName   map[string]int // from clean name to column index
	owners   []*key         // per column, the key that created it
	fields   []schema.Field
	namer    schema.Namer

	rawKeyBytes int // total length of the keys of byRawKey
	nameBytes   int // total length of the field names
}

func (k *keyTable) reset() {
	if k.byRawKey == nil {
		k.byRawKey = map[string]*key{}
		k.byName = map[string]int{}
	}
	clear(k.byRawKey)
	clear(k.byName)
	clear(k.owners)
	k.rawKeyBytes, k.nameBytes = 0, 0
	k.start.next = nil
	k.owners = k.owners[:0]
	k.fields = nil
	k.namer = schema.Namer{}
}

// memberName is a key's source text and its unescaped form.
type memberName struct{ rawKey, name string }

// register assigns a distinct column to each key of one record.
func (k *keyTable) register(record []memberName) {
	found := make([]*key, len(record))
	last := make(map[string]*key, len(record))
	holders := make(map[int]*key, len(record))
	for i, member := range record {
		if previous := last[member.rawKey]; previous == nil {
			found[i] = k.find(member)
		} else {
			if previous.duplicate == nil {
				previous.duplicate = k.addColumn(&key{}, member.name)
			}
			found[i] = previous.duplicate
		}
		last[member.rawKey] = found[i]
		if column := found[i].column; holders[column] == nil || k.owners[column] == found[i] {
			holders[column] = found[i]
		}
	}
	for i, member := range record {
		if holder := holders[found[i].column]; holder != found[i] {
			k.addColumn(found[i], member.name)
		}
	}
}

func (k *keyTable) find(member memberName) *key {
	found := k.byRawKey[member.rawKey]
	if found != nil {
		return found
	}
	found = &key{}
	k.rawKeyBytes += len(member.rawKey)
	k.byRawKey[member.rawKey] = found
	name := schema.CleanName(member.name)
	if column, known := k.byName[name]; known {
		found.column = column
	} else {
		k.byName[name] = k.addColumn(found, member.name).column
	}
	return found
}

func (k *keyTable) addColumn(owner *key, written string) *key {
	owner.column = len(k.fields)
	name := k.namer.Name(written, owner.column)
	k.nameBytes += len(name)
	k.byName[name] = owner.column
	k.fields = append(k.fields, schema.Field{Name: name})
	k.owners = append(k.owners, owner)
	return owner
}
