package xlsx

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// style is the meaning that a number format gives to a number.
type style struct {
	date, timeOfDay, elapsed bool
	digits                   uint8 // a format such as 00000 pads the number with leading zeros
}

func builtInStyle(id string) style {
	number, _ := strconv.Atoi(id)
	within := func(low, high int) bool { return number >= low && number <= high }
	switch {
	case number == 22:
		return style{date: true, timeOfDay: true}
	case number == 46:
		return style{elapsed: true}
	case within(18, 21), within(32, 33), within(45, 47):
		return style{timeOfDay: true}
	case within(14, 17), within(27, 36), within(50, 58): // the later ones are East Asian
		return style{date: true}
	default:
		return style{}
	}
}

var (
	literalText  = regexp.MustCompile(`"[^"]*"|[\\_*].|general|am/pm`)
	elapsedUnits = regexp.MustCompile(`\[(h+|m+|s+)\]`)
	brackets     = regexp.MustCompile(`\[[^\]]*\]`)
)

func parseStyle(code string) style {
	if code != "" && strings.Trim(code, "0") == "" {
		return style{digits: uint8(min(len(code), math.MaxUint8))}
	}
	code = literalText.ReplaceAllString(strings.ToLower(code), "")
	if elapsedUnits.MatchString(code) {
		return style{elapsed: true}
	}
	code = brackets.ReplaceAllString(code, "")
	hasTime := strings.ContainsAny(code, "hs")
	return style{timeOfDay: hasTime, date: strings.ContainsAny(code, "dy") || !hasTime && strings.Contains(code, "m")}
}

const (
	millisPerDay = 24 * 60 * 60 * 1000
	// Serial numbers count days. Those before firstAccurateSerial are off by one, because Excel
	// treats 1900 as a leap year.
	unixSerial          = 25569
	firstAccurateSerial = 61
	endSerial           = 2958466 // the year 10000
	serialOf1904        = 1462
)

// formatNumber formats a stored number as a user would enter it.
func (s style) formatNumber(stored string, from1904 bool) string {
	value, err := strconv.ParseFloat(stored, 64)
	if err != nil {
		return stored
	}
	if (s.date || s.timeOfDay || s.elapsed) && value >= 0 && value < endSerial {
		return s.formatTime(int64(math.Round(value*millisPerDay)), from1904)
	}
	size := math.Abs(value)
	if strings.ContainsAny(stored, ".eE") && (size == 0 || size >= 1e-20 && size < 1e21) {
		stored = strconv.FormatFloat(value, 'f', -1, 64)
	}
	if missing := int(s.digits) - len(stored); missing > 0 && !strings.ContainsAny(stored, "-.eE") {
		return strings.Repeat("0", missing) + stored
	}
	return stored
}

func (s style) formatTime(millis int64, from1904 bool) string {
	if s.elapsed || !s.date && millis < firstAccurateSerial*millisPerDay || millis < millisPerDay && !from1904 {
		return fmt.Sprintf("%02d", millis/time.Hour.Milliseconds()) + time.UnixMilli(millis).UTC().Format(":04:05.999")
	}
	if from1904 {
		millis += serialOf1904 * millisPerDay
	} else if millis < (firstAccurateSerial-1)*millisPerDay {
		millis += millisPerDay
	}
	timestamp := time.UnixMilli(millis - unixSerial*millisPerDay).UTC()
	if !s.timeOfDay && millis%millisPerDay == 0 {
		return timestamp.Format(time.DateOnly)
	}
	return timestamp.Format("2006-01-02T15:04:05.999")
}

// formatISODate formats a date that is stored as text like one that is stored as a number.
func (s style) formatISODate(stored string) string {
	if day, hasTime, _ := strings.Cut(stored, "T"); !s.timeOfDay && strings.Trim(hasTime, "0:.Z") == "" {
		return day
	}
	return stored
}
