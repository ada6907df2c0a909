package main

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
)

func TestGenerateFiles_UpToDate(t *testing.T) {
	files, err := generateFiles("../../../docs")
	if err != nil {
		t.Fatal(err)
	}
	for path, expected := range files {
		if actual, err := os.ReadFile(path); err != nil || string(actual) != expected {
			t.Errorf("%s is stale; run go generate ./internal/config (read error: %v)", path, err)
		}
	}
}

func TestRenderReference_DescribesEverySetting(t *testing.T) {
	page := strings.ReplaceAll(renderReference(), `\`, "")
	var visit func(group reflect.Type)
	visit = func(group reflect.Type) {
		for _, setting := range config.ListSettings(group) {
			if setting.Help == "" || !strings.Contains(page, setting.Help) {
				t.Errorf("%s.%s is not described in the reference", group.Name(), setting.Key)
			}
			elementType := setting.Type
			if elementType.Kind() == reflect.Slice {
				elementType = elementType.Elem()
			}
			if elementType.Kind() == reflect.Struct {
				visit(elementType)
			}
		}
	}
	visit(reflect.TypeFor[config.Config]())
}
