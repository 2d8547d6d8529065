package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// ParquetSink holds the keys of a sink that writes Parquet files.
type ParquetSink struct {
	URL      string        `yaml:"url" doc:"Parquet: a directory, or s3://bucket/prefix."`
	Flush    time.Duration `yaml:"flush" default:"5m" min:"1ms" doc:"Parquet: how long final rows may wait for their file."`
	FileRows int64         `yaml:"file_rows" default:"1000000" min:"1" doc:"Parquet: the rows at which a file is full, unless it reaches 32 MiB first."`

	Endpoint        string `yaml:"endpoint" doc:"Parquet: the URL of an S3-compatible store. By default AWS_ENDPOINT_URL, or else Amazon's."`
	Region          string `yaml:"region" doc:"Parquet: the bucket's region. By default AWS_REGION, or else the store is asked."`
	AccessKeyID     string `yaml:"access_key_id" doc:"Parquet: the key to the store. By default AWS_ACCESS_KEY_ID, a credentials file, or the role of the pod or machine."`
	SecretAccessKey string `yaml:"secret_access_key" doc:"Parquet: the secret of access_key_id."`
	// SessionToken comes with keys from the environment.
	SessionToken string

	// Bucket is empty for a directory. Root is the directory's absolute path, or the prefix in the bucket.
	Bucket, Root string
}

// FolderOf returns the directory of a stream's files, or the prefix of their keys in the bucket.
func (p ParquetSink) FolderOf(stream string) string { return filepath.Join(p.Root, stream) }

const maxFileRows = 1_000_000_000

var (
	bucketURL = regexp.MustCompile(`^(?i:s3a?)://([A-Za-z0-9][\w.-]{1,61}[A-Za-z0-9])(?:/([^?#]*))?$`)
	anyScheme = regexp.MustCompile(`^[A-Za-z][\w+.-]*:/`)
)

// settleParquet claims the sink's folders, since two sinks would undo each other's files in one.
func (s *Sink) settleParquet(folders namespace) error {
	if s.FileRows > maxFileRows {
		return s.At.Get("file_rows").Errorf("must be at most %d", maxFileRows)
	}
	if err := s.settleLocation(); err != nil {
		return err
	}
	for _, stream := range s.Streams {
		folder := strings.Join([]string{s.Endpoint, s.Bucket, s.FolderOf(stream)}, " ")
		first, taken := folders[folder]
		if taken {
			return s.At.Get("url").Errorf("%s already writes the files of %s there; give each sink its own place", first.key, stream)
		}
		folders[folder] = s.At
	}
	return nil
}

// settleLocation does not quote the URL, which may hold a key by mistake.
func (s *Sink) settleLocation() error {
	at := s.At.Get("url")
	bucket := bucketURL.FindStringSubmatch(s.URL)
	switch {
	case s.URL == "":
		return at.Errorf("is required (a directory, or s3://bucket/prefix)")
	case bucket != nil:
		s.Bucket = bucket[1]
		s.Root = strings.Trim(filepath.Clean("/"+bucket[2]), "/")
		return cmp.Or(s.settleEndpoint(), s.settleKeys())
	case strings.HasPrefix(s.URL, "file:///"):
		s.Root = filepath.Clean(strings.TrimPrefix(s.URL, "file://"))
	case anyScheme.MatchString(s.URL):
		return at.Errorf("must be a directory, or s3://bucket/prefix with nothing else in it; a store's address goes in `endpoint`, and its keys in `access_key_id` and `secret_access_key`")
	default:
		s.Root = at.Path()
	}
	for _, key := range []string{"endpoint", "region", "access_key_id", "secret_access_key"} {
		if s.At.Get(key).Text() != "" {
			return s.At.Get(key).Errorf("is for a `url` that starts with s3://, and this one is a directory")
		}
	}
	return nil
}

// settleEndpoint reads the variables that Amazon's own tools do.
func (s *Sink) settleEndpoint() error {
	s.Region = cmp.Or(s.Region, getenv("AWS_REGION"), getenv("AWS_DEFAULT_REGION"))
	at := s.At.Get("endpoint")
	for _, variable := range []string{"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"} {
		if s.Endpoint == "" {
			s.Endpoint = getenv(variable)
			at = Section{key: variable}
		}
	}
	s.Endpoint = strings.TrimSuffix(cmp.Or(s.Endpoint, "https://s3.amazonaws.com"), "/")
	u, err := url.Parse(s.Endpoint)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || !strings.EqualFold(s.Endpoint, u.Scheme+"://"+u.Host) {
		return at.Errorf("must be https:// or http:// and a host, such as https://storage.example:9000, with no keys, bucket or path")
	}
	return nil
}

func (s *Sink) settleKeys() error {
	names := "`access_key_id` and `secret_access_key`"
	if s.AccessKeyID == "" && s.SecretAccessKey == "" {
		s.AccessKeyID = getenv("AWS_ACCESS_KEY_ID")
		s.SecretAccessKey = getenv("AWS_SECRET_ACCESS_KEY")
		s.SessionToken = getenv("AWS_SESSION_TOKEN")
		names = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
	}
	if (s.AccessKeyID == "") != (s.SecretAccessKey == "") {
		return s.At.Errorf("needs both %s, or neither", names)
	}
	return nil
}
