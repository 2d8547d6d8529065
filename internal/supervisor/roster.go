package supervisor

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/pg"
	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/store"
)

// Leases only spread the work. Correctness rests on each stream's fence.

// ReplicaExpiry is the silence after which a replica loses its leases.
const ReplicaExpiry = 10 * time.Second

// gather queues a query whose rows fill a slice of structs.
func gather[T any](batch *pgx.Batch, into *[]T, sql string, args ...any) {
	pg.Gather(batch.Queue(sql, args...), into, pgx.RowToStructByPos[T])
}

// A registry is where the replicas meet: their heartbeats, configs and leases.
type registry struct{ db *pg.DB }

// join announces a config, its streams, and the jobs to be leased. It clears away
// replicas that died on this host, so that a restart need not wait for them to expire.
func (r registry) join(ctx context.Context, configDigest string, streams, jobs []string) error {
	var neighbours []struct {
		Name string
		PID  int
	}
	batch := &pgx.Batch{}
	batch.Queue(r.db.SQL("INSERT INTO book.configs VALUES ($1) ON CONFLICT DO NOTHING"), configDigest)
	// EXCEPT avoids waiting for a commit that holds an existing row.
	batch.Queue(r.db.SQL("INSERT INTO book.streams (name) SELECT unnest($1::text[]) EXCEPT SELECT name FROM book.streams ORDER BY 1 ON CONFLICT DO NOTHING"), streams)
	batch.Queue(r.db.SQL("INSERT INTO book.leases (job) SELECT unnest($1::text[]) EXCEPT SELECT job FROM book.leases ORDER BY 1 ON CONFLICT DO NOTHING"), jobs)
	gather(batch, &neighbours, r.db.SQL("SELECT name, pid FROM book.replicas WHERE host = $1 AND name <> $2"), pg.Hostname(), r.db.Replica)
	if err := r.db.Control(ctx, "joining the replicas", batch); err != nil {
		return err
	}
	for _, n := range neighbours {
		// A restarted container has the host name and the pid of its predecessor.
		if n.PID == os.Getpid() || errors.Is(syscall.Kill(n.PID, 0), syscall.ESRCH) {
			if err := r.remove(ctx, n.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// AnyAlive reports whether some replica, of whatever version, is running.
func AnyAlive(ctx context.Context, db *pg.DB) (bool, error) {
	var alive bool
	batch := &pgx.Batch{}
	batch.Queue(db.SQL("SELECT EXISTS (SELECT FROM book.replicas WHERE heartbeat > now() - $1::interval)"), ReplicaExpiry).
		QueryRow(func(row pgx.Row) error { return row.Scan(&alive) })
	err := db.Control(ctx, "looking for running replicas", batch)
	return alive, err
}

// leave gives up all leases at once.
func (r registry) leave(ctx context.Context) error { return r.remove(ctx, r.db.Replica) }

func (r registry) remove(ctx context.Context, name string) error {
	batch := &pgx.Batch{}
	batch.Queue(r.db.SQL("DELETE FROM book.replicas WHERE name = $1"), name)
	if err := r.db.Control(ctx, "removing a replica", batch); err != nil {
		return err
	}
	return r.db.TerminateReplica(ctx, name)
}

// A roster is who runs what.
type roster struct {
	// Replicas are the live ones, those with the newest config first. Of those, the ones with the most
	// leases come first, so that a job that does not divide evenly stays where it is.
	Replicas []replica
	Leases   []lease
}

// A replica is a live process.
type replica struct {
	Name, Config string
	Heartbeat    time.Time
}

// A lease is a job's standing.
type lease struct {
	Job string
	// Owner is empty unless a live replica holds the lease.
	Owner string
	// Status is what the job's last owner said. It is nil for a job of this replica, which knows better.
	Status *status.Stream
	Paused bool
	// Epoch rises when an admin call has changed the stream.
	Epoch int64
	// Checkpoint is -1 while there is none.
	Checkpoint int64
}

// heartbeat renews this replica's leases, publishes the statuses of some of its jobs, and removes replicas that have expired.
func (r registry) heartbeat(ctx context.Context, configDigest string, statuses map[string]status.Stream) (roster, error) {
	var (
		now     roster
		expired []struct{ Name string }
	)
	batch := &pgx.Batch{}
	batch.Queue("SELECT set_config('synchronous_commit', 'off', true)")
	batch.Queue(r.db.SQL(`INSERT INTO book.replicas VALUES ($1, $2, $3, $4, now(), $5)
		ON CONFLICT (name) DO UPDATE SET config = $4, heartbeat = now()`), r.db.Replica, pg.Hostname(), os.Getpid(), configDigest, store.Format)
	if len(statuses) > 0 {
		batch.Queue(r.db.SQL("UPDATE book.leases SET status = s.value FROM jsonb_each($2) AS s WHERE job = s.key AND owner = $1"), r.db.Replica, statuses)
	}
	gather(batch, &expired, r.db.SQL(`DELETE FROM book.replicas WHERE name IN (
		SELECT name FROM book.replicas WHERE heartbeat < now() - $1::interval FOR UPDATE SKIP LOCKED) RETURNING name`), ReplicaExpiry)
	gather(batch, &now.Replicas, r.db.SQL(`SELECT name, config, heartbeat FROM book.replicas JOIN book.configs ON digest = config
		ORDER BY first_seen DESC, digest, (SELECT count(*) FROM book.leases WHERE owner = name) DESC, name`))
	gather(batch, &now.Leases, r.db.SQL(`SELECT l.job, coalesce(r.name, ''), CASE WHEN r.name IS DISTINCT FROM $1 THEN l.status END,
			coalesce(s.paused, l.paused), coalesce(s.epoch, 0),
			coalesce(d.height, (SELECT min(checkpoint) FROM book.input_heights WHERE dependant = coalesce(s.next, s.serving)), -1)
		FROM book.leases l LEFT JOIN book.replicas r ON r.name = l.owner LEFT JOIN book.streams s ON s.name = l.job
		LEFT JOIN book.builds b ON b.id = coalesce(s.next, s.serving)
		LEFT JOIN book.datasets d ON d.id = b.dataset AND NOT d.abandoned AND d.height >= d.start`), r.db.Replica)
	if err := r.db.Control(ctx, "sending a heartbeat", batch); err != nil {
		return now, err
	}
	for _, gone := range expired {
		if err := r.db.TerminateReplica(ctx, gone.Name); err != nil {
			return now, err
		}
	}
	return now, nil
}

// trade releases some leases, and takes those of the wanted ones that are still free. It returns the jobs taken.
func (r registry) trade(ctx context.Context, t trade) ([]string, error) {
	var taken []struct{ Job string }
	batch := &pgx.Batch{}
	batch.Queue(r.db.SQL("UPDATE book.leases SET owner = NULL WHERE owner = $1 AND job = ANY ($2)"), r.db.Replica, t.release)
	gather(batch, &taken, r.db.SQL(`UPDATE book.leases SET owner = $1, status = status || '{"state": "starting", "caught_up": false}' WHERE job = ANY (ARRAY(
		SELECT job FROM book.leases l WHERE job = ANY ($2) AND NOT EXISTS (SELECT FROM book.replicas WHERE name = l.owner)
		ORDER BY job FOR UPDATE SKIP LOCKED)) RETURNING job`), r.db.Replica, t.take)
	err := r.db.Control(ctx, "trading leases", batch)
	return pg.Array(taken, func(lease struct{ Job string }) string { return lease.Job }), err
}
