package source

import (
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
)

// A Selected is a source that holds only some rows of another. It is also a [Projector], a [Zoner] and a
// [ColumnLister]. Closing it closes the other.
type Selected struct{ Source }

// Keep returns the source of some of src's rows. rows has an entry for each group: the numbers of the rows to keep,
// counted from the group's first, or nil for all. The bitmaps must not be changed afterwards. If there is an error,
// src stays open.
func Keep(src Source, rows []*roaring.Bitmap) (*Selected, error) {
	return nil, errors.ErrUnsupported
}
