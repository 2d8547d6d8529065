package aleo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/indexerd/indexerd/internal/source"
)

// A node is the REST API of one endpoint. Each method makes one attempt.
type node struct{ *source.Endpoint }

// throttling matches a rate limit, which the older APIs report with the status 500, or even 200.
var throttling = regexp.MustCompile(`Too Many Requests(?:! Wait for (\d{1,6})s)?|^Failed to convert error$`)

func (n node) stream(ctx context.Context, name, path string, read func(io.Reader) error) error {
	err := n.HTTP(ctx, source.HTTPRequest{Name: name, Path: path}, func(body io.Reader) error {
		const longestMessage = 256
		buffered := bufio.NewReaderSize(body, longestMessage)
		start, err := buffered.Peek(longestMessage)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		start = bytes.TrimSpace(start)
		if len(start) == 0 || !bytes.ContainsAny(start[:1], `[{"n0123456789`) {
			return &source.StatusError{Code: http.StatusOK, Body: start}
		}
		return read(buffered)
	})
	if status, ok := errors.AsType[*source.StatusError](err); ok {
		match := throttling.FindSubmatch(bytes.TrimSpace(status.Body))
		if match != nil {
			seconds, _ := strconv.Atoi(string(match[1])) // 0 if absent
			return source.Throttled(err, max(time.Duration(seconds)*time.Second, source.Classify(err).Wait))
		}
	}
	return err
}

func (n node) decode(ctx context.Context, name, path string, into any) error {
	return n.stream(ctx, name, path, func(body io.Reader) error { return json.UnmarshalRead(body, into, lenient) })
}

// get reads a JSON answer. Older nodes answer null for what they lack.
func get[T any](ctx context.Context, n node, name, path string) (answer T, err error) {
	var found *T
	if err := n.decode(ctx, name, path, &found); err != nil {
		return answer, err
	}
	if found == nil {
		return answer, fmt.Errorf("%s: the node answered null", name)
	}
	return *found, nil
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*source.StatusError](err)
	return ok && status.Code == code
}

func isNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

// explainURL is for the routes that every node has.
func (n node) explainURL(err error) error {
	if isNotFound(err) || hasStatus(err, http.StatusBadRequest) {
		return source.Permanent(fmt.Errorf("%w; the url of the node at %s must end in the network's name, as in http://localhost:3030/v2/testnet", err, n))
	}
	return err
}

func (n node) height(ctx context.Context) (int64, error) {
	height, err := get[uint32](ctx, n, "height", "/block/height/latest")
	return int64(height), n.explainURL(err)
}

func errBehind(height, want int64) error {
	return fmt.Errorf("the node is at height %d, and has yet to reach %d", height, want)
}

// blocks reads an inclusive range, whole and linked.
func (n node) blocks(ctx context.Context, from, to int64) ([]*block, error) {
	var blocks []*block
	err := n.stream(ctx, "blocks", fmt.Sprintf("/blocks?start=%d&end=%d", from, to+1), func(body io.Reader) error {
		err := splitBlocks(body, func(text []byte) error {
			b, err := parseBlock(text)
			height := from + int64(len(blocks))
			switch {
			case err != nil:
				return fmt.Errorf("block %d: %w", height, err)
			case b.height() != height || height > to:
				return fmt.Errorf("asked for blocks %d to %d, and got block %d out of turn", from, to, b.height())
			case height > from && b.Parent != blocks[len(blocks)-1].Hash:
				return fmt.Errorf("block %d %w", height, errBrokenLink)
			}
			blocks = append(blocks, b)
			return nil
		})
		if err == nil && int64(len(blocks)) <= to-from {
			return fmt.Errorf("asked for blocks %d to %d, and got only %d of them", from, to, len(blocks))
		}
		return err
	})
	return blocks, err
}

// identity includes the first block's hash, since development networks share the number of testnet.
// A node that has its newest block and still not the first is known by that number alone.
func (n node) identity(ctx context.Context) (string, error) {
	first, err := n.blocks(ctx, 0, 0)
	if lacksBlock(err) {
		var head int64
		var newest []*block
		head, err = n.height(ctx)
		if err != nil {
			return "", err
		}
		newest, err = n.blocks(ctx, head, head)
		if err != nil {
			return "", err
		}
		first, err = n.blocks(ctx, 0, 0)
		if lacksBlock(err) {
			return fmt.Sprintf("aleo network %d", newest[0].Header.Metadata.Network), nil
		}
	}
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("aleo network %d, genesis %s", first[0].Header.Metadata.Network, first[0].Hash), nil
}

func lacksBlock(err error) bool {
	status, ok := errors.AsType[*source.StatusError](err)
	return ok && (status.Code == http.StatusNotFound || bytes.Contains(status.Body, []byte("does not exist")))
}
