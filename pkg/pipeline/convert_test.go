package pipeline

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/millrace-io/millrace/internal/config"
	"github.com/millrace-io/millrace/internal/result"
	"github.com/millrace-io/millrace/internal/table/ledger"
)

// fillDistinct gives every field below value a nonzero value, a different one where the type allows.
func fillDistinct(value reflect.Value, counter *int64) {
	*counter++
	switch value.Kind() {
	case reflect.Struct:
		for _, field := range value.Fields() {
			fillDistinct(field, counter)
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fillDistinct(value.Elem(), counter)
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillDistinct(value.Index(0), counter)
	case reflect.Map:
		value.Set(reflect.ValueOf(map[string]string{"key": "value"}))
	case reflect.String:
		value.SetString(string(rune('a' + *counter)))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Uint8:
		value.SetUint(uint64(*counter))
	case reflect.Float64:
		value.SetFloat(float64(*counter))
	default:
		value.SetInt(*counter)
	}
}

func TestConfig_ConversionsKeepEveryField(t *testing.T) {
	var expected config.Config
	fillDistinct(reflect.ValueOf(&expected).Elem(), new(int64))
	if actual := newConfig(&expected).toInternal(); !reflect.DeepEqual(actual, expected) {
		t.Errorf("through the public type:\n  actual %+v\nexpected %+v", actual, expected)
	}
	var stored ledger.ContentSettings
	stored.SetTransformConfig(expected.TransformConfig)
	if actual := stored.GetTransformConfig(); !reflect.DeepEqual(actual, expected.TransformConfig) {
		t.Errorf("through the stored type:\n  actual %+v\nexpected %+v", actual, expected.TransformConfig)
	}
}

func TestResult_HasTheJSONOfTheCommandLine(t *testing.T) {
	var summary result.Summary
	fillDistinct(reflect.ValueOf(&summary).Elem(), new(int64))
	expected, _ := json.Marshal(&summary)
	if actual, err := json.Marshal(newResult(&summary)); err != nil || string(actual) != string(expected) {
		t.Errorf("err = %v\n  actual %s\nexpected %s", err, actual, expected)
	}
}
