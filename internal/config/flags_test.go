package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func applyFlags(c *Config, args ...string) error {
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags := NewFlags()
	for _, flag := range flags {
		set.VarP(flag, flag.Flag, flag.Short, flag.Help)
	}
	err := set.Parse(args)
	flags.Apply(c)
	return err
}

func TestFlags_OverrideOnlyNamedSettings(t *testing.T) {
	loaded, err := loadYAML(t, "output: {path: a, format: csv}\nglob: old\nwatch: true\nskip_rows: 3\nencoding: gbk")
	if err != nil {
		t.Fatal(err)
	}
	err = applyFlags(loaded, "-o", "b", "--glob", "*.{a,b}", "--glob", "c", "--watch=false", "--skip-rows", "0",
		"--partition-by", "x,day(y)", "--types", "a:int", "--types", "b:bool", "--where", "${X}")
	const expected = `{"output":{"path":"b","format":"csv","partition_by":["x","day(y)"]},"glob":["*.{a,b}","c"],"encoding":"gbk","skip_rows":0,` +
		`"types":[{"name":"a","type":"int"},{"name":"b","type":"bool"}],"where":"${X}"}`
	if actual := marshalJSON(t, loaded); err != nil || actual != expected {
		t.Errorf("actual %s, %v\nexpected %s", actual, err, expected)
	}
}

func TestFlags_RejectInvalidValues(t *testing.T) {
	for _, arg := range []string{"--format=xml", "--workers=-1", "--delimiter=ab", "--glob=", "--name=a b", "--columns=a,,b", "--token=x"} {
		if err := applyFlags(new(Config), arg); err == nil {
			t.Errorf("%s was accepted", arg)
		}
	}
}

func TestParseColumns(t *testing.T) {
	for text, expected := range map[string]string{
		` a b , c : decimal(10, 2) `: `[{"name":"a b"},{"name":"c","type":"decimal(10, 2)"}]`,
		`Price (USD):float,n (,m)`:   `[{"name":"Price (USD)","type":"float"},{"name":"n ("},{"name":"m)"}]`,
		`"a,b":int,"c:d","e""f",5"`:  `[{"name":"a,b","type":"int"},{"name":"c:d"},{"name":"e\"f"},{"name":"5\""}]`,
		"dc:title:string,x\ny":       `[{"name":"dc:title","type":"string"},{"name":"x\ny"}]`,
	} {
		if columns, err := ParseColumns(text); err != nil || marshalJSON(t, columns) != expected {
			t.Errorf("ParseColumns(%q) = %s, %v; expected %s", text, marshalJSON(t, columns), err, expected)
		}
	}
	for _, text := range []string{"", "a,", ":int", "dc:title", "a:decimal(10", "a:decimal(99,2)"} {
		if columns, err := ParseColumns(text); err == nil {
			t.Errorf("ParseColumns(%q) = %v, expected an error", text, columns)
		}
	}
}

func TestValidate(t *testing.T) {
	if err := new(Config).Validate(); err != nil {
		t.Errorf("no settings: %v", err)
	}
	invalid := Config{Name: "a/b", Sources: []Source{{DateOrder: "dym"}}, Broker: Broker{History: -1}}
	err := invalid.Validate()
	if _, ok := errors.AsType[*Error](err); !ok {
		t.Fatalf("Validate returned %v, expected an *Error", err)
	}
	for _, key := range []string{"name:", "sources[0].path:", "sources[0].date_order:", "broker.history:"} {
		if !strings.Contains(err.Error(), key) {
			t.Errorf("%v lacks %s", err, key)
		}
	}
}
