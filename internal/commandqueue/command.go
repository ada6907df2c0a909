package commandqueue

import (
	"context"
	"time"

	"github.com/millrace-io/millrace/internal/broker"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/pkg/messages"
)

// Kind is the operation that a Command requests.
type Kind string

// The kinds.
const (
	List        Kind = "list"     // run a full listing now
	Reingest    Kind = "reingest" // evaluate Selections again
	Compact     Kind = "compact"  // merge small parts
	Delete      Kind = "delete"   // remove the rows that Delete selects
	ReadHistory Kind = "history"  // return the files stream's content in Window
)

// Command is a request to a writer.
type Command struct {
	Kind Kind `json:"kind"`
	// Content and Fingerprint, if set, must equal the writer's, and Roots must be
	// within its sources.
	Content     *ledger.ContentSettings `json:"content,omitempty"`
	Fingerprint string                  `json:"fingerprint,omitempty"`
	Roots       []string                `json:"roots,omitempty"`

	// Selections of one path override earlier ones.
	Selections []Selection `json:"selections,omitempty"`
	// Repair first removes missing parts from the ledger, and selects their files too.
	Repair bool `json:"repair,omitempty"`

	// DeleteFilters and Tombstones are another table's. A Reingest first adds them to this one's.
	DeleteFilters []messages.DeleteFilter `json:"delete_filters,omitempty"`
	Tombstones    []Tombstone             `json:"tombstones,omitempty"`

	Delete *DeleteRequest `json:"delete,omitempty"`
	Window Window         `json:"window,omitzero"`
}

// Selection is files, by location, that get the same treatment.
type Selection struct {
	Paths    []string        `json:"paths"`
	Reingest ledger.Reingest `json:"reingest"`
}

// Reply is the result of a Command.
type Reply struct {
	Summary *result.Summary `json:"summary,omitempty"`
	History *History        `json:"history,omitempty"`
}

// Window selects messages of the files stream.
type Window struct {
	FromSequence uint64    `json:"from_sequence,omitempty"`
	Since        time.Time `json:"since,omitzero"`
	Until        time.Time `json:"until,omitzero"`
}

// History is the content of a Window.
type History struct {
	// Paths has the published paths, by source ID.
	Paths map[string][]string `json:"paths,omitempty"`
	// The stream starts at FirstSequence, and is complete from Since on.
	FirstSequence uint64    `json:"first_sequence,omitempty"`
	Since         time.Time `json:"since,omitzero"`
}

// GetCommandsByPath flattens c.Selections.
func (c *Command) GetCommandsByPath() map[string]*ledger.Reingest {
	commands := map[string]*ledger.Reingest{}
	for i := range c.Selections {
		for _, path := range c.Selections[i].Paths {
			commands[path] = &c.Selections[i].Reingest
		}
	}
	return commands
}

// AddRepairedFiles gives each of repaired that has no command the default one.
func AddRepairedFiles(commands map[string]*ledger.Reingest, repaired []*ledger.File) {
	for _, record := range repaired {
		if commands[record.Path] == nil {
			commands[record.Path] = &ledger.Reingest{}
		}
	}
}

// CollectHistory reads the files that were published within window.
func CollectHistory(ctx context.Context, link *broker.Broker, window Window) (*History, error) {
	history := &History{Paths: map[string][]string{}}
	seen := map[[2]string]bool{}
	streamRange, err := link.ReadHistory(ctx, window.FromSequence, window.Since, func(at time.Time, task *messages.Task) {
		if at.Before(window.Since) || !window.Until.IsZero() && at.After(window.Until) {
			return
		}
		for i := range task.Files {
			file := &task.Files[i]
			if key := [2]string{file.Source, file.Path}; !seen[key] {
				seen[key] = true
				history.Paths[file.Source] = append(history.Paths[file.Source], file.Path)
			}
		}
	})
	history.FirstSequence, history.Since = streamRange.FirstSequence, streamRange.Since
	return history, err
}

// Tombstone has the contents at Path from which rows were deleted. Current has no ID if there are only Previous ones.
type Tombstone struct {
	Path     string               `json:"path"`
	Current  ledger.FileVersion   `json:"current,omitzero"`
	Previous []ledger.FileVersion `json:"previous,omitempty"`
}
