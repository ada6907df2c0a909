package ledger

import (
	"time"

	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/pkg/messages"
)

// TableMetadata describes the table as a whole.
type TableMetadata struct {
	ID       string   `json:"id"`
	Epoch    int64    `json:"epoch"`
	Holder   string   `json:"holder"` // the name of the writer's lease
	Settings Settings `json:"settings"`
	// MixedFilters is true if rows may have been written under an earlier filter or
	// transform, so that parsing their file again may not reproduce them.
	MixedFilters bool              `json:"mixed_filters,omitempty"`
	Columns      []messages.Column `json:"columns,omitempty"`
	// Provenance is nil in a table that predates it.
	Provenance *messages.Provenance `json:"provenance,omitempty"`
	// FieldIDs has the stable ID of each column. IDs up to LastFieldID are never reused.
	FieldIDs    []int         `json:"field_ids,omitempty"`
	LastFieldID int           `json:"last_field_id,omitempty"`
	Sources     []Source      `json:"sources,omitempty"` // most recently used first
	Retention   time.Duration `json:"retention"`
}

// ParseSchema returns the table's columns.
func (m *TableMetadata) ParseSchema() (*schema.Schema, error) {
	fields, err := schema.ParseFields(m.Columns)
	if m.Provenance == nil {
		return schema.New(fields, schema.NewPinnedProvenance(m.Columns)), err
	}
	return schema.New(fields, m.Provenance), err
}

// HasMixedFilters returns MixedFilters as it is once the table has next as its settings.
func (m *TableMetadata) HasMixedFilters(next *Settings) bool {
	current := &m.Settings.Content
	return m.MixedFilters || current.Where != next.Content.Where || current.Transform != next.Content.Transform
}
