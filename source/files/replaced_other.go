//go:build !linux

package files

import (
	"io/fs"
	"os"
)

// replaced reports whether another file has taken a name.
func replaced(was, now fs.FileInfo) bool { return !os.SameFile(was, now) }
