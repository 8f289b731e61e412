package filter_test

import (
	"errors"
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/testenv"
)

func TestPrune(t *testing.T) {
	schema := testenv.EveryType(0, 1).Schema()
	type zone = filter.Zone
	zones := map[string][]zone{ // each is one row long
		"id": {
			{Min: int64(0), Max: int64(9)}, {Min: int64(10), Max: int64(10)}, {Min: int64(10), Max: int64(19), Nulls: filter.UnknownNulls},
			{Nulls: 1}, {Min: int64(20)}, {Min: uint64(3), Max: uint64(4), Type: arrow.PrimitiveTypes.Uint8}, {Min: "a", Max: "b"},
		},
		"float32": {
			{Min: 1.0, Max: 2.0, NoNaN: true}, {Min: 1.0, Max: 2.0}, {Min: math.NaN(), Max: 2.0, NoNaN: true},
			{Min: 0.0, Max: math.Copysign(0, -1), NoNaN: true}, {Min: int64(5), Max: int64(6), Type: int32s, NoNaN: true},
		},
		"string":  {{Min: "ab", Max: "abz"}, {Min: "a", Max: "b"}, {Min: "ac", Max: "b"}, {Min: "", Max: "aa"}},
		"decimal": {{Min: int64(100), Max: big.NewInt(200)}, {Min: int64(100), Max: int64(200), Type: &arrow.Decimal32Type{Precision: 5, Scale: 1}}},
		"timestamp": {
			{Min: int64(0), Max: int64(1000)}, {Min: int64(2), Max: int64(3), Type: arrow.FixedWidthTypes.Timestamp_s},
			{Min: int64(2), Max: int64(3), Type: &arrow.TimestampType{Unit: arrow.Second}},
		},
	}
	// For each zone, the filter is true for no rows (-), perhaps for some (?) or for all (+).
	for text, want := range map[string]string{
		"id < 10":                           "+----+??",
		"id >= 9.5":                         "-+?-+-??",
		"id = 10":                           "-+?---??",
		"id != 10":                          "+-?-++??",
		"id in (5, 25)":                     "?---?-??",
		"id between 3 and 10":               "?+?--+??",
		"id is null":                        "--?+---?",
		"id is not null":                    "++?-+++?",
		"id = 1e30":                         "--------",
		"id < 10 or id is null":             "+-?+-+??",
		"id < 10 and string < 'b'":          "+----???",
		"id < int8":                         "????????",
		"float32 > 3":                       "-?--+???",
		"float32 < 3":                       "+?++-???",
		"float32 >= 0":                      "++?++???",
		"float32 is nan":                    "-?---???",
		"float32 != 0":                      "++?-+???",
		"string like 'ab%'":                 "+?--????",
		"string not like 'ab%'":             "-?++????",
		"string like 'ab%c'":                "??--????",
		"decimal > 5":                       "-+??????",
		"timestamp > '1970-01-01 00:00:01'": "-+??????",
	} {
		asked := map[string]int{}
		may, must, err := bind(t, text, schema).Prune(8, func(path []string) ([]zone, error) {
			asked[path[0]]++
			assert.Equal(t, 1, asked[path[0]])
			for i := range zones[path[0]] {
				zones[path[0]][i].Rows = filter.Range{Lo: int64(i), Hi: int64(i + 1)}
			}
			return zones[path[0]], nil
		})
		require.NoError(t, err)
		got := []byte(strings.Repeat("-", 8))
		for i, ranges := range [][]filter.Range{may, must} {
			for _, r := range ranges {
				copy(got[r.Lo:], strings.Repeat("?+"[i:i+1], int(r.Hi-r.Lo)))
			}
		}
		assert.Equal(t, want, string(got), text)
	}
	_, _, err := bind(t, "id = 1", schema).Prune(8, func([]string) ([]zone, error) { return nil, errors.ErrUnsupported })
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}
