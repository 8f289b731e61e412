package iceberg_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/source/iceberg"
)

var positionFields = fields(field(2147483546, "file_path", "string"), field(2147483545, "pos", "long"))

func (l *lake) vector(data *ice.DataFileBuilder, partition map[int]any, rows ...int) *ice.DataFileBuilder {
	bitmap := dv.NewRoaringPositionBitmap()
	for _, row := range rows {
		bitmap.Set(uint64(row))
	}
	blob, err := dv.SerializeDV(bitmap)
	require.NoError(l.t, err)
	return l.entry(ice.EntryContentPosDeletes, ice.PuffinFile, append([]byte("PFA1"), blob...), partition, int64(len(rows))).
		ReferencedDataFile(data.Build().FilePath()).ContentOffset(4).ContentSizeInBytes(int64(len(blob)))
}

// randomHistory commits data and every kind of delete to two partitions, and returns the live ids of each snapshot.
func randomHistory(t *testing.T, seed uint64) (*lake, map[int64][]int) {
	keyField, partField := field(2, "key", "string"), field(3, "part", "int")
	nested := field(4, "s", `{"type": "struct", "fields": [`+field(5, "n", "int")+`]}`)
	schema := fields(idField, keyField, partField, nested)
	l := newLake(t, schema, ice.PartitionField{SourceIDs: []int{3}, FieldID: 1000, Name: "part", Transform: ice.IdentityTransform{}})
	type file struct {
		builder *ice.DataFileBuilder
		part    int
		rows    []object
		dead    []int // by position
		vector  bool
	}
	var all []*file
	random, dead, live, next := rand.New(rand.NewPCG(seed, 0)), map[int]bool{}, map[int64][]int{}, 0
	keyOf := func() object {
		return object{
			"key": []any{nil, "", "a", "b", "ab", "c"}[random.IntN(6)],
			"s":   []any{nil, object{"n": nil}, object{"n": 0}, object{"n": 1}, object{"n": 2}}[random.IntN(5)],
		}
	}
	nOf := func(row object) any { s, _ := row["s"].(object); return s["n"] }
	for range 12 {
		part := random.IntN(2)
		partition := map[int]any{1000: int32(part)}
		var added []*ice.DataFileBuilder
		// An equality delete spares the rows of its own commit, and a position delete does not.
		if random.IntN(2) == 0 {
			key, both := keyOf(), random.IntN(3) > 0
			deletes := l.file(ice.EntryContentEqDeletes, fields(nested, keyField), partition, []object{key}).EqualityFieldIDs([]int{2})
			if both {
				deletes.EqualityFieldIDs([]int{5, 2})
			}
			added = append(added, deletes)
			for _, f := range all {
				for _, row := range f.rows {
					if f.part == part && row["key"] == key["key"] && (!both || nOf(row) == nOf(key)) {
						dead[row["id"].(int)] = true
					}
				}
			}
		}
		f := &file{part: part}
		for range 1 + random.IntN(60) {
			row := keyOf()
			row["id"], row["part"] = next, part
			f.rows, next = append(f.rows, row), next+1
		}
		f.builder = l.file(ice.EntryContentData, schema, partition, f.rows)
		all, added = append(all, f), append(added, f.builder)
		var positions []object
		for _, f := range all {
			if f.part != part || f.vector || random.IntN(3) > 0 {
				continue
			}
			f.vector = random.IntN(3) == 0
			for _, row := range random.Perm(len(f.rows))[:1+random.IntN(len(f.rows))/2] {
				if dead[f.rows[row]["id"].(int)] = true; !slices.Contains(f.dead, row) {
					f.dead = append(f.dead, row)
				}
				if !f.vector {
					positions = append(positions, object{"file_path": f.builder.Build().FilePath(), "pos": row})
				}
			}
			if f.vector { // it replaces the file's earlier position deletes
				added = append(added, l.vector(f.builder, partition, f.dead...))
			}
		}
		if len(positions) > 0 {
			added = append(added, l.file(ice.EntryContentPosDeletes, positionFields, partition, positions))
		}
		snapshot := l.commit(added...)
		live[snapshot] = nil
		for id := range next {
			if !dead[id] {
				live[snapshot] = append(live[snapshot], id)
			}
		}
	}
	return l, live
}

func TestDeletesAgreeWithAModel(t *testing.T) {
	for seed := range uint64(3) {
		l, live := randomHistory(t, seed)
		for _, snapshot := range []int64{4, 8, 12} {
			src := open(t, l.dir, iceberg.Options{Snapshot: snapshot, Columns: []string{"id"}})
			require.Equal(t, live[snapshot], idsOf(t, src), "seed %d, snapshot %d", seed, snapshot)
		}
	}
}

func TestConformsWithDeletes(t *testing.T) {
	l, _ := randomHistory(t, 7)
	conform(t, l.dir, iceberg.Options{Filter: where(t, "key <> 'a'")})
}

func TestEqualityDeletesOutliveTheirColumn(t *testing.T) {
	narrow, wide := fields(idField, field(2, "key", "int")), fields(idField, field(2, "renamed", "long"))
	l := newLake(t, narrow)
	l.commit(l.file(ice.EntryContentData, narrow, nil, `[{"id": 1, "key": -1}, {"id": 2, "key": 2}]`))
	l.alter(wide)
	l.commit(l.file(ice.EntryContentEqDeletes, wide, nil, `[{"renamed": -1}]`).EqualityFieldIDs([]int{2}))
	l.alter(idField)
	assert.Equal(t, []int{2}, idsOf(t, open(t, l.dir, iceberg.Options{})))
}

func TestAFilterRevivesNoRows(t *testing.T) {
	schema := fields(idField, field(2, "state", "string"))
	l := newLake(t, schema)
	l.commit(l.file(ice.EntryContentData, schema, nil, `[{"id": 1, "state": "open"}, {"id": 2, "state": "open"}]`))
	bounds := map[int][]byte{2: []byte("closed")}
	l.commit(l.file(ice.EntryContentEqDeletes, schema, nil, `[{"id": 1, "state": "closed"}]`).
		EqualityFieldIDs([]int{1}).LowerBoundValues(bounds).UpperBoundValues(bounds))
	assert.Equal(t, []int{2}, idsOf(t, open(t, l.dir, iceberg.Options{Filter: where(t, "state = 'open'")})))
}

// BenchmarkOpenWithDeletes opens a million rows, a tenth of which are deleted.
func BenchmarkOpenWithDeletes(b *testing.B) {
	const files, rows = 8, 1 << 17
	for _, kind := range []string{"none", "vectors", "positions", "equality"} {
		b.Run(kind, func(b *testing.B) {
			l := newLake(b, idField)
			var data, deletes []*ice.DataFileBuilder
			for f := range files {
				var all, positions, keys []object
				var dead []int
				for row := range rows {
					all = append(all, object{"id": f*rows + row})
				}
				data = append(data, l.file(ice.EntryContentData, idField, nil, all))
				for row := 0; row < rows; row += 10 {
					dead, keys = append(dead, row), append(keys, all[row])
					positions = append(positions, object{"file_path": data[f].Build().FilePath(), "pos": row})
				}
				deletes = append(deletes, map[string]*ice.DataFileBuilder{
					"vectors":   l.vector(data[f], nil, dead...),
					"positions": l.file(ice.EntryContentPosDeletes, positionFields, nil, positions),
					"equality":  l.file(ice.EntryContentEqDeletes, idField, nil, keys).EqualityFieldIDs([]int{1}),
				}[kind])
			}
			if l.commit(data...); kind != "none" {
				l.commit(deletes...)
			}
			for b.Loop() {
				src, err := iceberg.Open(b.Context(), l.dir, iceberg.Options{})
				require.NoError(b, err)
				require.Equal(b, kind == "none", src.Layout().Rows() == files*rows)
				require.NoError(b, src.Close())
			}
		})
	}
}
