package config

import "time"

// ParquetSink holds the keys of a sink that writes Parquet files.
type ParquetSink struct {
	URL   string        `yaml:"url" doc:"Parquet: a directory, or s3://bucket/prefix."`
	Flush time.Duration `yaml:"flush" default:"5m" min:"1ms" doc:"Parquet: how long final rows may wait for their file."`
}

func (s *Sink) settleParquet() error {
	if s.URL == "" {
		return s.At.Get("url").Errorf("is required (a directory, or s3://bucket/prefix)")
	}
	return nil
}
