// Package s3kit sets up SeaweedFS as a real S3 server, for tests and for the benchmark.
package s3kit

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The server's program, its keys and region, and the bucket that it starts with.
const (
	Program = "weed"
	KeyID   = "key-of-the-tests"
	Secret  = "secret-of-the-tests"
	Region  = "us-east-1"
	Bucket  = "lake"
)

// A Server listens on loopback only, and sends no telemetry. Its user runs Program with Args, and waits until it is Ready.
type Server struct {
	Address string
	Args    []string
	Client  *minio.Client

	dir     string
	sockets []string
}

// New prepares a server on ports that freeAddress gives.
func New(freeAddress func() string) (s *Server, err error) {
	s = &Server{Address: freeAddress()}
	s.Client, err = minio.New(s.Address, &minio.Options{Creds: credentials.NewStaticV4(KeyID, Secret, ""), Region: Region})
	if err != nil {
		return nil, err
	}
	s.dir, err = os.MkdirTemp("/tmp", "seaweed") // a socket's path is limited
	if err != nil {
		return nil, err
	}
	identities := filepath.Join(s.dir, "s3.json")
	s.Args = []string{
		"-logtostderr", "server", "-dir=" + s.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0",
		"-filer", "-filer.localSocket=" + filepath.Join(s.dir, "filer.sock"),
		"-s3", "-s3.localSocket=" + filepath.Join(s.dir, "s3.sock"), "-s3.config=" + identities, "-s3.port.iceberg=0", "-s3.port=" + portOf(s.Address),
	}
	for _, flag := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc") {
		port := portOf(freeAddress())
		s.Args = append(s.Args, "-"+flag+"="+port)
		// SeaweedFS also makes a socket for each gRPC port, in a place that no flag changes.
		server, _, _ := strings.Cut(flag, ".")
		s.sockets = append(s.sockets, "/tmp/seaweedfs-"+server+"-grpc-"+port+".sock")
	}
	const identity = `{"identities": [{"name": "tests", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`
	return s, os.WriteFile(identities, fmt.Appendf(nil, identity, KeyID, Secret), 0o600)
}

// Ready tries to make the bucket, and reports whether it exists.
func (s *Server) Ready(ctx context.Context) bool {
	exists, _ := s.Client.BucketExists(ctx, Bucket)
	return exists || s.Client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) == nil
}

// Remove deletes the files of a server that has ended.
func (s *Server) Remove() error {
	for _, socket := range s.sockets {
		_ = os.Remove(socket) // not every port has one
	}
	return os.RemoveAll(s.dir)
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
