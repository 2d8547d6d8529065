package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/source"
	"github.com/indexerd/indexerd/internal/store"
	"github.com/indexerd/indexerd/internal/streams"
	"github.com/indexerd/indexerd/internal/value"
)

type rawLine struct {
	Height  int64          `json:"height"`
	Index   int64          `json:"index"`
	Time    time.Time      `json:"time,omitzero"`
	Key     string         `json:"key,omitzero"`
	Tx      string         `json:"tx,omitzero"`
	Pending bool           `json:"pending,omitzero"`
	Skipped bool           `json:"skipped,omitzero"`
	Error   string         `json:"error,omitzero"`
	Record  jsontext.Value `json:"record,omitzero"`
	Raw     string         `json:"raw"`
}

func (a *app) rawCommand() *cobra.Command {
	var within heights
	command := &cobra.Command{
		Use:   "raw STREAM",
		Short: "Print a stream's stored raw records, and how they decode, as JSON lines",
		Args:  cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, out := command.Context(), bufio.NewWriterSize(command.OutOrStdout(), 64<<10)
			return a.withStream(ctx, args[0], func(stream *streams.Stream, db *store.Store) error {
				feed, err := stream.Open(ctx, db)
				if err != nil {
					return err
				}
				err = stream.Stored(ctx, db, within.from, within.to, func(records []source.Raw) error { return printRaw(ctx, out, feed, records) })
				return errors.Join(err, out.Flush())
			})
		},
	}
	within.addTo(command)
	return command
}

func printRaw(ctx context.Context, out io.Writer, feed *streams.Feed, records []source.Raw) error {
	decoded, err := source.DecodeAll(ctx, feed.Feed, slices.DeleteFunc(slices.Clone(records), func(r source.Raw) bool { return r.Pending }))
	if err != nil {
		return err
	}
	for _, r := range records {
		line := rawLine{Height: r.Height, Index: r.Index, Time: r.Time.UTC(), Pending: r.Pending, Raw: "0x" + hex.EncodeToString(r.Data)}
		if feed.Plan.Key != "" {
			line.Key = feed.Plan.KeyText(r.Key)
		}
		if !r.Pending {
			line.describe(decoded[0])
			decoded = decoded[1:]
		}
		if err := printJSONLine(out, line); err != nil {
			return err
		}
	}
	return nil
}

func (line *rawLine) describe(d source.Decoded) {
	line.Tx, line.Skipped = d.Tx, errors.Is(d.Err, source.ErrSkip)
	if d.Err != nil && !line.Skipped {
		line.Error = d.Err.Error()
	}
	if d.Err != nil {
		return
	}
	// Each field is shown as a path to it would find it.
	fields := slices.Clone(d.Value.Items())
	for i, field := range fields {
		if opened, err := field.Open(); err == nil {
			fields[i] = opened
		}
	}
	line.Record = value.OfStruct(d.Value.Names(), fields).AppendJSON(nil)
}

func printJSONLine[T any](out io.Writer, line T) error {
	text, err := json.Marshal(line, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err == nil {
		_, err = out.Write(append(escapeControls(text), '\n'))
	}
	return err
}

// escapeControls escapes the characters that JSON lets through and a terminal would obey.
func escapeControls(text []byte) []byte {
	if !slices.ContainsFunc(text, func(b byte) bool { return b < ' ' || b > '~' }) {
		return text
	}
	var escaped []byte
	for {
		i := bytes.IndexFunc(text, unicode.IsControl)
		if i < 0 {
			return append(escaped, text...)
		}
		control, size := utf8.DecodeRune(text[i:])
		escaped, text = fmt.Appendf(escaped, `%s\u%04x`, text[:i], control), text[i+size:]
	}
}
