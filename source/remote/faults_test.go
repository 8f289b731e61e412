package remote_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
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

// eightFiles returns a bucket with set/0 to set/7, each of which holds its key.
func eightFiles(t *testing.T) s3test.Folder {
	dir := t.TempDir()
	for i := range 8 {
		write(t, dir, fmt.Sprint("set/", i), fmt.Append(nil, "set/", i))
	}
	return s3test.Folder(dir)
}

// edited serves a bucket, and changes its listings.
func edited(bucket http.Handler, edit func(r *http.Request, page string) string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("list-type") {
			bucket.ServeHTTP(w, r)
			return
		}
		page := httptest.NewRecorder()
		bucket.ServeHTTP(page, r)
		fmt.Fprint(w, edit(r, page.Body.String()))
	}
}

func without(element, page string) string {
	return regexp.MustCompile("<"+element+">.*?</"+element+">").ReplaceAllString(page, "")
}

func TestABrokenListingIsAskedForAgainAndThenAnError(t *testing.T) {
	inSmallPages(t)
	for name, damage := range map[string]func(string) string{
		"no token":      func(page string) string { return without("NextContinuationToken", page) },
		"an empty body": func(string) string { return "" },
		"half a body":   func(page string) string { return page[:len(page)/2] },
	} {
		t.Run(name, func(t *testing.T) {
			var toBreak atomic.Int64
			s3test.Isolate(t, serve(t, edited(eightFiles(t), func(r *http.Request, page string) string {
				if r.FormValue("continuation-token") == "set/2" && toBreak.Add(-1) >= 0 {
					return damage(page)
				}
				return page
			})))
			toBreak.Store(2)
			list, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data/set/")
			require.NoError(t, err)
			assert.Len(t, list, 8)
			toBreak.Store(1000)
			_, err = newStore(t, remote.Options{Patience: 300 * time.Millisecond}).List(t.Context(), "s3://data/set/")
			assert.Error(t, err)
		})
	}
}

func TestAListingWithoutVersionsPinsTheFirstThatIsRead(t *testing.T) {
	bucket := eightFiles(t)
	s3test.Isolate(t, serve(t, edited(bucket, func(_ *http.Request, page string) string { return without("ETag", without("LastModified", page)) })))
	list, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data/set/")
	require.NoError(t, err)
	got, err := read(t.Context(), list[3], 0, 5)
	require.NoError(t, err)
	assert.Equal(t, "set/3", string(got))
	require.NoError(t, os.Chtimes(filepath.Join(string(bucket), "set/3"), time.Time{}, time.Unix(5, 0)))
	_, err = read(t.Context(), list[3], 0, 5)
	assert.ErrorIs(t, err, files.ErrChanged)
}

// signedOnly serves a bucket to the access key "fresh".
func signedOnly(bucket http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Authorization"), "=fresh/") {
			bucket.ServeHTTP(w, r)
		} else {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
		}
	}
}

func withoutStaticKeys(t *testing.T, endpoint string) {
	s3test.Isolate(t, endpoint)
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
}

func TestACredentialProcessIsRunAgain(t *testing.T) {
	dir := t.TempDir()
	withoutStaticKeys(t, serve(t, signedOnly(eightFiles(t))))
	write(t, dir, "config", []byte("[default]\ncredential_process = sh "+dir+"/keys.sh\n"))
	t.Setenv("AWS_CONFIG_FILE", filepath.Join(dir, "config"))
	write(t, dir, "keys.sh", []byte(`mkdir `+dir+`/failed 2>/dev/null && exit 1
		echo '{"Version": 1, "AccessKeyId": "fresh", "SecretAccessKey": "s"}'`))
	checkReads(t, newStore(t, remote.Options{}), "s3://data/set/1", []byte("set/1"))

	write(t, dir, "keys.sh", []byte(`echo '{"SecretAccessKey": "hunter2"'`))
	_, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data/set/")
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.ErrorContains(t, err, "process")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestThrottledCredentialsAreAskedForAgain(t *testing.T) {
	var calls atomic.Int64
	bucket := signedOnly(eightFiles(t))
	withoutStaticKeys(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			bucket(w, r)
		} else if calls.Add(1)%3 != 0 { // at the start, and at each renewal
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>")
		} else {
			fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
				<AccessKeyId>fresh</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>
				</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, time.Now().Add(-time.Hour).UTC().Format(time.RFC3339))
		}
	}))
	dir := t.TempDir()
	write(t, dir, "token", []byte("token"))
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", filepath.Join(dir, "token"))
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/reader")
	t.Setenv("AWS_MAX_ATTEMPTS", "1")
	list, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data/set/")
	require.NoError(t, err)
	assert.Len(t, list, 8)
	assert.GreaterOrEqual(t, calls.Load(), int64(4))
}

func TestOneOddAnswerIsSurvived(t *testing.T) {
	dir, want := t.TempDir(), noise(3, 1<<16)
	write(t, dir, "file", want)
	var notBefore atomic.Int64
	for name, odd := range map[string]http.HandlerFunc{
		"a wish to wait beyond our patience": func(w http.ResponseWriter, _ *http.Request) {
			notBefore.Store(time.Now().Add(time.Second).UnixNano())
			w.Header().Set("Retry-After", "1")
			s3test.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
		},
		"the whole object": func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del("Range")
			s3test.Folder(dir).ServeHTTP(w, r)
		},
		"a temporary redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.String(), http.StatusTemporaryRedirect)
		},
		"a trickle": func(w http.ResponseWriter, r *http.Request) {
			s3test.Folder(dir).ServeHTTP(trickle{w}, r)
		},
	} {
		t.Run(name, func(t *testing.T) {
			var isOdd atomic.Bool
			endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
				assert.Greater(t, time.Now().UnixNano(), notBefore.Load())
				if isOdd.Swap(false) {
					odd(w, r)
				} else {
					s3test.Folder(dir).ServeHTTP(w, r)
				}
			})
			s3test.Isolate(t, endpoint)
			store := newStore(t, remote.Options{Timeout: 300 * time.Millisecond, Patience: 900 * time.Millisecond})
			for _, location := range []string{"s3://data/file", endpoint + "/data/file"} {
				file, err := store.Stat(t.Context(), location)
				require.NoError(t, err)
				isOdd.Store(true)
				got, err := read(t.Context(), file, 10, 60_000)
				require.NoError(t, err)
				assert.Equal(t, want[10:60_010], got)
			}
		})
	}
}

// A trickle sends a byte at a time.
type trickle struct{ http.ResponseWriter }

func (w trickle) Write(p []byte) (int, error) {
	for i := range p {
		_, _ = w.ResponseWriter.Write(p[i : i+1])
		if err := http.NewResponseController(w.ResponseWriter).Flush(); err != nil {
			return i, err
		}
		time.Sleep(50 * time.Millisecond)
	}
	return len(p), nil
}

func TestARequesterPaysOnlyOnRequest(t *testing.T) {
	bucket := eightFiles(t)
	s3test.Isolate(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Amz-Request-Payer") == "requester" {
			bucket.ServeHTTP(w, r)
		} else {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
		}
	}))
	_, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data/set/")
	assert.ErrorContains(t, err, "requester-pays")
	for _, location := range []string{"s3://data/set/1", "s3://data/set/1*"} {
		checkReads(t, newStore(t, remote.Options{RequesterPays: true}), location, []byte("set/1"))
	}
}

func TestAGlobInS3ExpressListsWholeFolders(t *testing.T) {
	const name = "fast--use1-az4--x-s3"
	bucket := eightFiles(t)
	s3test.Isolate(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = "/data" + strings.TrimPrefix(r.URL.Path, "/"+name)
		switch query := r.URL.Query(); {
		case query.Has("session"):
			fmt.Fprintf(w, `<CreateSessionResult><Credentials><AccessKeyId>a</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
				<SessionToken>t</SessionToken><Expiration>%s</Expiration></Credentials></CreateSessionResult>`,
				time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
		case query.Has("prefix") && !strings.HasSuffix(query.Get("prefix"), "/"):
			s3test.Refuse(w, http.StatusBadRequest, "InvalidRequest")
		default:
			bucket.ServeHTTP(w, r)
		}
	}))
	checkReads(t, newStore(t, remote.Options{}), "s3://"+name+"/set/1*", []byte("set/1"))
}
