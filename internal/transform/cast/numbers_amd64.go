//go:build !purego

package cast

import (
	"golang.org/x/sys/cpu"

	"github.com/millrace-io/millrace/internal/batch"
)

// numberPattern describes a number with a given length and decimal point index.
type numberPattern struct {
	shuffle [16]byte // drops the point, and moves the digits to the end
	scale   uint8
	_       [15]byte
}

// numberPatterns is indexed by the length minus one, then by the number of digits before
// the point.
var numberPatterns = func() (patterns [16][32]numberPattern) {
	for size := 1; size <= 16; size++ {
		for integer := range size + 1 {
			s := &patterns[size-1][integer]
			from := size - 1
			for to := 15; to >= 0; to-- {
				if from == integer {
					from--
				}
				s.shuffle[to] = byte(from) // a negative index gives 0
				from--
			}
			if s.scale = uint8(max(size-1-integer, 0)); integer == 0 || integer == size-1 {
				s.scale = unparsedScale
			}
		}
	}
	return patterns
}()

// scanNumbers reads numbers of up to 16 bytes in one register each, about twice
// as fast as scanNumbersPortable.
func scanNumbers(in *batch.Column, mark byte, values []int64, scales []uint8) {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasBMI1 || !cpu.X86.HasBMI2 {
		scanNumbersPortable(in, mark, values, scales)
		return
	}
	scanNumbersAVX2(in.Data[:cap(in.Data)], in.Spans, values[:len(in.Spans)], scales[:len(in.Spans)], &numberPatterns, mark)
}

//go:noescape
func scanNumbersAVX2(data []byte, spans []batch.Span, values []int64, scales []uint8, table *[16][32]numberPattern, mark byte)
