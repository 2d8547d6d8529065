package graphql

import (
	"slices"

	"github.com/indexerd/indexerd/internal/config"
)

// metaTable serves what is known of each table like any other table, and so in the same statement.
func metaTable(cfg *config.Config) *table {
	t := &table{
		name:        metaName,
		description: "How current and whole each stream, rollup and projection is, in the same snapshot as the rest of the answer.",
		sql:         bookkeeping(cfg, "heights"),
	}
	add := func(name string, of *scalar, nullable bool, description string) {
		t.columns = append(t.columns, &column{name: name, sqlName: name, description: description, conversion: "%s", scalar: of, nullable: nullable})
	}
	const nullable, always = true, false
	add("stream", stringScalar, always, "The name of the stream, rollup or projection.")
	add("kind", stringScalar, nullable, "One of events, state, rollup and projection. Null until a replica has taken the job.")
	add("checkpoint_height", bigintScalar, nullable, "The table is complete up to this height, but for what the counts here say.")
	add("last_processed_height", bigintScalar, nullable, "The last height that was read.")
	add("final_height", bigintScalar, nullable, "The highest block that the node calls final.")
	add("head_height", bigintScalar, nullable, "The node's latest block.")
	add("caught_up", booleanScalar, always, "The table keeps up with the chain. False during a backfill, a rebuild, a pause or an outage.")
	add("standing_still", booleanScalar, always, "The table takes no blocks until a new one has replaced it.")
	add("pending", bigintScalar, always, "Records whose content has not arrived, and so have no rows yet.")
	add("lowest_pending_height", bigintScalar, nullable, "The first height with a pending record.")
	add("quarantined", bigintScalar, always, "Records or rows that could not be decoded or stored, or events that a projection has rejected.")
	add("skipped_heights", bigintScalar, always, "Heights that an operator has passed over, and that were never read.")
	add("untraced", bigintScalar, always, "Keys that the chain names only by their hashes, and so have no rows.")
	t.key = t.columns[:1]
	return t
}

// metaRows returns the names of the streams, rollups and projections that _meta shows.
func metaRows(cfg *config.Config) []string {
	names := []string{}
	for _, stream := range cfg.Streams {
		if stream.GraphQL {
			names = append(names, stream.Name)
		}
	}
	for _, rollup := range cfg.Rollups {
		if rollup.GraphQL {
			names = append(names, rollup.Name)
		}
	}
	for _, projection := range cfg.Projections {
		if slices.ContainsFunc(projection.Tables, func(t config.ProjectionTable) bool { return t.GraphQL }) {
			names = append(names, projection.Name)
		}
	}
	return names
}
