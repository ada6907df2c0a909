package config

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// expandVariables replaces ${NAME}, ${NAME:-default} and $$. Any other $ is literal, and
// variable values are not expanded again. Errors quote only variable names, because the
// rest may be secret.
func expandVariables(text string) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	referencePattern := regexp.MustCompile(`\$\$|\$\{(?:([A-Za-z_]\w*)(:-[^}]*)?\})?`)
	var err error
	expanded := referencePattern.ReplaceAllStringFunc(text, func(found string) string {
		match := referencePattern.FindStringSubmatch(found)
		name, fallback := match[1], match[2]
		value, isSet := os.LookupEnv(name)
		switch {
		case found == "$$":
			return "$"
		case name == "":
			err = errors.New("${ must start ${NAME} or ${NAME:-default}; write $${ for a literal ${")
		case value == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !isSet:
			err = fmt.Errorf("the variable %s is not set; set it, or give a default with ${%[1]s:-default}", name)
		}
		return value
	})
	return expanded, err
}

// EscapeVariables escapes text so that variable expansion returns it unchanged.
func EscapeVariables(text string) string {
	if !strings.Contains(text, "$$") && !strings.Contains(text, "${") {
		return text
	}
	return strings.ReplaceAll(text, "$", "$$")
}
