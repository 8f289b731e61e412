package pool

import (
	"fmt"

	"github.com/edsrzf/mmap-go"
)

// A backing is where a pool's memory comes from.
type backing interface {
	allocate(size int) []byte
	free(b []byte)
}

type heap struct{}

func (heap) allocate(size int) []byte { return make([]byte, size) }
func (heap) free([]byte)              {}

type mapped struct{}

// smallestMapped keeps the count of mappings far below the system's limit.
const smallestMapped = 128 << 10

func (mapped) allocate(size int) []byte {
	if size < smallestMapped {
		return make([]byte, size)
	}
	b, err := mmap.MapRegion(nil, size, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		panic(fmt.Errorf("no memory for a buffer of %d bytes: %w", size, err))
	}
	preferHugePages(b)
	return b
}

func (mapped) free(b []byte) {
	if len(b) >= smallestMapped {
		region := mmap.MMap(b)
		_ = region.Unmap() // fails only for memory that was not mapped
	}
}
