// Command gendocs generates the JSON Schema and the reference tables from the settings'
// tags, and writes them to the given docs directory.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// referenceMarker precedes the generated part of configuration.md.
const referenceMarker = "<!-- The rest of this page is written by `go generate ./internal/config`. -->\n"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gendocs DOCS_DIRECTORY")
	}
	files, err := generateFiles(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generateFiles returns the content of each generated file, by path.
func generateFiles(docsDir string) (map[string]string, error) {
	pagePath := filepath.Join(docsDir, "configuration.md")
	page, err := os.ReadFile(pagePath)
	if err != nil {
		return nil, err
	}
	prose, _, found := strings.Cut(string(page), referenceMarker)
	if !found {
		return nil, fmt.Errorf("%s lacks the line %s", pagePath, referenceMarker)
	}
	schema, err := renderSchema()
	return map[string]string{
		pagePath: prose + referenceMarker + renderReference(),
		filepath.Join(docsDir, "pipeline.schema.json"): schema,
	}, err
}
