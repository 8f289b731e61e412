package pool

import "syscall"

// preferHugePages makes first touches and random reads of b several times cheaper, where the kernel agrees.
func preferHugePages(b []byte) { _ = syscall.Madvise(b, syscall.MADV_HUGEPAGE) }
