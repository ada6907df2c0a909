package deletion

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

func TestDigestSet_LimitsDistinctDigests(t *testing.T) {
	const limit = 100
	set := digestSet{limit: limit}
	for i := range uint64(10 * limit) {
		if err := set.add(2 * (i * 7 % limit)); err != nil {
			t.Fatal(err)
		}
	}
	encoded, err := set.encode()
	if err != nil || len(encoded) != limit*digestSize {
		t.Fatalf("%d bytes, %v", len(encoded), err)
	}
	for digest := range uint64(2 * limit) {
		if containsDigest(encoded, digest) != (digest%2 == 0) {
			t.Errorf("containsDigest(%d) is wrong", digest)
		}
	}
	for digest := uint64(1); err == nil && digest < limit; digest += 2 {
		err = set.add(digest)
	}
	if !strings.Contains(fmt.Sprint(err), "more than 100 distinct") {
		t.Errorf("err = %v, expected a refusal before the set is complete", err)
	}
}

func TestDigester_SeparatesValuesNullsAndSalts(t *testing.T) {
	rows := &batch.Batch{Fields: make([]schema.Field, 2), Columns: make([]batch.Column, 2)}
	for _, tuple := range [][2]string{{"ab", ""}, {"a", "b"}, {"", "ab"}, {"", "ab"}} {
		rows.Columns[0].AppendBytes([]byte(tuple[0]))
		rows.Columns[1].AppendBytes([]byte(tuple[1]))
	}
	rows.Columns[0].SetNull(3)
	digests := map[uint64]bool{}
	for _, salt := range []string{"first", "second"} {
		d := newDigester([]byte(salt), []int{0, 1})
		for row := range 4 {
			digest, _ := d.computeDigest(rows, row)
			digests[digest] = true
		}
	}
	if len(digests) != 8 {
		t.Errorf("%d distinct digests, expected 8", len(digests))
	}
}
