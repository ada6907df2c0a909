package csv

import (
	stdcsv "encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/format"
)

func randomText(random *rand.Rand, tokens []string, maxCount int) string {
	var text strings.Builder
	for range random.IntN(maxCount + 1) {
		text.WriteString(tokens[random.IntN(len(tokens))])
	}
	return text.String()
}

var (
	syntaxTokens = []string{",", ",", "\"", "\"", "\n", "\r", "\r\n", " ", "x", "word", "é", ";", "\\", "#", "a longer run of text"}
	proseTokens  = []string{"word ", "well, ", "\"great\" ", "end.\nNext ", "서울", "😀", "5\"", "more words "}
)

// generateValidCSV returns a file written by encoding/csv.
func generateValidCSV(t *testing.T, random *rand.Rand, rows int) string {
	records := [][]string{{"id", "a", "b"}}
	for row := range rows {
		records = append(records, []string{fmt.Sprint(row), randomText(random, proseTokens, 2), randomText(random, proseTokens, 12)})
	}
	var text strings.Builder
	writer := stdcsv.NewWriter(&text)
	writer.UseCRLF = random.IntN(2) == 0
	if err := writer.WriteAll(records); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func checkScannersAgree(t *testing.T, text string) {
	var expected, actual index
	expected.scanBytes([]byte(text), standardDialect, unbounded)
	for _, scanChunks := range []kernel{fastestKernel(), scanPortable} {
		actual.scan([]byte(text), standardDialect, scanChunks)
		if !slices.Equal(actual.ends, expected.ends) || !slices.Equal(actual.records, expected.records) ||
			actual.inQuote != expected.inQuote || actual.breaks != countLineBreaks([]byte(text)) {
			t.Fatalf("%q: actual %v %v, expected %v %v", text, actual.ends, actual.records, expected.ends, expected.records)
		}
		for _, field := range expected.irregular {
			if !slices.Contains(actual.irregular, field) {
				t.Fatalf("%q: field %d is not marked irregular", text, field)
			}
		}
	}
}

func TestScan_KernelsMatchScalar(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		checkScannersAgree(t, randomText(random, syntaxTokens[:2+random.IntN(len(syntaxTokens)-1)], 300))
	}
	checkScannersAgree(t, strings.Repeat("\n", 3*strideSize+1))
}

func FuzzScanners(f *testing.F) {
	f.Add(strings.Repeat("a,\"b\"\"\r\n\",5\" x\r", 9))
	f.Add("\xff,")
	f.Fuzz(checkScannersAgree)
}

func TestDecode_MatchesEncodingCSV(t *testing.T) {
	for seed := range uint64(6) {
		text := generateValidCSV(t, rand.New(rand.NewPCG(seed, 2)), 6000)
		d := newDecoder()
		if seed%2 == 1 {
			d.kernel, d.blockSize = scanPortable, 100
		}
		actual, err := decode(d, text, settings{})
		if err != nil || len(actual.rows) != 6000 {
			t.Fatalf("seed %d: %d rows, %v", seed, len(actual.rows), err)
		}
		reader := stdcsv.NewReader(strings.NewReader(text))
		names, _ := reader.Read()
		for i, row := range actual.rows {
			expected, _ := reader.Read()
			line, _ := reader.FieldPos(0)
			for column, name := range names {
				// encoding/csv turns a quoted CRLF into LF.
				if strings.ReplaceAll(row[name], "\r\n", "\n") != expected[column] || actual.lines[i] != int64(line) {
					t.Fatalf("seed %d: actual %q on line %d, expected %q on line %d", seed, row, actual.lines[i], expected, line)
				}
			}
		}
	}
}

func TestDecodeRange_ContiguousAtAnySplit(t *testing.T) {
	d := newDecoder()
	for seed, size := range []int{1, 2, 7, 61, 997, 70_001} {
		prose := generateValidCSV(t, rand.New(rand.NewPCG(uint64(seed), 3)), min(10*size, 3000))
		for _, text := range []string{prose, "Parts\r\n\r\nid,size\r\n" + strings.Repeat("1,5\"\r\n2,6\" x\r\n3\r\n", min(3*size, 9000)) + "4,5"} {
			expected, err := decode(d, text, settings{})
			actual, contiguous := decodeInRanges(d, text, settings{}, size)
			if err != nil || !contiguous || actual.snapshot() != expected.snapshot() {
				t.Errorf("ranges of %d bytes of %.30q: %v; contiguous: %v, up to %+v", size, text, err, contiguous, actual.extent)
			}
		}
	}
}

// checkRanges accepts a wrongly inferred boundary only if the ranges are then not contiguous.
func checkRanges(t *testing.T, d *decoder, text string, options settings, size int) (contiguous bool) {
	expected, err := decode(d, text, options)
	actual, contiguous := decodeInRanges(d, text, options, size)
	if contiguous && text != "" && (err != nil || actual.snapshot() != expected.snapshot()) {
		t.Fatalf("%q with %+v in ranges of %d:\n actual %s\nexpected %s, %v", text, options, size, actual.snapshot(), expected.snapshot(), err)
	}
	return contiguous
}

var optionVariants = []settings{{}, {PadRows: true}, {Escape: '\\'}, {Comment: "#"}, {NoHeader: true}, {SkipRows: new(1)}, {SkipFooter: 1}}

func TestDecodeRange_MatchesWholeFile(t *testing.T) {
	d := newDecoder()
	random := rand.New(rand.NewPCG(4, 4))
	contiguous := 0
	for _, test := range decodeCases {
		for size := 1; size < 12; size++ {
			checkRanges(t, d, test.text, test.settings, size)
		}
	}
	for range 4000 {
		text := []string{"", "a,b\n", "a, b\n", "a,,\r"}[random.IntN(4)] + randomText(random, syntaxTokens, 30)
		if checkRanges(t, d, text, optionVariants[random.IntN(len(optionVariants))], 1+random.IntN(20)) {
			contiguous++
		}
	}
	if contiguous < 1000 {
		t.Errorf("only %d files had contiguous ranges", contiguous)
	}
}

func FuzzDecode(f *testing.F) {
	for i, test := range decodeCases {
		f.Add(test.text, uint8(i), uint8(i))
	}
	d := newDecoder()
	f.Fuzz(func(t *testing.T, text string, choice, size uint8) {
		checkRanges(t, d, text, optionVariants[int(choice)%len(optionVariants)], 1+int(size)+len(text)/16)
	})
}

func TestDecodeRange_DropsRepeatedHeadersAtAnySplit(t *testing.T) {
	d := newDecoder()
	random := rand.New(rand.NewPCG(6, 6))
	cells := []string{"", "a", "b", " b", "b ", `"b"`, `" b "`, ` "b" `, `"x""y"`}
	for range 1000 {
		delimiter := []string{",", ", "}[random.IntN(2)]
		formatLine := func(fields ...string) string { return strings.Join(fields, delimiter) + "\n" }
		header := formatLine(cells[random.IntN(len(cells))], cells[random.IntN(len(cells))], cells[1+random.IntN(len(cells)-1)])
		text := header + header + formatLine("1", "2", "3") + header + formatLine("4", "5", "6") + header
		options := settings{SkipRows: new(0)}
		if actual, err := decode(d, text, options); err != nil || len(actual.rows) != 2 {
			t.Fatalf("%q: actual %s, %v; expected 2 rows", text, actual.snapshot(), err)
		}
		checkRanges(t, d, text, options, 1+random.IntN(20))
	}
}

func TestDecodeRange_ResumesAppendedFile(t *testing.T) {
	d, resumed := newDecoder(), 0
	for _, text := range []string{"a,b\r\n1,2\r\n\"x\ny\",3\r\n\r\n7,1234\r\n8\r\n", "Report\nMay\n\na,b\n1,2\n3,4\n", "a, b\n1, 2\n3,4\n"} {
		expected, _ := decode(d, text, settings{})
		for size := range len(text) {
			actual, err := decode(d, text[:size], settings{})
			if err != nil || actual.extent.Resume == 0 {
				continue
			}
			if actual, err = decode(d, text[:actual.extent.Resume], settings{}); err == nil {
				err = actual.read(d, text, settings{}, format.Range{From: actual.extent.Resume, Exact: true})
			}
			if errors.Is(err, format.ErrNotSplittable) {
				continue
			}
			if resumed++; err != nil || actual.snapshot() != expected.snapshot() {
				t.Errorf("after %q: actual %s, %v; expected %s", text[:size], actual.snapshot(), err, expected.snapshot())
			}
		}
	}
	if resumed < 25 {
		t.Errorf("only %d files were resumed", resumed)
	}
}

// countingReaderAt counts bytes, and requests as over HTTP: each non-sequential read is a new
// request.
type countingReaderAt struct {
	io.ReaderAt
	next, read, requests int64
}

func (b *countingReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if offset != b.next {
		b.requests++
	}
	n, err := b.ReaderAt.ReadAt(p, offset)
	b.next = offset + int64(n)
	b.read += int64(n)
	return n, err
}

func TestDecodeRange_ReadsSequentiallyOnce(t *testing.T) {
	text := generateValidCSV(t, rand.New(rand.NewPCG(5, 5)), 30_000)
	source := &countingReaderAt{ReaderAt: strings.NewReader(text), next: -1}
	span := format.Range{From: 300_000, To: 1_000_000}
	file := &format.File{Random: io.NewSectionReader(source, 0, int64(len(text))), Range: span}
	if _, err := newDecoder().Decode(file, (&table{}).add); err != nil || source.requests != 2 || source.read > span.To-span.From+sampleSize+2*overshoot {
		t.Errorf("%d requests for %d bytes, %v", source.requests, source.read, err)
	}
}
