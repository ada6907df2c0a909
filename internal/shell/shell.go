// Package shell formats commands that messages recommend to the user.
package shell

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Command returns words as a command line that can be pasted into a POSIX shell.
func Command(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoteWord(word)
	}
	return strings.Join(quoted, " ")
}

func quoteWord(word string) string {
	special := func(char rune) bool {
		return !unicode.IsLetter(char) && !unicode.IsDigit(char) && !strings.ContainsRune("-_./:,=+@%", char)
	}
	switch {
	case word != "" && !strings.ContainsFunc(word, special):
		return word
	case utf8.ValidString(word) && !strings.ContainsFunc(word, Unprintable):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var quoted strings.Builder
	for _, char := range []byte(word) {
		if char < ' ' || char > '~' || char == '\'' || char == '\\' {
			fmt.Fprintf(&quoted, `\%03o`, char)
		} else {
			quoted.WriteByte(char)
		}
	}
	return "$'" + quoted.String() + "'"
}

// Unprintable reports whether a character could break or disguise a line on a terminal.
func Unprintable(char rune) bool {
	return unicode.In(char, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
