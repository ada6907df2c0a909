package table

import (
	"maps"
	"slices"

	"github.com/millrace-io/millrace/internal/table/ledger"
)

const (
	smallPartSize = partSize / 4
	// maxCompactedBytes bounds the extra disk space, and the delay, of one commit.
	maxCompactedBytes = 4 * partSize
	// MinPartsToCompact is how many adjacent small parts a daemon waits for.
	MinPartsToCompact = 16
)

// PlanCompaction returns the next change that merges small parts, or nil. Only
// adjacent parts are merged, which preserves row order. With incremental, a group
// is merged once it has MinPartsToCompact parts or partSize/2 bytes, without any
// leading part that exceeds half of it. That limits write amplification.
func (s *Snapshot) PlanCompaction(incremental bool) *Change {
	change, size := &Change{Kind: ledger.Compact}, int64(0)
	for _, group := range s.findCompactionGroups() {
		if incremental {
			for len(group) > 0 && 2*group[0].Size > sumSizes(group) {
				group = group[1:]
			}
			if len(group) < MinPartsToCompact && sumSizes(group) < partSize/2 {
				continue
			}
		}
		change.mergeGroups = append(change.mergeGroups, group)
		if size += sumSizes(group); size >= maxCompactedBytes {
			change.Partial = true
			break
		}
	}
	if len(change.mergeGroups) == 0 {
		return nil
	}
	return change
}

// CountRemovableParts returns how many fewer parts the table would have after a compaction.
func (s *Snapshot) CountRemovableParts() int {
	removable := 0
	for _, group := range s.findCompactionGroups() {
		removable += len(group) - 1
	}
	return removable
}

func (s *Snapshot) findCompactionGroups() [][]*ledger.Part {
	byPartition := map[string][]*ledger.Part{}
	for _, part := range s.State.Parts {
		byPartition[part.Partition()] = append(byPartition[part.Partition()], part)
	}
	var groups [][]*ledger.Part
	for _, partitionPath := range slices.Sorted(maps.Keys(byPartition)) {
		for parts := byPartition[partitionPath]; len(parts) > 0; {
			count, size := 0, int64(0)
			for count < min(len(parts), maxConcatenatedFiles) && parts[count].Size < smallPartSize && size+parts[count].Size <= partSize {
				size += parts[count].Size
				count++
			}
			if count > 1 {
				groups = append(groups, parts[:count])
			}
			parts = parts[max(count, 1):]
		}
	}
	return groups
}

func sumSizes(parts []*ledger.Part) (size int64) {
	for _, part := range parts {
		size += part.Size
	}
	return size
}
