package table

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/policy"
	"github.com/millrace-io/millrace/internal/storage"
	"github.com/millrace-io/millrace/internal/table/ledger"
	"github.com/millrace-io/millrace/internal/transform"
)

// convertRecords adds to change the records that conversion affects. If rows move, those of an
// unterminated record can no longer be located. If a column is dropped, rejects lose their values.
func (t *Table) convertRecords(ctx context.Context, conversion *policy.Conversion, change *Change) (err error) {
	isAffected := func(version ledger.FileVersion) bool {
		return conversion.MovesRows && version.PartialRecord.Written > 0 || conversion.DropsColumns && len(version.Rejects) > 0
	}
	var spans []*ledger.RejectSpan
	for _, old := range t.State.Files {
		if old.Detail == nil || !slices.ContainsFunc(old.Versions(), isAffected) {
			continue
		}
		versions := slices.Clone(old.Versions())
		for i := range versions {
			version := &versions[i]
			if conversion.MovesRows {
				version.PartialRecordRows, version.Reordered = nil, true
			}
			version.Rejects = slices.Clone(version.Rejects)
			for j := 0; j < len(version.Rejects) && conversion.DropsColumns; j++ {
				spans = append(spans, &version.Rejects[j])
			}
		}
		record, detail := *old, old.Details()
		detail.Previous = versions[:len(detail.Previous)]
		if record.SetDetails(detail); old.IsIngested() {
			record.SetVersion(versions[len(versions)-1])
		}
		change.Files = append(change.Files, &record)
	}
	if len(spans) == 0 {
		return nil
	}
	spool, err := t.Staging.Create()
	if err != nil {
		return err
	}
	change.Rejects = map[*ledger.RejectSpan]*storage.Spool{}
	for _, span := range spans {
		if change.Rejects[span] = spool; err == nil {
			err = t.copyWithoutValues(ctx, spool, span)
		}
	}
	return errors.Join(err, spool.Close())
}

// copyWithoutValues appends the rejects of span to spool, and moves span there.
func (t *Table) copyWithoutValues(ctx context.Context, spool *storage.Spool, span *ledger.RejectSpan) error {
	blob, err := t.Store.Open(ctx, span.Name)
	if err != nil {
		return err
	}
	defer blob.Close()
	writer := bufio.NewWriter(spool)
	decoder, encoder := json.NewDecoder(io.NewSectionReader(blob, span.Offset, blob.Size())), json.NewEncoder(writer)
	span.Name, span.Offset = "", spool.Size
	for range span.Count {
		var reject batch.Reject
		if err := decoder.Decode(&reject); err != nil {
			return err
		}
		transform.StripValues(&reject)
		if err := encoder.Encode(&reject); err != nil {
			return err
		}
	}
	return writer.Flush()
}
