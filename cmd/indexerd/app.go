package main

import (
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/progress"
)

// app holds what all commands share.
type app struct {
	configFile string
	env        config.EnvFile
	display    *progress.Display // nil unless the log goes to a terminal
}

// A usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// load reads the config and its .env, and sets up the log as it says.
func (a *app) load() (*config.Config, error) {
	if err := a.env.Apply(a.configFile); err != nil {
		return nil, err
	}
	cfg, err := config.Load(a.configFile)
	if err != nil {
		return nil, err
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(cfg.Log.Level)); err != nil {
		return nil, cfg.At.Get("log").Errorf("%v", err)
	}
	options := &slog.HandlerOptions{Level: level}
	switch {
	case cfg.Log.Format != "json" && a.display != nil:
		options.ReplaceAttr = clockTime
		slog.SetDefault(slog.New(slog.NewTextHandler(a.display, options)))
	case cfg.Log.Format == "text" || (cfg.Log.Format == "" && isTerminal(os.Stderr)):
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, options)))
	default:
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, options)))
	}
	return cfg, nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// printable escapes what a terminal would obey, since a chain's data and a node's errors can hold anything.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
