package stage

// A Record is rows with a reference count, such as an Arrow record.
type Record interface {
	NumRows() int64
	Retain()
	Release()
}

// A Cursor is a place in one rank's epoch, from which its output can be made again.
type Cursor struct {
	// Row is a position in the rank's rows before any transform.
	Row int64 `json:"row"`
	// Skip is how many rows to pass over in the output of the batch that starts there.
	Skip int64 `json:"skip"`
	// Output is a digest of that whole output, if a transform has changed its row count. Skip is true only of an
	// output with the same digest.
	Output uint64 `json:"output,omitempty"`
}

// Position returns the place in the rank's rows, provided that no transform has changed the row count.
func (c Cursor) Position() int64 { return c.Row + c.Skip }

// After returns the place n output rows further on.
func (c Cursor) After(n int64) Cursor {
	c.Skip += n
	return c
}

// A Seeder keys the random numbers of one rank's epoch.
type Seeder interface {
	// SeedAt returns the seed of the batch that starts at a position.
	SeedAt(row int64) (uint64, uint64)
}

// A RowSeeder is the [Seeder] of an order in which a row has the same place on any world size, though its batch differs.
type RowSeeder interface {
	Seeder
	// RowSeed returns the seed of the row at a position.
	RowSeed(row int64) uint64
}

// A Batch is a record and its place in the stream. A stage that changes the record keeps the rest.
type Batch[R Record] struct {
	Record R
	Epoch  int
	// Seeder comes from the plan. It is nil in a batch that no plan made.
	Seeder Seeder
	// Start is the place of its first row, and End the place after its last.
	Start, End Cursor
	// Last marks the end of an epoch. Such a batch must be passed on, even with no rows.
	Last bool
	// Bytes estimates the record's size, for statistics.
	Bytes int64
}

// Retain adds a reference to the record.
func (b Batch[R]) Retain() { b.Record.Retain() }

// Release gives up a reference to the record.
func (b Batch[R]) Release() { b.Record.Release() }

// Size implements [Sized].
func (b Batch[R]) Size() (rows, bytes int64) { return b.Record.NumRows(), b.Bytes }
