package files

import (
	"io/fs"
	"os"
	"syscall"
)

// replaced reports whether another file has taken a name. A new inode number is not enough, since FUSE mounts of
// object storage make them up, nor is a new change time, which chmod gives too.
func replaced(was, now fs.FileInfo) bool {
	return !os.SameFile(was, now) && was.Sys().(*syscall.Stat_t).Ctim != now.Sys().(*syscall.Stat_t).Ctim
}
