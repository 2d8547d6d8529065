package parquet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// draftPrefix begins the name of a file that is being written. Engines pass over names that start with a dot.
const draftPrefix = ".indexerd-draft-"

// A directory is a folder on a file system.
type directory struct {
	path     string
	clearing sync.Once
}

func (d *directory) close() {}

func (d *directory) list(ctx context.Context) (map[int64]version, error) {
	entries, err := os.ReadDir(d.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("listing the files: %w", err)
	}
	files := map[int64]version{}
	for _, entry := range entries {
		first, ours := firstHeight(entry.Name())
		if !ours {
			continue
		}
		files[first], err = d.version(ctx, first)
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

func (d *directory) file(first int64) string { return filepath.Join(d.path, fileName(first)) }

func (d *directory) version(_ context.Context, first int64) (version, error) {
	info, err := os.Stat(d.file(first))
	if errors.Is(err, fs.ErrNotExist) {
		return noFile, nil
	}
	if err != nil {
		return noFile, fmt.Errorf("looking at a file: %w", err)
	}
	return versionOf(fmt.Sprint(info.Size(), info.ModTime().UnixNano())), nil
}

func (d *directory) put(ctx context.Context, first int64, content pieces) (version, error) {
	d.clearing.Do(d.removeDrafts)
	if err := os.MkdirAll(d.path, 0o777); err != nil {
		return noFile, fmt.Errorf("making the folder: %w", err)
	}
	draft := filepath.Join(d.path, draftPrefix+rand.Text())
	err := writeDurably(draft, content)
	if err == nil {
		err = os.Rename(draft, d.file(first))
	}
	if err != nil {
		_ = os.Remove(draft) // if it stays, the next attempt removes it
		return noFile, fmt.Errorf("writing %s: %w", fileName(first), err)
	}
	if err := d.sync(); err != nil {
		return noFile, err
	}
	return d.version(ctx, first)
}

func writeDurably(path string, content pieces) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	for _, piece := range content {
		if _, err := f.Write(piece); err != nil {
			return errors.Join(err, f.Close())
		}
	}
	return errors.Join(f.Sync(), f.Close())
}

func (d *directory) remove(_ context.Context, first int64) error {
	err := os.Remove(d.file(first))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing a file: %w", err)
	}
	return nil
}

// sync keeps a loss of power from undoing the replacement of one file, and leaving that of the next.
func (d *directory) sync() error {
	dir, err := os.Open(d.path)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if err != nil {
		return fmt.Errorf("syncing the folder: %w", err)
	}
	return nil
}

// removeDrafts clears what a crash has left. A draft that stays does no harm.
func (d *directory) removeDrafts() {
	entries, _ := os.ReadDir(d.path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			_ = os.Remove(filepath.Join(d.path, entry.Name()))
		}
	}
}
