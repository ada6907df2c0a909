package cast

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // Windows and small containers have no zone files

	"github.com/millrace-io/millrace/internal/schema"
)

const secondsPerDay = 24 * 60 * 60

// dateTime holds the parsed fields of a date and a time of day.
type dateTime struct {
	year, month, day            int
	hour, minute, second, nanos int
	offset                      int // seconds east of UTC
	hasTime, hasOffset          bool
	hasExtendedYear             bool
}

// toWallSeconds returns the Unix time of m's fields, ignoring the offset.
func (m *dateTime) toWallSeconds() (int64, error) {
	t := time.Date(m.year, time.Month(m.month), m.day, m.hour, m.minute, m.second, 0, time.UTC)
	if m.year < 1 && !m.hasExtendedYear || m.month < 1 || m.month > 12 || m.hour > 23 || m.minute > 59 || m.second > 59 || t.Day() != m.day {
		return 0, errInvalidDate
	}
	return t.Unix(), nil
}

func (p *parser) scanDateTime(text []byte) (dateTime, error) {
	if p.Layout != "" {
		// A layout applies to a whole source, whose other columns may use other formats.
		if m, err := p.scanLayout(text); !errors.Is(err, errSyntax) {
			return m, err
		}
	}
	return p.scanFreeForm(text)
}

func (p *parser) parseDate(text []byte) (int64, error) {
	m, err := p.scanDateTime(text)
	if err != nil {
		return 0, err
	}
	seconds, err := m.toWallSeconds()
	if err == nil && (seconds%secondsPerDay != 0 || m.nanos != 0 || p.Inferring && m.hasTime) {
		return 0, errHasTime
	}
	return seconds / secondsPerDay, err
}

func (p *parser) parseTimestamp(text []byte, to schema.Type) (int64, error) {
	m, err := p.scanDateTime(text)
	if err != nil {
		return 0, err
	}
	seconds, err := m.toWallSeconds()
	switch {
	case err != nil:
	case m.hasOffset && to.Naive:
		err = errHasZone
	case m.hasOffset:
		seconds -= int64(m.offset)
	case !to.Naive:
		seconds, err = p.toUnixSeconds(seconds)
	}
	if err != nil {
		return 0, err
	}
	return toUnits(seconds, int64(m.nanos), to.Unit)
}

// dayOffset caches a zone's offset on a day that is not near a transition.
type dayOffset struct {
	day, offset int32
	known       bool
}

// toUnixSeconds converts a local time in p.Zone to Unix time.
func (p *parser) toUnixSeconds(wall int64) (int64, error) {
	if p.Zone == nil {
		return wall, nil
	}
	if p.offsets == nil {
		p.offsets = new([256]dayOffset)
	}
	day := wall / secondsPerDay
	cached := &p.offsets[uint8(day)]
	if cached.known && int64(cached.day) == day {
		return wall - int64(cached.offset), nil
	}
	before, after := p.offsetAt((day-2)*secondsPerDay), p.offsetAt((day+2)*secondsPerDay)
	if before == after {
		*cached = dayOffset{int32(day), int32(before), true}
		return wall - before, nil
	}
	early, late := p.offsetAt(wall-before) == before, p.offsetAt(wall-after) == after
	switch {
	case early && late:
		return 0, errAmbiguousTime
	case early:
		return wall - before, nil
	case late:
		return wall - after, nil
	default:
		return 0, errNonexistentTime
	}
}

func (p *parser) offsetAt(seconds int64) int64 {
	_, offset := time.Unix(seconds, 0).In(p.Zone).Zone()
	return int64(offset)
}

// ParseZone reads a zone's name or a fixed offset. It returns nil for UTC.
func ParseZone(name string) (*time.Location, error) {
	fixed := cursor{rest: []byte(name)}
	var m dateTime
	if fixed.readZone(&m); !fixed.failed && len(fixed.rest) == 0 {
		if m.offset == 0 {
			return nil, nil
		}
		return time.FixedZone(name, m.offset), nil
	}
	// Local would make the table depend on the machine that read the file.
	zone, err := time.LoadLocation(name)
	if err != nil || strings.EqualFold(name, "local") {
		return nil, fmt.Errorf("unknown zone %q: use a name such as Europe/Berlin, or an offset such as +09:00", name)
	}
	return zone, nil
}
