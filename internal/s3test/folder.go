package s3test

import (
	"encoding/xml"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The name of every server's one bucket, and the keys to it.
const (
	Bucket    = "data"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
)

// Isolate points the AWS SDK at an endpoint, with static keys, and away from the machine's own settings.
func Isolate(tb testing.TB, endpoint string) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			tb.Setenv(name, "")
		}
	}
	tb.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	tb.Setenv("AWS_ACCESS_KEY_ID", AccessKey)
	tb.Setenv("AWS_SECRET_ACCESS_KEY", SecretKey)
	// The SDK makes its clients for credentials before it reads the general endpoint, so each needs its own.
	for _, service := range []string{"", "_STS", "_SSO", "_SSO_OIDC"} {
		tb.Setenv("AWS_ENDPOINT_URL"+service, endpoint)
	}
	tb.Setenv("AWS_CONFIG_FILE", os.DevNull)
	tb.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

// A Folder serves a local folder as [Bucket], read-only and without checking signatures.
type Folder string

func (f Folder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(r.URL.Path[1:], "/")
	if bucket != Bucket {
		Refuse(w, http.StatusNotFound, "NoSuchBucket")
		return
	}
	if key == "" {
		f.list(w, r)
		return
	}
	file, err := os.OpenInRoot(string(f), key)
	if err == nil {
		defer file.Close()
		if info, err := file.Stat(); err == nil && !info.IsDir() {
			w.Header().Set("ETag", etag(info))
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, "", info.ModTime(), file)
			return
		}
	}
	Refuse(w, http.StatusNotFound, "NoSuchKey")
}

func (f Folder) list(w http.ResponseWriter, r *http.Request) {
	type object struct {
		Key, ETag, LastModified string
		Size                    int64
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		Contents              []object
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
	}
	query := r.URL.Query()
	_ = filepath.Walk(string(f), func(path string, info fs.FileInfo, err error) error {
		key := strings.TrimPrefix(filepath.ToSlash(path[len(f):]), "/")
		wanted := strings.HasPrefix(key, query.Get("prefix")) && key > query.Get("continuation-token")
		if err == nil && !info.IsDir() && wanted {
			page.Contents = append(page.Contents, object{key, etag(info), "2020-01-01T00:00:00Z", info.Size()})
		}
		return nil
	})
	slices.SortFunc(page.Contents, func(a, b object) int { return strings.Compare(a.Key, b.Key) })
	if maxKeys, _ := strconv.Atoi(query.Get("max-keys")); 0 < maxKeys && maxKeys < len(page.Contents) {
		page.Contents = page.Contents[:maxKeys]
		page.IsTruncated = true
		page.NextContinuationToken = page.Contents[maxKeys-1].Key
	}
	body, _ := xml.Marshal(page)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
}

func etag(info fs.FileInfo) string {
	return fmt.Sprintf(`"%x-%x"`, info.ModTime().UnixNano(), info.Size())
}

// Refuse answers as S3 does, and like S3 it repeats the caller's key in its message.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>Your key is %s.</Message></Error>", code, AccessKey)
}
