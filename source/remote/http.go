package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync/atomic"

	"github.com/millrace-io/millrace/source/remote/internal/service"
)

const maxRedirects = 10

// A link is a file behind an HTTP URL.
type link struct {
	store  *Store
	origin *url.URL
	// target is where origin last redirected to. Going straight there halves the requests, and spares the rate
	// limits of hubs that hand out signed links.
	target atomic.Pointer[url.URL]
}

func (s *Store) statHTTP(ctx context.Context, location string) (*object, error) {
	origin, err := url.Parse(location)
	if err != nil || origin.Host == "" {
		return nil, errors.New("not a valid URL; write special characters as %XX")
	}
	l := &link{store: s, origin: origin}
	o := &object{store: s, name: path.Base(origin.Path), location: Redact(location), address: location, get: l.get}
	// A signed URL is valid only for GET, so we ask for the first byte instead of sending HEAD.
	err = s.retry(ctx, func(ctx context.Context, _ func()) error {
		body, version, err := l.get(ctx, 0, 1)
		if refusal, _ := errors.AsType[service.Refusal](err); refusal.Status == http.StatusRequestedRangeNotSatisfiable { // only an empty file lacks a first byte
			return nil
		}
		if err != nil {
			return err
		}
		o.version = version
		_, _ = io.CopyN(io.Discard, body, 2) // a drained connection is kept
		return body.Close()
	})
	return o, err
}

func (l *link) get(ctx context.Context, offset, length int64) (io.ReadCloser, service.Version, error) {
	response, err := l.follow(ctx, service.Range(offset, length))
	if err != nil {
		return nil, service.Version{}, err
	}
	size, err := check(response, offset, length)
	if err != nil {
		response.Body.Close()
		return nil, service.Version{}, err
	}
	etag := response.Header.Get("ETag")
	version := service.Tagged(size, cmp.Or(etag, response.Header.Get("Last-Modified")))
	version.Coarse = etag == ""
	return response.Body, version, nil
}

// check returns the size of the whole file, if a response's body is the bytes that were asked for.
func check(response *http.Response, offset, length int64) (int64, error) {
	switch refusal := service.Refused(response); {
	case refusal.Status == http.StatusPartialContent:
		return service.SizeOf(response.Header.Get("Content-Range"), -1, offset)
	case refusal.Denied():
		refusal.Reason += "; check the token, or whether the link has expired"
		return 0, refusal
	case refusal.Status != http.StatusOK:
		return 0, refusal
	case offset == 0 && 0 <= response.ContentLength && response.ContentLength <= length:
		return response.ContentLength, nil
	case strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		return 0, service.Doubtful{Err: errors.New("this is a web page; give the address of the file itself")}
	}
	return 0, service.ErrNoRanges
}

// follow requests a byte range from the last known target, and from the origin if there is none or it has expired.
func (l *link) follow(ctx context.Context, byteRange string) (*http.Response, error) {
	if target := l.target.Load(); target != nil {
		response, err := l.send(ctx, target, byteRange)
		if err == nil {
			if response.StatusCode == http.StatusPartialContent {
				return response, nil
			}
			response.Body.Close()
		}
		l.target.CompareAndSwap(target, nil)
	}
	at := l.origin
	for range maxRedirects {
		response, err := l.send(ctx, at, byteRange)
		if err != nil {
			return nil, err
		}
		next, err := response.Location()
		redirected := err == nil && response.StatusCode/100 == 3
		if !redirected {
			if at != l.origin && response.StatusCode == http.StatusPartialContent {
				l.target.Store(at)
			}
			return response, nil
		}
		response.Body.Close()
		at = next
	}
	return nil, service.Permanent{Err: fmt.Errorf("still redirected after %d requests", maxRedirects)}
}

func isHTTP(scheme string) bool { return scheme == "http" || scheme == "https" }

// send makes one request. It uses the bare transport, whose errors do not quote the URL as a client's do.
func (l *link) send(ctx context.Context, to *url.URL, byteRange string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, to.String(), nil)
	if err != nil || !isHTTP(to.Scheme) {
		return nil, service.Permanent{Err: errors.New("redirected to something that is not an HTTP URL")}
	}
	request.Header.Set("Range", byteRange)
	request.Header.Set("Accept-Encoding", "identity")
	request.Header.Set("User-Agent", "millrace")
	if to.Scheme == l.origin.Scheme && to.Host == l.origin.Host {
		if user := l.origin.User; user != nil {
			password, _ := user.Password()
			request.SetBasicAuth(user.Username(), password)
		} else if token := l.store.options.Token; token != "" {
			request.Header.Set("Authorization", "Bearer "+token)
		}
	}
	return l.store.web.RoundTrip(request)
}
