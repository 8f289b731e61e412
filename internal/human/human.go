// Package human writes figures for people to read.
package human

import (
	"fmt"
	"math"
	"time"
)

// Time rounds to three significant digits.
func Time(d time.Duration) time.Duration {
	return d.Round(time.Duration(math.Pow(10, math.Floor(math.Log10(float64(max(d, 100))))-2)))
}

// Percent has a decimal only below 10%.
func Percent(share float64) string {
	if share < 0.0995 {
		return fmt.Sprintf("%.1f%%", 100*share)
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
