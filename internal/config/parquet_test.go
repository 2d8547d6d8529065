package config

import (
	"strings"
	"testing"
)

func parquetConfig(keys string) string {
	return `
sources: {node: {type: evm, url: "http://127.0.0.1:1"}}
streams: {transfers: {source: node, events: {}}}
sinks:
  lake: {type: parquet, streams: [transfers], ` + keys + "}\n"
}

func TestWhereParquetFilesGo(t *testing.T) {
	for address, want := range map[string][2]string{
		"/data/lake/":           {"", "/data/lake/transfers"},
		"file:///data/lake":     {"", "/data/lake/transfers"},
		"s3://bucket":           {"bucket", "transfers"},
		"S3://bucket/":          {"bucket", "transfers"},
		"s3a://my.bucket/a//b/": {"my.bucket", "a/b/transfers"},
	} {
		sink := parse(t, parquetConfig("url: '"+address+"'")).Sinks[0]
		equal(t, [2]string{sink.Bucket, sink.FolderOf("transfers")}, want)
	}
}

func TestAParquetSinkTakesAmazonsVariablesUnlessItHasKeys(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1/")
	t.Setenv("AWS_REGION", "north")
	t.Setenv("AWS_ACCESS_KEY_ID", "id\r\n")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_SESSION_TOKEN", "token")
	for keys, want := range map[string][]string{
		"": {"http://127.0.0.1:1", "north", "id", "secret", "token"},
		", endpoint: 'http://127.0.0.1:2', region: south, access_key_id: a, secret_access_key: b": {"http://127.0.0.1:2", "south", "a", "b", ""},
	} {
		s := parse(t, parquetConfig("url: 's3://bucket'"+keys)).Sinks[0]
		equal(t, []string{s.Endpoint, s.Region, s.AccessKeyID, s.SecretAccessKey, s.SessionToken}, want)
	}
}

func TestMistakesInAParquetSink(t *testing.T) {
	for keys, want := range map[string]string{
		"flush: 1s":                                                         "url: is required",
		"url: 's3://me:hunter2@bucket/x'":                                   "its keys in `access_key_id`",
		"url: 's3://bucket/x?secret=hunter2'":                               "with nothing else in it",
		"url: 's3:/bucket'":                                                 "must be a directory, or s3://",
		"url: 'https://127.0.0.1/bucket'":                                   "goes in `endpoint`",
		"url: bucket/x, region: north":                                      "region: is for a `url` that starts with s3://",
		"url: 's3://bucket', endpoint: '127.0.0.1:1'":                       "endpoint: must be https:// or http://",
		"url: 's3://bucket', endpoint: 'http://me:hunter2@127.0.0.1'":       "with no keys, bucket or path",
		"url: 's3://bucket', secret_access_key: hunter2":                    "needs both",
		"url: x, file_rows: 1000000001":                                     "must be at most",
		"url: x}\n  other: {type: parquet, streams: [transfers], url: ./x/": "sinks.lake already writes the files of transfers there",
	} {
		_, err := Parse("indexerd.yaml", []byte(parquetConfig(keys)))
		failsWith(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("a key is in: %v", err)
		}
	}
}
