package millrace_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
)

func TestWhatRemoteReadsFetchCountsAgainstTheBudget(t *testing.T) {
	const budget, stored = 256 << 20, 16 << 20
	synctest.Test(t, func(t *testing.T) {
		src := newTable(slices.Repeat([]int64{100}, 64)...)
		src.layout.Readers = 64
		for i := range src.layout.Groups {
			group := &src.layout.Groups[i]
			group.Bytes, group.Stored, group.Overhead = 1<<20, stored, stored // as when a filter keeps few rows of each page
		}
		var mu sync.Mutex
		var now, most int
		src.before = func(context.Context, source.Request) error {
			mu.Lock()
			now++
			most = max(most, now)
			mu.Unlock()
			time.Sleep(time.Second)
			mu.Lock()
			defer mu.Unlock()
			now--
			return nil
		}
		eachOnce(t, idsOf(epochOf(t, src, millrace.Options{Memory: budget, Workers: 2, Epochs: 1}, 0)), 6400)
		require.Greater(t, most, 2)
		require.LessOrEqual(t, most*stored, budget/2)
	})
}
