package admin

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/indexerd/indexerd/internal/testkit"
)

const serverName = "indexerd.example"

// certify writes a new key and certificate, and returns a client's settings that trust only them.
func (d deployment) certify() *tls.Config {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(d.t, err)
	template := &x509.Certificate{DNSNames: []string{serverName}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(d.t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(d.t, err)
	d.WriteFile("tls.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	d.WriteFile("tls.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(d.ReadFile("tls.crt")))
	return &tls.Config{RootCAs: roots, ServerName: serverName, NextProtos: []string{"h2", "http/1.1"}}
}

func TestTLSOnEveryListenerAndAfterRenewal(t *testing.T) {
	d := deploy(t, "listen: {tls: {cert: tls.crt, key: tls.key}}\n")
	if got := d.Run("run"); got.Code != 2 || !strings.Contains(got.Stderr, "tls.crt") {
		t.Errorf("without the files: %+v", got)
	}
	first := d.certify()
	daemon := d.Start()
	handshakes := func(client *tls.Config) {
		for _, address := range []string{daemon.HTTP, daemon.GRPC, daemon.GraphQL} {
			testkit.Eventually(t, "a handshake with "+address, func() bool {
				conn, err := tls.Dial("tcp", address, client)
				return err == nil && conn.Close() == nil
			})
		}
		contains(t, d.MustRun("status").Stdout, "transfers")
	}
	handshakes(first)
	handshakes(d.certify())
	for _, address := range []string{daemon.GRPC, "https://" + daemon.GRPC} {
		if got := d.Run("status", "--addr", address); got.Code != 1 {
			t.Errorf("--addr %s, with no trust in the certificate: %+v", address, got)
		}
	}
}
