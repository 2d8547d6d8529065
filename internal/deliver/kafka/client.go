// Package kafka writes a table's rows to a Kafka topic.
package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/redact"
	"github.com/indexerd/indexerd/internal/source"
)

const (
	// timeout is the deadline of one exchange with the brokers, retries included.
	timeout = 30 * time.Second
	// retries get past the election of a leader. A longer outage is for the supervisor to show and wait out.
	retries = 3
)

// newClient reads the sink's certificates anew, so that each attempt has the ones that are current.
func newClient(cfg config.Sink, options ...kgo.Opt) (*kgo.Client, error) {
	options = append(options,
		kgo.SeedBrokers(cfg.Brokers...),
		kgo.ClientID("indexerd"),
		kgo.DisableClientMetrics(),
		kgo.RequestRetries(retries),
		kgo.MetadataMinAge(250*time.Millisecond),
	)
	if cfg.TLS != nil {
		secure, err := tlsConfig(cfg)
		if err != nil {
			return nil, err
		}
		options = append(options, kgo.DialTLSConfig(secure))
	}
	if cfg.SASL != nil {
		options = append(options, kgo.SASL(mechanism(*cfg.SASL)))
	}
	return kgo.NewClient(options...)
}

func tlsConfig(cfg config.Sink) (*tls.Config, error) {
	at := cfg.At.Get("tls")
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if cfg.TLS.CA != "" {
		authorities, err := config.ReadText(cfg.TLS.CA)
		if err != nil {
			return nil, at.Get("ca").Errorf("%w", err)
		}
		secure.RootCAs = x509.NewCertPool()
		if !secure.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, at.Get("ca").Errorf("%s holds no certificate in PEM", cfg.TLS.CA)
		}
	}
	if cfg.TLS.Cert == "" {
		return secure, nil
	}
	chain, err := config.ReadText(cfg.TLS.Cert)
	if err != nil {
		return nil, at.Get("cert").Errorf("%w", err)
	}
	key, err := config.ReadText(cfg.TLS.Key)
	if err != nil {
		return nil, at.Get("key").Errorf("%w", err)
	}
	certificate, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, at.Errorf("%w", err)
	}
	secure.Certificates = []tls.Certificate{certificate}
	return secure, nil
}

func mechanism(cfg config.KafkaSASL) sasl.Mechanism {
	switch cfg.Mechanism {
	case "scram-sha-256":
		return scram.Auth{User: cfg.Username, Pass: cfg.Password}.AsSha256Mechanism()
	case "scram-sha-512":
		return scram.Auth{User: cfg.Username, Pass: cfg.Password}.AsSha512Mechanism()
	}
	return plain.Auth{User: cfg.Username, Pass: cfg.Password}.AsMechanism()
}

// explain names the step and the brokers, marks what needs a person, and takes out the credentials that a broker may have echoed.
func explain(cfg config.Sink, step string, err error) error {
	if err == nil {
		return nil
	}
	refusal, refused := errors.AsType[*kerr.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		err = fmt.Errorf("%w (the user needs Write, Read and DescribeConfigs on the topic, and Create unless the topic exists)", err)
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w (a broker also hangs up when `tls` or `sasl` is wrong)", err)
	}
	var credentials map[string]string
	if cfg.SASL != nil {
		credentials = map[string]string{"username": cfg.SASL.Username, "password": cfg.SASL.Password}
	}
	return &source.Error{
		Err:       redact.New(nil, credentials).Error(fmt.Errorf("%s: %w", step, err)),
		Endpoint:  strings.Join(cfg.Brokers, ","),
		Permanent: refused && !refusal.Retriable || untrusted || source.Classify(err).Permanent,
	}
}
