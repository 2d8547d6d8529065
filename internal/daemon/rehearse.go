package daemon

import (
	"context"
	"errors"

	"github.com/indexerd/indexerd/internal/config"
	"github.com/indexerd/indexerd/internal/deliver"
	"github.com/indexerd/indexerd/internal/deliver/webhook"
	"github.com/indexerd/indexerd/internal/graphql"
	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/publish"
	"github.com/indexerd/indexerd/internal/streams"
)

// Compile finds all of a config's mistakes that need neither the network nor the database. See streams.Compile.
func Compile(ctx context.Context, cfg *config.Config, options streams.Options, previous *streams.Deployment) (*streams.Deployment, error) {
	if err := errors.Join(graphql.CheckNames(cfg), graphql.CheckReplica(cfg), webhook.Check(cfg.Webhooks)); err != nil {
		return nil, err
	}
	return streams.Compile(ctx, cfg, options, previous)
}

// NeedsRehearsal reports whether a deployment can have a mistake that only PostgreSQL shows.
func NeedsRehearsal(deployment *streams.Deployment) bool {
	return publish.NeedsRehearsal(deployment.Config, deployment.Plans()) || graphql.HasRelations(deployment.Config)
}

// A Rehearsal is what running a deployment would make.
type Rehearsal struct {
	DDL     []string
	GraphQL string
	// Warnings say what is doubtful in the rules of projections, each with its place.
	Warnings []error
}

// Rehearse tries a deployment's SQL and its GraphQL schema on temporary tables. It changes nothing.
func (db *Database) Rehearse(ctx context.Context, deployment *streams.Deployment) (r Rehearsal, err error) {
	r.DDL, err = publish.Rehearse(ctx, db.DB, deployment.Config, deployment.Plans(), func(ctx context.Context, tx *pg.Tx) error {
		if err := deliver.Rehearse(ctx, tx, deployment.Config); err != nil {
			return err
		}
		conn, err := tx.Conn(ctx)
		if err != nil {
			return err
		}
		r.GraphQL, err = graphql.SDL(ctx, conn, deployment.Config, deployment.Plans()...)
		return err
	})
	if err != nil {
		return r, err
	}
	r.Warnings, err = publish.CheckRules(ctx, db.DB, deployment.Config, deployment.Plans())
	return r, err
}
