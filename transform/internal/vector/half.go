package vector

import "math"

// Arrow's own float16 package truncates and has no subnormal numbers, so it disagrees with NumPy and PyTorch.

const (
	halfInfinity = 0x7c00
	halfNaN      = 0x7e00
	halfOverflow = 65520 // the least number that rounds to infinity
)

func fromHalves(out []float32, in []uint16) {
	for i, h := range in {
		rest := uint32(h&0x7fff) << 13
		magnitude := math.Float32bits(math.Float32frombits(rest) * 0x1p112)
		if h&halfInfinity == halfInfinity {
			magnitude = rest | 0x7f800000
		}
		out[i] = math.Float32frombits(magnitude | uint32(h&0x8000)<<16)
	}
}

// toHalves rounds to the nearest, and ties to even. It reports whether every value was finite and stayed so.
func toHalves[F Float](out []uint16, in []F) (finite bool) {
	const (
		smallest = (1023 - 14) << 52 // the bits of the least normal half, as a float64
		largest  = 0x40effe << 40    // the bits of halfOverflow
		dropped  = 52 - 10
	)
	out, finite = out[:len(in)], true
	for i, v := range in {
		b := math.Float64bits(float64(v))
		h := b &^ (1 << 63)
		switch {
		case h-smallest < largest-smallest:
			h = (h - (1023-15)<<52 + 1<<(dropped-1) - 1 + h>>dropped&1) >> dropped
		case h < smallest:
			h = math.Float64bits(math.Float64frombits(h) + 0x1p28) // leaves the multiples of 2^-24 in the low bits
		case math.IsNaN(float64(v)):
			h = halfNaN
		default:
			h, finite = halfInfinity, false
		}
		out[i] = uint16(h) | uint16(b>>48)&0x8000
	}
	return finite
}
