package cast

import (
	"math/bits"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// The years that the fast paths read. Nanoseconds since 1970 span them all.
const (
	firstYear = 1900
	yearCount = 256
)

// monthStarts holds the day, counted from 1970, on which each month starts.
var monthStarts = func() (starts [yearCount*12 + 1]int32) {
	starts[0] = -25567
	for i := range yearCount * 12 {
		year, days := firstYear+i/12, [...]int32{31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}[i%12]
		if days == 28 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
			days++
		}
		starts[i+1] = starts[i] + days
	}
	return starts
}()

// The patterns are the words "0000-00-" and "00:00:00". Adding the limits to a word
// XORed with its pattern sets the top bit of each invalid byte.
const (
	datePattern, dateLimits = 0x2D30302D30303030, 0x7F76767F76767676
	timePattern, timeLimits = 0x30303A30303A3030, 0x767A7F767A7F7676
)

// combineDigitPairs turns each byte into the two-digit number that starts there.
func combineDigitPairs(w uint64) uint64 { return w*10 + w>>8 }

// scanISODays parses the 2006-01-02 prefix of each value as days since 1970, and stores
// invalidDay for values without one.
func scanISODays(in *batch.Column, days []int64) {
	data := in.Data[:cap(in.Data)]
	days = days[:len(in.Spans)]
	for i, span := range in.Spans {
		days[i] = invalidDay
		start := int(span.Start)
		if start+maxLoadBytes > len(data) {
			continue
		}
		cell := (*[maxLoadBytes]byte)(data[start : start+maxLoadBytes])
		w, tens, ones := loadWord(cell[:])^datePattern, cell[8]-'0', cell[9]-'0'
		digitPairs := combineDigitPairs(w)
		year, month := digitPairs&0xFF*100+digitPairs>>16&0xFF-firstYear, digitPairs>>40&0xFF-1
		if (w+dateLimits|w)&(0x80*eachByte) != 0 || tens > 3 || ones > 9 || year >= yearCount || month >= 12 {
			continue
		}
		first, next := monthStarts[year*12+month], monthStarts[year*12+month+1]
		if day := uint32(tens*10+ones) - 1; day < uint32(next-first) {
			days[i] = int64(first) + int64(day)
		}
	}
}

const invalidDay = -1 << 40

func (c *Caster) convertDates(in *batch.Column) {
	scanISODays(in, c.out.Ints)
	for i, day := range c.out.Ints {
		if day == invalidDay || int(in.Spans[i].Len) != len("2006-01-02") {
			c.slowRows = append(c.slowRows, int32(i))
		}
	}
}

func (c *Caster) convertTimestamps(in *batch.Column) {
	const plain = uint32(len("2006-01-02 15:04:05"))
	data, out := in.Data[:cap(in.Data)], c.out.Ints[:len(in.Spans)]
	scanISODays(in, out)
	unit, inUTC := int64(1e6), c.to.Naive || c.parser.Zone == nil
	if c.to.Unit == schema.Nanos {
		unit = 1e9
	}
	for i, span := range in.Spans {
		ok := out[i] != invalidDay && span.Len-plain <= maxLoadBytes-plain
		if ok {
			cell := (*[maxLoadBytes]byte)(data[span.Start:])
			w := loadWord(cell[11:]) ^ timePattern
			digitPairs := combineDigitPairs(w)
			wall := out[i]*secondsPerDay + int64(digitPairs&0xFF*3600+digitPairs>>24&0xFF*60+digitPairs>>48&0xFF)
			ok = (w+timeLimits|w)&(0x80*eachByte) == 0 && digitPairs&0xFF < 24 && (cell[10] == ' ' || cell[10] == 'T')
			out[i] = wall * unit
			if ok && (span.Len > plain || !inUTC) {
				out[i], ok = c.finishTimestamp(wall, cell[plain:span.Len], loadWord(cell[plain+1:]), unit)
			}
		} else if inUTC && out[i] != invalidDay && int(span.Len) == len("2006-01-02") {
			out[i], ok = out[i]*secondsPerDay*unit, true
		}
		if !ok {
			c.slowRows = append(c.slowRows, int32(i))
		}
	}
}

// finishTimestamp applies what follows the seconds: up to six digits of a
// fraction, which are also in the word, and then Z, +07:00 or nothing.
func (c *Caster) finishTimestamp(seconds int64, rest []byte, fraction uint64, unit int64) (value int64, ok bool) {
	if len(rest) > 1 && rest[0] == '.' {
		fraction ^= zeroes
		digits := min(bits.TrailingZeros64(findNonDigits(fraction))>>3, len(rest)-1)
		if digits == 0 || digits > 6 {
			return 0, false
		}
		value = int64(parseEightDigits(fraction&(1<<(8*digits)-1)<<16)) * (unit / 1e6)
		rest = rest[1+digits:]
	}
	switch {
	case c.to.Naive:
		ok = len(rest) == 0
	case len(rest) == 0:
		var err error
		seconds, err = c.parser.toUnixSeconds(seconds)
		ok = err == nil
	case len(rest) == len("+07:00"):
		hours, minutes := int64(rest[1]-'0')*10+int64(rest[2]-'0'), int64(rest[4]-'0')*10+int64(rest[5]-'0')
		ok = (rest[0] == '+' || rest[0] == '-') && rest[3] == ':' && isDigit(rest[2]) && isDigit(rest[5]) && hours < 24 && minutes < 60
		seconds -= (',' - int64(rest[0])) * (hours*60 + minutes) * 60 // the comma lies between + and -
	default:
		ok = len(rest) == 1 && rest[0] == 'Z'
	}
	return seconds*unit + value, ok
}
