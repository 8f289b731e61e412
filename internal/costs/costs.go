// Package costs holds the sizes that the read and mix stages work to, so that planning can predict their memory.
package costs

const (
	// ReadBytes is the size that one read aims for: large enough to make its fixed costs small, and small enough that
	// the workers can share a window.
	ReadBytes = 16 << 20

	// MaxReadInOrder is the largest read of rows that are not shuffled, unless their pages are larger.
	MaxReadInOrder = 4 * ReadBytes

	// IndexBytes is the memory that each row of a shuffled window takes besides its data.
	IndexBytes = 12

	// NarrowBytes is the most that a row of a narrow column takes. The mix stage permutes such a column whole.
	NarrowBytes = 32

	// MaxWindowRows is the most rows that a window or a chunk may be asked to hold. A window numbers its rows in 32 bits.
	MaxWindowRows = 1 << 30

	// MaxSources is the most sources that a blend may have had, over all its resumes. Its plan numbers them in 16 bits.
	MaxSources = 1 << 16
)

const (
	// Rounding is about how much more a buffer takes than its values, since pools round sizes up.
	Rounding = 9.0 / 8

	// MinWindowMemory is the least that windows are held to, so that a tiny budget does not take for ever.
	MinWindowMemory = 8 << 20

	// minPassShare is the part of a window that one pass may keep under a budget below MinWindowMemory.
	minPassShare = 16
)

// Passes returns how many times a window must be read to stay within a memory budget. Both sizes are in bytes.
func Passes(window, memory int64) int64 {
	if window <= memory {
		return 1
	}
	// A quarter of the budget is left for the rows that a pass decodes and does not keep.
	keptBytes := max(memory/4*3, min(window/minPassShare, MinWindowMemory/4*3), 1)
	return window/keptBytes + 1
}
