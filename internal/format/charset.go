package format

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// charset is an encoding other than UTF-8. A nil *charset means UTF-8.
type charset struct {
	name string
	encoding.Encoding
}

var (
	utf32LE = &charset{"utf-32le", utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}
	utf32BE = &charset{"utf-32be", utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}
)

const maxBOMBytes = 4

var byteOrderMarks = []struct {
	mark string
	*charset
}{
	{"\xEF\xBB\xBF", nil},
	{"\xFF\xFE\x00\x00", utf32LE}, // must precede the UTF-16 mark, which is its prefix
	{"\x00\x00\xFE\xFF", utf32BE},
	{"\xFF\xFE", &charset{"utf-16le", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}},
	{"\xFE\xFF", &charset{"utf-16be", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}},
}

// encodingAliases maps the Windows and Python names that the indexes lack. Keys have no
// punctuation.
var encodingAliases = map[string]string{
	"cp949": "euc-kr", "ms949": "euc-kr", "uhc": "euc-kr", "euckr": "euc-kr",
	"cp932": "shift_jis", "windows932": "shift_jis", "shiftjis": "shift_jis", "eucjp": "euc-jp",
	"cp936": "gbk", "cp950": "big5", "cp874": "windows-874", "macroman": "macintosh",
	"utf16": "utf-16le", "utf16le": "utf-16le", "utf16be": "utf-16be",
}

var withoutPunctuation = strings.NewReplacer("-", "", "_", "", " ", "")

func findEncoding(name string) (*charset, error) {
	normalized := withoutPunctuation.Replace(strings.ToLower(name))
	switch normalized {
	case "", "utf8", "utf8sig", "utf8bom", "cp65001", "ascii", "usascii":
		return nil, nil
	case "utf32", "utf32le":
		return utf32LE, nil
	case "utf32be":
		return utf32BE, nil
	}
	for _, candidate := range []string{cmp.Or(encodingAliases[normalized], name), strings.ReplaceAll(name, "_", "-"), normalized} {
		found, err := htmlindex.Get(candidate)
		if err != nil {
			found, err = ianaindex.IANA.Encoding(candidate)
		}
		if err == nil && found != nil && found != encoding.Replacement {
			return &charset{name, found}, nil
		}
	}
	return nil, fmt.Errorf("unknown encoding %q: give --encoding a name such as utf-8, utf-16, windows-1252, latin1, cp949, euc-kr, shift_jis or gbk", name)
}

// detectEncoding returns the encoding of a file that starts with head, and the length of its
// byte-order mark. A byte-order mark overrides configured.
func detectEncoding(head []byte, configured string) (*charset, int, error) {
	for _, known := range byteOrderMarks {
		if bytes.HasPrefix(head, []byte(known.mark)) {
			return known.charset, len(known.mark), nil
		}
	}
	chosen, err := findEncoding(configured)
	return chosen, 0, err
}

var replacement = []byte("\uFFFD")

func (c *charset) toUTF8(src io.Reader) io.Reader {
	strict := &strictDecoder{Transformer: c.NewDecoder(), name: c.name}
	if encoded, err := c.NewEncoder().Bytes(replacement); err == nil {
		strict.replacement = encoded
	}
	return transform.NewReader(src, strict)
}

// strictDecoder returns an error where an x/text decoder substitutes U+FFFD for invalid bytes.
type strictDecoder struct {
	transform.Transformer
	name        string
	replacement []byte // U+FFFD in the encoding, if it has that character
	lines       int64
}

func (s *strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = s.Transformer.Transform(dst, src, atEOF)
	valid := s.validPrefix(dst[:written], src[:read])
	s.lines += int64(bytes.Count(dst[:valid], []byte{'\n'}))
	if valid < written {
		reason := fmt.Sprintf("the text is not valid %s: give --encoding the one that the file was saved in", s.name)
		return valid, read, &LineError{Line: s.lines + 1, Reason: reason}
	}
	return written, read, err
}

// validPrefix returns the length of text before the first U+FFFD that src does not encode
// literally.
func (s *strictDecoder) validPrefix(text, src []byte) int {
	for done := 0; ; {
		next := bytes.Index(text[done:], replacement)
		if next < 0 {
			return len(text)
		}
		if s.replacement == nil {
			return done + next
		}
		// Encodings that have U+FFFD are stateless, so decoding again locates its bytes.
		_, read, _ := s.Transformer.Transform(text[done:done+next], src, true)
		var encoded bool
		if src, encoded = bytes.CutPrefix(src[read:], s.replacement); !encoded {
			return done + next
		}
		done += next + len(replacement)
	}
}
