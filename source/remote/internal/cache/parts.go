// Package cache keeps blocks of remote objects in a folder that processes share.
//
// An object is one sparse file: a table with a checksum for each block, and then the blocks in their places. A checksum is
// written after its block, and covers the object's key and the block's number. So a block that is missing, half written or
// damaged is simply fetched again. The files are no stored format.
package cache

import "context"

// Parts are buffers that stand for adjacent bytes.
type Parts [][]byte

// Size returns the length of all parts together.
func (p Parts) Size() (size int64) {
	for _, part := range p {
		size += int64(len(part))
	}
	return size
}

// Cut returns the bytes from lo up to hi.
func (p Parts) Cut(lo, hi int64) Parts {
	cut := make(Parts, 0, len(p))
	for _, part := range p {
		size := int64(len(part))
		if from, to := max(lo, 0), min(hi, size); from < to {
			cut = append(cut, part[from:to])
		}
		lo -= size
		hi -= size
	}
	return cut
}

// An Object is one version of a remote file.
type Object struct {
	// Key differs for all objects and versions. Only its hash is stored.
	Key   string
	Size  int64
	Fetch func(ctx context.Context, into Parts, offset int64) error
}
