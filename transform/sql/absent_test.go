//go:build !duckdb_arrow

package sql_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/transform/sql"
)

func TestABuildWithoutDuckDBSaysHowToGetIt(t *testing.T) {
	_, err := sql.New("SELECT * FROM batch")
	require.ErrorContains(t, err, "make build-sql")
}
