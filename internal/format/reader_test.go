package format_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
	"github.com/millrace-io/millrace/internal/format/archive"
	"github.com/millrace-io/millrace/internal/format/json"
	"github.com/millrace-io/millrace/internal/schema"
	"github.com/millrace-io/millrace/internal/storage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// echoDecoder emits the file's content as one value.
type echoDecoder struct{ random bool }

func (e echoDecoder) Decode(file *format.File, emit format.Emit) (format.Extent, error) {
	src := file.Stream
	if e.random {
		src = file.Random
	}
	content, err := io.ReadAll(src)
	if err != nil {
		return format.Extent{}, err
	}
	b := batch.Batch{Fields: []schema.Field{{Name: "content"}}, Columns: make([]batch.Column, 1), Rows: 1}
	b.Columns[0].AppendBytes(content)
	return format.Extent{End: int64(len(content))}, emit(&b)
}

var (
	inputs = format.Inputs{
		Compressions: []format.Compression{archive.Gzip, archive.Zstd, archive.Bzip2},
		Archives:     []format.Archive{archive.Zip},
		Formats: []format.Input{
			json.Input,
			{Name: "text", Extensions: []string{".txt", ".log"}, Text: true, NewDecoder: func() format.Decoder { return echoDecoder{} }},
			{Name: "binary", Extensions: []string{".bin"}, NewDecoder: func() format.Decoder { return echoDecoder{random: true} }},
		},
	}
	reader         = inputs.NewReader()
	defaultOptions = &config.ReadOptions{}
)

// collector collects the first column and the rejects.
type collector struct {
	strings.Builder
	rejects []batch.Reject
}

func (v *collector) add(b *batch.Batch) error {
	for row := range b.Rows {
		v.Write(b.Columns[0].Bytes(row))
	}
	v.rejects = append(v.rejects, b.Rejects...)
	return nil
}

func readString(name, stored string, options *config.ReadOptions) (*collector, format.Extent, error) {
	var actual collector
	extent, err := reader.Read(name, strings.NewReader(stored), int64(len(stored)), options, format.Range{}, actual.add)
	return &actual, extent, err
}

func compressGzip(text string) string {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	writer.Name = "name"
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

func compressZstd(text string) string {
	writer, _ := zstd.NewWriter(nil)
	return string(writer.EncodeAll([]byte(text), nil))
}

// createZip accepts alternating names and contents.
func createZip(members ...string) string {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for i := 0; i < len(members); i += 2 {
		member, _ := archive.Create(members[i])
		_, _ = member.Write([]byte(members[i+1]))
	}
	_ = archive.Close()
	return out.String()
}

func decodeHex(digits string) string {
	decoded, _ := hex.DecodeString(digits)
	return string(decoded)
}

var bzippedHello = decodeHex("425a68393141592653591931653d00000081000244a000219a68334d07338bb9229c28480c98b29e80")

func randomHex(size int) string {
	content := make([]byte, size/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	return hex.EncodeToString(content)
}

func TestRead_Decompresses(t *testing.T) {
	large := randomHex(3 << 20)
	for _, c := range []struct{ name, stored, expected string }{
		{"a.TXT", "hello", "hello"},
		{"large.txt", large, large},
		{"a.bin", "\xEF\xBB\xBFhello", "\xEF\xBB\xBFhello"},
		{"members.txt.GZ", compressGzip("\xEF\xBB\xBFhel") + compressGzip("") + compressGzip("lo"), "hello"},
		{"large.txt.gz", compressGzip(large), large},
		{"a.bin.gz", compressGzip("hello"), "hello"},
		{"frames.txt.zst", compressZstd("hel") + compressZstd("lo"), "hello"},
		{"streams.txt.bz2", bzippedHello + bzippedHello, "hellohello"},
		{"empty.txt.gz", "", ""},
		{"empty.bin", "", ""},
		{"empty.zip", "", ""},
		{"a.Zip", createZip("./z.log", "h", "d/", "", "d/a.log.gz", compressGzip("el"), "__MACOSX/d/a.txt", "?", "d/.a.txt", "?", "b.bin", "lo"), "hello"},
	} {
		for _, size := range []int64{int64(len(c.stored)), storage.UnknownSize} {
			var actual collector
			extent, err := reader.Read(c.name, strings.NewReader(c.stored), size, defaultOptions, format.Range{}, actual.add)
			if err != nil || actual.String() != c.expected || extent.End != int64(len(c.stored)) || extent.Resume != 0 || len(extent.Notes) > 0 {
				t.Errorf("%s of size %d: actual %.20q, %+v, %v", c.name, size, actual.String(), extent, err)
			}
		}
	}
}

func TestRead_RejectsEveryTruncation(t *testing.T) {
	text := randomHex(200)
	for name, stored := range map[string]string{
		"a.txt.gz": compressGzip(text), "a.bin.gz": compressGzip(text), "a.txt.zst": compressZstd(text), "a.txt.bz2": bzippedHello, "a.zip": createZip("a.txt", text),
	} {
		for size := 1; size < len(stored); size++ {
			if _, _, err := readString(name, stored[:size], defaultOptions); err == nil || !strings.Contains(err.Error(), "truncated") {
				t.Errorf("%s, %d of %d bytes: actual %v", name, size, len(stored), err)
			}
			if _, _, err := readString(name, stored+stored[:size], defaultOptions); err == nil && name != "a.zip" {
				t.Errorf("%s with %d bytes of a second stream was accepted", name, size)
			}
		}
	}
}

func TestRead_RejectsInvalidFile(t *testing.T) {
	badChecksum := []byte(compressGzip("hello"))
	badChecksum[len(badChecksum)-5]++
	for _, c := range []struct{ name, stored, expected string }{
		{"a.txt.gz", string(badChecksum), "checksum"},
		{"a.txt.gz", "this is plain text", "not gzip"},
		{"a.txt.zst", decodeHex("28b52ffd0090090000") + "x", "64 MiB"},
		{"a.dat", "x", "--input-format"},
		{"a.zip", createZip("photo.jpg", "x"), "photo.jpg"},
		{"a.zip", createZip("a.txt", "", "b.json", "[\n1,,"), "line 2: b.json: "},
		{"a.zip", createZip("b.txt.gz", "\x1f"), "b.txt.gz: "},
	} {
		if _, _, err := readString(c.name, c.stored, defaultOptions); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: actual %v, expected %q", c.name, err, c.expected)
		}
	}
}

func TestRead_NamesArchiveMembers(t *testing.T) {
	actual, extent, err := readString("a.zip", createZip("read me.pdf", "x", "a.jsonl", "{\"a\":1}\nbad\n"), defaultOptions)
	if err != nil || len(actual.rejects) != 1 || !strings.HasPrefix(actual.rejects[0].Reason, "a.jsonl: ") ||
		len(extent.Notes) != 1 || !strings.Contains(extent.Notes[0], "read me.pdf") {
		t.Errorf("actual %v, %v, %v", actual.rejects, extent.Notes, err)
	}
}

// countingReaderAt counts reads, and the requests that they would cost over HTTP.
type countingReaderAt struct {
	content         string
	next, failAt    int64
	reads, requests int
}

var errNetwork = errors.New("connection reset")

func (r *countingReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if r.reads++; offset != r.next || r.reads == 1 {
		r.requests++
	}
	if r.next = offset + int64(len(p)); r.failAt > 0 && r.next > r.failAt {
		return 0, errNetwork
	}
	return strings.NewReader(r.content).ReadAt(p, offset)
}

func TestRead_BoundsReadsAndRequests(t *testing.T) {
	lines := strings.Repeat(`{"a":"`+randomHex(1000)+"\"}\n", 2000)
	compressed := compressGzip(randomHex(1 << 20))
	for _, c := range []struct {
		name, stored    string
		reads, requests int
	}{
		{"a.json", "\xEF\xBB\xBF[]", 1, 1},
		{"a.json.gz", compressGzip("[]"), 1, 1},
		{"a.zip", createZip("a.json", "[]", "b.json", "[]"), 1, 1},
		{"a.json", lines, 10, 1},
		{"a.txt.gz", compressed, len(compressed)>>16 + 1, 1}, // one per 64 KiB
		{"a.zip", createZip("a.txt", randomHex(1<<20), "b.txt", randomHex(1<<20)), 30, 3},
	} {
		data := countingReaderAt{content: c.stored}
		_, err := reader.Read(c.name, &data, int64(len(c.stored)), defaultOptions, format.Range{}, new(collector).add)
		if err != nil || data.reads > c.reads || data.requests > c.requests {
			t.Errorf("%s: %d reads and %d requests, %v", c.name, data.reads, data.requests, err)
		}
	}
}

func TestRead_PropagatesReadAndEmitErrors(t *testing.T) {
	var lines strings.Builder
	for text := randomHex(3 << 20); len(text) > 0; text = text[1024:] {
		lines.WriteString(`{"a":"` + text[:1024] + "\"}\n")
	}
	for name, stored := range map[string]string{"a.json": lines.String(), "a.json.gz": compressGzip(lines.String()), "a.zip": createZip("a.json", lines.String())} {
		size := int64(len(stored))
		_, readErr := reader.Read(name, &countingReaderAt{content: stored, failAt: size / 2}, size, defaultOptions, format.Range{}, new(collector).add)
		_, emitErr := reader.Read(name, strings.NewReader(stored), size, defaultOptions, format.Range{}, func(*batch.Batch) error { return io.ErrClosedPipe })
		_, sizeErr := reader.Read(name, strings.NewReader(stored), size+1, defaultOptions, format.Range{}, new(collector).add)
		if readErr != errNetwork || emitErr != io.ErrClosedPipe || !errors.Is(sizeErr, storage.ErrChanged) { //nolint:errorlint // not even wrapped
			t.Errorf("%s: actual %v; %v; %v", name, readErr, emitErr, sizeErr)
		}
	}
}

func TestRead_RangesCountStoredBytes(t *testing.T) {
	const stored = "\xEF\xBB\xBF{\"a\":1}\n{\"a\":2}\n{\"a\":3}"
	size := int64(len(stored))
	for step := int64(1); step <= size; step++ {
		var actual collector
		var end, resume int64
		for from := int64(0); from < size; from += step {
			extent, err := reader.Read("a.json", strings.NewReader(stored), size, defaultOptions, format.Range{From: from, To: from + step}, actual.add)
			if err != nil || extent.Start != end {
				t.Fatalf("from %d by %d: actual %+v, %v after %d", from, step, extent, err, end)
			}
			end, resume = extent.End, max(resume, extent.Resume)
		}
		_, err := reader.Read("a.json", strings.NewReader(stored), size, defaultOptions, format.Range{From: resume, Exact: true}, actual.add)
		if err != nil || actual.String() != "1233" || end != size {
			t.Errorf("by %d: actual %s up to %d, %v", step, actual.String(), end, err)
		}
	}
}

func TestRead_RangesRequireUncompressedUTF8(t *testing.T) {
	for name, stored := range map[string]string{"a.json.gz": compressGzip("{}"), "a.zip": createZip("a.json", "{}"), "a.json": "\xFF\xFE{\x00}\x00"} {
		_, err := reader.Read(name, strings.NewReader(stored), int64(len(stored)), defaultOptions, format.Range{To: 2}, new(collector).add)
		if !errors.Is(err, format.ErrNotSplittable) {
			t.Errorf("%s: actual %v", name, err)
		}
	}
}

func TestInputs_SelectsByNameAndOptions(t *testing.T) {
	for _, c := range []struct {
		name                   string
		options                config.ReadOptions
		recognized, splittable bool
	}{
		{"d/A.JSONL", config.ReadOptions{}, true, true},
		{"a.json", config.ReadOptions{Encoding: "UTF8"}, true, true},
		{"a.json", config.ReadOptions{Encoding: "gbk"}, true, false},
		{"a.json.Bz2", config.ReadOptions{}, true, false},
		{"a.zip", config.ReadOptions{InputFormat: "json"}, true, false},
		{"a.txt", config.ReadOptions{}, true, false},
		{"a.txt", config.ReadOptions{InputFormat: "NDJSON"}, true, true},
		{"a.gz", config.ReadOptions{InputFormat: "text"}, true, false},
		{"a.gz", config.ReadOptions{}, false, false},
		{"a.json/b", config.ReadOptions{}, false, false},
	} {
		if recognized, splittable := inputs.Recognizes(c.name, &c.options), inputs.IsSplittable(c.name, &c.options); recognized != c.recognized || splittable != c.splittable {
			t.Errorf("%s, %+v: actual %v and %v", c.name, c.options, recognized, splittable)
		}
	}
	if err := inputs.CheckOptions(&config.ReadOptions{InputFormat: "xml"}); err == nil || !strings.Contains(err.Error(), "json, jsonl, ndjson, text") {
		t.Errorf("actual %v", err)
	}
}

func BenchmarkTinyFiles(b *testing.B) {
	for name, stored := range map[string]string{"a.json": "{\"a\":1}\n", "a.json.gz": compressGzip("{\"a\":1}\n")} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if _, _, err := readString(name, stored, defaultOptions); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
