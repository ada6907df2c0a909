package cast

import (
	"fmt"
	"strings"
	"time"
)

// unixDigits maps each Unix time layout to log10 of its unit in nanoseconds.
var unixDigits = map[string]int{"unix": 9, "unix_ms": 6, "unix_us": 3, "unix_ns": 0}

var shorthands = strings.NewReplacer("%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%-", "%", "%:z", "%z", "%.f", ".%f")

// CheckLayout validates a layout, and returns it in the form that Syntax.Layout needs.
func CheckLayout(layout string) (string, error) {
	if _, isUnix := unixDigits[layout]; isUnix || layout == "" {
		return layout, nil
	}
	const help = "write it like %d.%m.%Y %H:%M, with %Y %y %m %b %B %d %e %j %a %A %H %I %p %M %S %f %z %F %T, or use unix, unix_ms or unix_us"
	expanded := shorthands.Replace(layout)
	used := ""
	for rest := expanded; strings.Contains(rest, "%"); rest = rest[1:] {
		_, rest, _ = strings.Cut(rest, "%")
		if rest == "" || !strings.ContainsAny(rest[:1], "YymbBdejaAHIpMSfzZ%") {
			return "", fmt.Errorf("%q has an unknown directive: %s", layout, help)
		}
		used += rest[:1]
	}
	switch {
	case !strings.ContainsAny(used, "Yy"):
		return "", fmt.Errorf("%q has no year: %s", layout, help)
	case strings.ContainsAny(used, "de") && !strings.ContainsAny(used, "mbB"):
		return "", fmt.Errorf("%q has a day but no month: %%m is the month, and %%M the minute", layout)
	case strings.Contains(used, "I") && !strings.Contains(used, "p"):
		return "", fmt.Errorf("%q has a 12-hour clock but no AM or PM: add %%p, or use %%H", layout)
	}
	return expanded, nil
}

func (p *parser) scanLayout(text []byte) (dateTime, error) {
	if digits, isUnix := unixDigits[p.Layout]; isUnix {
		return p.scanUnix(text, digits)
	}
	c := cursor{rest: text}
	m := dateTime{month: 1, day: 1}
	var meridiem cursor // applied last, since it may come before the hour
	dayOfYear := -1
	for layout := p.Layout; layout != "" && !c.failed; layout = layout[1:] {
		switch layout[0] {
		case ' ':
			c.skipSpaces()
		case '%':
			switch layout = layout[1:]; layout[0] {
			case 'p':
				meridiem = c
				c.require(c.readMeridiem(&dateTime{hour: 1}))
			case 'j':
				dayOfYear = c.readNumber(1, 3)
			default:
				c.readDirective(layout[0], &m)
			}
		default:
			c.require(c.acceptByte(layout[0]))
		}
	}
	meridiem.readMeridiem(&m)
	c.require(!meridiem.failed)
	if err := c.finish(); err != nil || dayOfYear < 0 {
		return m, err
	}
	t := time.Date(m.year, time.January, dayOfYear, 0, 0, 0, 0, time.UTC)
	if t.Year() != m.year {
		return m, errInvalidDate
	}
	m.month = int(t.Month())
	m.day = t.Day()
	return m, nil
}

func (c *cursor) readDirective(letter byte, m *dateTime) {
	switch letter {
	case 'Y':
		m.year = c.readNumber(4, 4)
	case 'y':
		m.year = expandYear(c.readNumber(2, 2))
	case 'm':
		m.month = c.readNumber(1, 2)
	case 'b', 'B':
		m.month = c.readMonthName()
		c.require(m.month > 0)
	case 'd', 'e':
		c.skipSpaces()
		m.day = c.readNumber(1, 2)
	case 'a', 'A':
		c.require(c.acceptWeekday())
	case 'H', 'I':
		m.hour = c.readNumber(1, 2)
		m.hasTime = true
	case 'M':
		m.minute = c.readNumber(1, 2)
	case 'S':
		m.second = c.readNumber(1, 2)
	case 'f':
		m.nanos = c.readFraction()
	case 'z', 'Z':
		c.readZone(m)
		c.require(m.hasOffset)
	default:
		c.require(c.acceptByte(letter))
	}
}

func (p *parser) scanUnix(text []byte, digits int) (dateTime, error) {
	n, err := p.scanNumber(text)
	if err != nil || p.Inferring {
		return dateTime{}, errSyntax
	}
	var t time.Time
	if micros, err := n.int64(digits - 3); err == nil {
		t = time.UnixMicro(micros).UTC()
	} else if nanos, err := n.int64(digits); err == nil {
		t = time.Unix(0, nanos).UTC()
	} else {
		return dateTime{}, err
	}
	if t.Year() < 1 || t.Year() > 9999 {
		return dateTime{}, errRange
	}
	return dateTime{
		year: t.Year(), month: int(t.Month()), day: t.Day(),
		hour: t.Hour(), minute: t.Minute(), second: t.Second(), nanos: t.Nanosecond(),
		hasTime: true, hasOffset: true,
	}, nil
}
