package xlsx

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/zip"
)

// maxMetadataBytes bounds the parts that list sheets and styles.
const maxMetadataBytes = 64 << 20

type workbook struct {
	parts    map[string]*zip.File // by name in lower case
	sheets   []sheet
	shared   *sharedStrings
	styles   []style
	from1904 bool
}

type sheet struct {
	name, part string
	hidden     bool
}

// relationship links one part to another.
type relationship struct{ kind, target string }

// openWorkbook reads the workbook's metadata, and adds its shared strings to shared.
func openWorkbook(file *io.SectionReader, shared *sharedStrings) (*workbook, error) {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // member names are never used as paths
		return nil, fmt.Errorf("the file is truncated, password-protected or not an xlsx workbook; save it again as .xlsx: %w", err)
	}
	book := &workbook{shared: shared, parts: map[string]*zip.File{}}
	for _, entry := range archive.File {
		book.parts[partKey(entry.Name)] = entry
	}
	relationships, err := book.readRelationships("")
	if err != nil {
		return nil, err
	}
	main := findTarget(relationships, "officeDocument")
	if relationships, err = book.readRelationships(main); err != nil {
		return nil, err
	}
	if err := book.readSheetList(main, relationships); err != nil {
		return nil, err
	}
	if err := book.readStyles(findTarget(relationships, "styles")); err != nil {
		return nil, err
	}
	return book, book.readSharedStrings(findTarget(relationships, "sharedStrings"))
}

func partKey(name string) string {
	return strings.ToLower(path.Join("/", strings.ReplaceAll(name, `\`, "/")))
}

// walk calls visit for each element of a part.
func (w *workbook) walk(name string, visit func(*part, xml.StartElement) error) error {
	entry := w.parts[partKey(name)]
	if entry == nil {
		return fmt.Errorf("the file is not an xlsx workbook: it lacks the part %q", name)
	}
	content, err := entry.Open()
	if err != nil {
		return fmt.Errorf("the workbook is corrupt in %s: %w", name, err)
	}
	defer content.Close()
	p := &part{name: name, content: content}
	p.xml = xml.NewDecoder(p)
	return p.walkChildren(func(element xml.StartElement) error { return visit(p, element) })
}

// walkMetadata is walk with a size limit, for a part whose elements are retained.
func (w *workbook) walkMetadata(name string, visit func(*part, xml.StartElement) error) error {
	if entry := w.parts[partKey(name)]; entry != nil && entry.UncompressedSize64 > maxMetadataBytes {
		return fmt.Errorf("the workbook's part %s is over the limit of %d MiB", name, maxMetadataBytes>>20)
	}
	return w.walk(name, visit)
}

func (w *workbook) readRelationships(name string) (map[string]relationship, error) {
	dir, base := path.Split(name)
	relationships := map[string]relationship{}
	return relationships, w.walkMetadata(dir+"_rels/"+base+".rels", func(_ *part, element xml.StartElement) error {
		to := getAttribute(element, "Target")
		if !strings.HasPrefix(to, "/") {
			to = path.Join(dir, to)
		}
		relationships[getAttribute(element, "Id")] = relationship{path.Base(getAttribute(element, "Type")), to}
		return nil
	})
}

func findTarget(relationships map[string]relationship, kind string) string {
	for _, found := range relationships {
		if found.kind == kind {
			return found.target
		}
	}
	return ""
}

func (w *workbook) readSheetList(name string, relationships map[string]relationship) error {
	err := w.walkMetadata(name, func(_ *part, element xml.StartElement) error {
		switch element.Name.Local {
		case "workbookPr":
			setting := getAttribute(element, "date1904")
			w.from1904 = w.from1904 || setting == "1" || setting == "true"
		case "sheet":
			if to := relationships[getAttribute(element, "id")].target; to != "" {
				state := getAttribute(element, "state")
				w.sheets = append(w.sheets, sheet{unescape(getAttribute(element, "name")), to, state != "" && state != "visible"})
			}
		}
		return nil
	})
	if err == nil && len(w.sheets) == 0 {
		return errors.New("the file is not an xlsx workbook: it lists no sheet")
	}
	return err
}

func (w *workbook) readStyles(name string) error {
	if w.parts[partKey(name)] == nil {
		return nil
	}
	custom := map[string]style{}
	return w.walkMetadata(name, func(p *part, list xml.StartElement) error {
		if list.Name.Local != "numFmts" && list.Name.Local != "cellXfs" {
			return nil
		}
		return p.walkChildren(func(element xml.StartElement) error {
			switch id := getAttribute(element, "numFmtId"); element.Name.Local {
			case "numFmt":
				custom[id] = parseStyle(getAttribute(element, "formatCode"))
			case "xf":
				found, isCustom := custom[id]
				if !isCustom {
					found = builtInStyle(id)
				}
				w.styles = append(w.styles, found)
			}
			return nil
		})
	})
}

func (w *workbook) readSharedStrings(name string) error {
	if w.parts[partKey(name)] == nil {
		return nil
	}
	return w.walk(name, func(p *part, element xml.StartElement) error {
		if element.Name.Local != "si" {
			return nil
		}
		text, err := p.readRichText()
		if err != nil {
			return err
		}
		return w.shared.add(text)
	})
}
