package service

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"time"
)

// Permanent is an error that another attempt would only repeat.
type Permanent struct{ Err error }

func (p Permanent) Error() string { return p.Err.Error() }
func (p Permanent) Unwrap() error { return p.Err }

// Doubtful is an error that is probably permanent, but is worth a few attempts.
type Doubtful struct{ Err error }

func (d Doubtful) Error() string { return d.Err.Error() }
func (d Doubtful) Unwrap() error { return d.Err }

// ErrNoRanges is for a response that is not the range that was asked for. Caches and proxies give one now and then.
var ErrNoRanges error = Doubtful{errors.New("the server does not serve byte ranges; download the file, or use a server that does")}

// ErrBrokenPage is for a page of a listing that does not say whether more follow, or how to get them.
var ErrBrokenPage = errors.New("the server's listing broke off before its end")

// A Refusal is a response with an error status. It holds nothing that the server wrote freely, because servers repeat keys
// and signatures in their messages.
type Refusal struct {
	Status int
	Reason string
	// Wait is how long the server asked to be left alone.
	Wait time.Duration
}

// Refused returns the error for a response. The reason may be changed.
func Refused(response *http.Response) Refusal {
	status, after := response.StatusCode, response.Header.Get("Retry-After")
	r := Refusal{Status: status, Reason: fmt.Sprintf("the server answered %d %s", status, http.StatusText(status))}
	if seconds, err := strconv.ParseInt(after, 10, 32); err == nil {
		r.Wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		r.Wait = time.Until(date)
	}
	return r
}

// ErrNoObject is the refusal for a key that has no object.
var ErrNoObject = Refusal{Status: http.StatusNotFound, Reason: "there is no such object"}

func (r Refusal) Error() string { return r.Reason }

// Is matches [fs.ErrNotExist] and [fs.ErrPermission].
func (r Refusal) Is(target error) bool {
	switch r.Status {
	case http.StatusNotFound, http.StatusGone:
		return target == fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == fs.ErrPermission
	}
	return false
}

// Denied reports whether the request lacked the right credentials.
func (r Refusal) Denied() bool { return r.Is(fs.ErrPermission) }

// Transient reports whether the same request may succeed later.
func (r Refusal) Transient() bool {
	switch r.Status {
	case http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	case http.StatusNotImplemented:
		return false
	}
	return r.Status >= http.StatusInternalServerError
}

// SizeOf returns the size of a whole object, from the Content-Range and the length of a response that must start at offset.
// A server may answer a range that is the whole object as if there were none.
func SizeOf(contentRange string, contentLength, offset int64) (int64, error) {
	if contentRange == "" && offset == 0 && contentLength >= 0 {
		return contentLength, nil
	}
	var first, last, size int64
	_, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &first, &last, &size)
	if err != nil || first != offset || last < first || last >= size {
		return 0, ErrNoRanges
	}
	return size, nil
}

// Range returns the value of a Range header.
func Range(offset, length int64) string { return fmt.Sprintf("bytes=%d-%d", offset, offset+length-1) }
