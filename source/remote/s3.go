package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"

	"github.com/millrace-io/millrace/source/remote/internal/service"
)

const regionHeader = "X-Amz-Bucket-Region"

// An s3Bucket is a connection to one bucket. It moves to the bucket's own region when a server names it.
type s3Bucket struct {
	options  Options
	account  *account
	name     string
	endpoint string
	payer    types.RequestPayer
	client   atomic.Pointer[s3Client]
}

type s3Client struct {
	*s3.Client
	region string
	signed bool
}

// openS3 is a [service.Opener]. It runs under the store's lock.
func (s *Store) openS3(ctx context.Context, name string, _ *http.Transport) (service.Bucket, error) {
	if strings.ContainsAny(name, ":@") {
		return nil, errors.New("keys do not go in the URL; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	if name == "" || strings.ContainsAny(name, "*?[ ") {
		return nil, errors.New("no bucket is named; write s3://BUCKET/KEY")
	}
	if s.account == nil {
		account, err := newAccount(ctx, s.options)
		if err != nil {
			return nil, err
		}
		s.account = account
	}
	b := &s3Bucket{options: s.options, account: s.account, name: name}
	if s.options.RequesterPays {
		b.payer = types.RequestPayerRequester
	}
	b.connect(s.account.config.Region, s.account.signed)
	b.endpoint = aws.ToString(b.client.Load().Options().BaseEndpoint)
	if u, err := url.Parse(b.endpoint); b.endpoint != "" && (err != nil || !isHTTP(u.Scheme)) {
		return nil, fmt.Errorf("the S3 endpoint %q must be a URL that starts with http:// or https://", Redact(b.endpoint))
	}
	return b, nil
}

func (b *s3Bucket) connect(region string, signed bool) {
	api := s3.NewFromConfig(b.account.config, func(o *s3.Options) {
		o.Region = region
		if endpoint := cmp.Or(b.options.Endpoint, aws.ToString(o.BaseEndpoint)); endpoint != "" {
			o.BaseEndpoint = &endpoint
			o.UsePathStyle = !b.options.VirtualHosted
		}
		o.Credentials = aws.AnonymousCredentials{}
		if signed {
			o.Credentials = b.account
		}
		o.HTTPClient = &http.Client{Transport: b.account.transport, CheckRedirect: followWithin(region)}
		o.Retryer = aws.NopRetryer{}
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired // ranges have no checksums
	})
	b.client.Store(&s3Client{api, region, signed})
}

// followWithin follows a temporary redirect, unless it is to another region, which needs another signature.
func followWithin(region string) func(*http.Request, []*http.Request) error {
	return func(next *http.Request, via []*http.Request) error {
		first, answer := via[0].URL, next.Response
		temporary := answer.StatusCode == http.StatusTemporaryRedirect && len(via) < maxRedirects
		downgraded := first.Scheme == "https" && next.URL.Scheme != "https"
		if !temporary || downgraded || cmp.Or(answer.Header.Get(regionHeader), region) != region {
			return http.ErrUseLastResponse
		}
		if next.Header.Get("Authorization") == "" { // which the client has dropped for another host
			next.Header.Del("X-Amz-Security-Token")
			next.Header.Del("X-Amz-S3session-Token")
		}
		return nil
	}
}

func (b *s3Bucket) Address() string { return "s3 " + b.endpoint + " " + b.name }

func (b *s3Bucket) Close() error {
	b.account.transport.CloseIdleConnections()
	return nil
}

func (b *s3Bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, service.Version, error) {
	c := b.client.Load()
	got, err := c.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: &key, Range: new(service.Range(offset, length)), RequestPayer: b.payer})
	if err != nil {
		return nil, service.Version{}, b.explain(ctx, c, err)
	}
	size, err := service.SizeOf(aws.ToString(got.ContentRange), *cmp.Or(got.ContentLength, new(int64(-1))), offset)
	if err != nil {
		got.Body.Close()
		return nil, service.Version{}, err
	}
	return got.Body, service.Tagged(size, aws.ToString(got.ETag)), nil
}

func (b *s3Bucket) Stat(ctx context.Context, key string) (service.Version, error) {
	c := b.client.Load()
	got, err := c.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key, RequestPayer: b.payer})
	if err != nil {
		return service.Version{}, b.explain(ctx, c, err)
	}
	return service.Tagged(aws.ToInt64(got.ContentLength), aws.ToString(got.ETag)), nil
}

func (b *s3Bucket) List(ctx context.Context, prefix, token string) (page service.Page, _ error) {
	if strings.HasSuffix(b.name, "--x-s3") { // S3 Express lists only whole folders
		prefix = prefix[:strings.LastIndex(prefix, "/")+1]
	}
	request := &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &prefix, MaxKeys: new(service.PageSize), RequestPayer: b.payer}
	// SeaweedFS ends a listing of several pages early if its prefix is the start of several folders' names.
	if b.endpoint != "" && prefix != "" && !strings.HasSuffix(prefix, "/") {
		request.Delimiter = new("/")
	}
	if token != "" {
		request.ContinuationToken = &token
	}
	c := b.client.Load()
	got, err := c.ListObjectsV2(ctx, request)
	if err != nil {
		return page, b.explain(ctx, c, err)
	}
	page.Next = aws.ToString(got.NextContinuationToken)
	saysNothing := got.IsTruncated == nil && got.Name == nil && len(got.Contents)+len(got.CommonPrefixes) == 0
	if page.Next == "" && (saysNothing || aws.ToBool(got.IsTruncated)) {
		return page, service.ErrBrokenPage
	}
	for _, o := range got.Contents {
		page.Objects = append(page.Objects, service.Object{Key: aws.ToString(o.Key), Version: service.Tagged(aws.ToInt64(o.Size), aws.ToString(o.ETag))})
	}
	for _, folder := range got.CommonPrefixes {
		page.Folders = append(page.Folders, aws.ToString(folder.Prefix))
	}
	return page, nil
}

// explain turns an error from c into one line that says what to do. If the bucket is in another region, or needs the
// credentials that have turned up since, it connects anew for the next try.
func (b *s3Bucket) explain(ctx context.Context, c *s3Client, err error) error {
	if failed, ok := errors.AsType[credentialsError](err); ok {
		return failed
	}
	if failed, ok := errors.AsType[*url.Error](err); ok { // which quotes the URL
		return failed.Err
	}
	failed, ok := errors.AsType[*awshttp.ResponseError](err)
	switch {
	case !ok && ctx.Err() != nil:
		return ctx.Err()
	case !ok:
		return service.Permanent{Err: err}
	case failed.HTTPStatusCode() < http.StatusMultipleChoices: // there was no response, or it broke off
		return failed.Err
	}
	if region := failed.Response.Header.Get(regionHeader); region != "" && region != c.region {
		b.connect(region, c.signed)
		return fmt.Errorf("the bucket is in region %q", region)
	}
	refusal := service.Refused(failed.Response.Response)
	if refusal.Denied() && !c.signed {
		return b.signIn(ctx, c, refusal)
	}
	code := http.StatusText(refusal.Status)
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		code = api.ErrorCode()
	}
	return b.reword(refusal, code)
}

// signIn asks for credentials again after an unsigned request was denied, and returns that request's error.
func (b *s3Bucket) signIn(ctx context.Context, c *s3Client, denied service.Refusal) error {
	_, err := b.account.Retrieve(ctx)
	failed, _ := errors.AsType[credentialsError](err)
	switch {
	case err == nil:
		b.connect(c.region, true)
		return errors.New("the bucket is not public")
	case failed.unset:
		denied.Reason = "the bucket is not public and no valid AWS credentials were found; " +
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
		return denied
	}
	denied.Reason = fmt.Sprintf("the bucket is not public, and %v; check AWS_PROFILE, or log in again", err)
	return service.Doubtful{Err: denied}
}

// reword gives a refusal the reason that its S3 error code stands for.
func (b *s3Bucket) reword(r service.Refusal, code string) service.Refusal {
	switch {
	case code == "NoSuchBucket":
		r.Reason = fmt.Sprintf("there is no bucket %q; check its name and AWS_ENDPOINT_URL", b.name)
	case code == "InvalidObjectState":
		r.Reason = "the object is archived; restore it first"
	case r.Status == http.StatusNotFound:
		return service.ErrNoObject
	case r.Denied(), code == "ExpiredToken":
		r.Status = http.StatusForbidden
		r.Reason = fmt.Sprintf("access was denied (%s); check that the credentials are valid and allow s3:GetObject and s3:ListBucket", code)
		if b.payer == "" {
			r.Reason += ", and agree to pay if it is a requester-pays bucket"
		}
	default:
		r.Reason += " (" + code + ")"
	}
	if code == "RequestTimeout" {
		r.Status = http.StatusRequestTimeout
	}
	return r
}
