package cast

import (
	"bytes"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"

	"golang.org/x/text/width"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/schema"
)

const (
	maxFloatDigits = 17      // enough to tell any two floats apart
	maxExactFloat  = 1 << 53 // float64 holds every integer up to here
	maxExponent    = 1 << 28 // beyond any type, and beyond the digits in any record
)

// number is digits × 10^exponent. The digits neither start nor end with 0.
type number struct {
	negative bool
	digits   []byte
	exponent int

	integerDigits, fractionDigits int  // digits as written on each side of the point
	hasPoint, hasExponent         bool // a point, an exponent was written
}

func (p *parser) decimalMark() byte {
	if p.DecimalComma {
		return ','
	}
	return '.'
}

// scanNumber also reads (5), 5- and full-width digits, if the user chose the type.
func (p *parser) scanNumber(text []byte) (number, error) {
	n, err := p.scanPlainNumber(text)
	if err == nil || p.Strict {
		return n, err
	}
	text = width.Fold.Bytes(text)
	if size, found := bytes.CutSuffix(text, []byte("-")); found {
		text = append([]byte("-"), size...)
	} else if len(text) > 2 && text[0] == '(' && text[len(text)-1] == ')' {
		text = append([]byte("-"), text[1:len(text)-1]...)
	}
	return p.scanPlainNumber(text)
}

func (p *parser) scanPlainNumber(text []byte) (n number, err error) {
	plus := len(text) > 0 && text[0] == '+'
	text, n.negative = cutSign(text)
	p.digits = p.digits[:0]
	if text, err = p.scanIntegerPart(text); err != nil {
		return n, err
	}
	n.integerDigits = len(p.digits)
	if n.hasPoint = len(text) > 0 && text[0] == p.decimalMark(); n.hasPoint {
		text = p.scanDigits(text[1:])
		n.fractionDigits = len(p.digits) - n.integerDigits
	}
	if n.hasExponent = len(text) > 0; n.hasExponent {
		if n.exponent, err = scanExponent(text); err != nil {
			return n, err
		}
	}
	// 12E3 is as likely to be an identifier as a number.
	if len(p.digits) == 0 || p.Inferring && n.hasExponent && !n.hasPoint && isDigit(text[1]) {
		return n, errSyntax
	}
	if p.Strict && (n.integerDigits > 1 && p.digits[0] == '0' || plus && !n.hasPoint) {
		return n, errLossy
	}
	n.digits = p.digits
	n.exponent -= n.fractionDigits
	n.trimZeros()
	return n, nil
}

func (n *number) trimZeros() {
	for len(n.digits) > 0 && n.digits[0] == '0' {
		n.digits = n.digits[1:]
	}
	for len(n.digits) > 0 && n.digits[len(n.digits)-1] == '0' {
		n.digits = n.digits[:len(n.digits)-1]
		n.exponent++
	}
	if len(n.digits) == 0 {
		n.exponent = 0
	}
}

func cutSign(text []byte) (rest []byte, negative bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[1:], text[0] == '-'
	}
	return bytes.CutPrefix(text, []byte("\u2212"))
}

func (p *parser) scanDigits(text []byte) (rest []byte) {
	end := 0
	for end < len(text) && isDigit(text[end]) {
		end++
	}
	p.digits = append(p.digits, text[:end]...)
	return text[end:]
}

// scanIntegerPart validates the digit groups, so that 1,5 is never parsed as 15. Groups
// before the last may have two digits, as in India.
func (p *parser) scanIntegerPart(text []byte) (rest []byte, err error) {
	text = p.scanDigits(text)
	for groups, size := 1, len(p.digits); ; groups++ {
		after, found := p.cutThousands(text)
		if !found {
			if groups > 1 && size != 3 {
				return nil, errSyntax
			}
			return text, nil
		}
		if size < min(groups, 2) || size > 3 || p.digits[0] == '0' {
			return nil, errSyntax
		}
		text = p.scanDigits(after)
		size = len(after) - len(text)
	}
}

func (p *parser) cutThousands(text []byte) (rest []byte, found bool) {
	var equivalents []string
	switch {
	case p.Thousands == 0 || p.Thousands == config.None || len(text) == 0:
		return text, false
	case text[0] == byte(p.Thousands):
		return text[1:], true
	case p.Thousands == ' ':
		equivalents = []string{"\u00a0", "\u202f", "\u2009"}
	case p.Thousands == '\'':
		equivalents = []string{"\u2019"}
	}
	for _, equivalent := range equivalents {
		if rest, found = bytes.CutPrefix(text, []byte(equivalent)); found {
			return rest, true
		}
	}
	return text, false
}

func scanExponent(text []byte) (exponent int, err error) {
	digits, negative := cutSign(text[1:])
	if text[0]|0x20 != 'e' || len(digits) == 0 {
		return 0, errSyntax
	}
	for _, c := range digits {
		if !isDigit(c) {
			return 0, errSyntax
		}
		exponent = min(exponent*10+int(c-'0'), maxExponent)
	}
	if negative {
		return -exponent, nil
	}
	return exponent, nil
}

// unscaled returns the magnitude of n × 10^scale, if that is an integer of at most
// precision digits. precision is at most 38.
func (n *number) unscaled(precision, scale int) (high, low uint64, err error) {
	zeros := n.exponent + scale
	switch {
	case len(n.digits) == 0:
		return 0, 0, nil
	case len(n.digits)+zeros > precision:
		return 0, 0, errRange
	case zeros < 0:
		return 0, 0, errPrecision
	}
	for i := range len(n.digits) + zeros {
		var digit, carry uint64
		if i < len(n.digits) {
			digit = uint64(n.digits[i] - '0')
		}
		over, product := bits.Mul64(low, 10)
		low, carry = bits.Add64(product, digit, 0)
		high = high*10 + over + carry
	}
	return high, low, nil
}

func (n *number) int64(scale int) (int64, error) {
	return n.toInt(scale, schema.Type{Kind: schema.Int})
}

// toInt returns n × 10^scale as a value of the Int type to.
func (n *number) toInt(scale int, to schema.Type) (int64, error) {
	overflow, magnitude, err := n.unscaled(len("18446744073709551615"), scale)
	switch low, high := getIntRange(to); {
	case err != nil:
		return 0, err
	case overflow == 0 && n.negative && magnitude <= -uint64(low):
		return int64(-magnitude), nil
	case overflow == 0 && !n.negative && magnitude <= high:
		return int64(magnitude), nil
	default:
		return 0, errRange
	}
}

// mayBeGrouped reports whether the point of the number just scanned could as
// well be a thousands separator, as in 1.500.
func (p *parser) mayBeGrouped(n *number) bool {
	return p.Thousands == 0 && n.fractionDigits == 3 && n.integerDigits >= 1 && n.integerDigits <= 3 && p.digits[0] != '0' && !n.hasExponent
}

func (p *parser) parseInt(text []byte, to schema.Type) (int64, error) {
	n, err := p.scanNumber(text)
	switch {
	case err != nil:
		return 0, err
	case p.Inferring && (n.hasPoint || n.hasExponent):
		return 0, errSyntax
	case p.mayBeGrouped(&n) && n.exponent >= 0:
		return 0, errAmbiguousSeparator // 1.000 is one or a thousand
	}
	return n.toInt(0, to)
}

func (p *parser) parseDecimal(text []byte, to schema.Type) (value, error) {
	n, err := p.scanNumber(text)
	if err != nil {
		return value{}, err
	}
	high, low, err := n.unscaled(int(to.Precision), int(to.Scale))
	decimal := uint128{high, low}.toDecimal(n.negative, p.scratch[:0])
	p.scratch = decimal.bytes
	return decimal, err
}

func (p *parser) parseFloat(text []byte, to schema.Type) (float64, error) {
	n, err := p.scanNumber(text)
	if err != nil {
		return p.parseNonFinite(text, err)
	}
	if p.Strict && !n.fitsFloat() {
		return 0, errLossy
	}
	p.scratch = n.append(p.scratch[:0])
	parsed, err := strconv.ParseFloat(string(p.scratch), to.BitWidth())
	if err != nil || parsed == 0 && len(n.digits) > 0 {
		return 0, errRange
	}
	if p.Strict && to.Bits == 32 && !n.isPreservedBy(parsed) {
		return 0, errLossy
	}
	return parsed, nil
}

// isPreservedBy reports whether nearest, the float32 nearest to n, has all the digits of n.
func (n *number) isPreservedBy(nearest float64) bool {
	if !n.hasPoint && !n.hasExponent {
		integer, _ := n.int64(0)
		return float64(integer) == nearest
	}
	var buffer [32]byte
	for _, precision := range [...]int{-1, len(n.digits) - 1} {
		mantissa, _, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], math.Abs(nearest), 'e', precision, 32), []byte("e"))
		if len(n.digits) == 0 || mantissa[0] == n.digits[0] && bytes.Equal(mantissa[min(2, len(mantissa)):], n.digits[1:]) {
			return true
		}
	}
	return false
}

// fitsFloat reports whether n has no more digits than a printed float64. Scientific
// notation always fits, because it denotes a measurement.
func (n *number) fitsFloat() bool {
	if n.hasPoint || n.hasExponent {
		return n.hasExponent || len(n.digits) <= maxFloatDigits
	}
	integer, err := n.int64(0)
	return err == nil && -maxExactFloat <= integer && integer <= maxExactFloat
}

func (p *parser) parseNonFinite(text []byte, fallbackErr error) (float64, error) {
	word, negative := cutSign(text)
	switch {
	case strings.EqualFold(string(word), "nan") && !p.Comparing:
		return math.NaN(), nil
	case !strings.EqualFold(string(word), "inf") && !strings.EqualFold(string(word), "infinity"):
		return 0, fallbackErr
	case negative:
		return math.Inf(-1), nil
	default:
		return math.Inf(1), nil
	}
}

func (n *number) append(dst []byte) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	dst = append(append(append(dst, "0."...), n.digits...), "0e"...)
	return strconv.AppendInt(dst, int64(n.exponent+len(n.digits)), 10)
}

// exact parses text without rounding. It returns nil if text is not a number.
func (p *parser) exact(text []byte) *big.Rat {
	n, err := p.scanNumber(text)
	if err != nil {
		return nil
	}
	exact, _ := new(big.Rat).SetString(string(n.append(nil)))
	return exact
}
