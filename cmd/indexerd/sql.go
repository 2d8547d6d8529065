package main

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/spf13/cobra"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/daemon"
	"github.com/indexerd/indexerd/internal/rowjson"
)

func (a *app) sqlCommand() *cobra.Command {
	var format string
	formats := slices.Sorted(maps.Keys(resultFormats))
	command := &cobra.Command{
		Use:     "sql QUERY",
		Short:   "Run SQL in the config's database, as one transaction; - reads it from standard input",
		Example: `  indexerd sql "SELECT * FROM transfers ORDER BY _height DESC LIMIT 5"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			printResult, known := resultFormats[format]
			if !known {
				return usagef("--format cannot be %q; %s", format, config.Suggest(format, formats))
			}
			query := args[0]
			if query == "-" {
				text, err := io.ReadAll(command.InOrStdin())
				if err != nil {
					return err
				}
				query = strings.TrimPrefix(string(text), "\ufeff")
			}
			cfg, err := a.load()
			if err != nil {
				return err
			}
			db, err := daemon.Attach(command.Context(), cfg)
			if err != nil {
				return err
			}
			return errors.Join(runSQL(command, db.Settings, query, printResult), db.Close())
		},
	}
	command.Flags().StringVar(&format, "format", "table", "`how` to print rows: table, csv, or json for an object a line")
	_ = command.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return command
}

func runSQL(command *cobra.Command, database config.Database, query string, printResult resultFormat) error {
	ctx := command.Context()
	conn, err := connect(ctx, database)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(context.WithoutCancel(ctx)) }()
	// The settings are local, since behind a pooler the session is not ours.
	setUp := "BEGIN; " + rowjson.Settings + "; SET LOCAL search_path = " + pgx.Identifier{database.Schema}.Sanitize() + ", public"
	if err := conn.Exec(ctx, setUp).Close(); err != nil {
		return err
	}
	results := conn.Exec(ctx, query)
	for results.NextResult() {
		result := results.ResultReader()
		if len(result.FieldDescriptions()) > 0 {
			if err := printResult(command.OutOrStdout(), result); err != nil {
				return explain(err)
			}
		} else if tag, err := result.Close(); err == nil {
			command.PrintErrln(tag)
		}
	}
	if err := results.Close(); err != nil {
		return explain(err)
	}
	return explain(conn.Exec(ctx, "COMMIT").Close())
}

func connect(ctx context.Context, database config.Database) (*pgconn.PgConn, error) {
	settings, err := pgx.ParseConfig(database.URL)
	if err != nil {
		return nil, err
	}
	settings.ConnectTimeout = database.Timeout
	settings.RuntimeParams["client_encoding"] = "UTF8"
	// Without this, a query goes on in the server after Ctrl-C.
	settings.BuildContextWatcherHandler = func(conn *pgconn.PgConn) ctxwatch.Handler {
		return &pgconn.CancelRequestContextWatcherHandler{Conn: conn, DeadlineDelay: time.Second}
	}
	return pgconn.ConnectConfig(ctx, &settings.Config)
}

// explain adds PostgreSQL's detail and hint to its message.
func explain(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return errors.New(strings.TrimSpace(refusal.Message + "\n" + strings.TrimSpace(refusal.Detail+"\n"+refusal.Hint)))
	}
	return err
}
