package main

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/progress"
)

// showProgress draws the daemon's progress, if there is a terminal for it, until stop is called.
func (a *app) showProgress(ctx context.Context, d *daemon.Daemon, links []progress.Link) (stop func()) {
	if a.display == nil || d.Config().Log.Format == "json" {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() { a.display.Run(ctx, d.Status, links) })
	return func() {
		cancel()
		drawing.Wait()
	}
}

// linksOf returns the pages that a daemon serves.
func linksOf(listen config.Listen) []progress.Link {
	scheme := "http://"
	if listen.TLS.Cert != "" {
		scheme = "https://"
	}
	var links []progress.Link
	for _, page := range []struct{ label, address, path string }{{"Status", listen.HTTP, "/"}, {"GraphQL", listen.GraphQL, "/graphql"}} {
		host, port, err := net.SplitHostPort(page.address)
		if err != nil || port == "0" {
			continue
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "localhost"
		}
		links = append(links, progress.Link{Label: page.label, URL: scheme + net.JoinHostPort(host, port) + page.path})
	}
	return links
}

// clockTime spares a person at a terminal the date.
func clockTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey && attr.Value.Kind() == slog.KindTime {
		attr.Value = slog.StringValue(attr.Value.Time().Format(time.TimeOnly))
	}
	return attr
}
