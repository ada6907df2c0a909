//go:build !amd64 || purego

package json

const hasKernels = false

// encodeStringRows leaves every row to appendRow.
func encodeStringRows(_ []byte, _ []stringColumn, row, _ int) (written, next int) { return 0, row }

// expandKeysAVX2 leaves all text to expandBlock.
func expandKeysAVX2(_, _ []byte, _ [][]byte, prefix int) (written, read, next int) {
	return 0, 0, prefix
}
