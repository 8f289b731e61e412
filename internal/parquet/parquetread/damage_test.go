package parquetread

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/source"
)

func TestRefusals(t *testing.T) {
	good := write(t, newGenerator(1, 0, 0).record(99, int64s))
	edited := func(edit func(*footer)) string { return string(rewriteFooter(t, good, edit).data) }
	for reason, data := range map[string]string{
		"the file is empty":            "",
		"it is truncated":              string(good[:len(good)-1]),
		"not a Parquet file":           "a,b\n1,2\n",
		"git lfs pull":                 "version https://git-lfs.github.com/spec/v1\n",
		"encrypted":                    "PARE....PARE",
		"footer claims 4294967295":     "PAR1\xff\xff\xff\xffPAR1",
		"cannot be decoded":            "PAR1\x29\xfc\xff\xff\xff\xff\x07\x07\x00\x00\x00PAR1",          // two billion columns
		"footer at byte 4":             "PAR1" + strings.Repeat("\xfc", 1<<24) + "\x00\x00\x00\x01PAR1", // endless nesting
		"claims 99 values for 98 rows": edited(func(meta *footer) { meta.RowGroups[0].Rows-- }),
		"outside the file's data":      edited(func(meta *footer) { meta.RowGroups[0].Columns[0].Meta.Compressed = 1 << 40 }),
		"a summary of other files":     edited(func(meta *footer) { meta.RowGroups[0].Columns[0].Path = "part-0" }),
		"LZO":                          edited(func(meta *footer) { meta.RowGroups[0].Columns[0].Meta.Codec = format.LZO }),
		"encryption is not supported":  edited(func(meta *footer) { meta.Encryption.Value = new(format.AesGcmV1) }),
		"limit of 100 levels": edited(func(meta *footer) {
			meta.Schema = slices.Insert(meta.Schema, 1, slices.Repeat([]schemaElement{{Name: "g", Children: 1}}, 100)...)
		}),
	} {
		f, err := Open(t.Context(), &memFile{data: []byte(data)})
		if err == nil {
			_, err = readAll(t, f, checked(t))
		}
		require.ErrorContains(t, err, reason)
		require.NotContains(t, err.Error(), "\n")
	}
}

func TestAWrongOffsetIndexGivesNoWrongRows(t *testing.T) {
	record := newGenerator(1, 0, 0).record(500, int64s)
	data := write(t, record, layout{index: true}.options(400, plain)...)
	at := open(t, &memFile{data: data}).groups[0].kept.chunks[0].index
	var index format.OffsetIndex
	_, err := unmarshal(slices.Clone(data[at.lo:at.hi]), &index)
	require.NoError(t, err)
	readWith := func(shift int64) (source.Result, error) {
		index.PageLocations[3].FirstRowIndex += shift
		raw, err := thrift.Marshal(new(thrift.CompactProtocol), &index)
		require.NoError(t, err)
		copy(data[at.lo:at.hi], raw)
		return open(t, &memFile{data: data}).Read(t.Context(), []int{0},
			source.Request{Ranges: rowsFrom(160, 170), Mem: memory.DefaultAllocator})
	}
	_, err = readWith(1)
	require.ErrorContains(t, err, "does not agree with the offset index")
	result, err := readWith(300) // out of order, so the headers are used instead
	require.NoError(t, err)
	requireRows(t, record, rowsFrom(160, 170), result.Records)
}

// smallFiles have every kind of column, encoding and page between them.
func smallFiles(t testing.TB) (files [][]byte) {
	e, c := parquet.Encodings, compress.Codecs
	add := func(l layout, option parquet.WriterProperty, nulls float64, types ...arrow.DataType) {
		record := newGenerator(1, nulls, 3).record(60, types...)
		options := l.options(100, option, parquet.WithDictionaryDefault(len(files) < 2), parquet.WithStats(l.index))
		files = append(files, write(t, record, options...))
	}
	for i, l := range []layout{{}, {v2: true, index: true}, {index: true}, {codec: c.Snappy}} {
		add(l, parquet.WithDictionaryPageSizeLimit(200), 0.2, slices.Concat(everyKind[i*4:], everyKind)[:4]...)
	}
	add(layout{}, parquet.WithEncoding(e.DeltaBinaryPacked), 0.2, int32s, arrow.ListOf(int64s))
	add(layout{v2: true}, parquet.WithEncoding(e.DeltaByteArray), 0.2, texts)
	add(layout{}, parquet.WithEncoding(e.ByteStreamSplit), 0.2, float32s, decimal20)
	add(layout{}, parquet.WithDictionaryFor("c0", true), 0, category, arrow.ListOf(message))
	for _, codec := range []compress.Compression{c.Snappy, c.Zstd, c.Lz4Raw} {
		add(layout{codec: codec}, plain, 0, arrow.FixedSizeListOf(9, float32s))
	}
	return files
}

// A frugalAllocator panics rather than make a huge allocation.
type frugalAllocator struct{ memory.Allocator }

func (a frugalAllocator) Allocate(size int) []byte {
	if size > 64<<20 {
		panic("a huge allocation")
	}
	return a.Allocator.Allocate(size)
}

// requireSurvives requires any bytes to give errors or valid arrays, with no panic, leak or huge allocation.
func requireSurvives(t *testing.T, data []byte) {
	requireReadsSurvive(t, data)
	inSmallParts(func() { requireReadsSurvive(t, data) })
}

func requireReadsSurvive(t *testing.T, data []byte) {
	f, err := Open(t.Context(), &memFile{data: data})
	if require.NotErrorIs(t, err, errPanic); err != nil {
		return
	}
	_, err = f.Groups(t.Context(), allColumns(f))
	require.NotErrorIs(t, err, errPanic)
	counted := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer counted.AssertSize(t, 0)
	for column, field := range f.Schema().Fields() {
		_, err = f.Dictionaries(t.Context(), column)
		require.NotErrorIs(t, err, errPanic)
		for group, g := range f.groups {
			_, err = f.Zones(t.Context(), column, source.ZoneRequest{Group: group, Path: []string{field.Name}, Fine: true})
			require.NotErrorIs(t, err, errPanic)
			_, err = f.Lengths(t.Context(), column, group)
			require.NotErrorIs(t, err, errPanic)
			for i, lo := range []int64{0, g.rows / 2, 0} {
				req := source.Request{Group: group, Ranges: rowsFrom(lo, min(g.rows, lo+1000)), Mem: frugalAllocator{counted}}
				var result source.Result
				if i < 2 {
					result, err = f.Read(t.Context(), []int{column}, req)
				} else {
					result, err = readCoded(t, f, []int{column}, req)
				}
				require.NotErrorIs(t, err, errPanic)
				for _, record := range result.Records {
					if err := array.ValidateFull(record.Column(0)); err != nil {
						require.Regexp(t, "(?i)utf-?8|precision", err.Error()) // which pyarrow does not check either
					}
				}
				result.Release()
			}
		}
	}
}

func TestDamagedFiles(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, file := range smallFiles(t) {
		for range 60 {
			data := bytes.Clone(file)
			for range 1 + rng.IntN(3) {
				data[rng.IntN(len(data))] = []byte{0, 1, 0xff, 0x7f, byte(rng.Int()), byte(rng.Int())}[rng.IntN(6)]
			}
			requireSurvives(t, data)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, data := range smallFiles(f) {
		f.Add(data)
	}
	f.Fuzz(requireSurvives)
}
