//go:build !unix

package scan

// getPinLimit returns 0: on Windows, an open part would keep a writer from removing it.
func getPinLimit() int { return 0 }
