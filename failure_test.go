package millrace_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"go.uber.org/goleak"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/stage"
	"github.com/millrace-io/millrace/transform"
)

// drain takes batches up to the end or an error, and returns their number.
func drain(epoch *millrace.Epoch) (steps int, _ error) {
	for batch, err := range epoch.All() {
		if err != nil {
			return steps, err
		}
		batch.Release()
		steps++
	}
	return steps, nil
}

var faults = map[string]func() error{
	"disk on fire": func() error { return errors.New("disk on fire") },
	"EOF":          func() error { return io.EOF },
	"panic at failure_test.go": func() error {
		var empty []error
		return empty[0]
	},
}

func TestAReadThatFailsAtAnyPosition(t *testing.T) {
	for text, fault := range faults {
		for broken := range 6 {
			for _, opts := range []millrace.Options{{NoShuffle: true}, {}, {Memory: 1}} {
				src := newTable(10, 10, 10, 10, 10, 10)
				src.before = func(_ context.Context, req source.Request) error {
					if req.Group == broken {
						return fault()
					}
					return nil
				}
				opts.BatchSize, opts.ChunkSize, opts.WindowSize = 5, 10, 10
				withLoader(t, src, opts, func(loader *millrace.Loader) {
					epoch := loader.Epoch(t.Context(), 0)
					steps, err := drain(epoch)
					wantError(t, err, text, fmt.Sprintf("read: part-%d, rows 0-", broken))
					if next, _ := loader.StepRows(0, int64(steps)); errors.Is(err, io.EOF) || next[0].File != fmt.Sprintf("part-%d", broken) {
						t.Fatalf("%v came after %d steps, before %v", err, steps, next)
					}
					if _, again := epoch.Next(); !errors.Is(again, err) || loader.State().Step() != int64(steps) {
						t.Fatalf("then came %v, at %+v", again, loader.State())
					}
				})
			}
		}
	}
}

func TestATransformThatFailsAtAnyPosition(t *testing.T) {
	for text, fault := range faults {
		for broken := range int64(6) {
			failing := transform.Map("mine", func(ctx context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
				if in.Column(0).(*array.Int64).Value(0) == 10*broken {
					return nil, fault()
				}
				return keep(ctx, call, in)
			})
			opts := millrace.Options{BatchSize: 4, TransformBatchSize: 10, NoShuffle: true, Workers: 3, Transforms: []transform.Transform{noise, failing}}
			withLoader(t, newTable(25, 35), opts, func(loader *millrace.Loader) {
				steps, err := drain(loader.Epoch(t.Context(), 0))
				wantError(t, err, text, fmt.Sprintf("transform: rows %d-%d", 10*broken, 10*broken+9))
				if failure := new(stage.Error); steps != int(10*broken/4) || !errors.As(err, &failure) || failure.Stage != "transform" {
					t.Fatalf("%v came after %d steps", err, steps)
				}
			})
		}
	}
}

func TestStoppingAtAnyPosition(t *testing.T) {
	stops := map[string]func(*millrace.Loader, *millrace.Epoch, context.CancelFunc) error{
		"cancel": func(_ *millrace.Loader, _ *millrace.Epoch, cancel context.CancelFunc) error {
			cancel()
			return context.Canceled
		},
		"close the epoch": func(_ *millrace.Loader, epoch *millrace.Epoch, _ context.CancelFunc) error {
			epoch.Close()
			return millrace.ErrClosed
		},
		"close the loader": func(loader *millrace.Loader, _ *millrace.Epoch, _ context.CancelFunc) error {
			return errors.Join(loader.Close(), millrace.ErrClosed)
		},
		"start another": func(loader *millrace.Loader, _ *millrace.Epoch, _ context.CancelFunc) error {
			loader.Epoch(context.Background(), 0)
			return millrace.ErrClosed
		},
	}
	for name, stop := range stops {
		for at := range 2 * 12 {
			// The bubble fails on a deadlock or on a goroutine that is left.
			synctest.Test(t, func(t *testing.T) {
				opts := millrace.Options{BatchSize: 5, WindowSize: 20, TransformBatchSize: 8, Memory: int64(at % 2), Transforms: []transform.Transform{noise}}
				withLoader(t, newTable(30, 30), opts, func(loader *millrace.Loader) {
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					epoch := loader.Epoch(ctx, 0)
					for range at / 2 {
						batch, err := epoch.Next()
						if err != nil {
							t.Fatal(err)
						}
						batch.Release()
					}
					if at%3 == 0 {
						synctest.Wait() // until every queue is full
					}
					want := stop(loader, epoch, cancel)
					if _, err := epoch.Next(); !errors.Is(want, err) {
						t.Fatalf("%s after %d steps: got %v", name, at/2, err)
					}
				})
			})
		}
	}
}

func TestAWaitCanBeInterrupted(t *testing.T) {
	src, open := newTable(10), make(chan struct{})
	var waiting atomic.Int32
	src.before = func(ctx context.Context, _ source.Request) error {
		waiting.Add(1)
		select {
		case <-open:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	withLoader(t, src, millrace.Options{}, func(loader *millrace.Loader) {
		epoch := loader.Epoch(t.Context(), 0)
		var wg sync.WaitGroup
		wg.Go(func() {
			if _, err := epoch.Next(); !errors.Is(err, millrace.ErrClosed) {
				t.Errorf("got %v", err)
			}
		})
		for waiting.Load() == 0 {
			runtime.Gosched()
		}
		epoch.Close()
		wg.Wait()

		epoch = loader.Epoch(t.Context(), 0)
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := epoch.NextContext(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		close(open)
		if steps, err := drain(epoch); steps != 1 || err != nil {
			t.Fatalf("then %d steps and %v", steps, err)
		}
	})
}

func TestALoaderThatIsDroppedStops(t *testing.T) {
	func() {
		loader, err := millrace.New(newTable(100), millrace.Options{})
		if err != nil {
			t.Fatal(err)
		}
		take(t, loader, 0, -1)
	}()
	runtime.GC()
	goleak.VerifyNone(t)
}

func TestTwoLoadersDoNotInterfere(t *testing.T) {
	src, opts := newTable(300, 300), millrace.Options{BatchSize: 16, WindowSize: 100}
	want := epochOf(t, src, opts, 0)
	withLoader(t, src, opts, func(first *millrace.Loader) {
		epoch := first.Epoch(t.Context(), 0)
		for i := range want {
			batch, err := epoch.Next()
			if err != nil {
				t.Fatal(err)
			}
			withLoader(t, src, opts, func(second *millrace.Loader) { take(t, second, i, 1) })
			sameSteps(t, "step", [][]row{rowsOf(t, batch)}, want[i:i+1])
			batch.Release()
		}
	})
}
