// Package messages is the wire contract between the roles. Bodies are JSON,
// except for chunks, which are bytes in the output's format.
//
// The lister offers file statuses to the writer, which issues a single-use token
// for each file that needs ingestion. The lister packs those files into tasks. A
// parser turns a task into chunks, the last of which hold a TaskResult. The
// writer commits a file only while its token is valid, so duplicate or stale
// work has no effect.
//
// Receivers ignore unknown JSON keys. A key that changes the meaning of a message
// may be sent only under settings that are part of the roles' shared fingerprint.
package messages

// Version is the version of this contract. Every message carries it in
// HeaderVersion; a message without that header counts as this version.
const Version = "2"

// Revision increases when a key is added that no role may ignore. It is part of the fingerprint that roles share.
const Revision = 1

// The NATS headers.
const (
	HeaderVersion = "Millrace-Version"
	HeaderSession = "Millrace-Session" // of a chunk: its task's session
	HeaderAttempt = "Millrace-Attempt" // of a chunk: the ID of one execution of one task
	HeaderIndex   = "Millrace-Index"   // of a chunk: its index in the attempt, from 0
	HeaderKind    = "Millrace-Kind"    // of a chunk: a ChunkKind
	HeaderError   = "Millrace-Error"   // of a response: a RequestErrorKind; the body is the reason
	// HeaderFragment is "ID INDEX COUNT" on each fragment of a request or response
	// whose body exceeds the broker's maximum payload.
	HeaderFragment = "Millrace-Fragment"
)

// Topic is the suffix of a subject.
type Topic string

// The topics. Each comment gives the body and, for a request, the response.
const (
	Tasks   Topic = "files"   // Task, stored in the files stream
	Chunks  Topic = "rows"    // bytes, queued in the rows stream
	Notices Topic = "notices" // FileStatus, from any program to a lister

	TopicRegisterSources Topic = "writer.register"  // RegisterSourcesRequest, SessionResponse
	TopicOfferFiles      Topic = "writer.offer"     // OfferFilesRequest, OfferFilesResponse
	TopicPlan            Topic = "writer.plan"      // PlanRequest, Plan
	TopicListingComplete Topic = "writer.listed"    // ListingComplete, empty
	TopicPoll            Topic = "writer.poll"      // PollRequest, PollResponse
	TopicHeartbeat       Topic = "writer.heartbeat" // ParserHeartbeat, SessionResponse
)

// Subject returns the subject of topic in pipeline.
func Subject(pipeline string, topic Topic) string {
	return "millrace." + pipeline + "." + string(topic)
}
