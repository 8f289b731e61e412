package s3test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/require"
)

// A Weed is a running SeaweedFS server with an empty [Bucket]. As a handler, it is a proxy for that server.
type Weed struct {
	http.Handler
	URL    string
	client *s3.Client
}

// StartWeed runs SeaweedFS on loopback until the test ends. It skips the test if weed is not on PATH.
func StartWeed(tb testing.TB) *Weed {
	program, err := exec.LookPath("weed")
	if err != nil {
		tb.Skip("SeaweedFS's weed is not on PATH")
	}
	dir := tb.TempDir()
	identities := fmt.Sprintf(`{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, AccessKey, SecretKey)
	require.NoError(tb, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none",
		"-master.telemetry=false", "-master.telemetry.url=",
		"-volume.minFreeSpace=0", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
	}
	services := []string{"s3", "master", "volume", "filer"}
	ports := FreePorts(tb, 2*len(services))
	for i, service := range services {
		args = append(args, "-"+service+".port="+ports[2*i], "-"+service+".port.grpc="+ports[2*i+1])
	}
	output, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(tb, err)
	defer output.Close()
	command := exec.Command(program, args...)
	command.Dir = dir
	command.Stdout = output
	command.Stderr = output
	command.Env = []string{
		"HOME=" + dir, "TMPDIR=" + dir,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"WEED_MASTER_VOLUME_GROWTH_COPY_1=1", // one volume is enough
	}
	require.NoError(tb, command.Start())
	tb.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		for i, service := range services { // no flag moves these
			os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", service, ports[2*i+1]))
		}
	})

	weed := connect(tb, ports[0])
	if _, err := weed.client.CreateBucket(tb.Context(), &s3.CreateBucketInput{Bucket: aws.String(Bucket)}); err != nil {
		text, _ := os.ReadFile(output.Name())
		tb.Fatalf("SeaweedFS did not start: %v\n%s", err, text)
	}
	return weed
}

// connect returns a proxy and a client for the server at a port.
func connect(tb testing.TB, port string) *Weed {
	proxy, transport := Proxy(tb, port)
	weed := &Weed{URL: "http://127.0.0.1:" + port, Handler: proxy}
	weed.client = s3.New(s3.Options{
		BaseEndpoint: &weed.URL, UsePathStyle: true, Region: "us-east-1", HTTPClient: &http.Client{Transport: transport},
		Credentials: credentials.NewStaticCredentialsProvider(AccessKey, SecretKey, ""),
		// The server takes a few seconds to listen, and version 4.18 refuses writes for its first 15.
		Retryer: retry.NewStandard(func(o *retry.StandardOptions) {
			o.MaxAttempts = 1000
			o.MaxBackoff = 100 * time.Millisecond
			o.RateLimiter = ratelimit.None
		}),
	})
	return weed
}

// Upload copies a local folder into the bucket, below prefix.
func (w *Weed) Upload(tb testing.TB, folder, prefix string) {
	require.NoError(tb, fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(filepath.Join(folder, name))
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = w.client.PutObject(tb.Context(), &s3.PutObjectInput{
			Bucket: aws.String(Bucket), Key: aws.String(path.Join(prefix, name)), Body: file,
		})
		return err
	}))
}

// Presign returns a signed URL for an object, as reached through endpoint.
func (w *Weed) Presign(tb testing.TB, endpoint, key string) string {
	useEndpoint := func(o *s3.Options) { o.BaseEndpoint = &endpoint }
	signer := s3.NewPresignClient(w.client, s3.WithPresignClientFromClientOptions(useEndpoint))
	request, err := signer.PresignGetObject(tb.Context(), &s3.GetObjectInput{Bucket: aws.String(Bucket), Key: &key})
	require.NoError(tb, err)
	return request.URL
}
