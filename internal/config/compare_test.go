package config

import (
	"fmt"
	"testing"
)

func TestDiff_FormatsColumnsInFlagSyntax(t *testing.T) {
	before := TransformConfig{Types: Columns{{Name: "a"}, {Name: "b", Type: "int"}}}
	after := TransformConfig{Types: Columns{{Name: "a"}, {Name: "b", Type: "int", Optional: true}}}
	if actual, expected := fmt.Sprint(Diff(before, after)), "[types was 'a,b:int' and is now 'a,b:int (optional: true)']"; actual != expected {
		t.Errorf("actual %s, expected %s", actual, expected)
	}
}
