package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	rpc "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "github.com/indexerd/indexerd/api/gen/indexerdv1"
	"github.com/indexerd/indexerd/internal/admin"
	"github.com/indexerd/indexerd/internal/config"
)

// greetingTimeout tells a frozen daemon from one that is busy with a long change.
const greetingTimeout = 10 * time.Second

// remote makes a command call a running daemon, and print the answer with show or as JSON.
func remote[Answer proto.Message](
	a *app, command *cobra.Command,
	call func(ctx context.Context, daemon pb.AdminServiceClient, args []string) (Answer, error),
	show func(out io.Writer, answer Answer, args []string),
) *cobra.Command {
	address := command.Flags().String("addr", "", "the daemon's gRPC `address`, as host:port or https://host:port (default: the config's listen.grpc)")
	asJSON := command.Flags().Bool("json", false, "print the answer as JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx, out := command.Context(), command.OutOrStdout()
		if err := a.env.Apply(a.configFile); err != nil { // the token may be there, even if --addr makes the config needless
			return err
		}
		conn, err := a.connect(ctx, *address)
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		if token := admin.Token(); token != "" {
			ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
		}
		answer, err := call(ctx, pb.NewAdminServiceClient(conn), args)
		if refusal, remote := rpc.FromError(err); err != nil && remote {
			return errors.New(refusal.Message())
		} else if err != nil {
			return err
		}
		if *asJSON {
			return printMessage(out, answer)
		}
		show(out, answer, args)
		return nil
	}
	return command
}

// connect returns once a daemon has answered.
func (a *app) connect(ctx context.Context, address string) (*grpc.ClientConn, error) {
	address, security, err := a.locate(address)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	_, err = healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{Service: pb.AdminService_ServiceDesc.ServiceName})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("no daemon answers gRPC at %s: start one with `indexerd run`, or pass its listen.grpc as --addr\n%s",
			address, rpc.Convert(err).Message()), conn.Close())
	}
	return conn, nil
}

// locate returns the address to dial, which is the config's unless one is given.
func (a *app) locate(given string) (string, credentials.TransportCredentials, error) {
	if address, secure := strings.CutPrefix(strings.TrimSuffix(given, "/"), "https://"); secure {
		return address, credentials.NewTLS(nil), nil
	} else if given != "" {
		return strings.TrimPrefix(address, "http://"), insecure.NewCredentials(), nil
	}
	cfg, err := a.load()
	if err != nil {
		return "", nil, fmt.Errorf("%w\nwith --addr, no config is needed", err)
	}
	host, port, err := net.SplitHostPort(cfg.Listen.GRPC)
	if err != nil || port == "0" {
		return "", nil, usagef("listen.grpc is off or has no fixed port, so the daemon cannot be found; pass --addr")
	}
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	security, err := trust(cfg.Listen.TLS)
	return net.JoinHostPort(host, port), security, err
}

// trust accepts the daemon's own certificate, under a name that it has: the address dialed is rarely among them.
func trust(files config.TLS) (credentials.TransportCredentials, error) {
	if files.Cert == "" {
		return insecure.NewCredentials(), nil
	}
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return nil, err
	}
	settings := &tls.Config{RootCAs: x509.NewCertPool()}
	settings.RootCAs.AddCert(pair.Leaf)
	if names := pair.Leaf.DNSNames; len(names) > 0 {
		settings.ServerName = strings.Replace(names[0], "*", "any", 1)
	}
	return credentials.NewTLS(settings), nil
}

// printMessage indents for itself, since protobuf's JSON varies its spaces on purpose.
func printMessage(out io.Writer, message proto.Message) error {
	text, err := admin.JSON.Marshal(message)
	if err != nil {
		return err
	}
	if text, err = json.Marshal(json.RawMessage(text)); err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, escapeControls(text), "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, &indented)
	return err
}

// printColumns aligns rows under a heading. An empty cell shows as a dash.
func printColumns(out io.Writer, heading string, rows [][]any) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.ReplaceAll(heading, " ", "\t"))
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(oneLine(fmt.Sprint(cell)), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush() // fails only if nobody reads
}

func oneLine(text string) string { return strings.ReplaceAll(printable(text), "\n", `\n`) }

// heightCell is empty for a height that there is not.
func heightCell(height int64) string {
	if height < 0 {
		return ""
	}
	return fmt.Sprint(height)
}

// commandGroup makes a command that only has subcommands.
func commandGroup(name, summary string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: summary, Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error {
		return usagef("%s needs a subcommand", name)
	}}
	group.AddCommand(commands...)
	return group
}
