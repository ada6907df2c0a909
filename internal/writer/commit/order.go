package commit

import (
	"cmp"
	"slices"

	"github.com/millrace-io/millrace/internal/filename"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/writer/pending"
)

// This file orders the files of a commit, so that their names do not decide the table's schema.

// sortInformativeSchemasFirst starts with the files that show two similar names to be
// distinct. Typed files follow, because text can take their types.
func sortInformativeSchemasFirst(files []*pending.File) {
	var last fileSchema
	lastRank, ranks := -1, map[*pending.File]int{}
	for _, file := range files {
		if next := getFirstSchema(file); lastRank < 0 || !next.isSame(last) {
			last, lastRank = next, rankSchema(next)
		}
		if lastRank > 0 {
			ranks[file] = lastRank
		}
	}
	if len(ranks) > 0 {
		slices.SortStableFunc(files, func(a, b *pending.File) int { return ranks[b] - ranks[a] })
	}
}

func rankSchema(s fileSchema) (rank int) {
	if s.typed {
		rank++
	}
	keys := map[string]bool{}
	for _, column := range s.listColumns() {
		keys[schema.GetMatchKey(column.ListSpellings()[0])] = true
	}
	if len(keys) < len(s.fields) {
		rank += 2
	}
	return rank
}

// sortDisjointSchemasLast keeps an unrelated file from defining a new table's columns, for
// which all others would then be held. The schema with the most files, and then rows, is the reference.
func sortDisjointSchemasLast(files []*pending.File) {
	type weight struct{ files, rows int64 }
	weights := map[string]weight{} // by first column
	var reference []schema.Field
	var maxWeight weight
	for _, file := range files {
		first := getFirstSchema(file)
		if first.ownCount == 0 || filename.IsSidecar(file.Input.Path, file.Results[0].Get().Counts.Read) {
			continue
		}
		key := schema.NormalizeName(first.fields[0].Name)
		sum := weights[key]
		for _, result := range file.Results {
			sum.rows += result.Get().Counts.Read
		}
		if file.Results[0].Get().Counts.Read > 0 {
			sum.files++
		}
		if weights[key] = sum; reference == nil || cmp.Or(cmp.Compare(sum.files, maxWeight.files), cmp.Compare(sum.rows, maxWeight.rows)) > 0 {
			reference, maxWeight = first.fields[:first.ownCount], sum
		}
	}
	if len(weights) < 2 {
		return
	}
	names := schema.NewNameIndex(reference)
	var related, disjoint []*pending.File
	for _, file := range files {
		if first := getFirstSchema(file); slices.ContainsFunc(first.fields[:first.ownCount], func(field schema.Field) bool { return names.Find(field.Name) >= 0 }) {
			related = append(related, file)
		} else {
			disjoint = append(disjoint, file)
		}
	}
	copy(files, append(related, disjoint...))
}

// getFirstSchema is empty for a file that will not commit, so that it has no effect on others.
func getFirstSchema(file *pending.File) fileSchema {
	if len(file.Results) == 0 || file.Results[0].Get().Error != nil || file.Results[0].Get().Counts.ExceedsRejectLimit() {
		return fileSchema{}
	}
	return getFileSchema(file.Results[0])
}
