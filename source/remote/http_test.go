package remote_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/remote"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	return new(s3test.Network).Serve(t, handler)
}

func content(b []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Unix(1, 0), bytes.NewReader(b))
	}
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/whole":
			_, _ = w.Write(noise(1, 100))
		case "/page":
			fmt.Fprint(w, "<!DOCTYPE html><title>A file</title>")
		case "/misplaced":
			w.Header().Set("Content-Range", "bytes 5-5/100")
			w.WriteHeader(http.StatusPartialContent)
		case "/loop":
			http.Redirect(w, r, r.URL.String(), http.StatusFound)
		case "/busy":
			http.Error(w, r.URL.String(), http.StatusServiceUnavailable)
		case "/silent":
			<-r.Context().Done()
		case "/missing":
			http.Error(w, r.URL.String(), http.StatusNotFound)
		default:
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
		}
	})
	untrusted := httptest.NewUnstartedServer(content(nil))
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	closed := httptest.NewServer(nil)
	closed.Close()
	s3test.Isolate(t, endpoint)
	signed := func(url string) string {
		return strings.Replace(url, "://", "://user:hunter2@", 1) + "?signature=hunter2"
	}

	for location, want := range map[string]string{
		signed(endpoint + "/whole"):     "does not serve byte ranges",
		signed(endpoint + "/misplaced"): "does not serve byte ranges",
		signed(endpoint + "/page"):      "this is a web page",
		signed(endpoint + "/loop"):      "still redirected",
		signed(endpoint + "/busy"):      "503 Service Unavailable",
		signed(endpoint + "/silent"):    "sent nothing for 500ms",
		signed(endpoint + "/missing"):   endpoint + "/missing: the server answered 404",
		signed(endpoint + "/private"):   "403 Forbidden; check the token",
		signed(endpoint + "/%zz"):       "not a valid URL",
		signed(untrusted.URL + "/a"):    "certificate",
		signed(closed.URL + "/a"):       "dial tcp",
		signed("gopher://127.0.0.1/a"):  "gopher:// locations are not supported",
		"s3://data/private":             "access was denied (AccessDenied)",
		"s3://key:a/hunter2@data/a":     "s3://data/a: keys do not go in the URL",
		"s3:///a":                       "no bucket is named",
	} {
		store := newStore(t, remote.Options{Token: "hunter2", Timeout: 500 * time.Millisecond, Patience: 100 * time.Millisecond})
		_, err := store.List(t.Context(), location)
		require.ErrorContains(t, err, want)
		for _, secret := range []string{"hunter2", s3test.AccessKey, s3test.SecretKey, "\n"} {
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

func TestWrongEndpointFailsAtOnce(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	for endpoint, want := range map[string]string{closed.URL: "(after 4 tries)", closed.Listener.Addr().String(): "must be a URL"} {
		s3test.Isolate(t, endpoint)
		_, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data/a")
		assert.ErrorContains(t, err, want)
	}
}

func TestRedirects(t *testing.T) {
	want := noise(3, 1<<16)
	var generation, redirects atomic.Int64
	cdn := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization")+r.Header.Get("Referer"))
		if r.URL.RawQuery != fmt.Sprint(generation.Load()) {
			http.Error(w, "expired", http.StatusForbidden)
			return
		}
		content(want)(w, r)
	})
	hub := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer token" {
			http.Error(w, "who?", http.StatusUnauthorized)
			return
		}
		redirects.Add(1)
		http.Redirect(w, r, fmt.Sprint(cdn, "/blob?", generation.Load()), http.StatusFound)
	})
	_, err := newStore(t, remote.Options{}).List(t.Context(), hub+"/a")
	require.ErrorIs(t, err, fs.ErrPermission)

	store := newStore(t, remote.Options{Token: "token\n"})
	checkReads(t, store, hub+"/a", want)
	assert.EqualValues(t, 1, redirects.Load(), "the target is remembered")

	file, err := store.Stat(t.Context(), hub+"/my%20data.parquet?download=true")
	require.NoError(t, err)
	assert.Equal(t, "my data.parquet", file.Name())
	assert.Equal(t, hub+"/my%20data.parquet", file.Location())
	generation.Add(1)
	got, err := read(t.Context(), file, 7, 9)
	require.NoError(t, err, "an expired target is looked up again")
	assert.Equal(t, want[7:16], got)
}

func TestPinsByTimeWithoutETag(t *testing.T) {
	var modified atomic.Int64
	file, err := newStore(t, remote.Options{}).Stat(t.Context(), serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Unix(modified.Add(1), 0), strings.NewReader("abc"))
	}))
	require.NoError(t, err)
	_, err = read(t.Context(), file, 0, 3)
	assert.ErrorIs(t, err, files.ErrChanged)
}

func TestTinyFiles(t *testing.T) {
	for _, want := range []string{"", "x"} {
		file, err := newStore(t, remote.Options{}).Stat(t.Context(), serve(t, content([]byte(want))))
		require.NoError(t, err)
		got, err := read(t.Context(), file, 0, int(file.Size()))
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
		_, err = read(t.Context(), file, 1, 1)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
}

func TestCancelStopsARequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := newStore(t, remote.Options{Timeout: time.Hour}).List(ctx, serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	assert.ErrorIs(t, err, context.Canceled)
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"data/a?.parquet":                    "data/a?.parquet",
		"s3://b/part-?.parquet":              "s3://b/part-?.parquet",
		"s3://b/me@work/a?X-Amz-Signature=s": "s3://b/me@work/a",
		"https://u:p@s@host:8443/a@b?s#f":    "https://host:8443/a@b",
		"https://token@[::1]:80/a":           "https://[::1]:80/a",
		"https://u:p":                        "https://",
	} {
		assert.Equal(t, want, remote.Redact(location))
	}
}
