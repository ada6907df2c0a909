package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileSize       = 4 << 20
	maxReportedErrors = 20
)

// Load reads and validates a pipeline file. It returns an *Error with one line per
// problem, each starting with the file name and line number.
func Load(path string) (*Config, error) {
	text, err := readTextFile(path)
	if err != nil {
		return nil, Errorf("read the pipeline file: %w", err)
	}
	var loaded Config
	errs := decodeDocument(text, &loaded)
	slices.SortStableFunc(errs, func(a, b lineError) int { return cmp.Compare(a.line, b.line) })
	var formatted []error
	for _, reported := range errs[:min(len(errs), maxReportedErrors)] {
		formatted = append(formatted, fmt.Errorf("%s:%d: %w", path, reported.line, reported.err))
	}
	if len(formatted) > 0 {
		return nil, joinErrors(formatted)
	}
	return &loaded, nil
}

func readTextFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	// Windows PowerShell saves `millrace init > pipeline.yaml` as UTF-16.
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > maxFileSize:
		return "", fmt.Errorf("%s exceeds the limit of %d MiB", path, maxFileSize>>20)
	case !utf8.Valid(text):
		return "", fmt.Errorf("%s is not UTF-8; save it as UTF-8", path)
	}
	return string(text), nil
}

func decodeDocument(text string, cfg *Config) []lineError {
	root, lineErr := parseDocument(text)
	switch {
	case lineErr != nil:
		return []lineError{*lineErr}
	case root.kind == emptyNode:
		return nil
	case root.kind != mappingNode:
		return []lineError{{root.line, errors.New("expected settings, such as the keys sources and output")}}
	}
	d := decoder{origins: map[string]*node{}, failedKeys: map[string]bool{}}
	d.decodeGroup("", root, reflect.ValueOf(cfg).Elem())
	for _, reported := range cfg.collectErrors() {
		d.recordValueError(reported.key, reported.err)
	}
	return d.lineErrors
}
