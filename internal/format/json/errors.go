package json

import (
	"bytes"
	"fmt"

	"github.com/millrace-io/millrace/internal/format"
)

var expectations = [...]string{
	expectedValue:   "a value",
	expectedKey:     "a key in double quotes",
	expectedColon:   "a colon",
	expectedComma:   "a comma or a closing bracket",
	expectedDigit:   "a digit",
	expectedQuote:   "a closing quote",
	expectedEscape:  `an escape such as \n or \u00e9`,
	expectedLineEnd: "the end of the line",
}

// describe returns the message for a status, given the text from the error offset on. It never
// quotes that text, which may belong to an excluded or masked column.
func (s scanStatus) describe(rest []byte) string {
	switch s {
	case tooDeep:
		return fmt.Sprintf("the JSON is nested deeper than the limit of %d levels", format.MaxDepth)
	case notObject:
		return "the record is not a JSON object"
	case unpairedSurrogate:
		return `a \u escape contains an unpaired surrogate`
	}
	found := "another character"
	if len(rest) == 0 {
		found = "the end of the file"
	} else if rest = bytes.TrimPrefix(rest, []byte{'\r'}); len(rest) == 0 || rest[0] == '\n' {
		found = "the end of the line"
	}
	return fmt.Sprintf("not valid JSON: expected %s, found %s", expectations[s], found)
}

func (s scanStatus) isSyntaxError() bool { return s != scanOK && s < notObject }
