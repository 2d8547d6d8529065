package parquet

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/indexerd/indexerd/internal/testkit"
)

// The keys of an S3 server, and the bucket that it starts with.
const (
	keyID  = "key-of-the-tests"
	secret = "secret-of-the-tests"
	bucket = "lake"
)

// startS3 starts SeaweedFS, and returns its address and a client. It listens on loopback only, and sends no telemetry.
func startS3(t *testing.T) (address string, client *minio.Client) {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "seaweed") // a socket's path is limited
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	identities := filepath.Join(dir, "s3.json")
	const identity = `{"identities": [{"name": "tests", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`
	must(t, os.WriteFile(identities, fmt.Appendf(nil, identity, keyID, secret), 0o600))

	address = testkit.FreeAddress(t)
	args := []string{
		"-logtostderr", "server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=" + filepath.Join(dir, "filer.sock"),
		"-s3", "-s3.localSocket=" + filepath.Join(dir, "s3.sock"), "-s3.config=" + identities, "-s3.port.iceberg=0", "-s3.port=" + portOf(address),
	}
	for _, flag := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc") {
		port := portOf(testkit.FreeAddress(t))
		args = append(args, "-"+flag+"="+port)
		// SeaweedFS also makes a socket for each gRPC port, in a place that no flag changes.
		server, _, _ := strings.Cut(flag, ".")
		t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + server + "-grpc-" + port + ".sock") })
	}
	testkit.StartTool(t, address, "weed", args...)

	client, err = minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(keyID, secret, ""), Region: "us-east-1"})
	must(t, err)
	testkit.Eventually(t, "a bucket", func() bool {
		exists, _ := client.BucketExists(t.Context(), bucket)
		return exists || client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}) == nil
	})
	return address, client
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
