package delta

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/millrace-io/millrace/internal/partition"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/tableformat"
)

// action is a line of a version, or a row of a checkpoint. One field is set.
type action struct {
	CommitInfo *commitInfo `json:"commitInfo,omitempty" parquet:"-"`
	Protocol   *protocol   `json:"protocol,omitempty" parquet:"protocol,optional"`
	MetaData   *metaData   `json:"metaData,omitempty" parquet:"metaData,optional"`
	Add        *add        `json:"add,omitempty" parquet:"add,optional"`
	Remove     *remove     `json:"remove,omitempty" parquet:"remove,optional"`
}

type commitInfo struct {
	Timestamp  int64             `json:"timestamp"`
	Operation  string            `json:"operation"`
	Parameters map[string]string `json:"operationParameters"`
	Engine     string            `json:"engineInfo"`
	Commit     int64             `json:"millraceCommit"`
}

type protocol struct {
	MinReaderVersion int32    `json:"minReaderVersion" parquet:"minReaderVersion"`
	MinWriterVersion int32    `json:"minWriterVersion" parquet:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitempty" parquet:"readerFeatures,optional,list"`
	WriterFeatures   []string `json:"writerFeatures,omitempty" parquet:"writerFeatures,optional,list"`
}

type metaData struct {
	ID               string            `json:"id" parquet:"id"`
	Format           fileFormat        `json:"format" parquet:"format"`
	SchemaString     string            `json:"schemaString" parquet:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Configuration    map[string]string `json:"configuration" parquet:"configuration"`
}

type fileFormat struct {
	Provider string            `json:"provider" parquet:"provider"`
	Options  map[string]string `json:"options" parquet:"options"`
}

type add struct {
	Path             string             `json:"path" parquet:"path"`
	PartitionValues  map[string]*string `json:"partitionValues" parquet:"partitionValues"`
	Size             int64              `json:"size" parquet:"size"`
	ModificationTime int64              `json:"modificationTime" parquet:"modificationTime"`
	DataChange       bool               `json:"dataChange" parquet:"dataChange"`
	Stats            string             `json:"stats" parquet:"stats,optional"`
}

type remove struct {
	Path              string `json:"path" parquet:"path"`
	DeletionTimestamp int64  `json:"deletionTimestamp" parquet:"deletionTimestamp,optional"`
	DataChange        bool   `json:"dataChange" parquet:"dataChange"`
}

const naiveFeature = "timestampNtz"

func newProtocolAction(features []string) action {
	if len(features) == 0 {
		return action{Protocol: &protocol{MinReaderVersion: 1, MinWriterVersion: 2}}
	}
	return action{Protocol: &protocol{3, 7, features, features}}
}

func newRemoveAction(name string, at time.Time, dataChange bool) action {
	return action{Remove: &remove{encodeURI(name), at.UnixMilli(), dataChange}}
}

func encodeURI(name string) string {
	return strings.NewReplacer("%2F", "/", "%3D", "=", "+", "%20").Replace(url.QueryEscape(name))
}

// tableSchema is a table's columns in Delta's terms.
type tableSchema struct {
	fields     []schema.Field // the table's, then the derived keys
	keys       []schema.Field
	partitions *partition.Scheme
}

func newTableSchema(table tableformat.Table) tableSchema {
	s := tableSchema{fields: slices.Clip(table.Fields), partitions: table.Partitions}
	if s.partitions != nil {
		// Only a table without rows can lack its keys, and is unpartitioned until it has them.
		s.keys, _ = s.partitions.KeyFields(table.Fields)
	}
	for _, key := range s.keys {
		if !slices.Contains(table.Fields, key) {
			s.fields = append(s.fields, key)
		}
	}
	return s
}

func (s tableSchema) hasNaive() bool {
	return slices.ContainsFunc(s.fields, func(field schema.Field) bool {
		return getStoredType(field.Type).Contains(func(storedType schema.Type) bool { return storedType.Naive })
	})
}

// checkKeyNames fails if getStoredFields would rename a partition key, or rename a column
// because of one. The parts do not have the keys, so their names would differ from the schema's.
func (s tableSchema) checkKeyNames() error {
	for _, key := range s.keys {
		for _, field := range s.fields {
			if field.Name != key.Name && schema.NormalizeName(field.Name) == schema.NormalizeName(key.Name) {
				return fmt.Errorf("the column %q and the partition key %q differ only in letter case, which Delta forbids: rename the column", field.Name, key.Name)
			}
		}
	}
	return nil
}

func (s tableSchema) metaData(tableID string, first int64) action {
	schemaJSON, _ := json.Marshal(describeStruct(getStoredFields(s.fields)))
	return action{MetaData: &metaData{
		ID:               uuid.NewSHA1(uuid.Nil, strconv.AppendInt([]byte(tableID), first, 10)).String(),
		Format:           fileFormat{"parquet", map[string]string{}},
		SchemaString:     string(schemaJSON),
		PartitionColumns: schema.ListNames(s.keys),
		Configuration:    map[string]string{},
	}}
}

func (s tableSchema) newAddAction(part *ledger.Part, dataChange bool) (action, error) {
	added := &add{encodeURI(part.Name), map[string]*string{}, part.Size, part.At, dataChange, part.Statistics}
	if s.partitions == nil {
		return action{Add: added}, nil
	}
	values, err := s.partitions.ParsePath(path.Dir(part.Name))
	if err != nil {
		return action{}, err
	}
	for i, key := range s.keys {
		if values[i] != nil {
			values[i] = new(partitionValue(*values[i], key.Type))
		}
		added.PartitionValues[key.Name] = values[i]
	}
	return action{Add: added}, nil
}

// partitionValue converts a value from the text outputs' representation to Delta's.
func partitionValue(text string, fieldType schema.Type) string {
	switch fieldType.Kind {
	case schema.Float:
		return strings.Replace(strings.TrimPrefix(text, "+"), "Inf", "Infinity", 1)
	case schema.Timestamp:
		timestamp, err := time.Parse("2006-01-02T15:04:05", strings.TrimSuffix(text, "Z"))
		switch {
		case err != nil: // A year that four digits cannot hold.
		case fieldType.Unit == schema.Nanos:
			return timestamp.Format(getNanosLayout(fieldType))
		case fieldType.Naive:
			return timestamp.Format("2006-01-02 15:04:05.000000")
		default:
			return timestamp.Format("2006-01-02T15:04:05.000000Z")
		}
	}
	return text
}
