package flatbuffer

import (
	"errors"
	"fmt"
)

const maxDepth = 64

// Slots and values from Arrow's Schema.fbs.
const (
	schemaFields, schemaMetadata                       = 1, 2
	fieldKind, fieldType, fieldChildren, fieldMetadata = 2, 3, 5, 6
	unionTypeIDs, kindUnion                            = 1, 14
)

// ErrCyclic is the error of a schema whose tables refer to each other, since every entry takes four bytes.
var ErrCyclic = errors.New("its schema has more fields than bytes")

// CheckSchema bounds the counts that Arrow's parser would allocate for, unchecked. It panics as an [Object] does.
func CheckSchema(schema Object) error {
	left := len(schema.Bytes)
	schema.Vector(schemaMetadata, 4)
	return checkFields(schema.Children(schemaFields), 0, &left)
}

// CheckSchemaMessage is [CheckSchema] for a whole message, with its prefix.
func CheckSchemaMessage(b []byte) error {
	prefix, length := ParsePrefix(b)
	message := Root(b[prefix:][:length])
	message.Vector(messageMetadata, 4)
	schema, _ := message.Child(MessageHeader)
	return CheckSchema(schema)
}

func checkFields(fields []Object, depth int, left *int) error {
	if depth > maxDepth {
		return fmt.Errorf("has types nested more than %d deep; flatten them", maxDepth)
	}
	for _, field := range fields {
		_, entries := field.Vector(fieldMetadata, 4)
		if union, ok := field.Child(fieldType); ok && field.Int8(fieldKind) == kindUnion {
			union.Vector(unionTypeIDs, 4)
		}
		if *left -= 4 + entries; *left < 0 {
			return ErrCyclic
		}
		if err := checkFields(field.Children(fieldChildren), depth+1, left); err != nil {
			return err
		}
	}
	return nil
}
