package messages

import "encoding/json"

// RegisterSourcesRequest starts a lister's session, and each full listing.
type RegisterSourcesRequest struct {
	Fingerprint string   `json:"fingerprint"` // of the shared settings; must equal the writer's
	Sources     []Source `json:"sources"`
	// Listing is true if a full listing follows, and then a ListingComplete.
	Listing bool `json:"listing,omitempty"`
}

// Source is one configured source, without its credentials.
type Source struct {
	Name string `json:"name,omitempty"`
	Root string `json:"root"` // the canonical location
	// Settings are its selection and read options, with the keys of a pipeline file.
	Settings json.RawMessage `json:"settings,omitempty"`
	// MoveChecked is true once all its files have been offered with CheckMove set.
	MoveChecked bool `json:"move_checked,omitempty"`
	// SameFiles and OtherFiles count the files that the check compared, by whether
	// they start with their Prior. HasFiles is true if it listed any data file.
	SameFiles  int  `json:"same_files,omitempty"`
	OtherFiles int  `json:"other_files,omitempty"`
	HasFiles   bool `json:"has_files,omitempty"`
	// Cleanup is set if the source's committed files are to be archived or deleted.
	Cleanup *Cleanup `json:"cleanup,omitempty"`
}

// ParserHeartbeat registers a parser, and is repeated every few seconds.
type ParserHeartbeat struct {
	Parser      string `json:"parser"`
	Fingerprint string `json:"fingerprint"`
	Workers     int    `json:"workers"`
	Busy        int    `json:"busy"`
	Deregister  bool   `json:"deregister,omitempty"`
}

// SessionResponse answers a RegisterSourcesRequest or a ParserHeartbeat.
type SessionResponse struct {
	Session string `json:"session"`
	// CheckMove has the indexes of the sources that may be known sources at a new
	// location. No file is granted until they are registered as MoveChecked.
	CheckMove []int `json:"check_move,omitempty"`
}

// OfferFilesRequest lists files of one source.
type OfferFilesRequest struct {
	Session string `json:"session"`
	Root    string `json:"root"`
	// ReadFingerprint is a fingerprint of the source's read options.
	ReadFingerprint string `json:"read_fingerprint,omitempty"`
	// CheckMove asks only for a comparison with the files of the known sources.
	// The response has a Prior for each file whose content the lister must compare.
	CheckMove bool          `json:"check_move,omitempty"`
	Name      string        `json:"name,omitempty"` // of the source, with CheckMove
	Files     []OfferedFile `json:"files,omitempty"`
	// Paths and StatHashes, in place of Files, offer the files that the ledger has with the
	// same Stat, at a third of the size. Each hash has 8 bytes, in little-endian order.
	Paths      []string `json:"paths,omitempty"`
	StatHashes []byte   `json:"stat_hashes,omitempty"`
}

// OfferedFile is the result of listing one file.
type OfferedFile struct {
	Path string `json:"path"`
	Stat
	Writing    WriteState `json:"writing,omitempty"`
	SkipReason string     `json:"skip_reason,omitempty"` // why the file must not be read
	Error      string     `json:"error,omitempty"`       // why its stat failed
	Missing    bool       `json:"missing,omitempty"`     // the writer requested it, and it does not exist
}

// WriteState is set for a file that has not been seen to be complete.
type WriteState string

// The write states.
const (
	Unconfirmed WriteState = "unconfirmed" // it has been seen only once, and its time proves nothing
	Changing    WriteState = "changing"    // it must not be read
	Growing     WriteState = "growing"     // its complete lines may be read
)

// OfferFilesResponse answers an OfferFilesRequest.
type OfferFilesResponse struct {
	Files       []GrantedFile `json:"files,omitempty"`
	Workers     int           `json:"workers,omitempty"` // total of all live parsers
	PlanVersion int           `json:"plan_version,omitempty"`
	// Confirm has the indexes of the Unconfirmed files to offer again once they have settled.
	Confirm []int `json:"confirm,omitempty"`
	// Unknown has the indexes of the Paths that must be offered as Files.
	Unknown []int `json:"unknown,omitempty"`
}

// GrantedFile is an offered file that needs a parser.
type GrantedFile struct {
	Index int `json:"index"` // in OfferFilesRequest.Files
	IngestOptions
}

// PlanRequest asks for the current Plan. The first Proposed types of a session
// become Plan.Inferred.
type PlanRequest struct {
	Session        string                  `json:"session"`
	Proposed       []Column                `json:"proposed,omitempty"`
	ProposedTraits map[string]ColumnTraits `json:"proposed_traits,omitempty"`
	Notes          []string                `json:"notes,omitempty"` // about Proposed, for the user
}

// Plan is what a parser must know of the table.
type Plan struct {
	// Version increases with each change within a session. Version 0 is the empty Plan.
	Version    int         `json:"version,omitempty"`
	Columns    []Column    `json:"columns,omitempty"` // the table's, in order
	Provenance *Provenance `json:"provenance,omitempty"`
	// NoHivePartitioning is true if key=value directories give no columns.
	NoHivePartitioning bool `json:"no_hive_partitioning,omitempty"`
	// Incomplete is true if the table may gain columns even under on_new_column: ignore.
	Incomplete bool `json:"incomplete,omitempty"`
	// Inferred has the names and types of columns that the table does not have yet: those of a
	// sample or, in a rebuild, those of the old table.
	Inferred       []Column                `json:"inferred,omitempty"`
	InferredTraits map[string]ColumnTraits `json:"inferred_traits,omitempty"`
	// Sampled is true once a sample of files is no longer needed.
	Sampled bool `json:"sampled,omitempty"`
	// DeleteFilters are those that an IngestOptions.Deleted may reference.
	DeleteFilters []DeleteFilter `json:"delete_filters,omitempty"`
}

// ListingComplete reports that every file of a full listing has been offered.
type ListingComplete struct {
	Session string `json:"session"`
	// Errors has one message for each source that could not be listed.
	Errors []string `json:"errors,omitempty"`
	// UnreliableRoots are those of the sources whose listing had an error or no data
	// file, and so does not show that a file was deleted.
	UnreliableRoots []string `json:"unreliable_roots,omitempty"`
}

// PollRequest is a long poll. The writer responds when it has work for the
// lister, or after a few seconds.
type PollRequest struct {
	Session string `json:"session"`
	// UntilIdle asks for a response also when the writer becomes idle.
	UntilIdle bool `json:"until_idle,omitempty"`
	// UnmatchedPaths are the previous RelistPaths that no source covers.
	UnmatchedPaths []string `json:"unmatched_paths,omitempty"`
	// Cleanups answer the previous response's.
	Cleanups []CleanupResult `json:"cleanups,omitempty"`
}

// PollResponse is the writer's work for a lister.
type PollResponse struct {
	RelistPaths []string         `json:"relist_paths,omitempty"` // locations to stat and offer
	Relist      bool             `json:"relist,omitempty"`       // run a full listing
	Idle        bool             `json:"idle,omitempty"`         // every granted file is committed
	Cleanups    []CleanupRequest `json:"cleanups,omitempty"`
}

// RequestErrorKind tells the sender of a rejected request what to do next.
type RequestErrorKind string

// The kinds of RequestError.
const (
	StaleSession   RequestErrorKind = "stale_session"   // register again
	ConfigMismatch RequestErrorKind = "config_mismatch" // the user must change a setting
	Unavailable    RequestErrorKind = "unavailable"     // retry later
)

// RequestError is the writer's response to a request that it rejects.
type RequestError struct {
	Kind   RequestErrorKind
	Reason string
}

func (r *RequestError) Error() string { return r.Reason }
