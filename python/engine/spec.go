//go:build cgo

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/millrace-io/millrace/internal/job"
)

// A pythonSpec is a spec whose sources may be tables in Python's memory.
type pythonSpec struct {
	job.Spec
	lent
	// Parts are the sources of a blend.
	Parts []struct {
		job.Input
		lent
	} `json:"blend"`
}

// lent is a source that is in Python's memory, or nothing.
type lent struct {
	Lent *lentTable `json:"table"`
	// Subsets are the parts of the split that Lent is one of, the largest first.
	Subsets []lentSubset `json:"subsets"`
}

// decodeSpec reads Python's keywords, and refuses unknown ones and those of a wrong type.
func decodeSpec(encoded []byte) (pythonSpec, error) {
	var spec pythonSpec
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&spec)

	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		path := strings.Split(wrongType.Field, ".")
		keyword := path[len(path)-1]
		return spec, fmt.Errorf("%s must be of type %s, but is %s", keyword, wrongType.Type.Kind(), wrongType.Value)
	}
	if err != nil {
		return spec, err
	}
	return spec, refuseZeros(encoded)
}

// refuseZeros refuses the values that a spec would take for "the default", though they were given.
func refuseZeros(encoded []byte) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &given); err != nil {
		return err
	}
	var problems []error
	for _, field := range reflect.VisibleFields(reflect.TypeFor[job.Spec]()) {
		keyword, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		value := string(given[keyword])
		_, mustBePositive := field.Tag.Lookup("positive")
		isZero := mustBePositive && value == "0"
		isEmpty := keyword == "columns" && value == "[]"
		if isZero || isEmpty {
			problems = append(problems, fmt.Errorf("%s is %s; give more, or leave it out for the default", keyword, value))
		}
	}
	return errors.Join(problems...)
}
