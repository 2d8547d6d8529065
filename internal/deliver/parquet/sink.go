// Package parquet keeps the final rows of event streams as Parquet files, in a directory or an S3 bucket.
//
// A stream's heights are cut into parts, and each part has at most one file, named by the part's first height (layout).
// A part that has changed is encoded again from the table (file, columns), and its file is replaced whole (directory, bucket).
package parquet

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
)

// filesAtOnce bounds a sink's memory, however many streams the sink has.
const filesAtOnce = 2

// A Sink opens the archives of its streams.
type Sink struct {
	config config.Sink
	turns  *semaphore.Weighted
}

// New returns a Sink. It touches nothing yet.
func New(cfg config.Sink) *Sink {
	return &Sink{config: cfg, turns: semaphore.NewWeighted(filesAtOnce)}
}

// Open returns the archive of one stream.
func (s *Sink) Open(stream string) (deliver.Archive, error) {
	folder, err := s.folder(stream)
	if err != nil {
		return nil, err
	}
	return &archive{sink: s, stream: stream, folder: folder}, nil
}

// Probe lists the folder of the sink's first stream.
func (s *Sink) Probe(ctx context.Context) error {
	folder, err := s.folder(s.config.Streams[0])
	if err != nil {
		return err
	}
	defer folder.close()
	_, err = folder.list(ctx)
	return err
}

func (s *Sink) folder(stream string) (folder, error) {
	if s.config.Bucket == "" {
		return &directory{path: s.config.FolderOf(stream)}, nil
	}
	return openBucket(s.config.ParquetSink, stream)
}

// A folder holds the files of one stream, each under its first height.
type folder interface {
	// list returns the version of each file. A folder that does not exist yet has no files.
	list(ctx context.Context) (map[int64]version, error)
	// version returns that of one file, or noFile.
	version(ctx context.Context, first int64) (version, error)
	// put makes or replaces a file. A reader gets the old content or the new, and never a part of either.
	put(ctx context.Context, first int64, content pieces) (version, error)
	// remove succeeds if the file is already gone.
	remove(ctx context.Context, first int64) error
	close()
}

const extension = ".parquet"

// fileName pads the height, so that names sort as heights do.
func fileName(first int64) string { return fmt.Sprintf("%012d%s", first, extension) }

// firstHeight reports false for a name that fileName does not give. Such a file is not the sink's.
func firstHeight(name string) (int64, bool) {
	first, err := strconv.ParseInt(strings.TrimSuffix(name, extension), 10, 64)
	return first, err == nil && first >= 0 && fileName(first) == name
}
