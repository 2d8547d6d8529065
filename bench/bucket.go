package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	"github.com/parquet-go/parquet-go"

	"github.com/indexerd/indexerd/internal/testkit/s3kit"
)

// parquetToS3 sends a finished table to a real S3 server and to a directory, and then a table of ten times the size.
func parquetToS3(b *bench) {
	const rows, perBlock = 1_000_000, 100
	server := b.startS3()
	run := func(rows int) (bucket, directory result) {
		node := b.evmNode(rows/perBlock, perBlock)
		want := node.expected()
		db := node.finishedTable()
		defer db.drop()
		server.warmUp()
		into := func(keys func(name string) string, files func(name string) [][]byte) func() result {
			return func() result {
				name := followerName()
				r := b.index(db, node.config()+fmt.Sprintf("sinks:\n  %s: {type: parquet, streams: [transfers], %s}\n", name, keys(name)))
				r.db = nil // all share the database
				expect("the rows in the files", transfersIn(files(name)), want)
				return r
			}
		}
		both := inTurn(b.repeat, into(server.keys, server.files), into(b.directoryKeys, b.directoryFiles))
		return both[0], both[1]
	}
	tenfold, directory := run(rows)
	usual, usualDirectory := run(rows / 10)
	name := fmt.Sprintf("Parquet to S3, %d rows", rows)
	reportRate(name, tenfold, "to a directory", directory, 0.7)
	// A file is made in memory, and the smaller table does not fill one.
	reportGrowth(name, tenfold, usual, 2.5)
	reportGrowth(fmt.Sprintf("Parquet to a directory, %d rows", rows), directory, usualDirectory, 2.5)
}

type s3Server struct {
	*bench
	*s3kit.Server
}

func (b *bench) startS3() s3Server {
	program, err := exec.LookPath(s3kit.Program)
	if err != nil {
		check(fmt.Errorf("%w, since %s is not on PATH; scripts/setup installs it", errSkipped, s3kit.Program))
	}
	server := must(s3kit.New(freeAddress))
	b.cleanup(func() { _ = server.Remove() })
	p := b.start(b.scratch, nil, program, server.Args...)
	b.until(p, "a bucket", func() bool { return listening(server.Address) && server.Ready(b.ctx) })
	return s3Server{b, server}
}

// warmUp waits until the server takes writes at its full speed. A new one holds up all but its first writes for about 15 seconds.
func (s s3Server) warmUp() {
	content := make([]byte, 10<<20)
	for range 2 {
		must(s.Client.PutObject(s.ctx, s3kit.Bucket, "warm-up", bytes.NewReader(content), int64(len(content)), minio.PutObjectOptions{}))
	}
}

func (s s3Server) keys(sink string) string {
	return fmt.Sprintf(`url: "s3://%s/%s", endpoint: "http://%s", region: %s, access_key_id: %s, secret_access_key: %s`,
		s3kit.Bucket, sink, s.Address, s3kit.Region, s3kit.KeyID, s3kit.Secret)
}

func (s s3Server) files(sink string) (files [][]byte) {
	for listed := range s.Client.ListObjectsIter(s.ctx, s3kit.Bucket, minio.ListObjectsOptions{Prefix: sink + "/transfers/"}) {
		check(listed.Err)
		object := must(s.Client.GetObject(s.ctx, s3kit.Bucket, listed.Key, minio.GetObjectOptions{}))
		files = append(files, must(io.ReadAll(object)))
		check(object.Close())
	}
	return files
}

func (b *bench) directoryKeys(sink string) string {
	return fmt.Sprintf("url: %q", filepath.Join(b.scratch, sink))
}

func (b *bench) directoryFiles(sink string) (files [][]byte) {
	for _, path := range must(filepath.Glob(filepath.Join(b.scratch, sink, "transfers", "*.parquet"))) {
		files = append(files, must(os.ReadFile(path)))
	}
	return files
}

// transfersIn reads Parquet files, and spells each row as a transfer does.
func transfersIn(files [][]byte) (c checksum) {
	type row struct {
		Height int64  `parquet:"_height,optional"`
		Index  int64  `parquet:"_index,optional"`
		Micros int64  `parquet:"_time,optional,timestamp(microsecond)"`
		Tx     string `parquet:"_tx,optional"`
		From   string `parquet:"from,optional"`
		To     string `parquet:"to,optional"`
		Value  string `parquet:"value,optional"`
	}
	for _, file := range files {
		for _, r := range must(parquet.Read[row](bytes.NewReader(file), int64(len(file)))) {
			c.add(fmt.Sprintf("%d %d %d %s %s %s %s", r.Height, r.Index, r.Micros/1e6, r.Tx, r.From, r.To, r.Value))
		}
	}
	return c
}
