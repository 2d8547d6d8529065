package main

import (
	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
)

//go:generate sh -c "go run . schema > ../../indexerd.schema.json"

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the config file's JSON Schema, for editors",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var types []config.SourceType
			for _, d := range drivers {
				types = append(types, config.SourceType{Name: d.Type, Options: d.Options, Events: d.Events, State: d.State})
			}
			text, err := config.JSONSchema(types)
			if err == nil {
				_, err = command.OutOrStdout().Write(text)
			}
			return err
		},
	}
}
