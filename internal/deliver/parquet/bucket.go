package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/redact"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// requestTimeout lets a full file go up at 1 Mbit/s.
	requestTimeout = 5 * time.Minute
	// attempts is how often the client sends a request. After that the job retries, and status shows the error.
	attempts = 3
)

// A bucket is a folder in an S3-compatible store.
type bucket struct {
	client    *minio.Client
	transport *http.Transport
	endpoint  string
	// prefix ends in a slash.
	name, prefix string
}

func openBucket(cfg config.ParquetSink, stream string) (*bucket, error) {
	endpoint, _ := url.Parse(cfg.Endpoint) // the config has parsed it
	secure := endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, fmt.Errorf("making the S3 client: %w", err)
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: credentials.NewChainCredentials(credentialsFor(cfg, *endpoint)), Secure: secure, Transport: transport, Region: cfg.Region, MaxRetries: attempts,
	})
	if err != nil {
		return nil, source.Permanent(fmt.Errorf("making the S3 client: %w", err))
	}
	return &bucket{client: client, transport: transport, endpoint: redact.URL(cfg.Endpoint), name: cfg.Bucket, prefix: cfg.FolderOf(stream) + "/"}, nil
}

// credentialsFor lists where to look for credentials. Only Amazon's own store is given those of the pod's or the machine's role.
func credentialsFor(cfg config.ParquetSink, endpoint url.URL) []credentials.Provider {
	switch {
	case cfg.AccessKeyID != "":
		keys := credentials.Value{AccessKeyID: cfg.AccessKeyID, SecretAccessKey: cfg.SecretAccessKey, SessionToken: cfg.SessionToken, SignerType: credentials.SignatureV4}
		return []credentials.Provider{&credentials.Static{Value: keys}}
	case s3utils.IsAmazonEndpoint(endpoint):
		return []credentials.Provider{&credentials.FileAWSCredentials{}, &credentials.IAM{}}
	}
	return []credentials.Provider{&credentials.FileAWSCredentials{}}
}

func (b *bucket) close() { b.transport.CloseIdleConnections() }

func (b *bucket) list(ctx context.Context) (map[int64]version, error) {
	return b.listUnder(ctx, b.prefix)
}

// version lists the one file, so that the sink needs no right to read objects.
func (b *bucket) version(ctx context.Context, first int64) (version, error) {
	files, err := b.listUnder(ctx, b.prefix+fileName(first))
	return files[first], err
}

func (b *bucket) listUnder(ctx context.Context, prefix string) (map[int64]version, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	files := map[int64]version{}
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, b.explain("listing", prefix, object.Err)
		}
		first, ours := firstHeight(strings.TrimPrefix(object.Key, b.prefix))
		if ours {
			files[first] = versionOf(object.ETag)
		}
	}
	return files, b.explain("listing", prefix, ctx.Err()) // a listing that is cut short ends without an error
}

// put sends one plain request, which every store takes, and which leaves nothing behind if it breaks off. The store checks the MD5.
func (b *bucket) put(ctx context.Context, first int64, content pieces) (version, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := b.prefix + fileName(first)
	options := minio.PutObjectOptions{ContentType: "application/vnd.apache.parquet", DisableMultipart: true, DisableContentSha256: true, SendContentMd5: true}
	body := bytes.NewReader(bytes.Join(content, nil))
	uploaded, err := b.client.PutObject(ctx, b.name, key, body, body.Size(), options)
	return versionOf(uploaded.ETag), b.explain("writing", key, err)
}

func (b *bucket) remove(ctx context.Context, first int64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := b.prefix + fileName(first)
	return b.explain("removing", key, b.client.RemoveObject(ctx, b.name, key, minio.RemoveObjectOptions{}))
}

// advice is for the statuses that need a person.
var advice = map[int]string{
	http.StatusMovedPermanently: "set `region` to the bucket's",
	http.StatusBadRequest:       "check `region`, `endpoint` and the credentials",
	http.StatusUnauthorized:     "check the credentials",
	http.StatusForbidden:        "check the credentials, and that they may list, put and delete there",
	http.StatusNotFound:         "create the bucket, or correct `url` or `endpoint`",
}

// errorCode matches such as NoSuchBucket.
var errorCode = regexp.MustCompile(`^[A-Z][a-z][A-Za-z.]{1,60}$`)

// explain keeps only the status and the code of a store's refusal. Its text may echo the request, credentials included.
func (b *bucket) explain(step, key string, err error) error {
	if err == nil {
		return nil
	}
	refusal, _ := errors.AsType[minio.ErrorResponse](err)
	remedy, needsPerson := advice[refusal.StatusCode]
	if refusal.StatusCode != 0 {
		text := fmt.Sprint("the store answered ", refusal.StatusCode)
		if errorCode.MatchString(refusal.Code) {
			text += " " + refusal.Code
		}
		if needsPerson {
			text += "; " + remedy
		}
		err = errors.New(text)
	}
	return &source.Error{Err: fmt.Errorf("%s s3://%s/%s: %w", step, b.name, key, err), Endpoint: b.endpoint, Permanent: needsPerson}
}
