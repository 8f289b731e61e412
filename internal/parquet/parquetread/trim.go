package parquetread

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/millrace-io/millrace/source/files"
)

// A chunkSet holds the metadata of some of a group's chunks.
type chunkSet struct {
	leaves []int // their numbers, ascending; nil for all
	chunks []chunk
	bounds []byte                   // the chunks' lower and upper bounds
	next   atomic.Pointer[chunkSet] // other chunks, which were asked for later
}

// find returns the metadata of a leaf's chunk and the set that holds it, or nil.
func (g *group) find(leaf *node) (*chunk, *chunkSet) {
	if g.kept.leaves == nil {
		return &g.kept.chunks[leaf.first], g.kept
	}
	for set := g.kept; set != nil; set = set.next.Load() {
		if i, ok := slices.BinarySearch(set.leaves, leaf.first); ok {
			return &set.chunks[i], set
		}
	}
	return nil, nil
}

// chunk returns the metadata of a leaf's chunk, which [File.load] must have been called for.
func (g *group) chunk(leaf *node) *chunk {
	c, _ := g.find(leaf)
	return c
}

// subset returns a copy of some leaves' metadata, from a set of all that is not shared yet.
func (s *chunkSet) subset(leaves []int) *chunkSet {
	some := &chunkSet{leaves: leaves, chunks: make([]chunk, len(leaves))}
	for i, leaf := range leaves {
		copy(some.chunks[i:], s.chunks[leaf:leaf+1])
		c := &some.chunks[i]
		lower, upper := c.bounds.values(s.bounds)
		c.bounds.at = uint32(len(some.bounds))
		some.bounds = append(append(some.bounds, lower...), upper...)
	}
	return some
}

// numbersOf returns the leaves' numbers, ascending and without repeats. It is never nil.
func numbersOf(leaves []*node) []int {
	numbers := make([]int, len(leaves))
	for i, leaf := range leaves {
		numbers[i] = leaf.first
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

// Trim frees the metadata of all other columns, which is read again if they are asked for. It may be called once, before
// the file is shared.
func (f *File) Trim(columns []int) {
	numbers := numbersOf(f.schema.leavesOf(columns))
	if len(numbers) == len(f.schema.leaves) {
		return
	}
	for i := range f.groups {
		f.groups[i].kept = f.groups[i].kept.subset(numbers)
	}
}

// missing returns the leaves whose metadata was trimmed. It asks the last group, which is the last to be loaded.
func (f *File) missing(leaves []*node) (missing []*node) {
	if len(f.groups) == 0 {
		return nil
	}
	for _, leaf := range leaves {
		if f.groups[len(f.groups)-1].chunk(leaf) == nil {
			missing = append(missing, leaf)
		}
	}
	return missing
}

// load makes sure that the leaves' metadata is at hand. If some was trimmed, it reads the footer again.
func (f *File) load(ctx context.Context, leaves ...*node) (err error) {
	if f.missing(leaves) == nil {
		return nil
	}
	defer recoverDamage(&err)
	again := &File{file: f.file, schema: f.schema, writer: f.writer}
	var meta footer
	err = withReader(ctx, f.file, func(r files.Reader) error { return again.readFooter(ctx, r, &meta) })
	if again.digest != 0 && again.digest != f.digest { // which explains a footer that cannot be decoded, too
		return files.ErrChanged
	}
	if err != nil {
		return err
	}
	if err := again.setGroups(&meta); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	numbers := numbersOf(f.missing(leaves)) // another call may have loaded some meanwhile
	if len(numbers) == 0 {
		return nil
	}
	for i, g := range f.groups {
		more := again.groups[i].kept.subset(numbers)
		more.next.Store(g.kept.next.Load())
		g.kept.next.Store(more)
	}
	return nil
}
