-- Format 1. Here and in the Go code, "book" stands for the bookkeeping schema.
-- Heights are inclusive. One that is below a dataset's start means "nothing yet".

-- Numbers datasets, builds and rollups. The index ixd_<id>_key marks a table as ours.
CREATE SEQUENCE book.ids;

CREATE TABLE book.streams (
    name         text PRIMARY KEY,
    fence        bigint NOT NULL DEFAULT 0,   -- raised by every write, by compare-and-swap
    epoch        bigint NOT NULL DEFAULT 0,   -- raised by admin calls, so that the owner starts afresh
    layout       bigint NOT NULL DEFAULT 0,   -- raised when the rollups that it feeds change
    revision     bigint NOT NULL DEFAULT 0,   -- raised when rows at or below the checkpoint change
    sequence     bigint NOT NULL DEFAULT 0,   -- of its last change
    paused       boolean NOT NULL DEFAULT false,
    claimed_as   text NOT NULL DEFAULT '',    -- digest of the config that last ran it
    serving      bigint,                      -- the build that has the table's name
    next         bigint                       -- the build that is to take it over
) WITH (fillfactor = 20);

-- What a stream read from the node once: a program's text, a pinned start.
CREATE TABLE book.metadata (
    stream  text NOT NULL,
    name    text NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (stream, name)
);

-- A stream's raw records for one chain and fetch key.
CREATE TABLE book.datasets (
    id           bigint PRIMARY KEY DEFAULT nextval('book.ids'),
    stream       text NOT NULL,
    fetch_key    text NOT NULL,
    chain        text NOT NULL DEFAULT '',
    start        bigint NOT NULL,
    height       bigint NOT NULL,             -- the checkpoint
    hash         text NOT NULL DEFAULT '',
    final_height bigint NOT NULL,             -- the last checkpoint that no fork can undo
    final_hash   text NOT NULL DEFAULT '',
    tip          bigint NOT NULL,             -- above the checkpoint while there are previews
    abandoned    boolean NOT NULL DEFAULT false,
    updated_at   timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 20);

-- A table: one dataset under one definition. Unless it is serving, it is book.ixd_<id>.
CREATE TABLE book.builds (
    id         bigint PRIMARY KEY DEFAULT nextval('book.ids'),
    dataset    bigint NOT NULL REFERENCES book.datasets,
    definition jsonb NOT NULL,
    height     bigint NOT NULL,
    replay_key bytea,                         -- the last key, while a state table is filled from entries
    outdated   boolean NOT NULL DEFAULT false
) WITH (fillfactor = 20);

-- Raw events, compressed. The segments of a dataset never overlap.
CREATE TABLE book.segments (
    dataset      bigint NOT NULL,
    first_height bigint NOT NULL,
    first_index  bigint NOT NULL,
    last_height  bigint NOT NULL,
    last_index   bigint NOT NULL,
    size         bigint NOT NULL,             -- before compression
    data         bytea NOT NULL,
    PRIMARY KEY (dataset, last_height, last_index)
);
ALTER TABLE book.segments ALTER data SET STORAGE EXTERNAL;

-- The checkpoints above the final one.
CREATE TABLE book.seals (
    dataset bigint NOT NULL,
    height  bigint NOT NULL,
    hash    text NOT NULL,
    PRIMARY KEY (dataset, height)
);

-- Each key of a state stream, with NULL data once deleted. For a factory's child, the addresses that it follows.
CREATE TABLE book.entries (
    dataset bigint NOT NULL,
    height  bigint NOT NULL,
    index   bigint NOT NULL,
    key     bytea NOT NULL,
    data    bytea,
    PRIMARY KEY (dataset, key)
);

-- Records whose content is still to be had. An event's key is its position.
CREATE TABLE book.pending (
    dataset bigint NOT NULL,
    key     bytea NOT NULL,
    height  bigint NOT NULL,
    index   bigint NOT NULL,
    time    timestamptz,
    data    bytea,
    tries   integer NOT NULL DEFAULT 0,
    due     timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (dataset, key)
);
CREATE INDEX ON book.pending (dataset, due);

CREATE TABLE book.quarantine (
    build  bigint NOT NULL,
    key    text COLLATE "C" NOT NULL,         -- of a state record, as its column spells it; empty for events
    height bigint NOT NULL,
    index  bigint NOT NULL,
    item   integer NOT NULL,
    tx     text NOT NULL,
    reason text NOT NULL,
    time   timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (build, key, height, index, item)
);

-- The write log. See log.go.
CREATE TABLE book.changes (
    stream      text NOT NULL,
    sequence    bigint NOT NULL,
    kind        text NOT NULL,
    from_height bigint,
    from_index  bigint,
    to_height   bigint,
    to_index    bigint,
    keys        text[],
    time        timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (stream, sequence)
);
ALTER TABLE book.changes ALTER keys SET STORAGE EXTERNAL;

-- Durable readers of the log. No change after a reader's sequence is trimmed.
CREATE TABLE book.cursors (
    reader     text PRIMARY KEY,
    stream     text NOT NULL,
    sequence   bigint NOT NULL,
    version    bigint NOT NULL,               -- raised by every write, by compare-and-swap
    place      text NOT NULL,
    message_id text NOT NULL,
    message    bytea                          -- on its way to the receiver
) WITH (fillfactor = 20);

CREATE TABLE book.rollups (
    name       text PRIMARY KEY,
    id         bigint NOT NULL,
    definition jsonb NOT NULL,
    streams    text[] NOT NULL                -- those that keep it current; none while it is frozen
);

CREATE TABLE book.views (
    name text PRIMARY KEY,
    sql  text NOT NULL
);

-- Every config that a replica has brought. Of those that are alive, the newest runs.
CREATE TABLE book.configs (
    digest     text PRIMARY KEY,
    first_seen timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE TABLE book.replicas (
    name      text PRIMARY KEY,
    host      text NOT NULL,
    pid       integer NOT NULL,
    config    text NOT NULL,
    heartbeat timestamptz NOT NULL
) WITH (fillfactor = 20);

-- No commit locks these rows, so a frozen owner cannot hold up its successor.
CREATE TABLE book.leases (
    job    text PRIMARY KEY,
    owner  text,
    status jsonb
) WITH (fillfactor = 20);

-- The names in the users' schema that are ours.
CREATE VIEW book.relations (name) AS
SELECT b.definition ->> 'table' FROM book.streams s JOIN book.builds b ON b.id = s.serving
UNION ALL SELECT name FROM book.rollups
UNION ALL SELECT name FROM book.views;

CREATE VIEW book.heights AS
SELECT s.name AS stream,
       CASE WHEN least(b.height, d.height) >= d.start THEN least(b.height, d.height) END AS checkpoint_height,
       CASE WHEN b.height >= d.start THEN b.height END AS last_processed_height,
       nullif((l.status ->> 'final_height')::bigint, -1) AS final_height,
       nullif((l.status ->> 'head_height')::bigint, -1) AS head_height
FROM book.streams s
LEFT JOIN book.builds b ON b.id = s.serving
LEFT JOIN book.datasets d ON d.id = b.dataset
LEFT JOIN book.leases l ON l.job = s.name;

-- The first value that is not NULL, for rollups' `first` and `last`.
CREATE FUNCTION book.keep_first(anyelement, anyelement) RETURNS anyelement
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS 'SELECT $1';
CREATE AGGREGATE book.first(anyelement) (SFUNC = book.keep_first, STYPE = anyelement);
