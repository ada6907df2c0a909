package config

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func loadYAML(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "p.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func marshalJSON(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLoad(t *testing.T) {
	t.Setenv("TRICKY", "a: b\nwatch: true # ${NO} $$")
	t.Setenv("EMPTY", "")
	t.Setenv("FOUR", "4")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("output: é\r\n")
	const typed = `{"columns":[{"name":"a"},{"name":"b","type":"int"},{"name":"c","type":"decimal(10,2)"}]}`
	for _, c := range []struct{ yaml, expected string }{
		{"", `{}`},
		{"# only a comment\n", `{}`},
		{"%YAML 1.2\n---\nname: a\n...\n", `{"name":"a"}`},
		{"\uFEFFname: a\r\nwhere: >\r\n  a\r\n  or b\r\n", `{"name":"a","where":"a or b"}`},
		{utf16, `{"output":{"path":"é"}}`},
		{"sources: in\noutput: out\nbroker: nats://b:1", `{"sources":[{"path":"in"}],"output":{"path":"out"},"broker":{"url":"nats://b:1"}}`},
		{"sources: [2024, {path: b, glob: '*.{a,b}', headers: {X-Id: 007}}]", `{"sources":[{"path":"2024"},{"path":"b","glob":["*.{a,b}"],"headers":{"X-Id":"007"}}]}`},
		{`{"sources": ["in"], "workers": 2}`, `{"sources":[{"path":"in"}],"workers":2}`},
		{"columns: a,b:int,c:decimal(10,2)", typed},
		{"columns:\n- a, b:int\n- {name: c, type: 'decimal(10,2)'}", typed},
		{"columns:\n- a\n- b: int\n- c:decimal(10,2)", typed},
		{"columns: [a, b:int, 'c:decimal(10,2)']", typed},
		{"broker: {url: nats://u:p@b:4222, password: a:b}", `{"broker":{"url":"nats://u:p@b:4222","password":"a:b"}}`},
		{"sources: [{path: s3://b/p}, http://h:80/a]\nhttp: :8080", `{"sources":[{"path":"s3://b/p"},{"path":"http://h:80/a"}],"http":":8080"}`},
		{"columns:\n  a:\n  b: int\n  c:\n    type: decimal(10,2)", typed},
		{"types: {name: string, 007: int, null: bool}", `{"types":[{"name":"name","type":"string"},{"name":"007","type":"int"},{"name":"null","type":"bool"}]}`},
		{"null_values: [007, NA, no, null, ~, '', 1.10, 0x1F, .nan, 1_000, 'a,b']", `{"null_values":["007","NA","no","null","~","","1.10","0x1F",".nan","1_000","a,b"]}`},
		{"null_values: NULL", `{"null_values":["NULL"]}`},
		{"null_values: NA, N/A", `{"null_values":["NA","N/A"]}`},
		{"columns: [{name: a, default: null}, {name: b, default: 007}, {name: c, default: ''}]", `{"columns":[{"name":"a","default":"null"},{"name":"b","default":"007"},{"name":"c","default":""}]}`},
		{"where: null\nglob:\nsettle: ~\ndelimiter: ~", `{"delimiter":"~"}`},
		{"settle: 0\nskip_rows: 0\ntask_size: 1KiB\nlineage: yes\ndelimiter: \"\\t\"", `{"delimiter":"tab","skip_rows":0,"lineage":true,"settle":"0s","task_size":"1024"}`},
		{"where: ${TRICKY}", `{"where":"a: b\nwatch: true # ${NO} $$"}`},
		{"workers: ${FOUR}\nregex: a$|$${X}${EMPTY}${EMPTY:-b}${UNSET_HERE:-c}${FOUR:-d}$", `{"regex":"a$|${X}bc4$","workers":4}`},
		{"sources:\n- &a {path: a, encoding: gbk}\n- <<: *a\n  path: b", `{"sources":[{"path":"a","encoding":"gbk"},{"path":"b","encoding":"gbk"}]}`},
	} {
		loaded, err := loadYAML(t, c.yaml)
		if err != nil {
			t.Errorf("%q: %v", c.yaml, err)
			continue
		}
		actual := marshalJSON(t, loaded)
		if actual != c.expected {
			t.Errorf("%q:\nactual   %s\nexpected %s", c.yaml, actual, c.expected)
		}
		var roundTripped Config
		if err := json.Unmarshal([]byte(actual), &roundTripped); err != nil || !reflect.DeepEqual(&roundTripped, loaded) {
			t.Errorf("%q does not round-trip through JSON: %+v, %v", c.yaml, roundTripped, err)
		}
	}
}

func TestLoad_Errors(t *testing.T) {
	for _, c := range []struct{ yaml, expected string }{
		{"output:\n  fromat: csv", `p.yaml:2: unknown key "fromat" in output; did you mean "format"?`},
		{"name: a\nskip-rows: 1", `p.yaml:2: unknown key "skip-rows"; did you mean "skip_rows"?`},
		{"format: csv", `p.yaml:1: unknown key "format"; it belongs under output`},
		{"sources:\n- pth: a", `p.yaml:2: unknown key "pth" in sources[0]; did you mean "path"?`},
		{"\n\noutput:\n  format: xml", `p.yaml:4: output.format: "xml" is not one of parquet,`},
		{"workers: many", `p.yaml:1: workers: "many" is not an integer`},
		{"skip_rows: -1", `p.yaml:1: skip_rows: -1 is negative`},
		{"settle: 5", `p.yaml:1: settle: "5" is not a duration`},
		{"name: a.b", `p.yaml:1: name: "a.b" does not match`},
		{"sources:\n- {name: a, path: x}\n- {name: a, path: y}", `p.yaml:3: sources[1].name: another source is named "a" too`},
		{"sources:\n- a\n- name: b", `p.yaml:3: sources[1].path: must not be empty`},
		{"sources:\n- ''", `p.yaml:2: sources[0].path: must not be empty`},
		{"types:\n  a: int\n  b: integr", `p.yaml:3: types[1].type: unknown type "integr"`},
		{"columns:\n- a\n- b:integr", `p.yaml:3: columns: column "b": unknown type "integr"`},
		{"columns:\n- nme: a", `p.yaml:2: columns[0].type: unknown type "a"`},
		{"columns: [c:decimal(10,2)]", `p.yaml:1: columns: column "c": type "decimal(10" is truncated`},
		{"where: [a]", `p.yaml:1: where: expected a single value, found a list`},
		{"broker:\n  tls: on", `p.yaml:2: broker.tls: expected a mapping`},
		{"output: ${UNSET_HERE}", `p.yaml:1: output: the variable UNSET_HERE is not set`},
		{"sources:\n- ${UNSET_HERE}", `p.yaml:2: sources[0]: the variable UNSET_HERE is not set`},
		{"output: ${a", `p.yaml:1: output: ${ must start`},
		{"name: a\nname: b", `p.yaml:2: mapping key "name" already defined`},
		{"name: a\nglob: *.csv", `p.yaml:2: an alias without an anchor; put a value in single quotes`},
		{"name: a\n---\nname: b", `p.yaml:3: a second document`},
		{"name: a\noutput: [a", `p.yaml:2: not valid YAML`},
		{"a,b\n1,2\n", `p.yaml:1: expected settings`},
		{"glob: " + strings.Repeat("[", 30000), `p.yaml:1: nested deeper than the limit`},
		{strings.Repeat("- ", 30000), `p.yaml:1: nested deeper than the limit`},
		{"name: caf\xe9", `is not UTF-8`},
		{strings.Repeat("#", maxFileSize+1), `exceeds the limit of 4 MiB`},
	} {
		_, err := loadYAML(t, c.yaml)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), c.expected) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.60q:\nactual %v\nexpected only %s", c.yaml, err, c.expected)
		}
	}
}

func TestLoad_ReportsAllErrorsInLineOrder(t *testing.T) {
	_, err := loadYAML(t, "on_change: x\nwtach: true\nworkers: y\n")
	if err == nil || !regexp.MustCompile(`:1: on_change.*\n.*:2: unknown key.*\n.*:3: workers`).MatchString(err.Error()) {
		t.Errorf("error is %v, expected errors for lines 1, 2 and 3 in order", err)
	}
}

func TestLoad_ErrorsOmitSecrets(t *testing.T) {
	t.Setenv("SECRET", "x:hunter2")
	texts := []string{
		"workers: ${SECRET}", "name: ${SECRET}", "on_change: a${SECRET}", "columns: ${SECRET}", "types:\n  a: ${SECRET}",
		"memory: ${SECRET}", "broker: {password: a,hunter2}", "broker:\n  pasword: hunter2",
		"broker:\n  password: hunter2\n   url: x", "broker:\n  tls: hunter2", "password:hunter2\nname: a",
		"sources:\n- path: a\n  headers: Bearer hunter2", "sources:\n- path: a\n  headers: [hunter2]",
	}
	for _, value := range []string{"*hunter2", "!hunter2", "&hunter2", "@hunter2", "|hunter2", ">hunter2", `"hunter2`, `"\qhunter2"`, "[hunter2]", "{hunter2}", "${hunter2", "a: hunter2"} {
		texts = append(texts, "broker:\n  password: "+value+"\n")
	}
	for _, text := range texts {
		if _, err := loadYAML(t, text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestLoad_Examples(t *testing.T) {
	t.Setenv("PARTNER_TOKEN", "token")
	paths, _ := filepath.Glob("../../config/*.yaml")
	paths = slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == "alerts.yaml" }) // Prometheus rules.
	for _, path := range paths {
		if loaded, err := Load(path); err != nil || len(loaded.Sources) == 0 || loaded.Output.Path == "" {
			t.Errorf("%s: %+v, %v", path, loaded, err)
		}
	}
	page, err := os.ReadFile("../../docs/configuration.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if err != nil || len(paths) == 0 || len(blocks) == 0 {
		t.Fatalf("%d files, %d blocks, %v", len(paths), len(blocks), err)
	}
	for _, block := range blocks {
		if _, err := loadYAML(t, block[1]); err != nil {
			t.Errorf("%s: %v", block[1], err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("sources:\n- &a {path: a}\n- <<: *a\ncolumns:\n- a:int\n- b: {type: int}\nwhere: |\n  ${A:-b}\n")
	f.Fuzz(func(t *testing.T, text string) {
		var loaded Config
		if errs := decodeDocument(text, &loaded); len(errs) == 0 && loaded.Validate() != nil {
			t.Errorf("loaded, but %v", loaded.Validate())
		}
	})
}
