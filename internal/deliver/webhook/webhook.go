// Package webhook posts messages as the Standard Webhooks specification says.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/redact"
	"github.com/indexerd/indexerd/internal/source"
)

const postTimeout = 30 * time.Second

// A redirect is a failure: following it would turn the POST into a GET, or send rows where the config does not say.
var client = &http.Client{
	Timeout:       postTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// A Receiver is the URL of a webhook.
type Receiver struct {
	url string
	key []byte // empty for unsigned messages
}

// New reads a secret as the specification's libraries do: base64, perhaps after "whsec_".
// Any other text, which they take only as a raw key, is that here too.
func New(cfg config.Webhook) (Receiver, error) {
	secret := strings.TrimSpace(cfg.Secret)
	encoded, prefixed := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if prefixed && (err != nil || len(key) == 0) {
		return Receiver{}, cfg.At.Get("secret").Errorf("must be base64 after whsec_; make one with: echo whsec_$(openssl rand -base64 32)")
	}
	if err != nil {
		key = []byte(secret)
	}
	return Receiver{url: cfg.URL, key: key}, nil
}

// Check finds the mistakes in webhooks that need no database.
func Check(webhooks []config.Webhook) error {
	var errs []error
	for _, cfg := range webhooks {
		_, err := New(cfg)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Post makes one attempt. Its error holds nothing of the URL but the host.
func (r Receiver) Post(ctx context.Context, id string, body []byte) error {
	err := r.send(ctx, id, body)
	if err == nil {
		return nil
	}
	quoting, quotesURL := errors.AsType[*url.Error](err)
	if quotesURL {
		err = quoting.Err
	}
	failure := source.Classify(err)
	failure.Err = redact.New([]string{r.url}, nil).Error(fmt.Errorf("posting: %w", err))
	failure.Endpoint = redact.URL(r.url)
	return &failure
}

func (r Receiver) send(ctx context.Context, id string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	now := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "indexerd")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", now)
	if len(r.key) > 0 {
		mac := hmac.New(sha256.New, r.key)
		mac.Write([]byte(id + "." + now + "."))
		mac.Write(body)
		request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // only so that the connection can be used again
	if response.StatusCode/100 == 2 {
		return nil
	}
	err = fmt.Errorf("the receiver answered HTTP %d", response.StatusCode)
	wait := source.RetryAfter(response.Header.Get("Retry-After"))
	if wait > 0 {
		return source.Throttled(err, wait)
	}
	return err
}
