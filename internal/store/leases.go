package store

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/indexerd/indexerd/internal/status"
	"github.com/indexerd/indexerd/internal/table"
)

// Leases only spread the work. Correctness rests on each stream's fence.

const (
	// ReplicaExpiry is the silence after which a replica loses its leases.
	ReplicaExpiry  = 10 * time.Second
	controlTimeout = 4 * time.Second
)

func hostname() string {
	name, _ := os.Hostname() // it only labels the replica
	return name
}

func newReplicaName() string { return hostname() + "-" + strings.ToLower(rand.Text()[:6]) }

// Replica returns this process's name among the replicas.
func (s *Store) Replica() string { return s.replica }

func replicaTag(replica string) string { return table.Digest(replica)[:12] }

// briefly bounds a call on the control pool.
func (s *Store) briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(s.timeout, controlTimeout))
}

// send runs statements in one round trip and one transaction, which a frozen sender cannot hold open.
func (s *Store) send(ctx context.Context, batch *pgx.Batch) error {
	ctx, cancel := s.briefly(ctx)
	defer cancel()
	return blame(s.control.SendBatch(ctx, batch).Close())
}

// gather queues a query whose rows fill a slice of structs.
func gather[T any](batch *pgx.Batch, into *[]T, sql string, args ...any) {
	batch.Queue(sql, args...).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.CollectRows(rows, pgx.RowToStructByPos[T])
		return err
	})
}

// Join announces a config, its streams, and the jobs to be leased. It clears away
// replicas that died on this host, so that a restart need not wait for them to expire.
func (s *Store) Join(ctx context.Context, configDigest string, streams, jobs []string) error {
	var neighbours []struct {
		Name string
		PID  int
	}
	batch := &pgx.Batch{}
	batch.Queue(s.sql("INSERT INTO book.configs VALUES ($1) ON CONFLICT DO NOTHING"), configDigest)
	// EXCEPT avoids waiting for a commit that holds an existing row.
	batch.Queue(s.sql("INSERT INTO book.streams (name) SELECT unnest($1::text[]) EXCEPT SELECT name FROM book.streams ORDER BY 1 ON CONFLICT DO NOTHING"), streams)
	batch.Queue(s.sql("INSERT INTO book.leases (job) SELECT unnest($1::text[]) EXCEPT SELECT job FROM book.leases ORDER BY 1 ON CONFLICT DO NOTHING"), jobs)
	gather(batch, &neighbours, s.sql("SELECT name, pid FROM book.replicas WHERE host = $1 AND name <> $2"), hostname(), s.replica)
	if err := s.send(ctx, batch); err != nil {
		return err
	}
	for _, n := range neighbours {
		// A restarted container has the host name and the pid of its predecessor.
		if n.PID == os.Getpid() || errors.Is(syscall.Kill(n.PID, 0), syscall.ESRCH) {
			if err := s.remove(ctx, n.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Leave gives up all leases at once.
func (s *Store) Leave(ctx context.Context) error { return s.remove(ctx, s.replica) }

func (s *Store) remove(ctx context.Context, replica string) error {
	batch := &pgx.Batch{}
	batch.Queue(s.sql("DELETE FROM book.replicas WHERE name = $1"), replica)
	if err := s.send(ctx, batch); err != nil {
		return err
	}
	return s.terminate(ctx, "indexerd "+replicaTag(replica)+" %")
}

// A Roster is who runs what.
type Roster struct {
	// Replicas are the live ones, those with the newest config first. Of those, the ones with the most
	// leases come first, so that a job that does not divide evenly stays where it is.
	Replicas []Replica
	Leases   []Lease
}

// A Replica is a live process.
type Replica struct {
	Name, Config string
	Heartbeat    time.Time
}

// A Lease is a job's standing.
type Lease struct {
	Job string
	// Owner is empty unless a live replica holds it.
	Owner string
	// Status is what its owner last said, unless this replica runs the job and so knows better.
	Status *status.Stream
	Paused bool
	// Epoch rises when an admin call has changed the stream.
	Epoch int64
	// Checkpoint is -1 while there is none.
	Checkpoint int64
}

// Heartbeat renews this replica's leases, publishes the statuses of some of its jobs, and removes replicas that have expired.
func (s *Store) Heartbeat(ctx context.Context, configDigest string, statuses map[string]status.Stream) (Roster, error) {
	var (
		roster  Roster
		expired []struct{ Name string }
	)
	batch := &pgx.Batch{}
	batch.Queue("SELECT set_config('synchronous_commit', 'off', true)")
	batch.Queue(s.sql(`INSERT INTO book.replicas VALUES ($1, $2, $3, $4, now())
		ON CONFLICT (name) DO UPDATE SET config = $4, heartbeat = now()`), s.replica, hostname(), os.Getpid(), configDigest)
	if len(statuses) > 0 {
		batch.Queue(s.sql("UPDATE book.leases SET status = s.value FROM jsonb_each($2) AS s WHERE job = s.key AND owner = $1"), s.replica, statuses)
	}
	gather(batch, &expired, s.sql(`DELETE FROM book.replicas WHERE name IN (
		SELECT name FROM book.replicas WHERE heartbeat < now() - $1::interval FOR UPDATE SKIP LOCKED) RETURNING name`), ReplicaExpiry)
	gather(batch, &roster.Replicas, s.sql(`SELECT name, config, heartbeat FROM book.replicas JOIN book.configs ON digest = config
		ORDER BY first_seen DESC, digest, (SELECT count(*) FROM book.leases WHERE owner = name) DESC, name`))
	gather(batch, &roster.Leases, s.sql(`SELECT l.job, coalesce(r.name, ''), CASE WHEN r.name IS DISTINCT FROM $1 OR s.paused THEN l.status END,
			coalesce(s.paused, false), coalesce(s.epoch, 0), coalesce(d.height, -1)
		FROM book.leases l LEFT JOIN book.replicas r ON r.name = l.owner LEFT JOIN book.streams s ON s.name = l.job
		LEFT JOIN book.builds b ON b.id = coalesce(s.next, s.serving)
		LEFT JOIN book.datasets d ON d.id = b.dataset AND NOT d.abandoned AND d.height >= d.start`), s.replica)
	if err := s.send(ctx, batch); err != nil {
		return roster, err
	}
	for _, replica := range expired {
		if err := s.terminate(ctx, "indexerd "+replicaTag(replica.Name)+" %"); err != nil {
			return roster, err
		}
	}
	return roster, nil
}

// Trade releases some leases, and takes up to limit of some others, if they are free. It returns those taken.
func (s *Store) Trade(ctx context.Context, release, wanted []string, limit int) ([]string, error) {
	var taken []struct{ Job string }
	batch := &pgx.Batch{}
	batch.Queue(s.sql("UPDATE book.leases SET owner = NULL WHERE owner = $1 AND job = ANY ($2)"), s.replica, release)
	gather(batch, &taken, s.sql(`UPDATE book.leases SET owner = $1, status = status || '{"state": "starting", "caught_up": false}' WHERE job = ANY (ARRAY(
		SELECT job FROM book.leases l WHERE job = ANY ($2) AND NOT EXISTS (SELECT FROM book.replicas WHERE name = l.owner)
		ORDER BY job LIMIT $3 FOR UPDATE SKIP LOCKED)) RETURNING job`), s.replica, wanted, limit)
	err := s.send(ctx, batch)
	return each(taken, func(t struct{ Job string }) string { return t.Job }), err
}
