package ledger

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/segmentio/encoding/json"
)

// Version 1 documents are upgraded while they are read. Most differences are
// renamed keys. Replacing them as text is exact: version 1 has no user-defined
// keys, and a quote inside a JSON string is always escaped.

const v1HeaderPrefix = `{"millrace_ledger":1,`

var (
	v1HeaderKeys = strings.NewReplacer(
		`"head":`, `"metadata":`,
		`"mark":`, `"log_state":`,
		`"forget":`, `"remove_files":`,
		`"retire":`, `"remove_parts":`,
		`"record":`, `"log_record":`,
		`"ticket":`, `"handle":`,
		`"unfinished":`, `"pending_publish":`,
		`"folder":`, `"root":`,
		`"former":`, `"previous_roots":`,
		`"reading":`, `"read_options":`,
	)
	v1PartKeys   = strings.NewReplacer(`"runs":`, `"row_ranges":`, `"file":`, `"file_id":`)
	v1DetailKeys = strings.NewReplacer(
		`"settings":`, `"settings_fingerprint":`,
		`"tail":`, `"partial_record":`,
		`"former":`, `"previous":`,
		`"retake":"replace"`, `"reingest":{"reprocess":true,"on_change":"replace"}`,
		`"retake":"insist"`, `"reingest":{"reprocess":true,"on_change":"replace","named":true}`,
		`"retake":"append"`, `"reingest":{"on_change":"append"}`,
		`"retake":"ignore"`, `"reingest":{"on_change":"ignore"}`,
		`"retake":"again"`, `"reingest":{"reprocess":true}`,
		`"retake":"replay"`, `"reingest":{"reprocess":true,"on_change":"hold"}`,
	)
	v1FileFields = slices.Clip(fileFieldNames[:13])
)

func decodeV1Header(line []byte, documentHeader *header) error {
	if err := json.Unmarshal([]byte(v1HeaderKeys.Replace(string(line))), documentHeader); err != nil {
		return err
	}
	documentHeader.FileFields = v1FileFields
	metadata := documentHeader.Metadata
	if documentHeader.Entry != nil {
		metadata = documentHeader.Entry.Metadata
	}
	if metadata != nil {
		// Version 1 does not record whether --from-now was ever used.
		metadata.MixedFilters = metadata.Settings.Content.Where != "" || metadata.Settings.Content.Transform != ""
		for range metadata.Columns {
			metadata.LastFieldID++
			metadata.FieldIDs = append(metadata.FieldIDs, metadata.LastFieldID)
		}
	}
	return nil
}

func decodeV1Part(line []byte, part *Part) error {
	if err := json.Unmarshal([]byte(v1PartKeys.Replace(string(line))), part); err != nil {
		return err
	}
	_, err := fmt.Sscanf(path.Base(part.Name), "part-%d-%d", &part.Sequence.Commit, &part.Sequence.Index)
	return err
}

func upgradeV1Detail(detail []byte) []byte { return []byte(v1DetailKeys.Replace(string(detail))) }

// upgradeV1Previous stores the only known fact about file's earlier contents: they predate its record.
func upgradeV1Previous(file *File) {
	for i := range file.Detail.Previous {
		file.Detail.Previous[i].Stat.Modified = (file.At + 1) * 1e9
	}
}
