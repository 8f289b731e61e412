package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/remote/internal/service"
)

const (
	firstDelay = 25 * time.Millisecond
	maxDelay   = 5 * time.Second
	// firstContactTries bounds the attempts to reach a server before any has answered, so that a mistyped address
	// fails at once.
	firstContactTries = 4
	doubtfulTries     = 6
	// maxWait is how long a server may put off one request, in all, beyond the store's patience.
	maxWait = 15 * time.Minute
)

// An attempt makes one request. It calls alive whenever the server has made progress.
type attempt func(ctx context.Context, alive func()) error

// retry repeats try, with growing and jittered delays, until it succeeds or the store's patience runs out.
func (s *Store) retry(ctx context.Context, try attempt) error {
	delays := &backoff.ExponentialBackOff{
		InitialInterval: firstDelay, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: maxDelay,
	}
	start := time.Now()
	var putOff time.Duration
	for tries := 1; ; tries++ {
		err := s.watch(ctx, try)
		if err == nil {
			s.reached.Store(true)
			return nil
		}
		refusal, _ := errors.AsType[service.Refusal](err)
		putOff += max(refusal.Wait, 0)
		delay := max(refusal.Wait, 0) + delays.NextBackOff()
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case refusal.Status == http.StatusRequestedRangeNotSatisfiable: // the object has shrunk
			return files.ErrChanged
		case putOff > maxWait:
			return fmt.Errorf("%w, and asks to wait %v; try again later", err, refusal.Wait.Round(time.Second))
		case s.isFinal(err, tries) || time.Since(start)+delay > s.options.Patience+putOff:
			return afterTries(err, tries)
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func afterTries(err error, tries int) error {
	if tries > 1 {
		return fmt.Errorf("%w (after %d tries)", err, tries)
	}
	return err
}

// isFinal reports whether the error of a request's latest try says that no other will succeed.
func (s *Store) isFinal(err error, tries int) bool {
	if _, doubtful := errors.AsType[service.Doubtful](err); doubtful {
		return tries >= doubtfulTries
	}
	_, permanent := errors.AsType[service.Permanent](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if permanent || untrusted || isFinalRefusal(err) || errors.Is(err, http.ErrSchemeMismatch) {
		return true
	}
	network, ok := errors.AsType[*net.OpError](err)
	unreachable := ok && network.Op == "dial"
	return unreachable && !s.reached.Load() && tries >= firstContactTries
}

// isFinalRefusal reports whether the server answered with an error that it would repeat.
func isFinalRefusal(err error) bool {
	r, ok := errors.AsType[service.Refusal](err)
	return ok && !r.Transient()
}

// watch runs try on one of the store's connections, and cancels it if the server makes no progress.
func (s *Store) watch(ctx context.Context, try attempt) error {
	if err := s.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.slots.Release(1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(s.options.Timeout, cancel)
	err := try(ctx, func() { silence.Reset(s.options.Timeout) })
	if !silence.Stop() && errors.Is(err, context.Canceled) {
		return fmt.Errorf("the server sent nothing for %v, or only a trickle", s.options.Timeout)
	}
	return err
}
