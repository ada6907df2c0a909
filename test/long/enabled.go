//go:build long

package long

// Enabled reports whether the long tests run.
const Enabled = true
