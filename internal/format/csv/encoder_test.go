package csv

import (
	stdcsv "encoding/csv"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/schema"
)

func newStringBatch(names []string, rows ...[]string) *batch.Batch {
	b := &batch.Batch{Columns: make([]batch.Column, len(names)), Rows: len(rows)}
	for i, name := range names {
		b.Fields = append(b.Fields, schema.Field{Name: name})
		for _, row := range rows {
			b.Columns[i].AppendBytes([]byte(strings.TrimPrefix(row[i], null)))
		}
		for at, row := range rows {
			if row[i] == null {
				b.Columns[i].SetNull(at)
				b.Columns[i].Spans[at] = batch.Span{}
			}
		}
	}
	return b
}

func encode(t *testing.T, fields []schema.Field, batches ...*batch.Batch) string {
	var text strings.Builder
	e := Output.NewEncoder(format.EncoderOptions{})
	err := e.Begin(&text, fields)
	for _, b := range batches {
		err = errors.Join(err, e.Append(b))
	}
	if err = errors.Join(err, e.End()); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestEncode_QuotesAndTypes(t *testing.T) {
	typed := &batch.Batch{
		Rows: 2,
		Fields: []schema.Field{
			{Name: "n", Type: schema.Type{Kind: schema.Int}}, {Name: "day", Type: schema.Type{Kind: schema.Date}},
			{Name: "doc", Type: schema.Type{Kind: schema.JSON}}, {Name: "tight"},
		},
		Columns: []batch.Column{
			{Ints: []int64{-7, 0}, Nulls: []bool{false, true}}, {Ints: []int64{0, 365}},
			{Data: []byte("[1,2]3"), Spans: []batch.Span{{Len: 5}, {Start: 5, Len: 1}}},
			{Data: []byte("xy")[:2:2], Spans: []batch.Span{{Len: 1}, {Start: 1, Len: 1}}},
		},
	}
	for expected, b := range map[string]*batch.Batch{
		"a,\"b;c\"\n":                      newStringBatch([]string{"a", "b;c"}),
		"a,b\n,\"\"\n x ,007\n,\n":         newStringBatch([]string{"a", "b"}, []string{null, ""}, []string{" x ", "007"}, []string{null, null}),
		"a,b\n\"5\"\"\",\"\r\"\nx,\",\"\n": newStringBatch([]string{"a", "b"}, []string{`5"`, "\r"}, []string{"x", ","}),
		"a\n\n\"\"\n\" \"\nx\n":            newStringBatch([]string{"a"}, []string{null}, []string{""}, []string{" "}, []string{"x"}),
		"n,day,doc,tight\n-7,1970-01-01,\"[1,2]\",x\n,1971-01-01,3,y\n": typed,
	} {
		if actual := encode(t, b.Fields, b); actual != expected {
			t.Errorf("actual %q, expected %q", actual, expected)
		}
	}
}

func TestReadPart_RoundTrip(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 6))
		names := []string{"# a", "b,\n", "c"}[:1+seed%3]
		count := 1 + random.IntN(50)
		if seed < 3 {
			count = 30_000 // more than maxRenderBytes
		}
		rows := make([][]string, count)
		for row := range rows {
			for column := range names {
				value := randomText(random, syntaxTokens[column*4:], 8)
				if random.IntN(3) == 0 || value == "" && seed%2 == 0 {
					value = null
				}
				rows[row] = append(rows[row], value)
			}
		}
		b := newStringBatch(names, rows...)
		text := encode(t, b.Fields, b)
		if others, err := stdcsv.NewReader(strings.NewReader(text)).ReadAll(); err != nil || len(names) > 1 && len(others) != count+1 {
			t.Fatalf("seed %d: encoding/csv reads %d records of %d, %v", seed, len(others), count+1, err)
		}
		var actual, expected table
		err := errors.Join(expected.add(newStringBatch(names, rows...)), Output.ReadPart(newSection(text), b.Fields, nil, actual.add))
		if err != nil || !reflect.DeepEqual(actual, expected) {
			t.Fatalf("seed %d: %v\n actual %.300q\nexpected %.300q", seed, err, &actual, &expected)
		}
	}
}

func TestReadPart_SingleColumnKeepsNulls(t *testing.T) {
	var actual table
	err := Output.ReadPart(newSection("n\n1\n\n"), []schema.Field{{Name: "n", Type: schema.Type{Kind: schema.Int}}}, nil, actual.add)
	if err != nil || actual.String() != "n / 1 / ∅" {
		t.Errorf("actual %q, %v", &actual, err)
	}
}

func TestReadPart_RejectsCorruptPart(t *testing.T) {
	for _, text := range []string{"", "a,c\n1,2\n", "a,b\n1\n", "a,b\n1,2", "a,b\n1,\"2\n"} {
		if err := Output.ReadPart(newSection(text), []schema.Field{{Name: "a"}, {Name: "b"}}, nil, (&table{}).add); err == nil {
			t.Errorf("%q was read", text)
		}
	}
}

func TestConcatenate(t *testing.T) {
	const header = "a,\"b\nc\"\n"
	fields := []schema.Field{{Name: "a"}, {Name: "b\nc"}}
	var joined strings.Builder
	err := Output.Concatenate(&joined, fields, []*io.SectionReader{newSection(header + "1,2\n"), newSection(header), newSection(header + ",\n")})
	if err != nil || joined.String() != header+"1,2\n,\n" {
		t.Errorf("actual %q, %v", joined.String(), err)
	}
	if err := Output.Concatenate(io.Discard, fields, []*io.SectionReader{newSection("x,y\n1,2\n3,4\n")}); !errors.Is(err, errHeaderMismatch) {
		t.Errorf("a file with other columns: %v", err)
	}
}
