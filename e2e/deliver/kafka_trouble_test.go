package deliver

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/testkit"
)

// A flakyListener drops every connection, old and new, while down is set.
type flakyListener struct {
	net.Listener
	down *atomic.Bool
}

type flakyConn struct {
	net.Conn
	down *atomic.Bool
}

func (l flakyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return flakyConn{conn, l.down}, err
}

func (c flakyConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.down.Load() {
		_ = c.Close()
		return 0, net.ErrClosed
	}
	return n, err
}

func TestADeadBrokerSlowsNothingAndLosesNothing(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	var down atomic.Bool
	b := w.startBroker(kfake.ListenFn(func(network, address string) (net.Listener, error) {
		listener, err := net.Listen(network, address)
		return flakyListener{listener, &down}, err
	}))
	w.mine(1, 2, 3)
	daemon := w.Start()
	b.await("transfers", transferColumns, 3)

	down.Store(true)
	w.node.Reorg(1, transfers(4))
	w.mineMany(20)
	testkit.Eventually(t, "the table to fill while the sink fails", func() bool {
		st := daemon.Stream("bus.transfers")
		failing := st.State == status.Retrying && st.LastError.Phase == status.PhaseDeliver && st.Counters.HookFailures > 0 && st.Lag() >= 20
		return failing && len(b.table("transfers", "value")) == 2001 && !daemon.Status().Healthy()
	})
	_, metrics := daemon.Get("/metrics")
	if !strings.Contains(metrics, `indexerd_stream_lag_blocks{kind="sink",stream="bus.transfers"} 2`) {
		t.Errorf("the metrics lack the sink's lag")
	}
	if said := w.MustRun("check").Stderr; !strings.Contains(said, "warning: sink bus: trying the topic chain.transfers") {
		t.Errorf("check said: %s", said)
	}
	if said := w.MustRun("prune", "--yes").Stdout; !strings.Contains(said, "nothing to prune") {
		t.Errorf("prune said: %s", said)
	}

	daemon.Kill()
	down.Store(false)
	daemon = w.Start()
	b.await("transfers", transferColumns, 2001)
	testkit.Eventually(t, "health", func() bool { return daemon.Status().Healthy() && daemon.Stream("bus.transfers").Lag() == 0 })
}

func TestARowTooLargeForTheTopicWaitsForAHigherLimit(t *testing.T) {
	w := newWorld(t, `    extra_columns: {filler: {sql: "repeat('x', value::integer)"}}`+"\n"+bus("streams: transfers"))
	b := w.startBroker()
	must(t, b.CreateTopic("chain.transfers", 1, map[string]string{"max.message.bytes": "4000"}))
	w.mine(1000, 1001, 1002, 1003, 1004, 1005)
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 6)

	w.mine(1, 2_000_000, 2)
	result := w.Run("run", "--once")
	if result.Code == 0 || !strings.Contains(result.Stderr, `the row {"_height":"2","_index":"1"} needs 2000`) || !strings.Contains(result.Stderr, "max.message.bytes") {
		t.Fatalf("the run said: %s", result.Stderr)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...))
	must(t, err)
	defer client.Close()
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "chain.transfers",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "max.message.bytes", Value: new("3000000")}},
	}}
	_, err = request.RequestWith(t.Context(), client)
	must(t, err)
	w.MustRun("run", "--once")
	b.expect("transfers", "_height, _index, filler", 9)
}

func TestATopicThatCannotBeCreatedOrReadIsNamed(t *testing.T) {
	w := newWorld(t, bus("streams: transfers"))
	b := w.startBroker()
	w.mine(1)
	for _, c := range []struct {
		refused kmsg.Key
		want    string
	}{
		{kmsg.CreateTopics, "the topic chain.transfers: it does not exist, and could not be made"},
		{kmsg.Fetch, "the user needs Write, Read"},
	} {
		fault := b.Fault(kfake.Fault{Keys: []kmsg.Key{c.refused}, Err: kerr.TopicAuthorizationFailed, Count: -1})
		run, check := w.Run("run", "--once"), w.MustRun("check")
		if run.Code == 0 || !strings.Contains(run.Stderr, c.want) || !strings.Contains(check.Stderr, c.want) {
			t.Errorf("the run said: %s\nand check: %s", run.Stderr, check.Stderr)
		}
		fault.Remove()
	}
	w.MustRun("run", "--once")
	b.expect("transfers", transferColumns, 1)
}

func TestASinkSignsInOverTLSAndShowsNoPassword(t *testing.T) {
	const password = "correct-horse-battery"
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			w := newWorld(t, "")
			// This server is there only for its certificate, which is for 127.0.0.1.
			certified := httptest.NewTLSServer(nil)
			certified.Close()
			b := w.startBroker(
				kfake.TLS(&tls.Config{Certificates: certified.TLS.Certificates}), kfake.EnableSASL(),
				kfake.Superuser(mechanism, "indexer", password), kfake.Superuser("PLAIN", "reader", "reads"))
			trusted := x509.NewCertPool()
			trusted.AddCert(certified.Certificate())
			b.client = []kgo.Opt{kgo.DialTLSConfig(&tls.Config{RootCAs: trusted}), kgo.SASL(plain.Auth{User: "reader", Pass: "reads"}.AsMechanism())}
			w.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
			configure := func(secure, password string) {
				w.WriteFile("indexerd.yaml", streamYAML+bus(fmt.Sprintf(
					"streams: transfers, tls: %s, sasl: {mechanism: %s, username: indexer, password: %s}", secure, mechanism, password)))
			}
			w.mine(1)

			configure("true", password)
			if said := w.MustRun("check").Stderr; !strings.Contains(said, "certificate") {
				t.Errorf("an unknown authority gave: %s", said)
			}
			configure("{ca: ca.pem}", password+"-not")
			daemon := w.Start()
			var shown string
			testkit.Eventually(t, "a refusal that names its cause", func() bool {
				_, shown = daemon.Get("/v1/status")
				return strings.Contains(shown, "`sasl`")
			})

			configure("{ca: ca.pem}", password)
			daemon.Signal(syscall.SIGHUP)
			b.await("transfers", transferColumns, 1)
			if strings.Contains(shown+daemon.Logs(), password) {
				t.Errorf("the password shows in %s%s", shown, daemon.Logs())
			}
		})
	}
}
