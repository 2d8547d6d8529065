package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// A home is the directory of one config file's cluster, locks and log.
type home string

func homeOf(configFile string) home {
	return home(filepath.Join(filepath.Dir(configFile), ".indexerd", filepath.Base(configFile)+".db"))
}

func (h home) serverDir() string        { return filepath.Join(string(h), "postgres") }
func (h home) serverLock() *flock.Flock { return flock.New(filepath.Join(string(h), "server.lock")) }
func (h home) daemonLock() *flock.Flock { return flock.New(filepath.Join(string(h), "daemon.lock")) }

func (h home) hasDaemon() bool {
	lock := h.daemonLock()
	defer func() { _ = lock.Close() }()
	free, err := lock.TryRLock()
	return err == nil && !free
}

// makeHome returns the real path of a home, which it creates if need be.
func makeHome(configFile string) (home, error) {
	path, err := filepath.Abs(string(homeOf(configFile)))
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err != nil {
		if err := createHome(path); err != nil {
			return "", fmt.Errorf("%w; make the config's directory writable, or set DATABASE_URL", err)
		}
	}
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return "", fmt.Errorf("%w; remove %s to start afresh", err, homeOf(configFile))
	}
	return home(path), nil
}

func createHome(path string) error {
	state := filepath.Dir(path)
	if err := os.MkdirAll(state, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(state, ".gitignore"), []byte("*\n"), 0o644); err != nil {
		return err
	}
	if !isRoot() {
		return os.MkdirAll(path, 0o700)
	}
	if err := os.MkdirAll(sharedDir, 0o755); err != nil {
		return err
	}
	target, err := os.MkdirTemp(sharedDir, "db-")
	if err != nil {
		return err
	}
	if err := letThrough(sharedDir, target); err != nil {
		return err
	}
	if err = os.Symlink(target, path); errors.Is(err, fs.ErrExist) {
		return os.Remove(target)
	}
	return err
}

// letThrough lets every user pass through directories, whatever the umask.
func letThrough(dirs ...string) error {
	for _, dir := range dirs {
		if err := os.Chmod(dir, 0o755); err != nil {
			return err
		}
	}
	return nil
}
