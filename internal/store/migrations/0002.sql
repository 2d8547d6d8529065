-- Format 2: rollups are derived tables with jobs of their own, and a table in use goes on during a rebuild.

-- Replicas check the format only as they start. One that still runs format 1 can neither
-- send a heartbeat without the column `format`, nor write without the column `layout`.
LOCK TABLE book.streams;
ALTER TABLE book.streams DROP layout;
DELETE FROM book.replicas;
ALTER TABLE book.replicas ADD format integer NOT NULL;

-- A rollup has a row in book.streams too, for its pause, its write log, and its serving and next builds.
ALTER TABLE book.streams
    ADD outdated_through bigint NOT NULL DEFAULT 0;   -- a rollup's builds up to this id are to be built again

ALTER TABLE book.builds
    ALTER outdated DROP DEFAULT,                      -- now says why the table is to be built again, or is empty
    ALTER outdated TYPE text USING CASE WHEN outdated THEN 'a rebuild was asked for' ELSE '' END,
    ALTER outdated SET DEFAULT '',
    ADD selector   jsonb,                             -- the stream's `events` or `state`, by which the table can go on once the config has another
    ADD derivation jsonb NOT NULL DEFAULT '{}',       -- what a table with lookups has seen of its inputs; see stale.go
    ADD backfilled boolean NOT NULL DEFAULT false;    -- it has reached its target once
UPDATE book.builds SET backfilled = true WHERE id IN (SELECT serving FROM book.streams);

-- Format 1 moved rows to the quarantine for the sake of rollups and indexes. A reason that names a column is the stream's own.
UPDATE book.builds b SET outdated = 'its quarantine may hold rows that only a rollup or an index refused' WHERE outdated = '' AND EXISTS (
    SELECT FROM book.quarantine q WHERE q.build = b.id AND q.reason NOT LIKE 'column %'
        AND (b.definition ->> 'key' IS NULL OR q.reason LIKE 'its indexed values %'));

-- Format 1 wrote a bare U+FFFD for NUL and for every invalid byte, and so made different texts equal.
DO $$
DECLARE
    mark  text := convert_from('\xefbfbd', 'UTF8');
    built record;
    marked boolean;
BEGIN
    IF current_setting('indexerd.preview', true) = 'on' THEN
        RETURN;
    END IF;
    FOR built IN
        SELECT b.id, indrelid::regclass AS relation, string_agg(format('strpos(%I::text, $1) > 0', c ->> 'name'), ' OR ') AS condition
        FROM book.builds b
        JOIN pg_class key ON key.relname = 'ixd_' || b.id || '_key'
            AND key.relnamespace IN (to_regnamespace(quote_ident(current_schema())), (SELECT relnamespace FROM pg_class WHERE oid = b.tableoid))
        JOIN pg_index ON indexrelid = key.oid,
        jsonb_array_elements(b.definition -> 'columns') AS c
        WHERE b.outdated = '' AND (c ->> 'type' IN ('text', 'json') OR c ->> 'name' = b.definition ->> 'key')
        GROUP BY b.id, indrelid
    LOOP
        BEGIN
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', built.relation, built.condition) INTO marked USING mark;
        EXCEPTION WHEN insufficient_privilege OR undefined_column THEN
            marked := true;
        END;
        UPDATE book.builds SET outdated = 'its text may have held NUL or invalid UTF-8'
        WHERE id = built.id AND (marked OR EXISTS (SELECT FROM book.quarantine q WHERE q.build = built.id AND strpos(q.key, mark) > 0));
    END LOOP;
END $$;

-- A row of book.rollups is now one build of a rollup. Unless it is serving, its table is book.ixd_<id>.
-- Its refused rows are in book.quarantine, with their stream's name as the key.
ALTER TABLE book.rollups
    DROP CONSTRAINT rollups_pkey,
    ADD PRIMARY KEY (id),
    ADD backfilled     boolean NOT NULL DEFAULT false,   -- it has caught up once, and has its indexes
    ADD standing_still boolean NOT NULL DEFAULT false,   -- it is no longer updated, and can only be built anew
    ADD quarantined    bigint NOT NULL DEFAULT 0,
    SET (fillfactor = 20);
UPDATE book.rollups SET backfilled = true, standing_still = streams = '{}';
-- A stream that has left the config gives way to a rollup of its name, and waits for `prune` under another.
CREATE TEMP TABLE displaced ON COMMIT DROP AS SELECT name FROM book.streams JOIN book.rollups USING (name) WHERE NOT standing_still;
UPDATE book.datasets SET stream = stream || ' (removed)' WHERE stream IN (TABLE displaced);
UPDATE book.metadata SET stream = stream || ' (removed)' WHERE stream IN (TABLE displaced);
UPDATE book.changes SET stream = stream || ' (removed)' WHERE stream IN (TABLE displaced);
UPDATE book.streams SET name = name || ' (removed)' WHERE name IN (TABLE displaced);
INSERT INTO book.streams (name, serving) SELECT name, id FROM book.rollups ON CONFLICT DO NOTHING;

-- The streams that a build of a derived table reads. It holds their rows through `height`, or all of them while `live`.
-- Only a holder of the stream's row in book.streams may set `live` or raise `reach`.
CREATE TABLE book.inputs (
    dependant bigint NOT NULL,
    stream    text NOT NULL,
    build     bigint NOT NULL,
    live      boolean NOT NULL DEFAULT false,   -- the stream's commits carry the derived table along
    height    bigint NOT NULL DEFAULT -1,
    reach     bigint NOT NULL DEFAULT -1,       -- its job may be reading up to here, so a commit at or below it must take its lock
    sequence  bigint,                           -- for a projection, in place of those three: how far it has read the stream's write log
    PRIMARY KEY (dependant, stream)
) WITH (fillfactor = 20);
CREATE INDEX ON book.inputs (build);
INSERT INTO book.inputs (dependant, stream, build, live)
SELECT DISTINCT id, input ->> 'stream', (input ->> 'build')::bigint, NOT standing_still
FROM book.rollups, jsonb_array_elements(definition -> 'inputs') AS input;

-- One build of a projection. The projection and each of its tables have a row in book.streams, the tables for their write logs.
-- Its rejected events are in book.quarantine, with their stream's name as the key.
CREATE TABLE book.projections (
    id             bigint PRIMARY KEY DEFAULT nextval('book.ids'),
    name           text NOT NULL,
    definition     jsonb NOT NULL,
    version        bigint NOT NULL DEFAULT 0,        -- raised by every write, by compare-and-swap
    height         bigint NOT NULL DEFAULT -1,
    journaled      boolean NOT NULL DEFAULT false,   -- its tables have their triggers
    undo_above     bigint NOT NULL DEFAULT -1,       -- the journal has every change above this height
    backfilled     boolean NOT NULL DEFAULT false,
    standing_still boolean NOT NULL DEFAULT false,
    quarantined    bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 20);

-- Unless its build is serving, a projection's table is book.ixd_<id>.
CREATE TABLE book.projection_tables (
    id         bigint PRIMARY KEY DEFAULT nextval('book.ids'),
    build      bigint NOT NULL,
    name       text NOT NULL,
    definition jsonb NOT NULL,
    UNIQUE (name, build)
);

-- The old values of the rows that a projection has changed, as the texts of their columns. `old` is NULL for a new row.
CREATE TABLE book.journal (
    build  bigint NOT NULL,
    height bigint NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    owner  bigint NOT NULL,   -- the table's id
    key    text[] NOT NULL,
    old    text[],
    PRIMARY KEY (build, height, number)
);

ALTER TABLE book.pending ADD since timestamptz NOT NULL DEFAULT now();

CREATE VIEW book.derived AS
SELECT id, name, 'rollup' AS kind, standing_still, quarantined FROM book.rollups
UNION ALL SELECT id, name, 'projection', standing_still, quarantined FROM book.projections;

-- What a projection has yet to take in from the write log of each stream. Every row may have changed if the log
-- is not whole, does not tell of the stream's new table, or has two reshapes, between which a column may have come and gone.
CREATE VIEW book.unread_changes AS
SELECT i.dependant, i.stream, coalesce(s.serving, 0) AS serving, coalesce(s.sequence, 0) AS sequence,
       (s.serving, s.sequence) IS DISTINCT FROM (i.build, i.sequence) AS moved,
       CASE WHEN entries = s.sequence - i.sequence AND (s.serving = i.build OR swaps > 0) AND reshapes < 2 THEN lowest ELSE 0 END AS changed_from
FROM book.inputs i
LEFT JOIN book.streams s ON s.name = i.stream,
LATERAL (
    SELECT count(*) AS entries, min(coalesce(from_height, 0)) AS lowest,
           count(*) FILTER (WHERE kind IN ('swap', 'reshape')) AS swaps, count(*) FILTER (WHERE kind = 'reshape') AS reshapes
    FROM book.changes c WHERE c.stream = i.stream AND c.sequence > i.sequence) AS unread
WHERE i.sequence IS NOT NULL;

-- Ends each transaction of a projection's rules. It fails unless the replica, if one is given, runs the job,
-- and neither the build nor the rows that it has read have changed. So many transactions can be sent at once.
CREATE FUNCTION book.advance(build_id bigint, seen_version bigint, through bigint, kept_above bigint, rejected bigint, replica text)
RETURNS void LANGUAGE plpgsql AS $advance$
BEGIN
    IF replica IS NOT NULL THEN
        PERFORM FROM book.streams s JOIN book.leases l ON l.job = s.name
        WHERE s.name = (SELECT name FROM book.projections WHERE id = build_id) AND l.owner = replica AND NOT s.paused FOR UPDATE OF s;
    END IF;
    IF replica IS NULL OR FOUND THEN
        UPDATE book.projections SET version = version + 1, height = through, undo_above = kept_above, quarantined = quarantined + rejected
        WHERE id = build_id AND version = seen_version
            AND NOT EXISTS (SELECT FROM book.unread_changes WHERE dependant = build_id AND changed_from <= through);
    END IF;
    IF NOT FOUND THEN
        RAISE serialization_failure;
    END IF;
END
$advance$;

CREATE OR REPLACE VIEW book.relations (name) AS
SELECT b.definition ->> 'table' FROM book.streams s JOIN book.builds b ON b.id = s.serving
UNION ALL SELECT r.name FROM book.streams s JOIN book.rollups r ON r.id = s.serving
UNION ALL SELECT t.name FROM book.streams s JOIN book.projection_tables t ON t.build = s.serving
UNION ALL SELECT name FROM book.views;

ALTER TABLE book.rollups DROP streams;

-- How far each input of a derived table has been taken in: its rows, and of those the ones below the stream's checkpoint.
CREATE VIEW book.input_heights AS
SELECT i.dependant, i.stream, i.build, i.live, d.start, held.height, least(held.height, d.height) AS checkpoint
FROM book.inputs i
LEFT JOIN book.builds b ON b.id = i.build
LEFT JOIN book.datasets d ON d.id = b.dataset,
LATERAL (SELECT CASE WHEN i.live THEN b.height ELSE least(i.height, b.height) END AS height) AS held
WHERE i.sequence IS NULL
UNION ALL
SELECT u.dependant, u.stream, u.serving, p.backfilled AND held.height = p.height, d.start, p.height, held.height
FROM book.unread_changes u
JOIN book.projections p ON p.id = u.dependant
LEFT JOIN book.builds b ON b.id = u.serving
LEFT JOIN book.datasets d ON d.id = b.dataset,
LATERAL (SELECT least(p.height, u.changed_from - 1) AS height) AS held;

-- A dataset copies the final records of others. See reuse.go.
ALTER TABLE book.datasets
    ADD source         text NOT NULL DEFAULT '',
    ADD filter         text NOT NULL DEFAULT '',        -- the fetch key with nothing abridged
    ADD may_hide_skips boolean NOT NULL DEFAULT true,   -- it is of format 1, or has copied from such a one, so only its own stream may copy it
    ADD rewinds        bigint NOT NULL DEFAULT 0,       -- raised when final records go
    ADD reread_through bigint,                          -- set by an admin call, after which only the node is asked
    ADD voucher_height bigint NOT NULL DEFAULT -1,      -- a donor's seal, which stands in for a final checkpoint that has no hash
    ADD voucher_hash   text NOT NULL DEFAULT '';
ALTER TABLE book.datasets ALTER may_hide_skips SET DEFAULT false;

-- The node's answers to the questions that a stream's records raise, such as contract reads. See answers.go.
CREATE TABLE book.answers (
    stream   text NOT NULL,
    height   bigint NOT NULL,
    question bytea NOT NULL,   -- a digest, which covers the block's hash
    subject  text NOT NULL,    -- what was asked, in the words of the decode key
    answer   bytea NOT NULL,
    PRIMARY KEY (stream, height, question)
);

-- The keys of a state stream by their hashes, on a chain whose blocks name keys that way.
CREATE TABLE book.key_hashes (
    dataset bigint NOT NULL,
    hash    text COLLATE "C" NOT NULL,
    key     bytea NOT NULL,
    PRIMARY KEY (dataset, hash)
);

-- The keys that exist on such a chain and are known only by their hashes, each with its last write. They have no rows.
CREATE TABLE book.untraced (
    dataset bigint NOT NULL,
    hash    text COLLATE "C" NOT NULL,
    height  bigint NOT NULL,
    index   bigint NOT NULL,
    PRIMARY KEY (dataset, hash)
);

ALTER TABLE book.datasets
    ADD skipped int8multirange NOT NULL DEFAULT '{}';   -- heights below the checkpoint that were never read
ALTER TABLE book.builds
    ADD intake jsonb;                                   -- see gaps.go; NULL until a table of format 1 has been claimed
ALTER TABLE book.builds ALTER intake SET DEFAULT '{}';
CREATE INDEX ON book.pending (dataset, height);
UPDATE book.leases SET status = NULL;

-- What the table of each build lacks. A query pays only for the columns that it reads.
CREATE VIEW book.gaps AS
SELECT b.id AS build,
       (SELECT count(*) FROM book.pending WHERE dataset = d.id) AS pending,
       (SELECT min(height) FROM book.pending WHERE dataset = d.id) AS lowest_pending_height,
       (SELECT count(*) FROM book.untraced WHERE dataset = d.id) AS untraced,
       (SELECT coalesce(sum(upper(heights) - lower(heights)), 0)::bigint
        FROM unnest(d.skipped * int8multirange(int8range((b.definition ->> 'start')::bigint, NULL))) AS heights) AS skipped_heights
FROM book.builds b
JOIN book.datasets d ON d.id = b.dataset;

-- The checkpoint that the caught-up event streams of a source have reached together. An empty hash stands for any.
CREATE TABLE book.cohorts (
    name   text PRIMARY KEY,
    height bigint NOT NULL,
    hash   text NOT NULL
) WITH (fillfactor = 20);
ALTER TABLE book.datasets
    ADD cohort text;   -- NULL until the stream has first caught up, and empty once it has reached its end

-- What each job's owner has last said. That the job has caught up counts only while the owner is alive, and nothing stored says otherwise.
CREATE VIEW book.reports AS
SELECT s.name AS job,
       l.status ->> 'kind' AS kind,
       nullif((l.status ->> 'final_height')::bigint, -1) AS final_height,
       nullif((l.status ->> 'head_height')::bigint, -1) AS head_height,
       (s.next IS NOT NULL AND (l.status ->> 'standing_still')::boolean) IS TRUE AS standing_still,
       ((l.status ->> 'caught_up')::boolean
           AND owner.heartbeat > now() - interval '10 seconds'   -- supervisor.ReplicaExpiry
           AND NOT s.paused AND s.next IS NULL
           AND (l.status ->> 'kind' <> 'events' OR l.status ->> 'state' = 'done' OR d.cohort = '' OR d.height = c.height AND c.hash IN ('', d.hash))
           AND (b.id IS NULL OR NOT d.abandoned AND b.derivation ->> 'stale_from' IS NULL AND b.height >= (l.status ->> 'checkpoint_height')::bigint)) IS TRUE AS caught_up
FROM book.streams s
LEFT JOIN book.builds b ON b.id = s.serving
LEFT JOIN book.datasets d ON d.id = b.dataset
LEFT JOIN book.cohorts c ON c.name = d.cohort
LEFT JOIN book.leases l ON l.job = s.name
LEFT JOIN book.replicas owner ON owner.name = l.owner;

-- GraphQL's _meta: how current and whole each serving table is. A derived table is no more so than its inputs, and has the head of the slowest.
CREATE OR REPLACE VIEW book.heights AS
SELECT s.name AS stream,
       CASE WHEN inputs.begun THEN nullif(inputs.checkpoint, -1)
            WHEN least(b.height, d.height) >= d.start THEN least(b.height, d.height) END AS checkpoint_height,
       CASE WHEN inputs.begun THEN nullif(inputs.height, -1)
            WHEN b.height >= d.start THEN b.height END AS last_processed_height,
       CASE WHEN r.id IS NOT NULL THEN inputs.final_height ELSE own.final_height END AS final_height,
       CASE WHEN r.id IS NOT NULL THEN inputs.head_height ELSE own.head_height END AS head_height,
       CASE WHEN r.id IS NOT NULL THEN r.kind
            WHEN b.definition ->> 'key' IS NOT NULL THEN 'state'
            WHEN b.id IS NOT NULL THEN 'events'
            ELSE own.kind END AS kind,
       own.caught_up AND inputs.caught_up IS NOT FALSE AS caught_up,
       (own.standing_still OR r.standing_still OR inputs.standing_still) IS TRUE AS standing_still,
       gaps.pending,
       gaps.lowest_pending_height,
       coalesce(r.quarantined, (SELECT count(*) FROM book.quarantine WHERE build = s.serving)) AS quarantined,
       gaps.skipped_heights,
       gaps.untraced
FROM book.streams s
JOIN book.reports own ON own.job = s.name
LEFT JOIN book.builds b ON b.id = s.serving
LEFT JOIN book.datasets d ON d.id = b.dataset
LEFT JOIN book.derived r ON r.id = s.serving,
LATERAL (
    SELECT bool_or(i.height >= i.start) AS begun,
           min(i.height) AS height,
           min(i.checkpoint) AS checkpoint,
           (array_agg(report.final_height ORDER BY i.checkpoint))[1] AS final_height,
           (array_agg(report.head_height ORDER BY i.checkpoint))[1] AS head_height,
           bool_and(i.live AND report.caught_up) AS caught_up,
           bool_or(report.standing_still) AS standing_still,
           array_agg(i.build) AS builds
    FROM book.input_heights i LEFT JOIN book.reports report ON report.job = i.stream
    WHERE i.dependant = r.id) AS inputs,
LATERAL (
    SELECT coalesce(sum(pending), 0)::bigint AS pending,
           min(lowest_pending_height) AS lowest_pending_height,
           coalesce(sum(skipped_heights), 0)::bigint AS skipped_heights,
           coalesce(sum(untraced), 0)::bigint AS untraced
    FROM book.gaps WHERE build = ANY (coalesce(inputs.builds, ARRAY[s.serving]))) AS gaps;

-- A reader of the write log skips to the last rebuild.
CREATE INDEX ON book.changes (stream, sequence) WHERE kind = 'rebuild';

-- A row shows that a reader's row in book.cursors has not been taken back to an earlier time. An unlogged table is empty after
-- a failover, a crash or the restore of a base backup. A dump gives a row another xmin, and a cloned database has another oid.
CREATE UNLOGGED TABLE book.witnesses (
    reader     text PRIMARY KEY,
    written_by xid NOT NULL DEFAULT pg_current_xact_id()::xid,
    database   oid NOT NULL
);
INSERT INTO book.witnesses (reader, database) SELECT reader, oid FROM book.cursors, pg_database WHERE datname = current_database();

-- Every table has a trigger that calls this. See protect.go.
CREATE FUNCTION book.guard() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $guard$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        RAISE insufficient_privilege USING MESSAGE = format('indexerd keeps the table %s, and would not fill it again after TRUNCATE', TG_RELID::regclass),
            HINT = 'Run `indexerd stream rebuild` to build a table again, or `indexerd checkpoint delete` to start its stream afresh.';
    ELSIF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = TG_RELID), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied: only its owner may write the table %s, which indexerd keeps', TG_RELID::regclass);
    ELSIF row_security_active(TG_RELID) THEN
        RAISE insufficient_privilege USING MESSAGE = format('row-level security would hide rows of the table %s from indexerd', TG_RELID::regclass),
            HINT = 'Use ALTER TABLE NO FORCE ROW LEVEL SECURITY, or give the role BYPASSRLS.';
    END IF;
    RETURN NULL;
END
$guard$;

-- The version is updated next, which a publication refuses for a table without a replica identity.
ALTER TABLE book.format REPLICA IDENTITY FULL;

-- What users had set on a view that had to be dropped, until the view can be made again.
CREATE TABLE book.dropped_views (
    name        text PRIMARY KEY,
    attachments jsonb NOT NULL
);

-- A person adds a build here once the subscribers of logical replication can take its table.
CREATE TABLE book.subscribers_ready (build bigint PRIMARY KEY);

-- The whole key of a state record, where that is too long for the index and `key` only stands for it. See entries.go.
ALTER TABLE book.entries ADD COLUMN long_key bytea;

-- A sink has no row in book.streams, so its pause is kept with its lease.
ALTER TABLE book.leases ADD paused boolean NOT NULL DEFAULT false;

-- A message is read again only after a failure, and compressing it would take longer than sending it.
ALTER TABLE book.cursors ADD wants_removals boolean NOT NULL DEFAULT false, ALTER message SET STORAGE EXTERNAL;

-- The primary keys of rows that writes have deleted, until a reader that wants them has sent their tombstones. See removals.go.
CREATE TABLE book.removals (
    reader text NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    key    text[] NOT NULL,
    PRIMARY KEY (reader, number)
);
