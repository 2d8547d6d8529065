// Package plugin is a source in another process, behind the gRPC service of api/proto/plugin.
// Nothing that a plugin says is taken on trust: each answer is held to the contract first.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/indexerd/indexerd/api/gen/pluginv1"
	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/source"
)

const pollInterval = time.Second

// Driver makes the sources of `type: plugin`.
var Driver = source.Driver{Type: "plugin", PollInterval: pollInterval, New: newPlugin, Options: reflect.TypeFor[options]()}

type options struct {
	Command []string          `yaml:"command" doc:"The program to launch and its arguments, in place of a url."`
	Env     map[string]string `yaml:"env" doc:"Environment variables for the command."`
}

type client = pluginv1.SourceServiceClient

type plugin struct {
	cfg       config.Source
	transport *source.Transport
	launcher  *launcher // nil for a plugin at a url
	chain     atomic.Pointer[string]
	// heads holds each endpoint's last shownHead, until the endpoint fails.
	heads sync.Map // by *source.Endpoint
}

func newPlugin(cfg config.Source, transport *source.Transport) (source.Source, error) {
	var o options
	if err := cfg.Options.Decode(&o); err != nil {
		return nil, err
	}
	line := cfg.Options.Get("command").Text()
	if line != "" {
		o.Command = strings.Fields(line)
	}
	p := &plugin{cfg: cfg, transport: transport}
	launched := len(o.Command) > 0
	switch {
	case launched == (len(cfg.URL) > 0):
		return nil, cfg.At.Errorf("a plugin needs either a command to launch or a url to dial")
	case launched:
		p.launcher = newLauncher(cfg, o)
		p.transport = transport.Socket(p.launcher.socket, "plugin "+cfg.Name)
	case o.Env != nil:
		return nil, cfg.Options.Get("env").Errorf("only a command has an environment; use headers to send something to a url")
	case len(cfg.URL) > 1:
		transport.Admit = p.admit
	}
	return p, nil
}

// admit keeps failover within one chain.
func (p *plugin) admit(ctx context.Context, endpoint *source.Endpoint) error {
	answer, err := pluginv1.NewSourceServiceClient(endpoint).Identity(ctx, &pluginv1.IdentityRequest{})
	if err != nil {
		return err
	}
	p.chain.CompareAndSwap(nil, &answer.Identity)
	first := *p.chain.Load()
	if first != answer.Identity {
		return source.Permanent(fmt.Errorf("this plugin is on the chain %.100q, but the source began on %.100q", answer.Identity, first))
	}
	return nil
}

// A method is one call of the service, as a method expression of client.
type method[Request, Response any] func(client, context.Context, Request, ...grpc.CallOption) (Response, error)

// call makes one request, with retries and failover.
func call[Request, Response any](ctx context.Context, p *plugin, m method[Request, Response], request Request) (response Response, err error) {
	err = p.transport.Try(ctx, func(endpoint *source.Endpoint) error {
		response, err = callAt(ctx, p, endpoint, m, request)
		return err
	})
	return response, err
}

// callAt makes one request of one endpoint, launching the plugin first if need be.
func callAt[Request, Response any](
	ctx context.Context, p *plugin, endpoint *source.Endpoint, m method[Request, Response], request Request,
) (response Response, err error) {
	ask := func(ctx context.Context) (err error) {
		// A launched plugin is known to listen, whatever the connection remembers of its last crash.
		response, err = m(pluginv1.NewSourceServiceClient(endpoint), ctx, request, grpc.WaitForReady(p.launcher != nil))
		return classify(err)
	}
	if p.launcher == nil {
		err = ask(ctx)
	} else {
		err = p.launcher.do(ctx, ask)
	}
	known := source.Classify(err)
	if err != nil && !known.Refused && known.Wait == 0 {
		p.heads.Delete(endpoint) // the plugin may come back with a node that holds less
	}
	return response, err
}

// A statusError is a failed call, with the plugin's own words quoted.
type statusError struct{ status *status.Status }

func (e statusError) Error() string {
	return fmt.Sprintf("%s: %.500q", e.status.Code(), e.status.Message())
}

func classify(err error) error {
	var cause interface{ GRPCStatus() *status.Status }
	if !errors.As(err, &cause) {
		return err
	}
	name, _, _ := strings.Cut(err.Error(), ":")
	failure := fmt.Errorf("the plugin's %s failed with %w", name, statusError{cause.GRPCStatus()})
	code, known := cause.GRPCStatus().Code(), source.Classify(err)
	switch {
	case known.Wait > 0:
		return source.Throttled(failure, known.Wait)
	case code == codes.ResourceExhausted:
		return source.Refused(failure)
	case code == codes.Unimplemented || known.Permanent:
		return source.Permanent(failure)
	}
	return failure
}

func hasCode(err error, code codes.Code) bool {
	failure, ok := errors.AsType[statusError](err)
	return ok && failure.status.Code() == code
}

// breach reports an answer that the contract forbids. Asking again will not help.
func breach(format string, args ...any) error {
	return source.Permanent(fmt.Errorf("the plugin broke its contract: %w; `indexerd conformance` checks a plugin", fmt.Errorf(format, args...)))
}

func (p *plugin) Identity(ctx context.Context) (string, error) {
	answer, err := call(ctx, p, client.Identity, &pluginv1.IdentityRequest{})
	if err == nil && answer.Identity == "" {
		err = breach("its identity is empty")
	}
	return answer.GetIdentity(), err
}

func (p *plugin) Close() error {
	if p.launcher != nil {
		p.transport.Close()
		p.launcher.close()
	}
	return nil
}
