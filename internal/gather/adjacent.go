package gather

import "github.com/apache/arrow-go/v18/arrow"

// Adjacent reports whether next is the slice that follows last in one array, so that [Concat] would not copy them.
func Adjacent(last, next arrow.ArrayData) bool { return adjacent([]arrow.ArrayData{last, next}) }
