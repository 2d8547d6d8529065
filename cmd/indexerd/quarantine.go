package main

import (
	"bufio"
	"context"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
)

type quarantineLine struct {
	Stream string    `json:"stream"`
	Key    string    `json:"key,omitzero"`
	Height int64     `json:"height"`
	Index  int64     `json:"index"`
	Item   int32     `json:"item"`
	Tx     string    `json:"tx,omitzero"`
	Reason string    `json:"reason"`
	Time   time.Time `json:"quarantined_at"`
}

func (a *app) quarantineCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "quarantine [STREAM|ROLLUP|PROJECTION]",
		Short: "Print the records that could not be stored, and why, as JSON lines",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, out := command.Context(), bufio.NewWriter(command.OutOrStdout())
			return a.withStored(ctx, func(deployment *streams.Deployment, db *store.Store) error {
				wanted, err := namesWithQuarantine(deployment, args)
				if err != nil {
					return usageError{err}
				}
				for _, name := range wanted {
					if err := printQuarantine(ctx, out, db, name); err != nil {
						return err
					}
				}
				return out.Flush()
			})
		},
	}
}

// namesWithQuarantine returns the stream or derived table that is named, or else all of them.
func namesWithQuarantine(deployment *streams.Deployment, named []string) (names []string, err error) {
	if len(named) > 0 {
		if !slices.Contains(deployment.Config.DerivedNames(), named[0]) {
			_, err = deployment.Stream(named[0])
		}
		return named, err
	}
	for _, stream := range deployment.Config.Streams {
		names = append(names, stream.Name)
	}
	return append(names, deployment.Config.DerivedNames()...), nil
}

func printQuarantine(ctx context.Context, out io.Writer, db *store.Store, stream string) error {
	const page = 5000
	for after := (*store.Quarantined)(nil); ; {
		entries, err := db.Quarantined(ctx, stream, after, page)
		if err != nil || len(entries) == 0 {
			return err
		}
		for _, q := range entries {
			if err := printJSONLine(out, quarantineLine{stream, q.Key, q.Height, q.Index, q.Item, q.Tx, q.Reason, q.Time.UTC()}); err != nil {
				return err
			}
		}
		after = &entries[len(entries)-1]
	}
}
