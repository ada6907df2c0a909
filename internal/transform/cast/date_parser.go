package cast

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// cursor scans the fields of a date. Once failed is set, its results are undefined.
type cursor struct {
	rest        []byte
	failed      bool
	hasSubNanos bool // there were digits beyond nanoseconds
}

// accept consumes word, ignoring case, if it comes next.
func (c *cursor) accept(word string) bool {
	if len(c.rest) < len(word) || !strings.EqualFold(string(c.rest[:len(word)]), word) {
		return false
	}
	c.rest = c.rest[len(word):]
	return true
}

func (c *cursor) acceptAny(words ...string) bool {
	return slices.ContainsFunc(words, c.accept)
}

func (c *cursor) acceptByte(b byte) bool {
	if len(c.rest) == 0 || c.rest[0] != b {
		return false
	}
	c.rest = c.rest[1:]
	return true
}

func (c *cursor) require(ok bool) { c.failed = c.failed || !ok }

func (c *cursor) skipSpaces() {
	for c.acceptByte(' ') || len(c.rest) > 0 && c.rest[0] >= 0x80 && c.acceptAny("\u00a0", "\u202f") {
		continue
	}
}

func (c *cursor) countDigits() (count int) {
	for count < len(c.rest) && isDigit(c.rest[count]) {
		count++
	}
	return count
}

func (c *cursor) readNumber(minDigits, maxDigits int) (n int) {
	count := min(c.countDigits(), maxDigits)
	c.require(count >= minDigits)
	for _, digit := range c.rest[:count] {
		n = n*10 + int(digit-'0')
	}
	c.rest = c.rest[count:]
	return n
}

// readMonthName returns 0 if no month is named next.
func (c *cursor) readMonthName() int {
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); c.accept(name) || month == time.September && c.accept("sept") || c.accept(name[:3]) {
			return int(month)
		}
	}
	return 0
}

func (c *cursor) acceptWeekday() bool {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if name := day.String(); c.accept(name) || c.accept(name[:3]) {
			return true
		}
	}
	return false
}

// readFraction reads the digits after a second's point as nanoseconds.
func (c *cursor) readFraction() int {
	count := min(c.countDigits(), 9)
	nanos := c.readNumber(1, 9) * int(powersOfTen[9-count])
	for c.countDigits() > 0 {
		c.hasSubNanos = c.readNumber(1, 9) != 0 || c.hasSubNanos
	}
	return nanos
}

// readMeridiem applies AM or PM, if one comes next.
func (c *cursor) readMeridiem(m *dateTime) bool {
	afternoon := c.acceptAny("pm", "p.m.")
	if !afternoon && !c.acceptAny("am", "a.m.") {
		return false
	}
	c.require(m.hour >= 1 && m.hour <= 12)
	if m.hour %= 12; afternoon {
		m.hour += 12
	}
	return true
}

// readZone reads Z, UTC or an offset, if one comes next. Abbreviations such as CST are
// ambiguous, and are not consumed.
func (c *cursor) readZone(m *dateTime) {
	m.hasOffset = c.acceptAny("Z", "UTC", "GMT")
	west := c.acceptByte('-')
	if !west && !c.acceptByte('+') {
		return
	}
	hours, minutes := c.readNumber(1, 2), 0
	if c.acceptByte(':') || c.countDigits() > 0 {
		minutes = c.readNumber(2, 2)
	}
	c.require(hours < 24 && minutes < 60)
	m.hasOffset = true
	m.offset = (hours*60 + minutes) * 60
	if west {
		m.offset = -m.offset
	}
	c.acceptAny(" UTC")
}

func (c *cursor) readTime(m *dateTime) {
	m.hasTime = true
	if c.countDigits() == len("150405") {
		m.hour, m.minute, m.second = c.readNumber(2, 2), c.readNumber(2, 2), c.readNumber(2, 2)
	} else {
		m.hour = c.readNumber(1, 2)
		c.require(c.acceptByte(':'))
		m.minute = c.readNumber(2, 2)
		if !c.acceptByte(':') {
			return
		}
		m.second = c.readNumber(2, 2)
	}
	if c.acceptByte('.') || c.acceptByte(',') {
		m.nanos = c.readFraction()
	}
}

func (c *cursor) finish() error {
	switch {
	case c.failed || len(c.rest) > 0:
		return errSyntax
	case c.hasSubNanos:
		return errPrecision
	default:
		return nil
	}
}

// datePart is a day, a month or a year. A month's name has no digits.
type datePart struct{ value, digits int }

func (c *cursor) readDateParts() (parts [3]datePart) {
	for i := range parts {
		if count := c.countDigits(); count > 0 {
			parts[i] = datePart{c.readNumber(1, 4), count}
			c.require(count <= 2 || count == 4)
		} else {
			parts[i].value = c.readMonthName()
			c.require(parts[i].value > 0)
		}
		if i < 2 && (c.acceptByte('-') || c.acceptByte('/')) {
			continue
		}
		if len(c.rest) > 0 && c.rest[0] > 'T' {
			c.acceptAny([][]string{{"年", "년", "st", "nd", "rd", "th"}, {"月", "월", "st", "nd", "rd", "th"}, {"日", "일"}}[i]...)
		}
		c.acceptByte('.')
		c.acceptByte(',')
		c.skipSpaces()
	}
	return parts
}

// extendedDate matches an ISO date whose year is not between 1 and 9999.
var extendedDate = regexp.MustCompile(`^(0000|-\d{4,9}|\d{5,9})-\d\d-\d\d`)

func (c *cursor) readExtendedDate() (parts [3]datePart) {
	isNegative := c.acceptByte('-')
	if parts[0] = (datePart{c.readNumber(4, 9), 4}); isNegative {
		parts[0].value = -parts[0].value
	}
	for i := 1; i < len(parts); i++ {
		c.acceptByte('-')
		parts[i] = datePart{c.readNumber(2, 2), 2}
	}
	return parts
}

// assignDateParts assigns parts to year, month and day. It uses the format and never the
// values, so that 13/01/2024 and 01/02/2024 in one column are parsed alike.
func assignDateParts(parts [3]datePart, order string, m *dateTime) error {
	switch {
	case parts[0].digits == 4:
		order = "ymd"
	case parts[0].digits == 0:
		order = "mdy"
	case parts[1].digits == 0 && (parts[2].digits == 4 || order == "mdy"):
		order = "dmy"
	case order == "":
		return errDateOrder
	}
	year, month, day := parts[strings.IndexByte(order, 'y')], parts[strings.IndexByte(order, 'm')], parts[strings.IndexByte(order, 'd')]
	if year.digits < 2 || month.digits > 2 || day.digits == 0 || day.digits > 2 {
		return errSyntax
	}
	m.year, m.month, m.day = year.value, month.value, day.value
	if year.digits == 2 {
		m.year = expandYear(year.value)
	}
	return nil
}

// expandYear completes a two-digit year as POSIX does.
func expandYear(year int) int {
	if year >= 69 {
		return 1900 + year
	}
	return 2000 + year
}

// scanFreeForm parses a date, with an optional time, in any common format.
func (p *parser) scanFreeForm(text []byte) (m dateTime, err error) {
	c := cursor{rest: text}
	if c.countDigits() == 0 && c.acceptWeekday() {
		c.acceptByte(',')
		c.skipSpaces()
	}
	var parts [3]datePart
	if p.IsOwnText && extendedDate.Match(text) {
		parts, m.hasExtendedYear = c.readExtendedDate(), true
	} else if count := c.countDigits(); !p.Inferring && (count == len("20060102") || count == len("20060102150405")) {
		parts = [3]datePart{{c.readNumber(4, 4), 4}, {c.readNumber(2, 2), 2}, {c.readNumber(2, 2), 2}}
		c.skipSpaces()
	} else {
		parts = c.readDateParts()
	}
	if c.acceptByte('T') || c.acceptByte('t') || len(c.rest) > 0 {
		c.readTime(&m)
	}
	if len(c.rest) > 0 {
		c.skipSpaces()
		c.readMeridiem(&m)
		c.skipSpaces()
		c.readZone(&m)
	}
	if err := c.finish(); err != nil {
		return m, err
	}
	// It may be a version such as 1.2.24, or a score.
	if p.Inferring && max(parts[0].digits, parts[2].digits) < 4 && p.DateOrder == "" {
		return m, errSyntax
	}
	err = assignDateParts(parts, p.DateOrder, &m)
	return m, err
}
