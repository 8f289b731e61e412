package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/millrace-io/millrace/source/files"
)

const (
	firstDelay   = 25 * time.Millisecond
	longestDelay = 5 * time.Second
	// firstContactTries bounds the attempts to reach a server before any has answered, so that a mistyped address
	// fails at once.
	firstContactTries = 4
)

// An attempt makes one request. It calls alive whenever the server has sent something. It marks an error that
// another attempt would only repeat with [backoff.Permanent].
type attempt func(ctx context.Context, alive func()) error

// retry repeats try, with growing and jittered delays, until it succeeds or the store's patience runs out.
func (s *Store) retry(ctx context.Context, try attempt) error {
	delays := &backoff.ExponentialBackOff{
		InitialInterval: firstDelay, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: longestDelay,
	}
	tries := 0
	_, err := backoff.Retry(ctx, func() (none struct{}, err error) {
		tries++
		err = s.watch(ctx, try)
		var network *net.OpError
		switch {
		case err == nil:
			s.reached.Store(true)
		case errors.As(err, new(*tls.CertificateVerificationError)), errors.Is(err, http.ErrSchemeMismatch),
			errors.As(err, &network) && network.Op == "dial" && !s.reached.Load() && tries >= firstContactTries:
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(s.options.Patience))
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && tries > 1:
		return fmt.Errorf("%w (after %d tries)", err, tries)
	}
	return err
}

// watch runs try on one of the store's connections, and cancels it if the server falls silent.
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
		return fmt.Errorf("the server sent nothing for %v", s.options.Timeout)
	}
	return err
}

// A refusal is a response with an error status. It holds nothing that the server wrote freely, because servers
// repeat keys and signatures in their messages.
type refusal struct {
	status int
	reason string
}

func (r refusal) Error() string { return r.reason }

func (r refusal) Is(target error) bool {
	return target == fs.ErrNotExist && (r.status == http.StatusNotFound || r.status == http.StatusGone) ||
		target == fs.ErrPermission && (r.status == http.StatusUnauthorized || r.status == http.StatusForbidden)
}

// transient reports whether the server is only busy or unwell.
func (r refusal) transient() bool {
	return r.status == http.StatusRequestTimeout || r.status == http.StatusTooManyRequests ||
		r.status >= http.StatusInternalServerError && r.status != http.StatusNotImplemented
}

// refused returns the error for a status, marked as permanent unless it is transient.
func refused(status int, reason string) error {
	switch err := (refusal{status, reason}); {
	case err.transient():
		return err
	case status == http.StatusRequestedRangeNotSatisfiable: // the object has shrunk
		return backoff.Permanent(files.ErrChanged)
	default:
		return backoff.Permanent(err)
	}
}

func answered(status int) string {
	return fmt.Sprintf("the server answered %d %s", status, http.StatusText(status))
}
