package aleo

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
)

// A recording is a real block.
type recording struct {
	Hash   string `json:"block_hash"`
	Parent string `json:"previous_hash"`
	Header struct {
		Metadata struct {
			Network int   `json:"network"`
			Height  int64 `json:"height"`
		} `json:"metadata"`
	} `json:"header"`

	text  []byte
	parts struct {
		Header       jsontext.Value `json:"header"`
		Transactions jsontext.Value `json:"transactions"`
	}
}

// Replay returns a node with the blocks of one network that a directory's .json files hold, singly or in arrays.
// Each stands at its own height, and empty blocks link them.
func Replay(dir, network string) (*Node, error) {
	n := NewNode(0)
	n.network = slices.Index(networks, network)
	if n.network < 0 {
		return nil, fmt.Errorf("unknown network %q; %s", network, config.Suggest(network, networks))
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if strings.EqualFold(filepath.Ext(file.Name()), ".json") {
			if err := n.load(filepath.Join(dir, file.Name())); err != nil {
				return nil, fmt.Errorf("%s: %w", file.Name(), err)
			}
		}
	}
	if len(n.recorded) == 0 {
		return nil, fmt.Errorf("%s has no .json file with a block of %s", dir, network)
	}
	return n, nil
}

func (n *Node) load(path string) error {
	text, err := config.ReadText(path)
	if err != nil {
		return err
	}
	blocks := []jsontext.Value{text}
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		blocks = nil
		if err := json.Unmarshal(text, &blocks); err != nil {
			return err
		}
	}
	for _, text := range blocks {
		r := recording{text: text}
		if err := errors.Join(json.Unmarshal(text, &r), json.Unmarshal(text, &r.parts)); err != nil {
			return err
		}
		at := r.Header.Metadata
		if r.Hash != "" && at.Network == n.network {
			n.recorded[at.Height], n.head = r, max(n.head, at.Height)
		}
	}
	return nil
}
