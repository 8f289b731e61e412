package transform

import (
	"math/rand/v2"

	"github.com/millrace-io/millrace/internal/random"
	"github.com/millrace-io/millrace/stage"
)

// RowSeed returns a seed for one row of the batch. Under a global batch size it depends on the row's place in the global
// order, and so is the same on any world size. Each transform of a chain gets other seeds.
func (c Call) RowSeed(row int) uint64 {
	seed := uint64(row)
	if c.rowSeed != nil {
		seed = c.rowSeed(row)
	}
	return random.Key(seed).At(c.step)
}

// RowRand returns the random numbers of one row of the batch, from its [Call.RowSeed]. Each call starts them again.
func (c Call) RowRand(row int) *rand.Rand {
	seed := c.RowSeed(row)
	return rand.New(rand.NewPCG(seed, random.Mix(seed)))
}

// seed keys the random numbers of a batch. key is as in [ApplyOptions].
func (c *Call) seed(batch Batch, key func(epoch int, row int64) (uint64, uint64)) {
	first := batch.Start.Position()
	if rows, ok := batch.Seeder.(stage.RowSeeder); ok && key == nil {
		c.ByRow = true
		c.Rand = rand.New(refused{})
		c.rowSeed = func(row int) uint64 { return rows.RowSeed(first + int64(row)) }
		return
	}
	a, b := uint64(batch.Epoch), uint64(first)
	switch {
	case key != nil:
		a, b = key(batch.Epoch, first)
	case batch.Seeder != nil:
		a, b = batch.Seeder.SeedAt(first)
	}
	c.Rand = rand.New(rand.NewPCG(a, b))
	ofBatch := random.Key(random.Key(a).At(b))
	c.rowSeed = func(row int) uint64 { return ofBatch.At(uint64(row)) }
}

// refused is a source of random numbers that has none. Its panic becomes the transform's error.
type refused struct{}

func (refused) Uint64() uint64 {
	panic("the numbers of Call.Rand would depend on the world size under a global batch size; use Call.RowRand")
}
