package cast

import (
	"bytes"
	"math"
	"math/bits"
	"time"

	"github.com/millrace-io/millrace/internal/schema"
)

// parseTime reads a time of day. It refuses 24:00:00, which Arrow reads as 00:00:00.
func parseTime(text []byte, to schema.Type) (int64, error) {
	var m dateTime
	c := cursor{rest: text}
	c.readTime(&m)
	c.skipSpaces()
	c.readMeridiem(&m)
	if err := c.finish(); err != nil {
		return 0, err
	}
	seconds := m.hour*3600 + m.minute*60 + m.second
	if m.minute > 59 || m.second > 59 || seconds >= secondsPerDay {
		return 0, errTimeOfDay
	}
	return toUnits(int64(seconds), int64(m.nanos), to.Unit)
}

// parseDuration reads ISO 8601 without years and months, HH:MM:SS, or a count of to's unit.
func (p *parser) parseDuration(text []byte, to schema.Type) (int64, error) {
	rest, isNegative := cutSign(text)
	c := durationCursor{cursor: cursor{rest: rest}}
	switch {
	case c.accept("P"):
		c.readISODuration()
	case bytes.IndexByte(rest, ':') >= 0:
		c.readClockDuration()
	case p.Strict:
		return 0, errSyntax
	default:
		return p.parseInt(text, schema.Type{Kind: schema.Int})
	}
	if err := c.finish(); err != nil {
		return 0, err
	}
	switch {
	case c.overflowed || c.seconds > math.MaxInt64+boolToBit(isNegative):
		return 0, errRange
	case isNegative:
		return toUnits(int64(-c.seconds), -int64(c.nanos), to.Unit)
	}
	return toUnits(int64(c.seconds), int64(c.nanos), to.Unit)
}

// durationCursor sums the components of a duration.
type durationCursor struct {
	cursor
	seconds    uint64
	nanos      int
	overflowed bool
}

// multiplyAdd returns a*b+addend.
func (c *durationCursor) multiplyAdd(a, b, addend uint64) uint64 {
	high, low := bits.Mul64(a, b)
	sum, carry := bits.Add64(low, addend, 0)
	c.overflowed = c.overflowed || high|carry != 0
	return sum
}

// readComponent adds the number that comes next, in units of unitSeconds.
func (c *durationCursor) readComponent(unitSeconds uint64) (count uint64) {
	digitCount := c.countDigits()
	c.require(digitCount > 0)
	for _, digit := range c.rest[:digitCount] {
		count = c.multiplyAdd(count, 10, uint64(digit-'0'))
	}
	c.rest = c.rest[digitCount:]
	c.seconds = c.multiplyAdd(count, unitSeconds, c.seconds)
	if unitSeconds == 1 && (c.acceptByte('.') || c.acceptByte(',')) {
		c.nanos = c.readFraction()
	}
	return count
}

// acceptComponent reads a number and designator, if they come next.
func (c *durationCursor) acceptComponent(designator string, unitSeconds uint64) bool {
	next := *c
	if next.readComponent(unitSeconds); next.failed || !next.accept(designator) {
		return false
	}
	*c = next
	return true
}

func (c *durationCursor) readISODuration() {
	hasDays := c.acceptComponent("D", secondsPerDay)
	if !c.accept("T") {
		c.require(hasDays)
		return
	}
	hasHours, hasMinutes, hasSeconds := c.acceptComponent("H", 3600), c.acceptComponent("M", 60), c.acceptComponent("S", 1)
	c.require(hasHours || hasMinutes || hasSeconds)
}

func (c *durationCursor) readClockDuration() {
	c.readComponent(3600)
	for _, unitSeconds := range [...]uint64{60, 1} {
		c.require(c.acceptByte(':'))
		c.require(c.countDigits() == 2)
		c.require(c.readComponent(unitSeconds) < 60)
	}
}

// toUnits converts seconds plus nanos, which is less than a second, to a count of unit.
func toUnits(seconds, nanos int64, unit schema.Unit) (int64, error) {
	unitNanos := int64(unit.Duration())
	if nanos%unitNanos != 0 {
		return 0, errPrecision
	}
	perSecond, fraction := int64(time.Second)/unitNanos, nanos/unitNanos
	if seconds < 0 && fraction > 0 { // The product alone may overflow where the sum does not.
		seconds, fraction = seconds+1, fraction-perSecond
	}
	if seconds > (math.MaxInt64-max(fraction, 0))/perSecond || seconds < (math.MinInt64-min(fraction, 0))/perSecond {
		return 0, errRange
	}
	return seconds*perSecond + fraction, nil
}
