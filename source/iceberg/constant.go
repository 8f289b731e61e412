package iceberg

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	ice "github.com/apache/iceberg-go"

	"github.com/millrace-io/millrace/internal/conform"
	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/internal/pool"
)

// absent returns the rows of a field that the file does not store: its partition value, its default, or nulls.
func (p *part) absent(mem memory.Allocator, field ice.NestedField, to arrow.DataType, rows int) (arrow.ArrayData, error) {
	value, partitioned := p.identity[field.ID]
	if !partitioned {
		value = p.defaults[field.ID]
	}
	if value == nil && field.Required {
		return nil, errors.New("it is required, but the file lacks it and it has no default")
	} else if value == nil {
		return conform.Nulls(mem, to, rows), nil
	}
	builder := array.NewBuilder(memory.DefaultAllocator, to)
	defer builder.Release()
	var err error
	if partitioned {
		err = appendValue(builder, value)
	} else {
		err = p.appendJSON(builder, field.Type, value)
	}
	if err != nil {
		return nil, fmt.Errorf("its partition value or default, %v, is no %s: %w", value, field.Type, err)
	}
	one := builder.NewArray()
	defer one.Release()
	zeros := mem.Allocate(8 * rows)
	defer mem.Free(zeros)
	clear(zeros)
	return gather.Rows(mem, []arrow.ArrayData{one.Data()}, pool.Cast[gather.Row](zeros))
}

var errShape = errors.New("it has another type")

// appendJSON appends a value that is in the specification's JSON form.
func (r *reader) appendJSON(builder array.Builder, t ice.Type, value any) error {
	if value == nil {
		builder.AppendNull()
		return nil
	}
	object, fits := value.(map[string]any)
	var errs []error
	switch t := t.(type) {
	case *ice.ListType:
		var list []any
		list, fits = value.([]any)
		b := builder.(*array.ListBuilder)
		b.Append(true)
		for _, element := range list {
			errs = append(errs, r.appendJSON(b.ValueBuilder(), t.Element, element))
		}
	case *ice.MapType:
		keys, _ := object["keys"].([]any)
		values, _ := object["values"].([]any)
		b := builder.(*array.MapBuilder)
		b.Append(true)
		for i, key := range keys {
			if key == nil || len(values) != len(keys) {
				return errShape
			}
			errs = append(errs, r.appendJSON(b.KeyBuilder(), t.KeyType, key), r.appendJSON(b.ItemBuilder(), t.ValueType, values[i]))
		}
	case *ice.StructType:
		b := builder.(*array.StructBuilder)
		b.Append(true)
		for i, field := range t.FieldList {
			child, ok := object[strconv.Itoa(field.ID)]
			if !ok {
				child = r.defaults[field.ID]
			}
			errs = append(errs, r.appendJSON(b.FieldBuilder(i), field.Type, child))
		}
	default:
		return appendText(builder, t, fmt.Sprint(value))
	}
	if !fits {
		return errShape
	}
	return cmp.Or(errs...)
}

func appendText(builder array.Builder, t ice.Type, text string) (err error) {
	var value any
	switch t.(type) {
	case ice.BinaryType, ice.FixedType:
		value, err = hex.DecodeString(text)
	default:
		value, err = ice.StringLiteral(text).To(t)
	}
	if err != nil {
		return err
	}
	return appendValue(builder, value)
}

// appendValue appends a primitive, which iceberg-go gives under many names for the same few kinds.
func appendValue(builder array.Builder, value any) error {
	if extension, ok := builder.(interface{ StorageBuilder() array.Builder }); ok {
		builder = extension.StorageBuilder()
	}
	v, done := reflect.ValueOf(value), false
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		done = put(builder, v.Bool())
	case kind == reflect.String:
		done = put(builder, v.String())
	case v.CanFloat():
		done = put(builder, v.Float()) || put(builder, float32(v.Float()))
	case v.CanInt():
		n := v.Int()
		done = put(builder, n) || put(builder, arrow.Time64(n)) || put(builder, arrow.Timestamp(n)) ||
			put(builder, int32(n)) || put(builder, arrow.Date32(n))
	case kind == reflect.Slice || kind == reflect.Array:
		b := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(b), v)
		fixed, isFixed := builder.Type().(*arrow.FixedSizeBinaryType)
		done = (!isFixed || fixed.ByteWidth == len(b)) && put(builder, b)
	default:
		decimal, ok := value.(ice.DecimalLiteral)
		done = ok && put(builder, decimal.Val)
	}
	if !done {
		return errShape
	}
	return nil
}

// put appends value if the builder takes its type.
func put[T any](builder array.Builder, value T) bool {
	typed, ok := builder.(interface{ Append(T) })
	if ok {
		typed.Append(value)
	}
	return ok
}
