package source_test

import (
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
	inmemory "github.com/millrace-io/millrace/source/memory"
)

func withSplit(t testing.TB, selection source.Selection, fractions, subset string) source.Selection {
	t.Helper()
	split, err := source.ParseSplit(fractions)
	require.NoError(t, err)
	selection.Split.Fractions, selection.Subset = split.Fractions, subset
	return selection
}

// sidesOf gives a letter for each id: the subset that it is in, of a=0.5, b=0.3 and c=0.2, or . for none.
func sidesOf(t testing.TB, src source.Source, selection source.Selection, ids int) string {
	t.Helper()
	sides := []byte(strings.Repeat(".", ids))
	for _, name := range []string{"a", "b", "c"} {
		for _, id := range selectedIDs(t, src, withSplit(t, selection, "b=0.3,c=0.2,a=0.5", name)) {
			require.EqualValues(t, '.', sides[id], "row %d is in two subsets", id)
			sides[id] = name[0]
		}
	}
	return string(sides)
}

func TestParseSplit(t *testing.T) {
	for text, want := range map[string]string{
		" ": "", "val=0.1,train=0.9": "train=0.9,val=0.1", " train = 80% , val=.1, test=1e-1,": "test=0.1,train=0.8,val=0.1",
		"a=0.33,b=0.33,c=0.33": "a=0.33,b=0.33,c=0.33", "all=1,none=0": "all=1,none=0",
	} {
		split, err := source.ParseSplit(text)
		require.NoError(t, err)
		assert.Equal(t, want, split.String())
	}
	for text, want := range map[string]string{
		"train": "not a name and a fraction", "0.9,0.1": "not a name and a fraction", "=1": "cannot name a subset",
		"a=0.5,a=0.5": "given twice", "a=90,b=10": "percentage", "a=nan": "from 0 to 1", "a=-0.5,b=1": "from 0 to 1",
		"a=0.8,b=0.1": "add up to 0.9, not 1; to leave rows out, add unused=0.1", "a=0.9,b=0.2": "add up to 1.1",
	} {
		_, err := source.ParseSplit(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzParseSplit(f *testing.F) {
	f.Add("train=0.9, val=10%")
	f.Fuzz(func(t *testing.T, text string) {
		if split, err := source.ParseSplit(text); err == nil {
			again, err := source.ParseSplit(split.String())
			require.NoError(t, err)
			require.Equal(t, split.String(), again.String())
		}
	})
}

func TestSplitErrors(t *testing.T) {
	halves := map[string]float64{"a": 0.5, "b": 0.5}
	for want, selection := range map[string]source.Selection{
		"needs a split":                       {Subset: "a"},
		"choose a subset: a, b":               {Split: source.Split{Fractions: halves}},
		`no subset "c"; the subsets are a, b`: {Split: source.Split{Fractions: halves}, Subset: "c"},
		"add up to 0.5":                       {Split: source.Split{Fractions: map[string]float64{"a": 0.5}}, Subset: "a"},
		`split key: no column "user"`:         {Split: source.Split{Fractions: halves, Key: "user"}, Subset: "a"},
		`split key: "list" is list`:           {Split: source.Split{Fractions: halves, Key: "list"}, Subset: "a"},
		"is left by split a=1,b=0, subset b":  {Split: source.Split{Fractions: map[string]float64{"a": 1, "b": 0}}, Subset: "b"},
	} {
		_, err := source.Select(t.Context(), everyTypeSource(t), selection)
		assert.ErrorContains(t, err, want)
	}
}

// Membership is a stored format. The sides by key are also what Python's xxhash gives.
func TestSplitGolden(t *testing.T) {
	for want, split := range map[string]source.Split{
		"cabaabbaabacacababcaabcabaaccaabacbabaabacbabacaacbabaababac": {},
		"abbaabcabacabaacabacabbaabacacbaacbabacaabcaabacabacbaacabac": {Seed: 1},
		"baaabbabbacabcacabaabaccbccaaaaacacaabaaaccccabbbcbabbaabaaa": {Key: "id"},
		"bbaaacabaaccbbabacbababbaccbccccabaaaaabbbacbaaccbabbaaaaaac": {Key: "id", Seed: 1},
	} {
		assert.Equal(t, want, sidesOf(t, newLedger(40, 20), source.Selection{Split: split}, 60))
	}
	long := sidesOf(t, newLedger(200_000), source.Selection{}, 200_000)
	assert.Equal(t, "93ccfb83", fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(long))))
}

func TestFractionsAreNearlyExactAndFavourNoRow(t *testing.T) {
	const rows, seeds = 101, 300
	var chosen [rows]int
	for seed := range uint64(seeds) {
		selection := withSplit(t, source.Selection{Split: source.Split{Seed: seed}}, "train=0.9,val=0.1", "val")
		ids := selectedIDs(t, newLedger(rows), selection)
		assert.InDelta(t, 10, len(ids), 3)
		for _, id := range ids {
			chosen[id]++
		}
	}
	for _, times := range chosen {
		assert.InDelta(t, seeds/10, times, 4*math.Sqrt(seeds*0.09))
	}

	// Data that repeats, such as labels that take turns, is shared out like any other.
	ids := selectedIDs(t, newLedger(200_000), withSplit(t, source.Selection{}, "train=0.9,val=0.1", "val"))
	assert.InDelta(t, 20_000, len(ids), 5)
	for _, period := range []int64{2, 3, 4, 10, 16, 64} {
		counts := make([]float64, period)
		for _, id := range ids {
			counts[id%period]++
		}
		mean := 20_000 / float64(period)
		assert.InDeltaSlice(t, slices.Repeat([]float64{mean}, int(period)), counts, 4*math.Sqrt(mean))
	}
}

func TestNoRowChangesSides(t *testing.T) {
	const rows = 3000
	for _, key := range []string{"", "id"} {
		plain := source.Selection{Split: source.Split{Key: key}}
		want := sidesOf(t, newLedger(1000, 2000), plain, rows)
		require.NotContains(t, want, ".")
		only := func(keep func(id int) bool) string {
			sides := []byte(want)
			for id := range sides {
				if !keep(id) {
					sides[id] = '.'
				}
			}
			return string(sides)
		}

		filtered := where(t, "id between 500 and 2500")
		filtered.Split = plain.Split
		assert.Equal(t, only(func(id int) bool { return id >= 500 && id <= 2500 }), sidesOf(t, newLedger(1000, 2000), filtered, rows))

		thinned := mustKeep(t, mustKeep(t, newLedger(1000, 2000), everyNth(2, 1000), nil), everyNth(5, 500), everyNth(10, 2000))
		wrapped := struct{ *source.Selected }{thinned}
		assert.Equal(t, only(func(id int) bool { return id%10 == 0 }), sidesOf(t, wrapped, plain, rows), "rows were deleted")

		regrouped := newLedger(1000, 700, 1300)
		regrouped.layout.Groups[2].File, regrouped.layout.Groups[2].First = 1, 700
		assert.Equal(t, want, sidesOf(t, regrouped, plain, rows))
		assert.Equal(t, only(func(id int) bool { return id >= 1000 }), sidesOf(t, mustKeep(t, regrouped, roaring.New(), nil, nil), plain, rows))

		assert.Equal(t, sidesOf(t, everyTypeSource(t), plain, 300), sidesOf(t, everyTypeSource(t, "bool", "id"), plain, 300))
	}
	assert.Equal(t, selectedIDs(t, newLedger(100), withSplit(t, source.Selection{}, "x=0.3,y=0.7", "x")),
		selectedIDs(t, newLedger(100), withSplit(t, source.Selection{}, "y=70%,x=30%", "x")))
}

func TestAKeysSideDoesNotDependOnItsType(t *testing.T) {
	sides := func(key string, keyType arrow.DataType, form string) string {
		var ids, keys []string
		for id := range 62 {
			ids, keys = append(ids, fmt.Sprint(id)), append(keys, fmt.Sprintf(form, id%30))
		}
		keys[60], keys[61] = "null", "null"
		src, err := inmemory.New(testenv.Record(t,
			testenv.Column{Name: "id", Type: arrow.PrimitiveTypes.Int64, JSON: "[" + strings.Join(ids, ",") + "]"},
			testenv.Column{Name: "k", Type: keyType, JSON: "[" + strings.Join(keys, ",") + "]"}))
		require.NoError(t, err)
		return sidesOf(t, src, source.Selection{Split: source.Split{Key: key}}, 62)
	}
	p, b := arrow.PrimitiveTypes, arrow.BinaryTypes
	numbers := sides("k", p.Int64, "%d")
	assert.Equal(t, numbers[:30], numbers[30:60])
	assert.Equal(t, numbers[60], numbers[61])
	for _, other := range []arrow.DataType{
		p.Int8, p.Uint16, p.Int32, p.Uint64, p.Float32, p.Float64, &arrow.Decimal128Type{Precision: 38},
		&arrow.Decimal64Type{Precision: 9, Scale: 2}, &arrow.DictionaryType{IndexType: p.Int8, ValueType: p.Int16},
	} {
		assert.Equal(t, numbers, sides("k", other, "%d"), other)
	}
	assert.Equal(t, numbers, sides("K.n", arrow.StructOf(arrow.Field{Name: "n", Type: p.Int16, Nullable: true}), `{"n":%d}`))
	assert.Equal(t, sides("k", p.Int64, "-%d"), sides("k", p.Int8, "-%d"))
	assert.Equal(t, sides("k", arrow.FixedWidthTypes.Timestamp_s, "1%d"), sides("k", arrow.FixedWidthTypes.Timestamp_ms, "1%d000"))
	for _, other := range []arrow.DataType{
		b.String, b.LargeString, b.StringView, &arrow.DictionaryType{IndexType: p.Int16, ValueType: b.String}, arrow.RunEndEncodedOf(p.Int32, b.String),
	} {
		assert.Equal(t, "acabcbcccabcabbcabbccbaabbbabaacabcbcccabcabbcabbccbaabbbabaaa", sides("k", other, `"a long user name %d"`), other)
	}
}
