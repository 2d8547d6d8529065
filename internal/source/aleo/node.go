package aleo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
		if start = bytes.TrimSpace(start); len(start) == 0 || !bytes.ContainsAny(start[:1], `[{"n0123456789`) {
			return &source.StatusError{Code: http.StatusOK, Body: start}
		}
		return read(buffered)
	})
	if status, ok := errors.AsType[*source.StatusError](err); ok {
		if match := throttling.FindSubmatch(bytes.TrimSpace(status.Body)); match != nil {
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

// explainURL is for the routes that every node has.
func explainURL(err error) error {
	if hasStatus(err, http.StatusNotFound) {
		return source.Permanent(fmt.Errorf("%w; the source's url must end in the network's name, as in http://localhost:3030/v2/testnet", err))
	}
	return err
}

func (n node) height(ctx context.Context) (int64, error) {
	height, err := get[uint32](ctx, n, "height", "/block/height/latest")
	return int64(height), explainURL(err)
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
			switch height := from + int64(len(blocks)); {
			case err != nil:
				return fmt.Errorf("block %d: %w", height, err)
			case b.height() != height || height > to:
				return fmt.Errorf("asked for blocks %d to %d, and got block %d out of turn", from, to, b.height())
			case height > from && b.Parent != blocks[len(blocks)-1].Hash:
				return fmt.Errorf("block %d does not link to the block before it", height)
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
		if head, err = n.height(ctx); err != nil {
			return "", err
		}
		if newest, err = n.blocks(ctx, head, head); err != nil {
			return "", err
		}
		if first, err = n.blocks(ctx, 0, 0); lacksBlock(err) {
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

// explainProgram is for the routes that fail when a program is unknown.
func explainProgram(err error, program string) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%w; check that %s is deployed on this network", err, program)
	if hasStatus(err, http.StatusNotFound) {
		return source.Permanent(err)
	}
	return err
}

func (n node) programText(ctx context.Context, program string) (string, error) {
	text, err := get[string](ctx, n, "program", "/program/"+program)
	return text, explainProgram(err, program)
}

// mayLackRoute reports whether a node may be older than a route. The older APIs turn every status into 500,
// and a path can be taken for another route's, so only a 404 is proof.
func mayLackRoute(err error) bool {
	return source.Classify(err).Wait == 0 &&
		(hasStatus(err, http.StatusNotFound) || hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusInternalServerError))
}

// editions counts a program's editions. A node from before upgrades has none.
func (n node) editions(ctx context.Context, program string) (int, error) {
	latest, err := get[uint16](ctx, n, "latest_edition", "/program/"+program+"/latest_edition")
	switch {
	case hasStatus(err, http.StatusNotFound):
		return 0, nil
	case !mayLackRoute(err):
		return int(latest) + 1, err
	}
	// Such a node ignores the query, and gives the text.
	answer, err := get[jsontext.Value](ctx, n, "program", "/program/"+program+"?metadata=true")
	if err != nil || answer.Kind() == '"' {
		return 0, err
	}
	var described deployment
	err = json.Unmarshal(answer, &described, lenient)
	return described.Edition + 1, err
}

func (n node) editionText(ctx context.Context, program string, edition int) (string, error) {
	return get[string](ctx, n, "program", fmt.Sprintf("/program/%s/%d", program, edition))
}

// deployHeight finds a program's first deployment.
func (n node) deployHeight(ctx context.Context, program string) (uint32, error) {
	var id string
	var err, doubt error
	// Each route gives the first deployment on a node that lacks the routes before it.
	for _, route := range []string{"/0/original", "/0", ""} {
		if id, err = get[string](ctx, n, "find", "/find/transactionID/deployment/"+program+route); !mayLackRoute(err) {
			break
		} else if !hasStatus(err, http.StatusNotFound) {
			doubt = err
		}
	}
	if err != nil {
		return 0, explainProgram(err, program)
	}
	hash, err := get[string](ctx, n, "find", "/find/blockHash/"+url.PathEscape(id))
	if err != nil {
		return 0, err
	}
	height, err := get[uint32](ctx, n, "find", "/height/"+url.PathEscape(hash))
	if err != nil || doubt == nil {
		return height, err
	}
	blocks, err := n.blocks(ctx, int64(height), int64(height))
	if err == nil && blocks[0].upgrades(id) {
		return 0, doubt
	}
	return height, err
}

// mappingValue reads a key as it is at the node's head, which must have reached a height. An absent key gives nil.
func (n node) mappingValue(ctx context.Context, program, mapping, key string, since int64) (text *string, err error) {
	path := fmt.Sprintf("/program/%s/mapping/%s/%s", program, mapping, url.PathEscape(key))
	var answer jsontext.Value
	if err := n.decode(ctx, "mapping", path+"?metadata=true", &answer); hasStatus(err, http.StatusBadRequest) {
		return nil, source.Refused(err)
	} else if err != nil {
		return nil, err
	}
	var got struct {
		Data   jsontext.Value `json:"data"`
		Height int64          `json:"height"`
	}
	if answer.Kind() == '{' {
		err = json.Unmarshal(answer, &got, lenient)
	} else if got.Height, err = n.height(ctx); err == nil {
		// A gateway has dropped the query. Only a value that is read after the height is as new as that.
		err = n.decode(ctx, "mapping", path, &got.Data)
	}
	switch {
	case err != nil:
		return nil, err
	case got.Data == nil:
		return nil, errors.New("mapping: the answer has no data")
	case got.Height < since:
		return nil, errBehind(got.Height, since)
	}
	err = json.Unmarshal(got.Data, &text, lenient)
	return text, err
}
