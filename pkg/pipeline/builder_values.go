package pipeline

import (
	"encoding/base64"
	"encoding/json/v2"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"
	"uuid"

	"github.com/millrace-io/millrace/internal/batch"
	"github.com/millrace-io/millrace/internal/schema"
)

// appendValue appends the text of an argument of NewRow.Set, or for a binary column its bytes.
func appendValue(text []byte, value any, to schema.Type) (_ []byte, ok bool) {
	switch value := value.(type) {
	case nil:
		return text, true
	case string:
		return append(text, value...), to.Kind == schema.Binary || utf8.ValidString(value)
	case []byte:
		if to.Kind == schema.Binary {
			return append(text, value...), true
		}
		return base64.StdEncoding.AppendEncode(text, value), to.Kind == schema.String
	case bool:
		return strconv.AppendBool(text, value), true
	case time.Time:
		return appendTime(text, value, to), true
	case time.Duration:
		if to.Kind == schema.Time || to.Kind == schema.Duration {
			return appendDuration(text, value, to.Kind), true
		}
	}
	switch reflected := reflect.ValueOf(value); {
	case reflected.CanInt():
		return strconv.AppendInt(text, reflected.Int(), 10), true
	case reflected.CanUint():
		return strconv.AppendUint(text, reflected.Uint(), 10), true
	case reflected.CanFloat():
		return strconv.AppendFloat(text, reflected.Float(), 'g', -1, reflected.Type().Bits()), true
	case to.Kind == schema.UUID && reflected.Kind() == reflect.Array && reflected.CanConvert(uuidType):
		return append(text, reflected.Convert(uuidType).Interface().(uuid.UUID).String()...), true
	case to.IsNested() || to.Kind == schema.JSON:
		encoded, err := json.Marshal(value, marshalOptions)
		return append(text, encoded...), err == nil
	}
	return text, false
}

var uuidType = reflect.TypeFor[uuid.UUID]()

// marshalOptions sort a map's keys, and write a time.Duration with its unit.
var marshalOptions = json.JoinOptions(json.Deterministic(true), json.WithMarshalers(json.MarshalFunc(func(value time.Duration) ([]byte, error) {
	return append(appendDuration([]byte{'"'}, value, schema.Duration), '"'), nil
})))

func appendDuration(text []byte, value time.Duration, kind schema.Kind) []byte {
	column := batch.Column{Ints: []int64{int64(value)}}
	return column.AppendText(text, schema.Type{Kind: kind, Unit: schema.Nanos}, 0)
}

func appendTime(text []byte, value time.Time, to schema.Type) []byte {
	if to.Kind == schema.Timestamp {
		value = value.Truncate(to.Unit.Duration()) // So that time.Now() fits.
	}
	switch {
	case to.Kind == schema.Date:
		return value.AppendFormat(text, time.DateOnly)
	case to.Naive:
		return value.AppendFormat(text, "2006-01-02T15:04:05.999999999")
	}
	return value.UTC().AppendFormat(text, time.RFC3339Nano)
}
