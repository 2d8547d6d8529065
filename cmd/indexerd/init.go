package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/scaffold"
	"github.com/indexerd/indexerd/internal/source"
)

const initExamples = `  indexerd init thru --url URL --program ADDRESS [--abi token.abi.yaml]
  indexerd init aleo --url URL --program token_registry.aleo
  indexerd init evm  --url URL --address 0x… --abi Token.json
  indexerd init evm  --url URL --address 0x… --abi Factory.json --child-abi Pair.json --child PairCreated.pair
  indexerd init xl1  --url URL --program com.example.move --abi move.schema.json --set datalake=URL`

// scaffoldedTypes are those whose programs describe themselves.
var scaffoldedTypes = []string{"aleo", "evm", "thru", "xl1"}

func (a *app) initCommand() *cobra.Command {
	var r scaffold.Request
	var headers, settings []string
	command := &cobra.Command{
		Use:       "init TYPE",
		Short:     "Write a config with a stream for each event, function, account type or mapping, or add to one",
		Example:   initExamples,
		Args:      cobra.ExactArgs(1),
		ValidArgs: scaffoldedTypes,
		RunE: func(command *cobra.Command, args []string) (err error) {
			i := slices.IndexFunc(drivers, func(d source.Driver) bool { return strings.EqualFold(d.Type, args[0]) })
			if i < 0 {
				return usagef("there is no type %q; %s", args[0], config.Suggest(args[0], driverTypes()))
			}
			if !slices.Contains(scaffoldedTypes, drivers[i].Type) {
				return usagef("a source of type %s cannot propose streams; start from docs/chains/%[1]s.md", drivers[i].Type)
			}
			r.File, r.Driver, r.Hints.Start = a.configFile, drivers[i], r.Start
			r.Headers, err = splitPairs(headers, ":", "--header 'NAME: VALUE'")
			if err != nil {
				return err
			}
			r.Settings, err = splitPairs(settings, "=", "--set KEY=VALUE")
			if err != nil {
				return err
			}
			if err := a.env.Apply(a.configFile); err != nil {
				return err
			}
			result, err := scaffold.Write(command.Context(), r)
			if err != nil {
				return err
			}
			for _, warning := range result.Warnings {
				fmt.Fprintln(command.ErrOrStderr(), "warning:", printable(warning))
			}
			fmt.Fprint(command.OutOrStdout(), printable(a.describe(result, command.Flags().Changed("config"))))
			if err := a.estimateNew(command.Context(), command.OutOrStdout(), result.Streams); err != nil {
				fmt.Fprintln(command.ErrOrStderr(), "warning:", printable(err.Error())) // the file is written by now
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&r.URL, "url", "", "the node's `URL`; write '${NAME}' to keep a key out of the file")
	flags.StringVar(&r.Hints.Program, "program", "", "the `program`: a Thru address, an Aleo id or an XL1 schema name")
	flags.StringSliceVar(&r.Hints.Addresses, "address", nil, "the `address` of an XL1 sender, a Thru ABI account, or an EVM contract; repeat it for several contracts")
	flags.StringVar(&r.Hints.ABI, "abi", "", "a `file` with the ABI, the Aleo program or the XL1 JSON Schema")
	flags.StringVar(&r.Hints.ChildABI, "child-abi", "", "a `file` with the ABI of the contracts that an EVM factory creates")
	flags.StringSliceVar(&r.Hints.Children, "child", nil, "the `EVENT.INPUT` in which the factory names a child, such as PairCreated.pair; repeatable")
	flags.StringVar(&r.Start, "start", "", "the first `height` of the new streams, or latest")
	flags.StringVar(&r.Prefix, "prefix", "", "a `word` to put before the name of each new stream")
	flags.StringArrayVar(&headers, "header", nil, "a `'NAME: VALUE'` to send to the node")
	flags.StringArrayVar(&settings, "set", nil, "a further `KEY=VALUE` of the source, such as follow=latest")
	return command
}

func driverTypes() []string {
	types := make([]string, len(drivers))
	for i, d := range drivers {
		types[i] = d.Type
	}
	return types
}

func splitPairs(pairs []string, separator, form string) (map[string]string, error) {
	split := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, separator)
		if !found {
			return nil, usagef("write it as %s", form)
		}
		split[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return split, nil
}

func (a *app) describe(result scaffold.Result, namesConfig bool) string {
	if len(result.Streams) == 0 {
		return a.configFile + " has all of these streams already.\n"
	}
	text := fmt.Sprintf("Added to %s: %s\n", a.configFile, strings.Join(result.Streams, ", "))
	if len(result.Files) > 0 {
		text += fmt.Sprintf("Saved beside it: %s\n", strings.Join(result.Files, ", "))
	}
	if namesConfig {
		return text + fmt.Sprintf("Next: indexerd run --watch -c %q\n", a.configFile)
	}
	return text + "Next: indexerd run --watch\n"
}
