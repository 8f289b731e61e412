package pack_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/export"
	"github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/pack"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/source/sourcetest"
)

const documentCount = 400

// document i is null, empty, or has tokens that no other has.
func document(i int) (tokens []int32) {
	for place := range i * i % 29 {
		tokens = append(tokens, int32(i*100+place))
	}
	return tokens
}

func inMemory(t *testing.T) source.Source {
	var records []arrow.RecordBatch
	for first := 0; first < documentCount; first += 50 {
		var rows []string
		for i := first; i < first+50; i++ {
			rows = append(rows, strings.ReplaceAll(fmt.Sprint(document(i)), " ", ","))
			if i%58 == 0 {
				rows[len(rows)-1] = "null"
			}
		}
		column := testenv.Column{Name: "t", Type: arrow.ListOf(arrow.PrimitiveTypes.Int32), JSON: "[" + strings.Join(rows, ",") + "]"}
		records = append(records, testenv.Record(t, column))
	}
	src, err := memory.New(records...)
	require.NoError(t, err)
	return src
}

func exported(t *testing.T) string {
	src, folder := inMemory(t), filepath.Join(t.TempDir(), "out")
	defer src.Close()
	_, err := export.Write(t.Context(), src, folder, export.Options{})
	require.NoError(t, err)
	return folder
}

// watched is a table that counts the calls that read it or its projections.
type watched struct {
	source.Source
	calls *atomic.Int64
}

func watch(t *testing.T, folder string) *watched {
	src, err := parquet.Open(t.Context(), folder, parquet.Options{})
	require.NoError(t, err)
	return &watched{src, new(atomic.Int64)}
}

func (w *watched) Project(ctx context.Context, columns []string) (source.Source, error) {
	projection, err := source.Project(ctx, w.Source, columns)
	return &watched{projection, w.calls}, err
}

func (w *watched) Read(ctx context.Context, req source.Request) (source.Result, error) {
	w.calls.Add(1)
	return w.Source.Read(ctx, req)
}

func (w *watched) Lengths(ctx context.Context, group int) ([]uint32, error) {
	w.calls.Add(1)
	return w.Source.(source.Measurer).Lengths(ctx, group)
}

func (w *watched) Items(group int) (source.ItemCount, bool) {
	return w.Source.(source.Measurer).Items(group)
}

func packed(t *testing.T, src source.Source, opts pack.Options) *pack.Source {
	opts.Column, opts.Length = "t", 16
	sequences, err := pack.New(t.Context(), src, opts)
	require.NoError(t, err)
	return sequences
}

var modes = map[string]pack.Options{
	"concat":          {},
	"concat with end": {EOS: new(int64(1))},
	"fit":             {Mode: pack.Fit, Overflow: pack.Split},
}

func TestAPackIsASource(t *testing.T) {
	folder := exported(t)
	for name, opts := range modes {
		t.Run(name+" in memory", func(t *testing.T) {
			sourcetest.Run(t, func(t *testing.T) source.Source { return packed(t, inMemory(t), opts) })
		})
		t.Run(name+" in Parquet", func(t *testing.T) {
			sourcetest.Run(t, func(t *testing.T) source.Source { return packed(t, watch(t, folder).Source, opts) })
		})
	}
}

// tokensOf returns the tokens that are no padding, in stored order, and closes src.
func tokensOf(t *testing.T, src source.Source) (tokens []int32) {
	defer src.Close()
	for _, record := range sourcetest.ReadAll(t, src) {
		items := func(column int) []int32 {
			lists := record.Column(column).(*array.FixedSizeList)
			lo, _ := lists.ValueOffsets(0)
			return lists.ListValues().(*array.Int32).Int32Values()[lo:][:16*lists.Len()]
		}
		for i, segment := range items(2) {
			if segment > 0 {
				tokens = append(tokens, items(0)[i])
			}
		}
	}
	return tokens
}

func allTokens() (tokens []int32) {
	for i := range documentCount {
		tokens = append(tokens, document(i)...)
	}
	return tokens
}

func TestConcatOpensFromTheFooters(t *testing.T) {
	documents := watch(t, exported(t))
	sequences := packed(t, documents, pack.Options{})
	assert.Zero(t, documents.calls.Load())
	assert.Equal(t, allTokens(), tokensOf(t, sequences))
	assert.Positive(t, documents.calls.Load())
}

func TestAnIndexTakesThePlaceOfTheScan(t *testing.T) {
	folder, opts := exported(t), modes["fit"]
	opts.Index = filepath.Join(t.TempDir(), "index.json")
	first := watch(t, folder)
	scanned := packed(t, first, opts)
	assert.Positive(t, first.calls.Load())
	want := tokensOf(t, scanned)
	assert.ElementsMatch(t, allTokens(), want)

	saved, err := os.ReadFile(opts.Index)
	require.NoError(t, err)
	for _, text := range []string{string(saved), "\ufeff" + strings.ReplaceAll(string(saved), ",\"", ",\r\n\"")} {
		require.NoError(t, os.WriteFile(opts.Index, []byte(text), 0o600))
		second := watch(t, folder)
		loaded := packed(t, second, opts)
		assert.Zero(t, second.calls.Load())
		assert.Equal(t, scanned.Counts(), loaded.Counts())
		assert.Equal(t, want, tokensOf(t, loaded))
	}
}
