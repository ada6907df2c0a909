//go:build !amd64 || purego

package cast

import "github.com/millrace-io/millrace/internal/batch"

func scanNumbers(in *batch.Column, mark byte, values []int64, scales []uint8) {
	scanNumbersPortable(in, mark, values, scales)
}
