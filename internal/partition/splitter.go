package partition

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/transform/cast"
)

// Splitter assigns group IDs to partitions, from 0, in order of first appearance. It is
// not safe for concurrent use.
type Splitter struct {
	levels []*level
	paths  []string
	groups []int32
	inner  []int32
}

// level assigns IDs to the values of one key.
type level struct {
	key
	field  schema.Field
	index  int
	prefix string
	micros *cast.Caster // of a derived key's text
	nanos  *cast.Caster

	// ids and longIDs map cell values to path segments. Several values may share one.
	ids       hashTable
	longIDs   map[string]int32
	segments  []string
	bySegment map[string]int32
	// pathIDs maps each pair of parent path and segment to a path.
	pathIDs hashTable
	paths   []string
}

// nullKey is the high word of null's key in the hash table.
const nullKey = math.MaxUint64

// NewSplitter returns a Splitter for batches with exactly the table's fields.
func (s *Scheme) NewSplitter(table []schema.Field) (*Splitter, error) {
	keys, err := s.KeyFields(table)
	if err != nil {
		return nil, err
	}
	indexByName := schema.IndexByKey(table)
	splitter := &Splitter{}
	for i, k := range s.keys {
		index := indexByName[schema.NormalizeName(k.column)]
		l := &level{key: k, field: table[index], index: index, prefix: escapeName(keys[i].Name) + "="}
		if k.period != nil && l.field.Type.Kind == schema.String {
			l.micros = cast.New(schema.Type{}, schema.Type{Kind: schema.Timestamp}, cast.Syntax{})
			l.nanos = cast.New(schema.Type{}, schema.Type{Kind: schema.Timestamp, Unit: schema.Nanos}, cast.Syntax{})
		}
		splitter.levels = append(splitter.levels, l)
	}
	splitter.Reset()
	return splitter, nil
}

// Reset discards all group IDs.
func (s *Splitter) Reset() {
	if s.paths = nil; len(s.levels) == 0 {
		s.paths = []string{""}
	}
	for _, l := range s.levels {
		l.ids = newHashTable()
		l.longIDs = map[string]int32{}
		l.pathIDs = newHashTable()
		l.segments = nil
		l.bySegment = map[string]int32{}
		l.paths = nil
	}
}

// Len returns the number of partitions seen.
func (s *Splitter) Len() int { return len(s.paths) }

// Path returns a group's partition path, with slashes between the levels.
func (s *Splitter) Path(group int32) string { return s.paths[group] }

// Split returns each row's group, valid until the next call. An error is
// ErrTooManyValues, or else names a value that has no valid partition path.
func (s *Splitter) Split(b *batch.Batch) ([]int32, error) {
	s.groups = batch.Resize(s.groups, b.Rows)
	s.inner = batch.Resize(s.inner, b.Rows)
	if len(s.levels) == 0 {
		return s.groups, nil
	}
	if err := s.levels[0].assignIDs(&b.Columns[s.levels[0].index], s.groups); err != nil {
		return nil, err
	}
	outer := s.levels[0].segments
	for _, l := range s.levels[1:] {
		if err := l.assignIDs(&b.Columns[l.index], s.inner); err != nil {
			return nil, err
		}
		if err := l.nestPaths(outer, s.groups, s.inner); err != nil {
			return nil, err
		}
		outer = l.paths
	}
	s.paths = outer
	return s.groups, nil
}

// nestPaths replaces each row's parent path ID with the ID of its path at this level.
func (l *level) nestPaths(outer []string, groups, inner []int32) error {
	for row, group := range groups {
		low, high := uint64(group), uint64(inner[row])
		if groups[row] = l.pathIDs.find(low, high).idPlusOne - 1; groups[row] >= 0 {
			continue
		}
		partitionPath := outer[group] + "/" + l.segments[inner[row]]
		if len(l.paths) == MaxValues {
			return ErrTooManyValues
		}
		if len(partitionPath) > maxPathBytes {
			return fmt.Errorf("partition_by: the partition path %s is longer than %d bytes: use fewer keys, or ones with shorter values", cast.Quote([]byte(partitionPath)), maxPathBytes)
		}
		groups[row] = int32(len(l.paths))
		l.paths = append(l.paths, partitionPath)
		l.pathIDs.add(low, high, groups[row])
	}
	return nil
}

func (l *level) assignIDs(column *batch.Column, ids []int32) (err error) {
	switch {
	case l.period != nil:
		return l.assignPeriodIDs(column, ids)
	case l.field.Type.UsesSpans():
		return l.assignTextIDs(column, ids)
	}
	for row := range ids {
		var low, high uint64
		switch {
		case column.IsNull(row):
			high = nullKey
		case len(column.Floats) > 0:
			low = math.Float64bits(column.Floats[row])
		default:
			low = uint64(column.Ints[row])
		}
		if ids[row] = l.ids.find(low, high).idPlusOne - 1; ids[row] < 0 {
			if ids[row], err = l.internCell(column, row); err != nil {
				return err
			}
			l.ids.add(low, high, ids[row])
		}
	}
	return nil
}

// inlineMasks keep the first n bytes of two words.
var inlineMasks = func() (masks [16][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// assignTextIDs stores a value of up to 15 bytes, and its length, inline in the hash
// table.
func (l *level) assignTextIDs(column *batch.Column, ids []int32) (err error) {
	data := column.Data[:cap(column.Data)]
	for row, span := range column.Spans {
		if int(span.Len) >= len(inlineMasks) || int(span.Start)+16 > len(data) {
			if ids[row], err = l.getLongTextID(column, row); err != nil {
				return err
			}
			continue
		}
		cell := (*[16]byte)(data[span.Start:])
		mask := &inlineMasks[span.Len]
		low := binary.LittleEndian.Uint64(cell[:]) & mask[0]
		high := binary.LittleEndian.Uint64(cell[8:])&mask[1] | uint64(span.Len)<<56
		if span.Len == 0 && column.IsNull(row) {
			high = nullKey
		}
		if ids[row] = l.ids.find(low, high).idPlusOne - 1; ids[row] < 0 {
			if ids[row], err = l.internCell(column, row); err != nil {
				return err
			}
			l.ids.add(low, high, ids[row])
		}
	}
	return nil
}

func (l *level) getLongTextID(column *batch.Column, row int) (id int32, err error) {
	if column.IsNull(row) {
		return l.intern(nullValue)
	}
	id, found := l.longIDs[string(column.Bytes(row))]
	if !found {
		if id, err = l.internCell(column, row); err == nil {
			l.longIDs[string(column.Bytes(row))] = id
		}
	}
	return id, err
}

func (l *level) assignPeriodIDs(column *batch.Column, ids []int32) (err error) {
	columnType := l.field.Type
	timestamps := *column
	if l.micros != nil {
		if timestamps, err = l.parseTimestamps(column); err != nil {
			return err
		}
		columnType = l.micros.To()
	}
	for row, value := range timestamps.Ints {
		day := toEpochDay(value, columnType)
		high := uint64(0)
		if timestamps.IsNull(row) {
			high = nullKey
		}
		if ids[row] = l.ids.find(uint64(day), high).idPlusOne - 1; ids[row] >= 0 {
			continue
		}
		text := nullValue
		if high != nullKey {
			text = columnType.Time(value).Format(l.period.layout)
		}
		if ids[row], err = l.intern(text); err != nil {
			return err
		}
		l.ids.add(uint64(day), high, ids[row])
	}
	return nil
}

func toEpochDay(value int64, columnType schema.Type) int64 {
	const microsPerDay = 24 * 60 * 60 * 1e6
	negative := value >> 63 // -1 or 0, to round down
	switch {
	case columnType.Kind == schema.Date:
		return value
	case columnType.Unit == schema.Nanos:
		return (value-negative)/(1000*microsPerDay) + negative
	case columnType.Unit == schema.Millis:
		return (value-negative)/(microsPerDay/1000) + negative
	default:
		return (value-negative)/microsPerDay + negative
	}
}

// parseTimestamps parses text, and truncates sub-microsecond digits.
func (l *level) parseTimestamps(text *batch.Column) (batch.Column, error) {
	timestamps, invalid := l.micros.Convert(text)
	if len(invalid) == 0 {
		return timestamps, nil
	}
	var rest batch.Column
	rest.Take(text, invalid)
	nanos, unparsed := l.nanos.Convert(&rest)
	if len(unparsed) > 0 {
		return timestamps, fmt.Errorf("partition_by: column %q: %s is not an ISO date or timestamp: add --types %s:timestamp, which reads other formats",
			l.field.Name, cast.Quote(rest.Bytes(int(unparsed[0]))), l.field.Name)
	}
	for i, row := range invalid {
		timestamps.Ints[row] = l.nanos.To().Time(nanos.Ints[i]).UnixMicro()
		timestamps.Nulls[row] = false
	}
	return timestamps, nil
}

func (l *level) internCell(column *batch.Column, row int) (int32, error) {
	if column.IsNull(row) {
		return l.intern(nullValue)
	}
	text := column.AppendText(nil, l.field.Type, row)
	if len(text) <= maxSegmentBytes {
		if escaped := escapeValue(string(text)); len(l.prefix)+len(escaped) <= maxSegmentBytes {
			return l.intern(escaped)
		}
	}
	return 0, fmt.Errorf("partition_by: column %q: %s makes a directory name longer than %d bytes: choose a key with shorter values, or leave such rows out with --where",
		l.field.Name, cast.Quote(text), maxSegmentBytes)
}

func (l *level) intern(escaped string) (int32, error) {
	id, found := l.bySegment[escaped]
	if !found {
		if len(l.segments) == MaxValues {
			return 0, ErrTooManyValues
		}
		id = int32(len(l.segments))
		l.segments = append(l.segments, l.prefix+escaped)
		l.bySegment[escaped] = id
	}
	return id, nil
}
