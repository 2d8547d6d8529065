package main

import (
	"context"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/indexerd/indexerd/internal/sim/aleo"
	"github.com/indexerd/indexerd/internal/sim/evm"
	"github.com/indexerd/indexerd/internal/sim/thru"
	"github.com/indexerd/indexerd/internal/sim/xl1"
)

func simulateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "simulate CHAIN",
		Short: "Serve a simulated node, and print its URL",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return usagef("name a chain: aleo, evm, thru or xl1") },
	}
	command.AddCommand(
		simulator("aleo", "A chain of program calls and mappings", "3030", aleo.Serve, func(o aleo.Options) string { return "/v2/" + o.Network }),
		simulator("evm", "An ERC-20 token at "+evm.Token, "8545", evm.Serve, atRoot),
		simulator("thru", "A token program at "+thru.TokenProgram, "8472", thru.Serve, atRoot),
		simulator("xl1", "A chain of transfers and payloads, with a datalake at /dataLake", "18100", xl1.Serve, func(xl1.Options) string { return "/rpc" }),
	)
	return command
}

type flagged[Options any] interface {
	*Options
	Flags(*pflag.FlagSet)
}

func atRoot[Options any](Options) string { return "" }

func simulator[Options any, P flagged[Options]](
	chain, about, port string, serve func(context.Context, net.Listener, Options) error, path func(Options) string,
) *cobra.Command {
	var options Options
	var address string
	command := &cobra.Command{
		Use:   chain,
		Short: about,
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				return fmt.Errorf("%w; choose another address with --listen", err)
			}
			fmt.Fprintf(command.OutOrStdout(), "http://%s%s\n", listener.Addr(), path(options))
			return serve(command.Context(), listener, options)
		},
	}
	P(&options).Flags(command.Flags())
	command.Flags().StringVar(&address, "listen", "127.0.0.1:"+port, "the `address` to serve on; port 0 takes a free one")
	return command
}
