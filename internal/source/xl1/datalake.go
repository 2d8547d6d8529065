package xl1

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/source/xl1/canonical"
	"github.com/indexerd/indexerd/internal/value"
)

const (
	maxBodyBytes = 4 << 20
	// maxHeldBytes bounds the bodies in memory at once, even of one block. The others wait as pending.
	maxHeldBytes = 16 * source.MaxBatchBytes
	// A stream waits this long for a silent datalake, and then goes on without it for the rest period.
	shortPatience = 3 * time.Second
	restPeriod    = 30 * time.Second
	// suspiciousAbsences is how many different bodies a datalake may lack before it has to show that it has any.
	// Anyone can list a body that does not exist, so a few absences prove nothing.
	suspiciousAbsences = 20
)

// publicDatalakes belong to XYO's public gateways, by host.
var publicDatalakes = map[string]string{
	"api.chain.xyo.network":      "https://api.archivist.xyo.network/dataLake",
	"beta.api.chain.xyo.network": "https://beta.api.archivist.xyo.network/dataLake",
}

var (
	errAbsent   = errors.New("the body is absent")
	errWebPage  = fmt.Errorf("%w: the answer is a web page", errAbsent)
	errMismatch = errors.New("the body that it serves does not match the hash")
	errOversize = fmt.Errorf("the body is larger than %d MiB", maxBodyBytes>>20)
)

// A datalake serves payload bodies by hash. Nothing that it says is believed unless it hashes right.
type datalake struct {
	transport   *source.Transport
	guessed     bool // the URL comes from the node's
	concurrency int
	timeout     time.Duration
	bodies      *source.Cache[string, []byte]

	mu        sync.Mutex // guards the rest
	lastHeard time.Time
	restUntil time.Time
	// proven says that a body has matched its hash. Until then, a wrong URL cannot be told from
	// a right one, and absent collects hashes, and webPage the name of a URL that served a page.
	proven  bool
	absent  map[string]bool
	webPage string
}

func newDatalake(cfg config.Source, node *source.Transport, urls []string) (*datalake, error) {
	l := &datalake{
		concurrency: cfg.Concurrency,
		timeout:     cfg.Timeout,
		bodies:      source.NewCache[string, []byte](cfg.CacheBytes() / 8),
		absent:      map[string]bool{},
	}
	if len(urls) == 0 {
		urls, l.guessed = defaultDatalakes(cfg.URL)
	}
	var err error
	l.transport, err = node.Beside(urls)
	return l, err
}

func defaultDatalakes(nodes []string) (urls []string, guessed bool) {
	for _, text := range nodes {
		node, err := url.Parse(text)
		if err != nil {
			continue // the node's own transport reports it
		}
		public, known := publicDatalakes[node.Host]
		if known {
			return []string{public}, false
		}
		node.Path, node.RawPath = strings.TrimSuffix(strings.TrimSuffix(node.Path, "/"), "/rpc")+"/dataLake", ""
		urls = append(urls, node.String())
	}
	return urls, true
}

// fillPromptly adds the bodies that can be had without holding up a stream, and leaves the others pending.
// It returns how many entries make a batch: whole heights, of about MaxBatchBytes at most.
func (l *datalake) fillPromptly(ctx context.Context, entries []located) (taken int, err error) {
	ctx, stop := l.whileHeard(ctx, min(l.timeout, shortPatience))
	defer stop()
	g := l.gather()
	taken = len(entries)
	for i := range entries {
		if i > 0 && entries[i].raw.Height > entries[i-1].raw.Height && g.held.Load() > source.MaxBatchBytes {
			taken = i
			break
		}
		const overhead = 512
		g.held.Add(int64(len(entries[i].Body) + overhead))
		if entries[i].pending() && !l.resting() {
			g.fill(ctx, &entries[i].entry)
		}
	}
	_ = g.group.Wait() // Complete reports why a record is still pending
	return taken, g.bug()
}

// fillPatiently adds the bodies that have arrived. Its error is the first failure that is not an absence,
// or says that the absences are those of a wrong URL.
func (l *datalake) fillPatiently(ctx context.Context, entries []located) error {
	ctx, stop := l.whileHeard(ctx, l.timeout)
	defer stop()
	g := l.gather()
	// In a fixed order, a run of bodies that always fail would hide those behind it.
	for _, i := range rand.Perm(len(entries)) {
		if g.failures.Load() >= int64(l.concurrency) && l.resting() {
			break
		}
		g.fill(ctx, &entries[i].entry)
	}
	failure := g.group.Wait()
	return cmp.Or(g.bug(), failure, l.suspicion())
}

// suspicion returns an error if all that the datalake has answered so far looks like the answers of a wrong URL.
func (l *datalake) suspicion() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.proven:
		return nil
	case l.webPage != "":
		return fmt.Errorf("datalake: %s answers with a web page; check the source's `datalake`", l.webPage)
	case len(l.absent) >= suspiciousAbsences:
		return source.Refused(fmt.Errorf("datalake: %w, of at least %d bodies that were asked for; check the source's `datalake`", source.ErrNothingArrived, len(l.absent)))
	}
	return nil
}

// A gathering reads bodies, a bounded number at a time. One failure does not stop the others.
type gathering struct {
	lake           *datalake
	group          source.Group
	held, failures atomic.Int64
	panicked       atomic.Pointer[source.Panic]
}

func (l *datalake) gather() *gathering {
	g := &gathering{lake: l}
	g.group.SetLimit(l.concurrency)
	return g
}

func (g *gathering) fill(ctx context.Context, e *entry) {
	if g.held.Load() > maxHeldBytes {
		return
	}
	g.group.Go(func() error {
		var body []byte
		err := source.Guard(func() (err error) {
			body, err = g.lake.get(ctx, e.Hash)
			return err
		})
		bug, panicked := errors.AsType[*source.Panic](err)
		switch {
		case panicked:
			g.panicked.Store(bug)
		case err == nil:
			e.Body = body
			g.held.Add(int64(len(body)))
		case errors.Is(err, errOversize):
			e.Fault = errOversize.Error()
		case !errors.Is(err, errAbsent):
			g.failures.Add(1)
			return fmt.Errorf("datalake: payload %s: %w", e.Hash, err)
		}
		return nil
	})
}

// bug returns a panic of one of the reads. Unlike a failure of the datalake, it stops the stream.
func (g *gathering) bug() error {
	bug := g.panicked.Load()
	if bug == nil {
		return nil
	}
	return bug
}

// get returns the canonical text behind a hash.
func (l *datalake) get(ctx context.Context, hash string) ([]byte, error) {
	_, ok := fixedHex(hash, hashDigits)
	if !ok {
		return nil, errAbsent
	}
	return l.bodies.Get(ctx, hash, func() (body []byte, size int, err error) {
		err = l.transport.Try(ctx, func(endpoint *source.Endpoint) error {
			body, err = readBody(ctx, endpoint, hash)
			return err
		})
		switch {
		case err == nil || source.Classify(err).Refused:
			l.heard(hash, err)
		case ctx.Err() != nil:
			err = context.Cause(ctx)
		default:
			l.rest()
		}
		return body, len(body), err
	})
}

func readBody(ctx context.Context, endpoint *source.Endpoint, hash string) ([]byte, error) {
	var answer []byte
	err := endpoint.HTTP(ctx, source.HTTPRequest{Name: "datalake_get", Path: "/get/" + hash}, func(body io.Reader) (err error) {
		answer, err = io.ReadAll(io.LimitReader(body, maxBodyBytes+1))
		switch {
		case bytes.HasPrefix(bytes.TrimSpace(answer), []byte("<")):
			return source.Lacking(errWebPage)
		case len(answer) > maxBodyBytes:
			return source.Refused(errOversize)
		}
		return err
	})
	status, answered := errors.AsType[*source.StatusError](err)
	if answered && (status.Code == http.StatusNotFound || status.Code == http.StatusBadRequest) {
		return nil, source.Lacking(errAbsent)
	}
	if err != nil {
		return nil, err
	}
	body := canonical.Prove(answer, hash)
	if body != nil {
		return body, nil
	}
	served, err := value.ParseJSON(answer)
	switch {
	case err != nil && jsontext.Value(answer).Kind() == '{':
		return nil, fmt.Errorf("the answer is cut off, or not JSON: %.80q", answer)
	case served.Field("schema").IsNull():
		return nil, source.Lacking(errAbsent)
	}
	return nil, source.Lacking(errMismatch)
}

// whileHeard returns a context that ends once the datalake has answered nobody for as long as patience.
func (l *datalake) whileHeard(ctx context.Context, patience time.Duration) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching source.Group
	watching.Go(func() error {
		for wait := patience; wait > 0; wait = patience - l.silence() {
			if err := source.Sleep(ctx, wait); err != nil {
				return err
			}
		}
		l.rest()
		cancel(fmt.Errorf("no good answer for %s", patience))
		return nil
	})
	return ctx, func() { cancel(nil) }
}

// heard notes the datalake's answer for a hash: nil for the body, or else why there is none.
func (l *datalake) heard(hash string, outcome error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastHeard, l.restUntil = time.Now(), time.Time{}
	switch {
	case outcome == nil:
		l.proven = true
	case errors.Is(outcome, errWebPage):
		l.webPage = source.Classify(outcome).Endpoint
	case errors.Is(outcome, errAbsent) && len(l.absent) < suspiciousAbsences:
		l.absent[hash] = true
	}
}

func (l *datalake) rest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.restUntil = time.Now().Add(restPeriod)
}

func (l *datalake) silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.lastHeard)
}

func (l *datalake) resting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Now().Before(l.restUntil)
}
