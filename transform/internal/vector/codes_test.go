package vector

import (
	"bytes"
	"testing"
)

func TestStringsThatDifferInOneByteOrInLengthHaveDifferentSketches(t *testing.T) {
	seen := map[sketch][]byte{}
	for n := range 2 * sketchBytes {
		for changed := range n + 1 {
			text := make([]byte, n)
			if changed < n {
				text[changed] = 1
			}
			if other, ok := seen[sketchOf(text)]; ok {
				t.Fatalf("%v and %v have one sketch", text, other)
			}
			seen[sketchOf(bytes.Clone(text))] = text
		}
	}
}
