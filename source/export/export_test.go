package export

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	inmemory "github.com/millrace-io/millrace/source/memory"
	"github.com/millrace-io/millrace/source/parquet"
	"github.com/millrace-io/millrace/source/sourcetest"
	"github.com/millrace-io/millrace/transform"
)

const childVariable = "MILLRACE_TEST_EXPORT_CHILD"

func TestMain(m *testing.M) {
	if dir := os.Getenv(childVariable); dir != "" {
		// Stop with one file finished and another begun, and wait to be killed.
		src, _ := inmemory.New(numbered(2500, 16<<10))
		_, _ = write(context.Background(), src, dir, Options{Progress: func(p Progress) {
			if p.Files == 2 {
				fmt.Println("half way")
				_, _ = os.Stdin.Read(make([]byte, 1))
				os.Exit(1)
			}
		}}, memory.DefaultAllocator, 1)
		os.Exit(1)
	}
	goleak.VerifyTestMain(m)
}

// numbered returns rows with an id, a label by which they are sorted, and a payload of so many bytes.
func numbered(rows, payload int) arrow.RecordBatch {
	label := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "label", Type: label}, {Name: "payload", Type: arrow.BinaryTypes.Binary},
	}, nil))
	for i := range rows {
		b.Field(0).(*array.Int64Builder).Append(int64(i))
		_ = b.Field(1).(*array.BinaryDictionaryBuilder).AppendString(fmt.Sprint("class ", 9-10*i/rows))
		b.Field(2).(*array.BinaryBuilder).Append(slices.Repeat([]byte{byte(i)}, payload))
	}
	return b.NewRecordBatch()
}

func sourceOf(t testing.TB, records ...arrow.RecordBatch) source.Source {
	src, err := inmemory.New(records...)
	require.NoError(t, err)
	t.Cleanup(func() { src.Close() })
	return src
}

func open(t testing.TB, location string) source.Source {
	src, err := parquet.Open(t.Context(), location, parquet.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { src.Close() })
	return src
}

// checked returns an allocator that must be empty when the test ends.
func checked(t testing.TB) memory.Allocator {
	mem := memory.NewCheckedAllocator(memory.NewGoAllocator())
	t.Cleanup(func() { mem.AssertSize(t, 0) })
	return mem
}

// exported writes src to a new folder, and returns its path.
func exported(t testing.TB, src source.Source, opts Options) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "out")
	_, err := write(t.Context(), src, dir, opts, checked(t), fileBytes)
	require.NoError(t, err)
	return dir
}

func list(t testing.TB, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func idsIn(t testing.TB, dir string) (ids []int64) {
	for _, record := range sourcetest.ReadAll(t, open(t, dir)) {
		ids = append(ids, record.Column(0).(*array.Int64).Int64Values()...)
	}
	return ids
}

func TestSeveralFilesKeepTheOrder(t *testing.T) {
	rows := numbered(2500, 16<<10)
	dir := filepath.Join(t.TempDir(), "new", "out")
	var last Progress
	done, err := write(t.Context(), sourceOf(t, rows), dir, Options{Workers: 3, Progress: func(p Progress) {
		assert.True(t, p.Read >= last.Read && p.Written >= last.Written && p.Written <= p.Read && p.Total == 2500, "%+v after %+v", p, last)
		assert.NoDirExists(t, dir)
		last = p
	}}, checked(t), 1)
	require.NoError(t, err)

	names := list(t, dir)
	assert.Equal(t, []string{"part-000000.parquet", "part-000001.parquet", "part-000002.parquet"}, names)
	assert.Equal(t, []string{"out"}, list(t, filepath.Dir(dir)))
	want := Progress{Total: 2500, Read: 2500, Written: 2500, Files: 3}
	for _, name := range names {
		info, err := os.Stat(filepath.Join(dir, name))
		require.NoError(t, err)
		want.Bytes += info.Size()
	}
	assert.Equal(t, want, done)
	assert.Equal(t, want, last)
	sourcetest.Equal(t, []arrow.RecordBatch{rows}, sourcetest.ReadAll(t, open(t, dir)))
}

func TestShuffleDependsOnTheSeedAlone(t *testing.T) {
	rows := numbered(20_000, 40)
	src := sourceOf(t, rows)
	inMemory := exported(t, src, Options{Shuffle: true, Seed: 1})
	sourcetest.SameRows(t, []arrow.RecordBatch{rows}, sourcetest.ReadAll(t, open(t, inMemory)))
	want, err := os.ReadFile(filepath.Join(inMemory, "part-000000.parquet"))
	require.NoError(t, err)

	for _, memory := range []int64{1 << 20, 16 << 10} { // one pass over the disk, and two
		dir := filepath.Join(t.TempDir(), "out")
		spilled := false
		_, err := Write(t.Context(), src, dir, Options{Shuffle: true, Seed: 1, Memory: memory, Workers: 3, Progress: func(Progress) {
			spills, _ := filepath.Glob(filepath.Join(dir, "..", ".out.partial", "spill-*"))
			spilled = spilled || len(spills) > 0
		}})
		require.NoError(t, err)
		assert.True(t, spilled)
		require.Equal(t, []string{"part-000000.parquet"}, list(t, dir))
		got, err := os.ReadFile(filepath.Join(dir, "part-000000.parquet"))
		require.NoError(t, err)
		assert.True(t, slices.Equal(want, got), "the file differs with %d bytes of memory", memory)
	}

	ids := idsIn(t, inMemory)
	assert.Equal(t, []int64{2061, 6063, 10382, 2425, 17038, 12004}, ids[:6], "the order is a stored format")
	assert.NotEqual(t, ids, idsIn(t, exported(t, src, Options{Shuffle: true})))

	// Where a row came from must say nothing of where it goes, nor of which row follows it.
	var moved, follows [10][10]float64
	for at, id := range ids {
		moved[id/2000][at/2000]++
		follows[id/2000][ids[(at+1)%len(ids)]/2000]++
	}
	for _, table := range [][10][10]float64{moved, follows} {
		var chiSquare float64
		for _, row := range table {
			for _, n := range row {
				chiSquare += (n - 200) * (n - 200) / 200
			}
		}
		assert.InDelta(t, 81, chiSquare, 45) // 81 degrees of freedom, within 3.5 standard deviations
	}
}

func TestSmallChunksAreAffordable(t *testing.T) {
	dir := exported(t, sourceOf(t, embeddings(4096, 512)), Options{})
	loader, err := millrace.New(open(t, dir), millrace.Options{})
	require.NoError(t, err)
	defer loader.Close()
	assert.LessOrEqual(t, loader.Plan().ChunkSize, int64(64))
}

func TestTransforms(t *testing.T) {
	even := transform.FilterColumn("even", "id", func(id int64) bool { return id%2 == 0 })
	dir := filepath.Join(t.TempDir(), "out")
	done, err := Write(t.Context(), sourceOf(t, numbered(7, 1)), dir, Options{Transforms: []transform.Transform{even}})
	require.NoError(t, err)
	assert.Equal(t, []int64{0, 2, 4, 6}, idsIn(t, dir))
	assert.EqualValues(t, 4, done.Total)
}

func TestNeverOverwrites(t *testing.T) {
	src := sourceOf(t, numbered(3, 1))
	full := exported(t, src, Options{})
	file := filepath.Join(full, "part-000000.parquet")
	for _, path := range []string{full, file} {
		_, err := Write(t.Context(), sourceOf(t, numbered(5, 1)), path, Options{})
		assert.ErrorIs(t, err, fs.ErrExist)
	}
	assert.Len(t, idsIn(t, full), 3)
	assert.Equal(t, []string{"part-000000.parquet"}, list(t, full))

	// Nor what appears while it runs.
	late := filepath.Join(t.TempDir(), "out")
	_, err := Write(t.Context(), src, late, Options{Progress: func(Progress) { _ = os.CopyFS(late, os.DirFS(full)) }})
	assert.ErrorIs(t, err, fs.ErrExist)
	assert.Equal(t, []string{"out"}, list(t, filepath.Dir(late)))

	_, err = Write(t.Context(), src, "s3://bucket/out", Options{})
	assert.ErrorContains(t, err, "give a local folder")
}

func TestEmptyFolderIsUsed(t *testing.T) {
	dir := t.TempDir()
	before, err := os.Stat(dir)
	require.NoError(t, err)
	_, err = Write(t.Context(), sourceOf(t, numbered(3, 1)), dir+string(filepath.Separator), Options{})
	require.NoError(t, err)
	after, err := os.Stat(dir)
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after))
	assert.Len(t, idsIn(t, dir), 3)
}

// failing is a source whose last group cannot be read.
type failing struct{ source.Source }

var errBroken = errors.New("broken")

func (f failing) Read(ctx context.Context, req source.Request) (source.Result, error) {
	if req.Group == len(f.Layout().Groups)-1 {
		return source.Result{}, errBroken
	}
	return f.Source.Read(ctx, req)
}

func TestFailureLeavesThingsAsTheyWere(t *testing.T) {
	rows := numbered(1500, 16<<10)
	src := sourceOf(t, rows.NewSlice(0, 1400), rows.NewSlice(1400, 1500))
	for _, shuffle := range []bool{false, true} {
		parent, opts := t.TempDir(), Options{Shuffle: shuffle, Memory: 16 << 20}
		_, err := write(t.Context(), failing{src}, filepath.Join(parent, "out"), opts, checked(t), fileBytes)
		assert.ErrorIs(t, err, errBroken)
		assert.Empty(t, list(t, parent))

		ctx, cancel := context.WithCancel(t.Context())
		opts.Progress = func(p Progress) {
			if p.Written > 0 {
				cancel()
			}
		}
		_, err = write(ctx, src, parent, opts, checked(t), fileBytes)
		cancel()
		assert.ErrorIs(t, err, context.Canceled)
		assert.Empty(t, list(t, parent))
	}
}

func TestKill(t *testing.T) {
	parent := t.TempDir()
	dir := filepath.Join(parent, "out")
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env = append(os.Environ(), childVariable+"="+dir)
	_, err := child.StdinPipe()
	require.NoError(t, err)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	src := sourceOf(t, numbered(3, 1))
	_, err = Write(t.Context(), src, dir, Options{})
	assert.ErrorContains(t, err, "another export is writing")

	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	assert.NoDirExists(t, dir)
	assert.Equal(t, []string{"part-000000.parquet.partial", "part-000001.parquet.partial"}, list(t, filepath.Join(parent, ".out.partial")))

	_, err = Write(t.Context(), src, dir, Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"out"}, list(t, parent))
	assert.Equal(t, []int64{0, 1, 2}, idsIn(t, dir))
}
