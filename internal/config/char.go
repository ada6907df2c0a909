package config

import (
	"fmt"
	"strings"
)

// Char is a setting that is one ASCII character. Zero means not set.
type Char byte

// None disables a Char setting. This byte never occurs in valid UTF-8.
const None Char = 0xFF

var charNames = map[string]Char{
	"tab": '\t', `\t`: '\t', "space": ' ', "comma": ',', "semicolon": ';', "pipe": '|', "backslash": '\\', "none": None,
}

// UnmarshalText parses a character or its name.
func (c *Char) UnmarshalText(text []byte) error {
	if named, found := charNames[strings.ToLower(string(text))]; found {
		*c = named
		return nil
	}
	if len(text) != 1 || text[0] >= 0x80 || text[0] == 0 || text[0] == '\n' || text[0] == '\r' {
		return fmt.Errorf("%q is not one ASCII character, tab, space or none", text)
	}
	*c = Char(text[0])
	return nil
}

// MarshalText is the inverse of UnmarshalText.
func (c Char) MarshalText() ([]byte, error) {
	switch c {
	case None:
		return []byte("none"), nil
	case '\t':
		return []byte("tab"), nil
	case ' ':
		return []byte("space"), nil
	default:
		return []byte{byte(c)}, nil
	}
}
