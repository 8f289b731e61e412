package remote_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/source/files"
	"github.com/millrace-io/millrace/source/remote"
	"github.com/millrace-io/millrace/source/remote/internal/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var breakages = []s3test.Fault{s3test.Unavailable, s3test.Reset, s3test.Short}

func newStore(tb testing.TB, options remote.Options) *remote.Store {
	store := remote.New(options)
	tb.Cleanup(func() { require.NoError(tb, store.Close()) })
	return store
}

func noise(seed byte, size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b)
	return b
}

func write(t *testing.T, dir, name string, contents []byte) {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, contents, 0o644))
}

func read(ctx context.Context, file files.File, offset, length int) ([]byte, error) {
	reader, err := file.Open(ctx)
	if err != nil {
		return nil, err
	}
	b := make([]byte, length)
	return b, errors.Join(reader.ReadAt(ctx, b, int64(offset)), reader.Close())
}

// checkReads reads a file whole, and then in 300 random ranges from 16 goroutines.
func checkReads(t *testing.T, store *remote.Store, location string, want []byte) {
	list, err := store.List(t.Context(), location)
	require.NoError(t, err)
	require.Len(t, list, 1)
	require.EqualValues(t, len(want), list[0].Size())
	require.True(t, list[0].Remote())
	var group errgroup.Group
	group.SetLimit(16)
	random := rand.New(rand.NewPCG(1, 2))
	offset, length := 0, len(want)
	for range 301 {
		lo, hi := offset, offset+length
		group.Go(func() error {
			got, err := read(t.Context(), list[0], lo, hi-lo)
			if err == nil && !bytes.Equal(got, want[lo:hi]) {
				return fmt.Errorf("bytes %d to %d differ", lo, hi)
			}
			return err
		})
		offset = random.IntN(len(want))
		length = random.IntN(min(len(want)-offset, 1<<random.IntN(17)) + 1)
	}
	require.NoError(t, group.Wait())
}

// A server is any kind of storage under test.
type server struct {
	root string // the location of the folder that it was started with
	// upload shows it what is now in that folder, and reach lets new stores find it through a network.
	upload func()
	reach  func(*testing.T, *s3test.Network)
	// missing is in a bucket that is not there, for which the error has noBucket.
	missing, noBucket string
	link              func(key string) string // an HTTP URL for an object, if it has such
}

func s3Server(handler http.Handler, upload func(), link func(endpoint, key string) string) server {
	return server{
		root: "s3://data/", missing: "s3a://other/set", noBucket: `no bucket "other"`, upload: upload,
		reach: func(t *testing.T, network *s3test.Network) { s3test.Isolate(t, network.Serve(t, handler)) },
		link:  func(key string) string { return link(os.Getenv("AWS_ENDPOINT_URL"), key) },
	}
}

func inSmallPages(t *testing.T) {
	usual := service.PageSize
	service.PageSize = 3
	t.Cleanup(func() { service.PageSize = usual })
}

func TestMockS3(t *testing.T) {
	dir := t.TempDir()
	testServer(t, dir, s3Server(s3test.Folder(dir), func() {}, func(endpoint, key string) string { return endpoint + "/data/" + key }))
}

func TestSeaweedFS(t *testing.T) {
	weed, dir := s3test.StartWeed(t), t.TempDir()
	link := func(endpoint, key string) string { return weed.Presign(t, endpoint, key) }
	testServer(t, dir, s3Server(weed, func() { weed.Upload(t, dir, "") }, link))

	s3test.Isolate(t, weed.URL)
	for want, provider := range map[string]aws.CredentialsProvider{
		"denied (SignatureDoesNotMatch)": credentials.NewStaticCredentialsProvider(s3test.AccessKey, "wrong", ""),
		"denied (InvalidAccessKeyId)":    credentials.NewStaticCredentialsProvider("unknown", "wrong", ""),
		"no valid AWS credentials":       credentials.StaticCredentialsProvider{},
	} {
		_, err := newStore(t, remote.Options{Credentials: provider}).List(t.Context(), "s3://data/set")
		assert.ErrorIs(t, err, fs.ErrPermission)
		assert.ErrorContains(t, err, want)
	}
}

// testServer is the suite that every kind of storage passes.
func testServer(t *testing.T, dir string, s server) {
	big := noise(1, 9<<20) // more than one request's worth
	write(t, dir, "big.bin", big)
	for _, name := range []string{
		"set/b.parquet", "set/a.parquet", "set/Z.parquet", "set/_SUCCESS", "set/.a.parquet.crc", "set/_temporary/0/x.parquet",
		"set/year=2024/é 1+1.parquet", "set/city=a%2Fb/p#1.parquet", "set-2/a.parquet", "odd[1]/a.parquet", "changing",
	} {
		write(t, dir, name, []byte(name))
	}
	write(t, dir, "set/000001_0", nil)
	writeParquet(t, dir, "train/0.parquet", 0)
	writeParquet(t, dir, "train/1.parquet", 1)
	s.upload()

	t.Run("delivers the local epoch when requests fail", func(t *testing.T) {
		network := s3test.Network{Latency: time.Millisecond, Rate: 0.05, Faults: breakages}
		s.reach(t, &network)
		want := epochBytes(t, filepath.Join(dir, "train"))
		require.Len(t, want, 2*4000*50)
		assert.True(t, bytes.Equal(want, epochBytes(t, s.root+"train")))
		assert.Positive(t, network.Failed.Load())
	})

	t.Run("resumes a local copy's checkpoint", func(t *testing.T) {
		s.reach(t, new(s3test.Network))
		state := openLoader(t, filepath.Join(dir, "train"), millrace.Options{SkipSteps: 5}).State()
		resumed := openLoader(t, s.root+"train", millrace.Options{Resume: &state})
		assert.Equal(t, state, resumed.State())
	})

	t.Run("lists what the local store lists", func(t *testing.T) {
		inSmallPages(t)
		network := s3test.Network{Rate: 0.2, Faults: breakages}
		s.reach(t, &network)
		store := newStore(t, remote.Options{})
		for _, location := range []string{
			"", "set", "set/", "set/a.parquet", "set/*.parquet", "set/?.parquet", "set/**/*.parquet", "set*/a.parquet",
			"set/year=*", "set/{a,b}.parquet", "odd[1]", "odd[1]/a.parquet", "set/city=a%2Fb/p#1.parquet", "set/_SUCCESS",
		} {
			want, err := files.Local.List(t.Context(), dir+"/"+location)
			require.NoError(t, err)
			got, err := store.List(t.Context(), s.root+location)
			require.NoError(t, err)
			require.Len(t, got, len(want), location)
			for i, file := range got {
				assert.Equal(t, want[i].Name(), file.Name(), location)
				if key := strings.TrimPrefix(file.Location(), s.root); file.Size() < 100 {
					contents, err := read(t.Context(), file, 0, int(file.Size()))
					require.NoError(t, err)
					assert.Equal(t, key, string(contents))
				}
			}
		}
	})

	ways := map[string]func(key string) string{"its own URL": func(key string) string { return s.root + key }}
	if s.link != nil {
		ways["http"] = s.link
	}
	for name, locate := range ways {
		t.Run(name+" gives the same bytes when requests fail", func(t *testing.T) {
			network := s3test.Network{Latency: time.Millisecond, Rate: 0.05, Faults: breakages}
			s.reach(t, &network)
			checkReads(t, newStore(t, remote.Options{}), locate("big.bin"), big)
			assert.Greater(t, network.Failed.Load(), int64(5))
			assert.Less(t, network.Connections.Load(), network.Requests.Load()/3, "connections are reused")
		})

		t.Run(name+" refuses another version", func(t *testing.T) {
			s.reach(t, new(s3test.Network))
			store := newStore(t, remote.Options{})
			for _, size := range []int{8, 20, 2} { // as long as before, longer, and shorter than the offset
				file, err := store.Stat(t.Context(), locate("changing"))
				require.NoError(t, err)
				write(t, dir, "changing", noise(name[0], size))
				require.NoError(t, os.Chtimes(filepath.Join(dir, "changing"), time.Time{}, time.Unix(int64(size), 0)))
				s.upload()
				_, err = read(t.Context(), file, 4, 2)
				assert.ErrorIs(t, err, files.ErrChanged, size)
			}
			write(t, dir, "changing", []byte("changing"))
			s.upload()
		})
	}

	t.Run("names what is missing", func(t *testing.T) {
		s.reach(t, new(s3test.Network))
		store := newStore(t, remote.Options{})
		for location, want := range map[string]string{
			cmp.Or(s.missing, s.root+"other"): s.noBucket, s.root + "se": "no data files", s.root + "set/*.csv": "no data files",
		} {
			_, err := store.List(t.Context(), location)
			assert.ErrorIs(t, err, fs.ErrNotExist)
			assert.ErrorContains(t, err, location+": ")
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestListsManyPages(t *testing.T) {
	dir := t.TempDir()
	for i := range 2100 {
		write(t, dir, fmt.Sprintf("part-%04d", i), []byte{1})
	}
	network := s3test.Network{Rate: 0.5, Faults: breakages}
	s3test.Isolate(t, network.Serve(t, s3test.Folder(dir)))
	list, err := newStore(t, remote.Options{}).List(t.Context(), "s3://data")
	require.NoError(t, err)
	require.Len(t, list, 2100)
	assert.Equal(t, "part-2099", list[2099].Name())
	assert.Positive(t, network.Failed.Load())
}

func TestResumesBodies(t *testing.T) {
	dir, want := t.TempDir(), noise(2, 1<<16)
	write(t, dir, "file", want)
	for name, fault := range map[string]s3test.Fault{"short": s3test.Short, "stalled": s3test.Stall} {
		t.Run(name, func(t *testing.T) {
			// No long response is whole, so only resuming can finish.
			broken := s3test.Network{Rate: 1, Faults: []s3test.Fault{fault}}
			endpoint := new(s3test.Network).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var lo, hi int
				if _, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &lo, &hi); hi-lo < 1<<14 {
					s3test.Folder(dir).ServeHTTP(w, r)
				} else {
					broken.Wrap(s3test.Folder(dir)).ServeHTTP(w, r)
				}
			}))
			s3test.Isolate(t, endpoint)
			store := newStore(t, remote.Options{Timeout: 200 * time.Millisecond})
			for _, location := range []string{"s3://data/file", endpoint + "/data/file"} {
				file, err := store.Stat(t.Context(), location)
				require.NoError(t, err)
				got, err := read(t.Context(), file, 0, len(want))
				require.NoError(t, err)
				assert.Equal(t, want, got)
			}
			assert.GreaterOrEqual(t, broken.Failed.Load(), int64(4))
		})
	}
}

func TestFindsTheRegion(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "set/a", []byte("a"))
	s3test.Isolate(t, new(s3test.Network).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		if strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/") {
			s3test.Folder(dir).ServeHTTP(w, r)
		} else {
			s3test.Refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
		}
	})))
	for _, location := range []string{"s3://data/set/", "s3://data/set/a"} {
		checkReads(t, newStore(t, remote.Options{}), location, []byte("a"))
	}
}

func TestPublicBucketNeedsNoCredentials(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a", []byte("a"))
	s3test.Isolate(t, new(s3test.Network).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Empty(t, r.Header.Get("Authorization"))
		s3test.Folder(dir).ServeHTTP(w, r)
	})))
	checkReads(t, newStore(t, remote.Options{Credentials: credentials.StaticCredentialsProvider{}}), "s3://data", []byte("a"))
}

func TestLocalLocations(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "a b/x", []byte("x"))
	write(t, dir, "c%20d/x", []byte("x"))
	store, slashed := newStore(t, remote.Options{}), "/"+strings.TrimPrefix(filepath.ToSlash(dir), "/")
	for _, location := range []string{dir + "/a b/x", "file://" + slashed + "/a%20b/x", "file:" + slashed + "/c%20d/x"} {
		file, err := store.Stat(t.Context(), location)
		require.NoError(t, err)
		assert.False(t, file.Remote())
		_, err = read(t.Context(), file, 0, 2)
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	_, err := store.Stat(t.Context(), dir)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}
