package format_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/format"
)

func TestRead_TranscodesText(t *testing.T) {
	for _, c := range []struct{ names, stored, expected string }{
		{"cp949 EUC-KR euc_kr", "bcadbfef8c63", "서울똠"},
		{"shift_jis Shift-JIS sjis cp932", "938c8b9e", "東京"},
		{"gbk cp936 gb2312", "b1b1bea9", "北京"},
		{"latin1 latin-1 ISO-8859-1 windows-1252 cp1252", "e980", "é€"},
		{"cp850 ibm437", "82", "é"},
		{"utf-16 UTF16 utf-16-le", "e900fdff6100fdff3dd800de", "é\uFFFDa\uFFFD😀"},
		{"gb18030", "618431a437", "a\uFFFD"},
		{"utf-8 utf-8-sig gbk", "efbbbfc3a9", "é"},
		{"utf-8 utf-16 latin1", "feff00e9", "é"},
		{"utf-8", "fffee900", "é"},
		{"utf-8", "fffe0000e9000000", "é"},
	} {
		for name := range strings.FieldsSeq(c.names) {
			options := &config.ReadOptions{Encoding: name}
			plain, _, err := readString("a.txt", decodeHex(c.stored), options)
			compressed, _, compressedErr := readString("a.txt.gz", compressGzip(decodeHex(c.stored)), options)
			if err := errors.Join(inputs.CheckOptions(options), err, compressedErr); err != nil || plain.String() != c.expected || compressed.String() != c.expected {
				t.Errorf("%s as %s: actual %q and %q, %v", c.stored, name, plain.String(), compressed.String(), err)
			}
		}
	}
}

func TestRead_ReportsLineOfInvalidBytes(t *testing.T) {
	for name, c := range map[string]struct{ line, bad string }{
		"cp949":        {"bcad0a", "bc"},
		"shift_jis":    {"938c0a", "812061"},
		"windows-1252": {"e90a", "81"},
		"utf-16":       {"fdff0a00", "00d86100"},
		"utf-16be":     {"0061000a", "00"},
	} {
		_, _, err := readString("a.txt", strings.Repeat(decodeHex(c.line), 5000)+decodeHex(c.bad), &config.ReadOptions{Encoding: name})
		if lineErr, found := errors.AsType[*format.LineError](err); !found || lineErr.Line != 5001 || !strings.Contains(lineErr.Reason, "--encoding") {
			t.Errorf("%s: actual %v", name, err)
		}
	}
}

func TestCheckOptions_RejectsUnknownEncoding(t *testing.T) {
	for _, name := range []string{"ansi", "auto", "iso-2022-kr", "utf-7"} {
		if err := inputs.CheckOptions(&config.ReadOptions{Encoding: name}); err == nil || !strings.Contains(err.Error(), "windows-1252") {
			t.Errorf("%s: actual %v", name, err)
		}
	}
}
