// Package random makes the random numbers that order an epoch and split a table. Any number of a stream can be computed
// directly, so ranks agree without sharing state.
//
// The numbers are a stored format: every release gives the same order and the same subsets.
package random

import "math/bits"

// A Key names one stream of random numbers.
type Key uint64

// A Purpose keeps apart the random numbers of different jobs.
type Purpose uint64

// The purposes. Their values are part of the stored format.
const (
	ForChunks Purpose = iota + 1
	ForWindow
	ForPadding
	ForTransform
	ForLap
	ForPiece
	ForInterleaving
	ForSample
	ForPass
	ForRow
	ForTurn
)

// NewKey hashes its arguments in turn, so that no two lists of them share a stream.
func NewKey(seed int64, epoch int, purpose Purpose, index ...int64) Key {
	key := Key(0).At(uint64(seed))
	key = Key(key).At(uint64(epoch))
	key = Key(key).At(uint64(purpose))
	for _, i := range index {
		key = Key(key).At(uint64(i))
	}
	return Key(key)
}

// At returns the i'th number of the stream, by SplitMix64.
func (k Key) At(i uint64) uint64 { return Mix(uint64(k) + (i+1)*Gamma) }

// Gamma is the step between the states of SplitMix64.
const Gamma = 0x9e3779b97f4a7c15

// Mix is the finaliser of SplitMix64. No two inputs give the same output.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Below returns the i'th number of the stream, scaled to be less than n.
func (k Key) Below(i, n uint64) uint64 {
	scaled, _ := bits.Mul64(k.At(i), n)
	return scaled
}

// Permute fills order with a uniform permutation of its indices, by Fisher and Yates's method.
func (k Key) Permute(order []uint32) {
	for i := range order {
		j := k.Below(uint64(i), uint64(i)+1)
		order[i] = order[j]
		order[j] = uint32(i)
	}
}
