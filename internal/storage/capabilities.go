package storage

// Capabilities declares how a Store or Source behaves, so that callers do not
// infer it from the location. It is constant for each Source, and for a Store after Begin.
type Capabilities struct {
	// Remote is true if files are accessed by network requests. If it is false,
	// locations are paths on this machine's file system.
	Remote bool
	// CaseInsensitive is true if names that differ only in letter case may identify the same file.
	CaseInsensitive bool
	// AtomicWrites is true if a file is listed only once it is complete.
	AtomicWrites bool
}
