package format

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/filename"
)

// Inputs lists the formats, compressions and archives that can be read, and selects among them
// by file name.
type Inputs struct {
	Formats      []Input
	Compressions []Compression
	Archives     []Archive
}

// Recognizes reports whether a file with this name would be read.
func (in Inputs) Recognizes(name string, options *config.ReadOptions) bool {
	inner, _ := in.splitCompression(name)
	return in.findArchive(name) != nil || in.findFormat(inner, options) != nil
}

// IsSplittable reports whether the name and the options allow the file to be read in ranges.
// Its content may still cause ErrNotSplittable.
func (in Inputs) IsSplittable(name string, options *config.ReadOptions) bool {
	input := in.findUnpackedFormat(name, options)
	if input == nil || input.Splittable == nil {
		return false
	}
	if input.Text {
		if charset, err := findEncoding(options.Encoding); charset != nil || err != nil {
			return false
		}
	}
	return input.Splittable(name, options)
}

// IsPlainText reports whether the file is text that is not compressed, so that its
// first lines can be read while it grows.
func (in Inputs) IsPlainText(name string, options *config.ReadOptions) bool {
	input := in.findUnpackedFormat(name, options)
	return input != nil && input.Text
}

// findUnpackedFormat is findFormat, but returns nil for a compressed file or an archive.
func (in Inputs) findUnpackedFormat(name string, options *config.ReadOptions) *Input {
	inner, compression := in.splitCompression(name)
	if compression != nil || in.findArchive(name) != nil {
		return nil
	}
	return in.findFormat(inner, options)
}

// CheckOptions reports an unknown encoding or input format.
func (in Inputs) CheckOptions(options *config.ReadOptions) error {
	if options.InputFormat != "" && in.findFormat("", options) == nil {
		return fmt.Errorf("unknown input format %q: give --input-format one of %s", options.InputFormat, in.listFormatNames())
	}
	_, err := findEncoding(options.Encoding)
	return err
}

// findFormat returns the format of an uncompressed file, or nil.
func (in Inputs) findFormat(name string, options *config.ReadOptions) *Input {
	extension := lowerExtension(name)
	if options.InputFormat != "" {
		extension = "." + strings.TrimPrefix(strings.ToLower(options.InputFormat), ".")
	}
	for i := range in.Formats {
		input := &in.Formats[i]
		if slices.Contains(input.Extensions, extension) || strings.EqualFold(input.Name, options.InputFormat) {
			return input
		}
	}
	return nil
}

// splitCompression removes the suffixes of compression and rotation from name. The
// compression is nil if there is none.
func (in Inputs) splitCompression(name string) (inner string, compression *Compression) {
	extension := lowerExtension(name)
	for i := range in.Compressions {
		if slices.Contains(in.Compressions[i].Extensions, extension) {
			name, compression = strings.TrimSuffix(name, path.Ext(name)), &in.Compressions[i]
		}
	}
	inner, _ = filename.CutRotation(name)
	return inner, compression
}

func (in Inputs) findArchive(name string) *Archive {
	extension := lowerExtension(name)
	for i := range in.Archives {
		if slices.Contains(in.Archives[i].Extensions, extension) {
			return &in.Archives[i]
		}
	}
	return nil
}

func (in Inputs) listFormatNames() string {
	var names []string
	for _, input := range in.Formats {
		names = append(names, input.Name)
		for _, extension := range input.Extensions {
			if extension[1:] != input.Name {
				names = append(names, extension[1:])
			}
		}
	}
	return strings.Join(names, ", ")
}

func lowerExtension(name string) string { return strings.ToLower(path.Ext(name)) }
