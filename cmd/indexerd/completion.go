package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
)

// completeStreams has the shell offer the config's streams to each command whose usage names a STREAM.
func (a *app) completeStreams(command *cobra.Command) {
	if strings.Contains(command.Use, "STREAM") {
		command.ValidArgsFunction = a.streamNames
	}
	for _, sub := range command.Commands() {
		a.completeStreams(sub)
	}
}

func (a *app) streamNames(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var names []string
	_ = a.env.Apply(a.configFile) // if the config needs the file, loading fails too
	if cfg, err := config.Load(a.configFile); err == nil && len(args) == 0 {
		for _, s := range cfg.Streams {
			names = append(names, s.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
