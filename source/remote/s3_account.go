package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

// An account is the AWS settings that all of a store's buckets share.
type account struct {
	config    aws.Config
	transport *http.Transport
	// signed says whether there were credentials at the start. A bucket that denies an unsigned request asks for them again.
	signed bool
}

func newAccount(ctx context.Context, options Options) (*account, error) {
	cfg, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(options.Region),
		config.WithDefaultRegion("us-east-1"),
		config.WithCredentialsProvider(options.Credentials),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = time.Minute }),
		config.WithHTTPClient(awshttp.NewBuildableClient()), // which takes AWS_CA_BUNDLE
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("reading the AWS settings: %w", err)
	}
	a := &account{config: cfg, transport: tune(cfg.HTTPClient.(*awshttp.BuildableClient).GetTransport())}
	_, err = a.Retrieve(ctx)
	a.signed = err == nil
	return a, ctx.Err()
}

// A credentialsError says why there are no credentials. It hides its cause's type, which would pass for an answer of S3's.
type credentialsError struct {
	cause string
	// unset says that the user named no source of credentials.
	unset bool
}

func (e credentialsError) Error() string { return "the AWS credentials cannot be had: " + e.cause }

// Retrieve implements [aws.CredentialsProvider].
func (a *account) Retrieve(ctx context.Context) (aws.Credentials, error) {
	provider := a.config.Credentials
	keys, err := provider.Retrieve(ctx)
	if err == nil {
		return keys, nil
	}
	_, empty := errors.AsType[*credentials.StaticCredentialsEmptyError](err)
	lastResort := aws.IsCredentialsProvider(provider, (*ec2rolecreds.Provider)(nil))
	failed := credentialsError{unset: empty || lastResort || aws.IsCredentialsProvider(provider, aws.AnonymousCredentials{})}
	// What a process printed, and what a server wrote, may hold a key.
	failed.cause, _, _ = strings.Cut(err.Error(), " output:")
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		failed.cause = "their server answered " + api.ErrorCode()
	}
	return keys, failed
}
