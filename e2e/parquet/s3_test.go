package parquet

import (
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/indexerd/indexerd/internal/testkit"
	"github.com/indexerd/indexerd/internal/testkit/s3kit"
)

const (
	keyID  = s3kit.KeyID
	secret = s3kit.Secret
	bucket = s3kit.Bucket
)

// startS3 starts SeaweedFS, and returns its address and a client.
func startS3(t *testing.T) (address string, client *minio.Client) {
	t.Helper()
	server, err := s3kit.New(func() string { return testkit.FreeAddress(t) })
	must(t, err)
	t.Cleanup(func() { must(t, server.Remove()) })
	testkit.StartTool(t, server.Address, s3kit.Program, server.Args...)
	testkit.Eventually(t, "a bucket", func() bool { return server.Ready(t.Context()) })
	return server.Address, server.Client
}
