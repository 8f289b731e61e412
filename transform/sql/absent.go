//go:build !duckdb_arrow

package sql

import (
	"errors"

	"github.com/millrace-io/millrace/transform"
)

func newTransform(string, []Function) (transform.Transform, error) {
	return nil, errors.New("this build has no SQL; build with `make build-sql`, or with cgo and `-tags duckdb_arrow`")
}
