//go:build !amd64

package vector

func log1pSingles(out, in []float32) bool { return log1pPortable(out, in, singles) }
func log1pDoubles(out, in []float64) bool { return log1pPortable(out, in, doubles) }
