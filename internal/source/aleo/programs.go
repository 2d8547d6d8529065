package aleo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/source"
)

// lacksProgram reports whether a node says that it has no such program. The older APIs say so only in words.
func lacksProgram(err error) bool {
	status, ok := errors.AsType[*source.StatusError](err)
	return ok && (status.Code == http.StatusNotFound || bytes.Contains(status.Body, []byte("Missing program")))
}

// explainProgram is for the routes that fail when a program is unknown. They fail alike under a wrong url, so that is ruled out first.
func (n node) explainProgram(ctx context.Context, err error, program string) error {
	if err == nil || source.Classify(err).Wait > 0 {
		return err
	}
	if mayLackRoute(err) {
		_, wrongURL := n.height(ctx)
		if source.Classify(wrongURL).Permanent {
			return source.Permanent(errors.New(wrongURL.Error())) // without the status, which would pass for the program's
		}
	}
	err = fmt.Errorf("%w; check that %s is deployed on this network", err, program)
	if isNotFound(err) {
		return source.Permanent(err)
	}
	return err
}

func (n node) programText(ctx context.Context, program string) (string, error) {
	text, err := get[string](ctx, n, "program", "/program/"+program)
	return text, n.explainProgram(ctx, err, program)
}

// mayLackRoute reports whether a node may be older than a route. The older APIs turn every status into 500,
// and a path can be taken for another route's, so only a 404 is proof.
func mayLackRoute(err error) bool {
	return source.Classify(err).Wait == 0 &&
		(isNotFound(err) || hasStatus(err, http.StatusBadRequest) || hasStatus(err, http.StatusInternalServerError))
}

// editions counts a program's editions. A node from before upgrades has none, nor has a program that is yet to be deployed.
func (n node) editions(ctx context.Context, program string) (int, error) {
	latest, err := get[uint16](ctx, n, "latest_edition", "/program/"+program+"/latest_edition")
	switch {
	case lacksProgram(err):
		return 0, nil
	case !mayLackRoute(err):
		return int(latest) + 1, err
	}
	// Such a node ignores the query, and gives the text.
	answer, err := get[jsontext.Value](ctx, n, "program", "/program/"+program+"?metadata=true")
	if lacksProgram(err) || answer.Kind() == '"' {
		return 0, nil
	}
	if err != nil {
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
		id, err = get[string](ctx, n, "find", "/find/transactionID/deployment/"+program+route)
		if !mayLackRoute(err) {
			break
		}
		if !isNotFound(err) {
			doubt = err
		}
	}
	if isNotFound(err) {
		return 0, source.Permanent(err)
	}
	if err != nil {
		return 0, err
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
