SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA public_indexerd;
CREATE FUNCTION public.units(amount anycompatible, decimals anycompatible) RETURNS numeric
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    AS $$
	SELECT CASE WHEN decimals::numeric BETWEEN 0 AND 255 AND decimals::numeric = trunc(decimals::numeric)
		THEN amount::numeric * ('1e-' || decimals::numeric::integer::text)::numeric END $$;
CREATE FUNCTION public_indexerd.advance(build_id bigint, seen_version bigint, through bigint, kept_above bigint, rejected bigint, replica text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF replica IS NOT NULL THEN
        PERFORM FROM "public_indexerd".streams s JOIN "public_indexerd".leases l ON l.job = s.name
        WHERE s.name = (SELECT name FROM "public_indexerd".projections WHERE id = build_id) AND l.owner = replica AND NOT s.paused FOR UPDATE OF s;
    END IF;
    IF replica IS NULL OR FOUND THEN
        UPDATE "public_indexerd".projections SET version = version + 1, height = through, undo_above = kept_above, quarantined = quarantined + rejected
        WHERE id = build_id AND version = seen_version
            AND NOT EXISTS (SELECT FROM "public_indexerd".unread_changes WHERE dependant = build_id AND changed_from <= through);
    END IF;
    IF NOT FOUND THEN
        RAISE serialization_failure;
    END IF;
END
$$;
CREATE FUNCTION public_indexerd.guard() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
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
$$;
CREATE FUNCTION public_indexerd.keep_first(anyelement, anyelement) RETURNS anyelement
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
    AS $_$SELECT $1$_$;
CREATE AGGREGATE public_indexerd.first(anyelement) (
    SFUNC = public_indexerd.keep_first,
    STYPE = anyelement
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.accounts (
    address text NOT NULL COLLATE pg_catalog."C",
    _height bigint NOT NULL,
    mint text COLLATE pg_catalog."C",
    owner text COLLATE pg_catalog."C",
    amount numeric,
    is_frozen integer
);
CREATE TABLE public.transfers (
    _height bigint NOT NULL,
    _index bigint NOT NULL,
    _time timestamp with time zone,
    _tx text COLLATE pg_catalog."C",
    "from" text COLLATE pg_catalog."C",
    "to" text COLLATE pg_catalog."C",
    value numeric,
    inverse numeric,
    CONSTRAINT ixd_11_to_7d5dd5_fits CHECK ((COALESCE(octet_length("to"), 0) <= 2600))
);
CREATE VIEW public.big AS
 SELECT transfers.value
   FROM public.transfers
  WHERE (transfers.value > (5)::numeric);
CREATE TABLE public.deposits (
    _height bigint NOT NULL,
    _index bigint NOT NULL,
    _time timestamp with time zone,
    _tx text COLLATE pg_catalog."C",
    input_0 numeric,
    input_1 numeric,
    finalize_0 text COLLATE pg_catalog."C",
    finalize_1 numeric,
    finalize_2 numeric
);
CREATE TABLE public.moves (
    _height bigint NOT NULL,
    _index bigint NOT NULL,
    _time timestamp with time zone,
    _tx text COLLATE pg_catalog."C",
    "from" text COLLATE pg_catalog."C",
    game text,
    n integer
);
CREATE TABLE public.positions (
    key jsonb NOT NULL,
    _height bigint NOT NULL,
    supplied numeric,
    borrowed numeric
);
CREATE TABLE public.received (
    "to" text COLLATE pg_catalog."C",
    total numeric NOT NULL,
    latest numeric,
    _rows bigint NOT NULL,
    _at_latest bigint[],
    _since bigint
)
WITH (fillfactor='50');
ALTER TABLE ONLY public.received REPLICA IDENTITY FULL;
CREATE TABLE public.tokens (
    _height bigint NOT NULL,
    _index bigint NOT NULL,
    _time timestamp with time zone,
    _tx text COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    dest text COLLATE pg_catalog."C",
    amount numeric,
    source_post_balance numeric,
    dest_post_balance numeric
);
CREATE TABLE public_indexerd.answers (
    stream text NOT NULL,
    height bigint NOT NULL,
    question bytea NOT NULL,
    subject text NOT NULL,
    answer bytea NOT NULL
);
CREATE SEQUENCE public_indexerd.ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public_indexerd.builds (
    id bigint DEFAULT nextval('public_indexerd.ids'::regclass) NOT NULL,
    dataset bigint NOT NULL,
    definition jsonb NOT NULL,
    height bigint NOT NULL,
    replay_key bytea,
    outdated text DEFAULT ''::text NOT NULL,
    selector jsonb,
    derivation jsonb DEFAULT '{}'::jsonb NOT NULL,
    backfilled boolean DEFAULT false NOT NULL,
    intake jsonb DEFAULT '{}'::jsonb
)
WITH (fillfactor='20');
CREATE TABLE public_indexerd.changes (
    stream text NOT NULL,
    sequence bigint NOT NULL,
    kind text NOT NULL,
    from_height bigint,
    from_index bigint,
    to_height bigint,
    to_index bigint,
    keys text[],
    "time" timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE ONLY public_indexerd.changes ALTER COLUMN keys SET STORAGE EXTERNAL;
CREATE TABLE public_indexerd.cohorts (
    name text NOT NULL,
    height bigint NOT NULL,
    hash text NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE public_indexerd.configs (
    digest text NOT NULL,
    first_seen timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE public_indexerd.cursors (
    reader text NOT NULL,
    stream text NOT NULL,
    sequence bigint NOT NULL,
    version bigint NOT NULL,
    place text NOT NULL,
    message_id text NOT NULL,
    message bytea,
    wants_removals boolean DEFAULT false NOT NULL
)
WITH (fillfactor='20');
ALTER TABLE ONLY public_indexerd.cursors ALTER COLUMN message SET STORAGE EXTERNAL;
CREATE TABLE public_indexerd.datasets (
    id bigint DEFAULT nextval('public_indexerd.ids'::regclass) NOT NULL,
    stream text NOT NULL,
    fetch_key text NOT NULL,
    chain text DEFAULT ''::text NOT NULL,
    start bigint NOT NULL,
    height bigint NOT NULL,
    hash text DEFAULT ''::text NOT NULL,
    final_height bigint NOT NULL,
    final_hash text DEFAULT ''::text NOT NULL,
    tip bigint NOT NULL,
    abandoned boolean DEFAULT false NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    source text DEFAULT ''::text NOT NULL,
    filter text DEFAULT ''::text NOT NULL,
    may_hide_skips boolean DEFAULT false NOT NULL,
    rewinds bigint DEFAULT 0 NOT NULL,
    reread_through bigint,
    voucher_height bigint DEFAULT '-1'::integer NOT NULL,
    voucher_hash text DEFAULT ''::text NOT NULL,
    skipped int8multirange DEFAULT '{}'::int8multirange NOT NULL,
    cohort text
)
WITH (fillfactor='20');
CREATE TABLE public_indexerd.projections (
    id bigint DEFAULT nextval('public_indexerd.ids'::regclass) NOT NULL,
    name text NOT NULL,
    definition jsonb NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    height bigint DEFAULT '-1'::integer NOT NULL,
    journaled boolean DEFAULT false NOT NULL,
    undo_above bigint DEFAULT '-1'::integer NOT NULL,
    backfilled boolean DEFAULT false NOT NULL,
    standing_still boolean DEFAULT false NOT NULL,
    quarantined bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE public_indexerd.rollups (
    name text NOT NULL,
    id bigint NOT NULL,
    definition jsonb NOT NULL,
    backfilled boolean DEFAULT false NOT NULL,
    standing_still boolean DEFAULT false NOT NULL,
    quarantined bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');
CREATE VIEW public_indexerd.derived AS
 SELECT rollups.id,
    rollups.name,
    'rollup'::text AS kind,
    rollups.standing_still,
    rollups.quarantined
   FROM public_indexerd.rollups
UNION ALL
 SELECT projections.id,
    projections.name,
    'projection'::text AS kind,
    projections.standing_still,
    projections.quarantined
   FROM public_indexerd.projections;
CREATE TABLE public_indexerd.dropped_views (
    name text NOT NULL,
    attachments jsonb NOT NULL
);
CREATE TABLE public_indexerd.entries (
    dataset bigint NOT NULL,
    height bigint NOT NULL,
    index bigint NOT NULL,
    key bytea NOT NULL,
    data bytea,
    long_key bytea
);
CREATE TABLE public_indexerd.format (
    version integer
);
ALTER TABLE ONLY public_indexerd.format REPLICA IDENTITY FULL;
CREATE TABLE public_indexerd.pending (
    dataset bigint NOT NULL,
    key bytea NOT NULL,
    height bigint NOT NULL,
    index bigint NOT NULL,
    "time" timestamp with time zone,
    data bytea,
    tries integer DEFAULT 0 NOT NULL,
    due timestamp with time zone DEFAULT now() NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public_indexerd.untraced (
    dataset bigint NOT NULL,
    hash text NOT NULL COLLATE pg_catalog."C",
    height bigint NOT NULL,
    index bigint NOT NULL
);
CREATE VIEW public_indexerd.gaps AS
 SELECT b.id AS build,
    ( SELECT count(*) AS count
           FROM public_indexerd.pending
          WHERE (pending.dataset = d.id)) AS pending,
    ( SELECT min(pending.height) AS min
           FROM public_indexerd.pending
          WHERE (pending.dataset = d.id)) AS lowest_pending_height,
    ( SELECT count(*) AS count
           FROM public_indexerd.untraced
          WHERE (untraced.dataset = d.id)) AS untraced,
    ( SELECT (COALESCE(sum((upper(heights.heights) - lower(heights.heights))), (0)::numeric))::bigint AS "coalesce"
           FROM unnest((d.skipped * int8multirange(int8range(((b.definition ->> 'start'::text))::bigint, NULL::bigint)))) heights(heights)) AS skipped_heights
   FROM (public_indexerd.builds b
     JOIN public_indexerd.datasets d ON ((d.id = b.dataset)));
CREATE TABLE public_indexerd.inputs (
    dependant bigint NOT NULL,
    stream text NOT NULL,
    build bigint NOT NULL,
    live boolean DEFAULT false NOT NULL,
    height bigint DEFAULT '-1'::integer NOT NULL,
    reach bigint DEFAULT '-1'::integer NOT NULL,
    sequence bigint
)
WITH (fillfactor='20');
CREATE TABLE public_indexerd.streams (
    name text NOT NULL,
    fence bigint DEFAULT 0 NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    revision bigint DEFAULT 0 NOT NULL,
    sequence bigint DEFAULT 0 NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    claimed_as text DEFAULT ''::text NOT NULL,
    serving bigint,
    next bigint,
    outdated_through bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='20');
CREATE VIEW public_indexerd.unread_changes AS
 SELECT i.dependant,
    i.stream,
    COALESCE(s.serving, (0)::bigint) AS serving,
    COALESCE(s.sequence, (0)::bigint) AS sequence,
    ((s.serving IS DISTINCT FROM i.build) OR (s.sequence IS DISTINCT FROM i.sequence)) AS moved,
        CASE
            WHEN ((unread.entries = (s.sequence - i.sequence)) AND ((s.serving = i.build) OR (unread.swaps > 0)) AND (unread.reshapes < 2)) THEN unread.lowest
            ELSE (0)::bigint
        END AS changed_from
   FROM (public_indexerd.inputs i
     LEFT JOIN public_indexerd.streams s ON ((s.name = i.stream))),
    LATERAL ( SELECT count(*) AS entries,
            min(COALESCE(c.from_height, (0)::bigint)) AS lowest,
            count(*) FILTER (WHERE (c.kind = ANY (ARRAY['swap'::text, 'reshape'::text]))) AS swaps,
            count(*) FILTER (WHERE (c.kind = 'reshape'::text)) AS reshapes
           FROM public_indexerd.changes c
          WHERE ((c.stream = i.stream) AND (c.sequence > i.sequence))) unread
  WHERE (i.sequence IS NOT NULL);
CREATE VIEW public_indexerd.input_heights AS
 SELECT i.dependant,
    i.stream,
    i.build,
    i.live,
    d.start,
    held.height,
    LEAST(held.height, d.height) AS checkpoint
   FROM ((public_indexerd.inputs i
     LEFT JOIN public_indexerd.builds b ON ((b.id = i.build)))
     LEFT JOIN public_indexerd.datasets d ON ((d.id = b.dataset))),
    LATERAL ( SELECT
                CASE
                    WHEN i.live THEN b.height
                    ELSE LEAST(i.height, b.height)
                END AS height) held
  WHERE (i.sequence IS NULL)
UNION ALL
 SELECT u.dependant,
    u.stream,
    u.serving AS build,
    (p.backfilled AND (held.height = p.height)) AS live,
    d.start,
    p.height,
    held.height AS checkpoint
   FROM (((public_indexerd.unread_changes u
     JOIN public_indexerd.projections p ON ((p.id = u.dependant)))
     LEFT JOIN public_indexerd.builds b ON ((b.id = u.serving)))
     LEFT JOIN public_indexerd.datasets d ON ((d.id = b.dataset))),
    LATERAL ( SELECT LEAST(p.height, (u.changed_from - 1)) AS height) held;
CREATE TABLE public_indexerd.leases (
    job text NOT NULL,
    owner text,
    status jsonb,
    paused boolean DEFAULT false NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE public_indexerd.quarantine (
    build bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    height bigint NOT NULL,
    index bigint NOT NULL,
    item integer NOT NULL,
    tx text NOT NULL,
    reason text NOT NULL,
    "time" timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public_indexerd.replicas (
    name text NOT NULL,
    host text NOT NULL,
    pid integer NOT NULL,
    config text NOT NULL,
    heartbeat timestamp with time zone NOT NULL,
    format integer NOT NULL
)
WITH (fillfactor='20');
CREATE VIEW public_indexerd.reports AS
 SELECT s.name AS job,
    (l.status ->> 'kind'::text) AS kind,
    NULLIF(((l.status ->> 'final_height'::text))::bigint, '-1'::integer) AS final_height,
    NULLIF(((l.status ->> 'head_height'::text))::bigint, '-1'::integer) AS head_height,
    (((s.next IS NOT NULL) AND ((l.status ->> 'standing_still'::text))::boolean) IS TRUE) AS standing_still,
    ((((l.status ->> 'caught_up'::text))::boolean AND (owner.heartbeat > (now() - '00:00:10'::interval)) AND (NOT s.paused) AND (s.next IS NULL) AND (((l.status ->> 'kind'::text) <> 'events'::text) OR ((l.status ->> 'state'::text) = 'done'::text) OR (d.cohort = ''::text) OR ((d.height = c.height) AND ((c.hash = ''::text) OR (c.hash = d.hash)))) AND ((b.id IS NULL) OR ((NOT d.abandoned) AND ((b.derivation ->> 'stale_from'::text) IS NULL) AND (b.height >= ((l.status ->> 'checkpoint_height'::text))::bigint)))) IS TRUE) AS caught_up
   FROM (((((public_indexerd.streams s
     LEFT JOIN public_indexerd.builds b ON ((b.id = s.serving)))
     LEFT JOIN public_indexerd.datasets d ON ((d.id = b.dataset)))
     LEFT JOIN public_indexerd.cohorts c ON ((c.name = d.cohort)))
     LEFT JOIN public_indexerd.leases l ON ((l.job = s.name)))
     LEFT JOIN public_indexerd.replicas owner ON ((owner.name = l.owner)));
CREATE VIEW public_indexerd.heights AS
 SELECT s.name AS stream,
        CASE
            WHEN inputs.begun THEN NULLIF(inputs.checkpoint, '-1'::integer)
            WHEN (LEAST(b.height, d.height) >= d.start) THEN LEAST(b.height, d.height)
            ELSE NULL::bigint
        END AS checkpoint_height,
        CASE
            WHEN inputs.begun THEN NULLIF(inputs.height, '-1'::integer)
            WHEN (b.height >= d.start) THEN b.height
            ELSE NULL::bigint
        END AS last_processed_height,
        CASE
            WHEN (r.id IS NOT NULL) THEN inputs.final_height
            ELSE own.final_height
        END AS final_height,
        CASE
            WHEN (r.id IS NOT NULL) THEN inputs.head_height
            ELSE own.head_height
        END AS head_height,
        CASE
            WHEN (r.id IS NOT NULL) THEN r.kind
            WHEN ((b.definition ->> 'key'::text) IS NOT NULL) THEN 'state'::text
            WHEN (b.id IS NOT NULL) THEN 'events'::text
            ELSE own.kind
        END AS kind,
    (own.caught_up AND (inputs.caught_up IS NOT FALSE)) AS caught_up,
    ((own.standing_still OR r.standing_still OR inputs.standing_still) IS TRUE) AS standing_still,
    gaps.pending,
    gaps.lowest_pending_height,
    COALESCE(r.quarantined, ( SELECT count(*) AS count
           FROM public_indexerd.quarantine
          WHERE (quarantine.build = s.serving))) AS quarantined,
    gaps.skipped_heights,
    gaps.untraced
   FROM ((((public_indexerd.streams s
     JOIN public_indexerd.reports own ON ((own.job = s.name)))
     LEFT JOIN public_indexerd.builds b ON ((b.id = s.serving)))
     LEFT JOIN public_indexerd.datasets d ON ((d.id = b.dataset)))
     LEFT JOIN public_indexerd.derived r ON ((r.id = s.serving))),
    LATERAL ( SELECT bool_or((i.height >= i.start)) AS begun,
            min(i.height) AS height,
            min(i.checkpoint) AS checkpoint,
            (array_agg(report.final_height ORDER BY i.checkpoint))[1] AS final_height,
            (array_agg(report.head_height ORDER BY i.checkpoint))[1] AS head_height,
            bool_and((i.live AND report.caught_up)) AS caught_up,
            bool_or(report.standing_still) AS standing_still,
            array_agg(i.build) AS builds
           FROM (public_indexerd.input_heights i
             LEFT JOIN public_indexerd.reports report ON ((report.job = i.stream)))
          WHERE (i.dependant = r.id)) inputs,
    LATERAL ( SELECT (COALESCE(sum(gaps_1.pending), (0)::numeric))::bigint AS pending,
            min(gaps_1.lowest_pending_height) AS lowest_pending_height,
            (COALESCE(sum(gaps_1.skipped_heights), (0)::numeric))::bigint AS skipped_heights,
            (COALESCE(sum(gaps_1.untraced), (0)::numeric))::bigint AS untraced
           FROM public_indexerd.gaps gaps_1
          WHERE (gaps_1.build = ANY (COALESCE(inputs.builds, ARRAY[s.serving])))) gaps;
CREATE TABLE public_indexerd.journal (
    build bigint NOT NULL,
    height bigint NOT NULL,
    number bigint NOT NULL,
    owner bigint NOT NULL,
    key text[] NOT NULL,
    old text[]
);
ALTER TABLE public_indexerd.journal ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public_indexerd.journal_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public_indexerd.key_hashes (
    dataset bigint NOT NULL,
    hash text NOT NULL COLLATE pg_catalog."C",
    key bytea NOT NULL
);
CREATE TABLE public_indexerd.metadata (
    stream text NOT NULL,
    name text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public_indexerd.projection_tables (
    id bigint DEFAULT nextval('public_indexerd.ids'::regclass) NOT NULL,
    build bigint NOT NULL,
    name text NOT NULL,
    definition jsonb NOT NULL
);
CREATE TABLE public_indexerd.views (
    name text NOT NULL,
    sql text NOT NULL
);
CREATE VIEW public_indexerd.relations AS
 SELECT (b.definition ->> 'table'::text) AS name
   FROM (public_indexerd.streams s
     JOIN public_indexerd.builds b ON ((b.id = s.serving)))
UNION ALL
 SELECT r.name
   FROM (public_indexerd.streams s
     JOIN public_indexerd.rollups r ON ((r.id = s.serving)))
UNION ALL
 SELECT t.name
   FROM (public_indexerd.streams s
     JOIN public_indexerd.projection_tables t ON ((t.build = s.serving)))
UNION ALL
 SELECT views.name
   FROM public_indexerd.views;
CREATE TABLE public_indexerd.removals (
    reader text NOT NULL,
    number bigint NOT NULL,
    key text[] NOT NULL
);
ALTER TABLE public_indexerd.removals ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public_indexerd.removals_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public_indexerd.seals (
    dataset bigint NOT NULL,
    height bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE public_indexerd.segments (
    dataset bigint NOT NULL,
    first_height bigint NOT NULL,
    first_index bigint NOT NULL,
    last_height bigint NOT NULL,
    last_index bigint NOT NULL,
    size bigint NOT NULL,
    data bytea NOT NULL
);
ALTER TABLE ONLY public_indexerd.segments ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE public_indexerd.subscribers_ready (
    build bigint NOT NULL
);
CREATE UNLOGGED TABLE public_indexerd.witnesses (
    reader text NOT NULL,
    written_by xid DEFAULT (pg_current_xact_id())::xid NOT NULL,
    database oid NOT NULL
);
INSERT INTO public.accounts VALUES
	('taD-VCUPqtjWfAO4s5D0nOveyPE2vOw9Ct7fe_VQAFv44U', 3, 'ta3G8Xu-yCT_-Phlh5ZrIEfbarc2eFhAFR8T0dqxJOKlTC', 'tazdRz-MV7QNUaum6FOy5KGBkkfr7lonSdMMzaMtzAeilL', 999999516949, 0),
	('taUV-QbUF3IGUn8CIYUiGXCvvL12R7KI2knQmW3hbKWRuS', 2, 'ta3G8Xu-yCT_-Phlh5ZrIEfbarc2eFhAFR8T0dqxJOKlTC', 'taK8Z9ajKJXOvEZBAEIt4kO14tL28GpnRRk6MNr7a_cLac', 1002039233711, 0),
	('taarMxG_58UtkwmOZhVYoUwuVvwo23kjp6zStntql75-t9', 3, 'ta3G8Xu-yCT_-Phlh5ZrIEfbarc2eFhAFR8T0dqxJOKlTC', 'tazdRz-MV7QNUaum6FOy5KGBkkfr7lonSdMMzaMtzAeilL', 997961249340, 0);
INSERT INTO public.deposits VALUES
	(9, 0, '2024-09-04 19:54:13+00', 'at16f97z02h85rlqtcq025fte2646j4p7uxm0em6q34ah8v588vqzkqwf6azy', 3, 969394804636, 'aleo1plj5y5864kxk0spm3vus7jwwhhkg7ymtempapt0d77l42qq9h78qcxh8mr', 3, 969394804636),
	(18, 0, '2024-09-04 19:54:40+00', 'at1mpuyry34cdrjpl53dn3f2qmd9vfh0009ugxz3wykjdutlp5s7mfsgun9lf', 1, 458928663278, 'aleo1plj5y5864kxk0spm3vus7jwwhhkg7ymtempapt0d77l42qq9h78qcxh8mr', 1, 458928663278);
INSERT INTO public.moves VALUES
	(1, 2, '2026-05-28 20:26:50+00', '29c5d40e1768550230972a5642031768b9b7bca4dcad9220a8c95657bdddd960', '000000000000000000000000000000000000a00b', 'g0', 1),
	(1, 3000002, '2026-05-28 20:26:50+00', 'f817a10d097ebeab1bdc7f5b405e29fdc9271c2ff421657de4602b61e4c7756d', '000000000000000000000000000000000000a010', 'g2', 2),
	(2, 2, '2026-05-28 20:27:00+00', 'c4e68ce167e6741938935bccfd087eff0f9c4051705618e98256075217fc16dd', '000000000000000000000000000000000000a013', 'g4', 3),
	(2, 3000002, '2026-05-28 20:27:00+00', 'cae7786bb04a5307bfad916f3c175d9ecb3e31eb085ab0e1927c9a5b5e630ff6', '000000000000000000000000000000000000a010', 'g10', 4),
	(3, 2, '2026-05-28 20:27:10+00', '8687d638ce7031fff2109ae64c0e64d368b172ed6114d8f5ad152599f5f15232', '000000000000000000000000000000000000a007', 'g4', 5),
	(3, 3000002, '2026-05-28 20:27:10+00', 'f3e4e58a8dd3d79c8fc76e3b02dc1e9251f3df2334a753e1f998dbbb3c4aff3e', '000000000000000000000000000000000000a008', 'g13', 6);
INSERT INTO public.positions VALUES
	('{"asset": "1", "account": "aleo1plj5y5864kxk0spm3vus7jwwhhkg7ymtempapt0d77l42qq9h78qcxh8mr"}', 18, 458928663278, 0),
	('{"asset": "3", "account": "aleo1plj5y5864kxk0spm3vus7jwwhhkg7ymtempapt0d77l42qq9h78qcxh8mr"}', 9, 969394804636, 0);
INSERT INTO public.received VALUES
	('0x000000000000000000000000000000000000000a', 15, 10, 2, '{10,0,0,0,0}', 5),
	('0x000000000000000000000000000000000000000b', 7, 6, 2, '{6,0,0,0,0}', 1),
	('0x000000000000000000000000000000000000000c', 9, 7, 2, '{7,0,0,0,0}', 2),
	('0x000000000000000000000000000000000000000d', 8, 8, 1, '{8,0,0,0,0}', 8),
	('0x000000000000000000000000000000000000000e', 13, 9, 2, '{9,0,0,0,0}', 4);
INSERT INTO public.tokens VALUES
	(0, 1662152343552, '2026-01-01 00:00:00.000001+00', 'tspY8zJICL7Tw78WB1NkYRVZTfwzxOWvGyvXQepqfGx-Ocs6evTAejN9vtkZyKLljUFx7DKzVEL5-3MXaCKsG0Kh8p', 'taarMxG_58UtkwmOZhVYoUwuVvwo23kjp6zStntql75-t9', 'taUV-QbUF3IGUn8CIYUiGXCvvL12R7KI2knQmW3hbKWRuS', 1332217, 999998667783, 1000001332217),
	(1, 755914244096, '2026-01-01 00:00:00.200001+00', 'tsEFWBcgc9oy-J24bWlQf79P6G7PK0nz6uM345UmZKkQimYE1t3kjsrlCOJoSWh9Jvws_L7v3kCbDKzblnp2qQkyMU', 'taarMxG_58UtkwmOZhVYoUwuVvwo23kjp6zStntql75-t9', 'taUV-QbUF3IGUn8CIYUiGXCvvL12R7KI2knQmW3hbKWRuS', 3272042, 999995395741, 1000004604259),
	(2, 755914244096, '2026-01-01 00:00:00.400001+00', 'tszRvA_fJZa-W9jbjvloWltU6BYfmW4nPWkQot8hll_USA9Grqzl2r946Nm0sjmTAXMOHcTYyAIZb9vlEV9J2YQCQp', 'taarMxG_58UtkwmOZhVYoUwuVvwo23kjp6zStntql75-t9', 'taUV-QbUF3IGUn8CIYUiGXCvvL12R7KI2knQmW3hbKWRuS', 2034629452, 997960766289, 1002039233711),
	(3, 755914244096, '2026-01-01 00:00:00.600001+00', 'tszfKvAhG-ni5hyt68UuGcBbyl4Nu7jTNkG2VxIpprIQ7MQUvLKzpkJVeMYMEH83DpDBn8DaAMQCGc7crtF2hKRh3Y', 'taD-VCUPqtjWfAO4s5D0nOveyPE2vOw9Ct7fe_VQAFv44U', 'taarMxG_58UtkwmOZhVYoUwuVvwo23kjp6zStntql75-t9', 483051, 999999516949, 997961249340);
INSERT INTO public.transfers VALUES
	(1, 0, '2023-11-14 22:13:32+00', '0x6c31fc15422ebad28aaf9089c306702f67540b53c7eea8b7d294104400000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000b', 1, -0.50000000000000000000),
	(2, 0, '2023-11-14 22:13:44+00', '0x859f11b75569a4eb0496c5138fd42cc52aee8cf5c4e7cfafe58c92b200000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000c', 2, -1.00000000000000000000),
	(4, 0, '2023-11-14 22:14:08+00', '0xd2ed8d75f801ae8a206c07ff9b104f0e005238dcd1cbaf844fd9f40d00000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000e', 4, 1.00000000000000000000),
	(5, 0, '2023-11-14 22:14:20+00', '0xfe07a98784cd1850eae35ede546d7028e6bf9569108995fc410868db00000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000a', 5, 0.50000000000000000000),
	(6, 0, '2023-11-14 22:14:32+00', '0xc3751ea2572cb6b4f061af1127a67eaded2cfc191f2a18d69000bbe200000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000b', 6, 0.33333333333333333333),
	(7, 0, '2023-11-14 22:14:44+00', '0xea2e640cf9cf85178466ebb2f721ea6b3ec88def0a8c3d3f7d31e77500000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000c', 7, 0.25000000000000000000),
	(8, 0, '2023-11-14 22:14:56+00', '0x7b2d9ad83603f6d16ce3a070609e9ad72bcf844975f740bddbafde0a00000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000d', 8, 0.20000000000000000000),
	(9, 0, '2023-11-14 22:15:08+00', '0xc05de23bfc9a474d4cb19960330725d05fd8960ebedae32eb186899000000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000e', 9, 0.16666666666666666667),
	(10, 0, '2023-11-14 22:15:20+00', '0xfda940ba5250d10bd3c701ef3e627a7b0bd0fd5143c45a35981f247f00000000', '0x0000000000000000000000000000000000000001', '0x000000000000000000000000000000000000000a', 10, 0.14285714285714285714);
INSERT INTO public_indexerd.builds VALUES
	(6, 1, '{"start": 5, "table": "deposits", "columns": [{"name": "_height", "type": "bigint", "required": true}, {"name": "_index", "type": "bigint", "required": true}, {"name": "_time", "type": "timestamp"}, {"name": "_tx", "type": "id"}, {"name": "input_0", "path": "inputs[0]", "type": "numeric"}, {"name": "input_1", "path": "inputs[1]", "type": "numeric"}, {"name": "finalize_0", "path": "finalize[0]", "type": "id"}, {"name": "finalize_1", "path": "finalize[1]", "type": "numeric"}, {"name": "finalize_2", "path": "finalize[2]", "type": "numeric"}], "decoder": "function \"deposit\", rejected false, 2 inputs, 1 outputs, 3 finalize"}', 24, NULL, '', '{"entries": [{"name": "program", "value": {"text": "money_market.aleo"}}, {"name": "name", "value": {"text": "deposit"}}]}', '{}', true, '{"fitted": true}'),
	(11, 8, '{"start": 0, "table": "transfers", "columns": [{"name": "_height", "type": "bigint", "required": true}, {"name": "_index", "type": "bigint", "required": true}, {"name": "_time", "type": "timestamp"}, {"name": "_tx", "type": "id"}, {"name": "from", "path": "data.from", "type": "id"}, {"name": "to", "path": "data.to", "type": "id"}, {"name": "value", "path": "data.value", "type": "numeric"}, {"sql": "1 / (value - 3)", "name": "inverse"}], "decoder": "Transfer(address indexed from, address indexed to, uint256 value)"}', 10, NULL, '', '{"entries": [{"name": "address", "value": {"text": "0x1111111111111111111111111111111111111111"}}, {"name": "signature", "value": {"text": "Transfer(address indexed from, address indexed to, uint256 value)"}}]}', '{}', true, '{"fitted": true}'),
	(12, 7, '{"key": "key", "start": 5, "table": "positions", "columns": [{"name": "key", "type": "json", "required": true}, {"name": "_height", "type": "bigint", "required": true}, {"name": "supplied", "path": "data.supplied", "type": "numeric"}, {"name": "borrowed", "path": "data.borrowed", "type": "numeric"}], "decoder": "{ supplied: u128, borrowed: u128 }"}', 24, NULL, '', '{"entries": [{"name": "program", "value": {"text": "money_market.aleo"}}, {"name": "name", "value": {"text": "positions"}}]}', '{}', true, '{"fitted": true}'),
	(5, 2, '{"key": "address", "start": 0, "table": "accounts", "columns": [{"name": "address", "type": "id", "required": true}, {"name": "_height", "type": "bigint", "required": true}, {"name": "mint", "path": "data.mint", "type": "id"}, {"name": "owner", "path": "data.owner", "type": "id"}, {"name": "amount", "path": "data.amount", "type": "numeric"}, {"name": "is_frozen", "path": "data.is_frozen", "type": "integer"}], "decoder": "66fa0d785df88adeee11363935d79d7c"}', 3, NULL, '', '{"entries": [{"name": "program", "value": {"text": "taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE"}}, {"name": "abi", "value": {"text": "token.abi.yaml"}}, {"name": "name", "value": {"text": "token_account"}}]}', '{}', true, '{"fitted": true}'),
	(10, 3, '{"start": 0, "table": "tokens", "columns": [{"name": "_height", "type": "bigint", "required": true}, {"name": "_index", "type": "bigint", "required": true}, {"name": "_time", "type": "timestamp"}, {"name": "_tx", "type": "id"}, {"name": "source", "path": "data.source", "type": "id"}, {"name": "dest", "path": "data.dest", "type": "id"}, {"name": "amount", "path": "data.amount", "type": "numeric"}, {"name": "source_post_balance", "path": "data.source_post_balance", "type": "numeric"}, {"name": "dest_post_balance", "path": "data.dest_post_balance", "type": "numeric"}], "decoder": "e73d49b70a790b69ebdcc23133c738a5"}', 3, NULL, '', '{"entries": [{"name": "program", "value": {"text": "taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE"}}, {"name": "abi", "value": {"text": "token.abi.yaml"}}, {"name": "name", "value": {"text": "transfer"}}]}', '{}', true, '{"fitted": true}'),
	(9, 4, '{"start": 0, "table": "moves", "columns": [{"name": "_height", "type": "bigint", "required": true}, {"name": "_index", "type": "bigint", "required": true}, {"name": "_time", "type": "timestamp"}, {"name": "_tx", "type": "id"}, {"name": "from", "path": "from", "type": "id"}, {"name": "game", "path": "data.game", "type": "text"}, {"name": "n", "path": "data.n", "type": "integer"}], "decoder": "759282b1ad4b8320e24f2e2bd55bc8a94c5a7360e66115a81d95df04b5f4908b"}', 3, NULL, '', '{"entries": [{"name": "schema", "value": {"text": "com.example.move"}}, {"name": "json_schema", "value": {"text": "move.schema.json"}}]}', '{}', true, '{"fitted": true}');
INSERT INTO public_indexerd.changes VALUES
	('deposits', 1, 'insert', 5, 0, 24, 9223372036854775807, NULL, '2027-01-02 18:11:53.467517+00'),
	('accounts', 1, 'keys', NULL, NULL, NULL, NULL, '{taD-VCUPqtjWfAO4s5D0nOveyPE2vOw9Ct7fe_VQAFv44U,taUV-QbUF3IGUn8CIYUiGXCvvL12R7KI2knQmW3hbKWRuS,taarMxG_58UtkwmOZhVYoUwuVvwo23kjp6zStntql75-t9}', '2027-01-02 18:11:53.558356+00'),
	('moves', 1, 'insert', 0, 0, 3, 9223372036854775807, NULL, '2027-01-02 18:11:53.517111+00'),
	('tokens', 1, 'insert', 0, 0, 3, 9223372036854775807, NULL, '2027-01-02 18:11:53.561416+00'),
	('positions', 1, 'keys', NULL, NULL, NULL, NULL, '{"{\"account\":\"aleo1plj5y5864kxk0spm3vus7jwwhhkg7ymtempapt0d77l42qq9h78qcxh8mr\",\"asset\":\"1\"}","{\"account\":\"aleo1plj5y5864kxk0spm3vus7jwwhhkg7ymtempapt0d77l42qq9h78qcxh8mr\",\"asset\":\"3\"}"}', '2027-01-02 18:11:53.591496+00'),
	('transfers', 1, 'insert', 0, 0, 7, 9223372036854775807, NULL, '2027-01-02 18:11:53.638235+00'),
	('transfers', 2, 'insert', 8, 0, 10, 9223372036854775807, NULL, '2027-01-02 18:11:53.698117+00'),
	('received', 1, 'rebuild', NULL, NULL, NULL, NULL, NULL, '2027-01-02 18:11:53.765938+00');
INSERT INTO public_indexerd.configs VALUES
	('2e839fd543e2742029ed1824', '2027-01-02 18:11:53.157538+00');
INSERT INTO public_indexerd.datasets VALUES
	(8, 'transfers', 'evm logs of 0x1111111111111111111111111111111111111111; topic 0 is 0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef', 'evm chain 31337 with genesis 0x011b4d03dd8c01f1049143cf9c4c817e4b167f1d1b83e5c6f0f10d89ba1e7bce', 0, 10, '0xfda940ba5250d10bd3c701ef3e627a7b0bd0fd5143c45a35981f247fa1db3812', 7, '0xea2e640cf9cf85178466ebb2f721ea6b3ec88def0a8c3d3f7d31e775eed05347', 10, false, '2027-01-02 18:11:53.724861+00', 'eth', 'logs of 0x1111111111111111111111111111111111111111; topic 0 is 0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef', false, 0, NULL, -1, '', '{}', NULL),
	(7, 'positions', 'aleo mapping money_market.aleo/positions by { account: address, asset: field }', 'aleo network 1, genesis ab137knfwasc8ksjhalrdgvkrjg0pdqxr2676xurfy40ja4s0puredqm0sv2k', 5, 24, 'ab1pp4sg88yzgyllyf2fnvy5tx68ts7m2209769gqz7a2e88jqv6mlqkcx624', 24, 'ab1pp4sg88yzgyllyf2fnvy5tx68ts7m2209769gqz7a2e88jqv6mlqkcx624', 24, false, '2027-01-02 18:11:53.609448+00', 'aleo', 'mapping money_market.aleo/positions by { account: address, asset: field }', false, 0, NULL, -1, '', '{}', NULL),
	(2, 'accounts', 'thru accounts of taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE', 'thru:1', 0, 3, '3:1767225600600001000:b5a9b64a1ca69a1efea66edb4997b9c2d98da9a07695c5e8537c3d9788f381c4', 3, '3:1767225600600001000:b5a9b64a1ca69a1efea66edb4997b9c2d98da9a07695c5e8537c3d9788f381c4', 3, false, '2027-01-02 18:11:53.610517+00', 'thru', 'accounts of taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE', false, 0, NULL, -1, '', '{}', NULL),
	(1, 'deposits', 'aleo calls of money_market.aleo', 'aleo network 1, genesis ab137knfwasc8ksjhalrdgvkrjg0pdqxr2676xurfy40ja4s0puredqm0sv2k', 5, 24, 'ab1pp4sg88yzgyllyf2fnvy5tx68ts7m2209769gqz7a2e88jqv6mlqkcx624', 24, 'ab1pp4sg88yzgyllyf2fnvy5tx68ts7m2209769gqz7a2e88jqv6mlqkcx624', 24, false, '2027-01-02 18:11:53.528239+00', 'aleo', 'calls of money_market.aleo', false, 0, NULL, -1, '', '{}', NULL),
	(3, 'tokens', 'thru events of taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE', 'thru:1', 0, 3, '3:1767225600600001000:b5a9b64a1ca69a1efea66edb4997b9c2d98da9a07695c5e8537c3d9788f381c4', 3, '3:1767225600600001000:b5a9b64a1ca69a1efea66edb4997b9c2d98da9a07695c5e8537c3d9788f381c4', 3, false, '2027-01-02 18:11:53.590126+00', 'thru', 'events of taTOKENKRgcl3vO0yVhftATDbXuhgWcfaaxv9xpEEdMdUE', false, 0, NULL, -1, '', '{}', NULL),
	(4, 'moves', 'xl1 com.example.move', 'xl1:f78c606b29e6a0856079fafa57ac0d74755f12196d0e3b0cfcad7ec1f9bd0f42', 0, 3, '159a675b85d625984cad17dd81d79b4edce428450f3e5a552d37906fd19a3ca8', 3, '159a675b85d625984cad17dd81d79b4edce428450f3e5a552d37906fd19a3ca8', 3, false, '2027-01-02 18:11:53.599939+00', 'xl1', 'com.example.move', false, 0, NULL, -1, '', '{}', NULL);
INSERT INTO public_indexerd.entries VALUES
	(2, 3, 1, '\x0fe54250faad8d67c03b8b390f49cebdec8f136bcec3d0adedf7bf550005bf8e', '\x000001dc6f17bbec824fff8f86587966b2047db6ab736785840151f13d1dab124e2a54cdd473f8c57b40d51aba6e853b2e4a1819247ebee5a2749d30ccda32dcc07a2915b19dd4e800000000', NULL),
	(2, 2, 3, '\x515f906d4177206527f022185221970afbcbd7647b288da49d0996de16ca591b', '\x000003dc6f17bbec824fff8f86587966b2047db6ab736785840151f13d1dab124e2a542bc67d6a32895cebc464100422de243b5e2d2f6f06a6745193a30dafb6bf70b6af4c314ee900000000', NULL),
	(2, 3, 4, '\x6ab3311bfe7c52d93098e661558a14c2e56fc28db7923a7acd2b67b6a97be7eb', '\x000004dc6f17bbec824fff8f86587966b2047db6ab736785840151f13d1dab124e2a54cdd473f8c57b40d51aba6e853b2e4a1819247ebee5a2749d30ccda32dcc07a293c32205be800000000', NULL),
	(2, 0, 0, '\xdc6f17bbec824fff8f86587966b2047db6ab736785840151f13d1dab124e2a54', '\x000000060030ef7dba0200008f76fd501bb68ef71f4e276bc28f29bce1003b0c2c9d9478de81b5bfc0cde1e98f76fd501bb68ef71f4e276bc28f29bce1003b0c2c9d9478de81b5bfc0cde1e90000000000000000000000000000000000000000000000000000000000000000000444454d4f00000000', NULL),
	(7, 18, 99, '\x7b206163636f756e743a20616c656f31706c6a3579353836346b786b3073706d33767573376a777768686b6737796d74656d70617074306437376c343271713968373871637868386d722c2061737365743a20316669656c64207d', '\x7b0a2020737570706c6965643a20343538393238363633323738753132382c0a2020626f72726f7765643a2030753132380a7d', NULL),
	(7, 9, 99, '\x7b206163636f756e743a20616c656f31706c6a3579353836346b786b3073706d33767573376a777768686b6737796d74656d70617074306437376c343271713968373871637868386d722c2061737365743a20336669656c64207d', '\x7b0a2020737570706c6965643a20393639333934383034363336753132382c0a2020626f72726f7765643a2030753132380a7d', NULL);
INSERT INTO public_indexerd.format VALUES
	(2);
INSERT INTO public_indexerd.inputs VALUES
	(13, 'transfers', 11, true, -1, -1, NULL);
INSERT INTO public_indexerd.key_hashes VALUES
	(7, '2615391562518979072479888241468493708582092327966339489999071406826077303850field', '\x7b206163636f756e743a20616c656f31706c6a3579353836346b786b3073706d33767573376a777768686b6737796d74656d70617074306437376c343271713968373871637868386d722c2061737365743a20336669656c64207d'),
	(7, '3852422729638895732672979926814455828468740286688544442708698517268300844456field', '\x7b206163636f756e743a20616c656f31706c6a3579353836346b786b3073706d33767573376a777768686b6737796d74656d70617074306437376c343271713968373871637868386d722c2061737365743a20316669656c64207d');
INSERT INTO public_indexerd.leases VALUES
	('moves', NULL, '{"kind": "events", "name": "moves", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 1, "pending": 0, "records": 6, "rewinds": 0, "untraced": 0, "quarantined": 0, "parser_skips": 0, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 0}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 3, "behind_since": "0001-01-01T00:00:00Z", "final_height": 3, "start_height": 0, "restart_count": 0, "target_height": 3, "last_record_at": "2027-01-02T18:11:53.59981607Z", "standing_still": false, "checkpoint_height": 3, "last_processed_height": 3, "lowest_pending_height": -1}', false),
	('deposits', NULL, '{"kind": "events", "name": "deposits", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 1, "pending": 0, "records": 3, "rewinds": 0, "untraced": 0, "quarantined": 0, "parser_skips": 1, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 0}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 24, "behind_since": "0001-01-01T00:00:00Z", "final_height": 24, "start_height": 5, "restart_count": 0, "target_height": 24, "last_record_at": "2027-01-02T18:11:53.51526274Z", "standing_still": false, "checkpoint_height": 24, "last_processed_height": 24, "lowest_pending_height": -1}', false),
	('received', NULL, '{"kind": "rollup", "name": "received", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 0, "pending": 0, "records": 0, "rewinds": 0, "untraced": 0, "quarantined": 0, "parser_skips": 0, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 0}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 10, "behind_since": "0001-01-01T00:00:00Z", "final_height": 7, "start_height": 0, "restart_count": 0, "target_height": 10, "last_record_at": "0001-01-01T00:00:00Z", "standing_still": false, "checkpoint_height": 10, "last_processed_height": 10, "lowest_pending_height": -1}', false),
	('tokens', NULL, '{"kind": "events", "name": "tokens", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 1, "pending": 0, "records": 4, "rewinds": 0, "untraced": 0, "quarantined": 0, "parser_skips": 0, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 0}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 3, "behind_since": "0001-01-01T00:00:00Z", "final_height": 3, "start_height": 0, "restart_count": 0, "target_height": 3, "last_record_at": "2027-01-02T18:11:53.589891258Z", "standing_still": false, "checkpoint_height": 3, "last_processed_height": 3, "lowest_pending_height": -1}', false),
	('accounts', NULL, '{"kind": "state", "name": "accounts", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 3, "pending": 0, "records": 4, "rewinds": 0, "untraced": 0, "quarantined": 0, "parser_skips": 1, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 0}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 3, "behind_since": "0001-01-01T00:00:00Z", "final_height": 3, "start_height": 0, "restart_count": 0, "target_height": 3, "last_record_at": "2027-01-02T18:11:53.602409749Z", "standing_still": false, "checkpoint_height": 3, "last_processed_height": 3, "lowest_pending_height": -1}', false),
	('positions', NULL, '{"kind": "state", "name": "positions", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 3, "pending": 0, "records": 2, "rewinds": 0, "untraced": 0, "quarantined": 0, "parser_skips": 0, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 0}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 24, "behind_since": "0001-01-01T00:00:00Z", "final_height": 24, "start_height": 5, "restart_count": 0, "target_height": 24, "last_record_at": "2027-01-02T18:11:53.608735984Z", "standing_still": false, "checkpoint_height": 24, "last_processed_height": 24, "lowest_pending_height": -1}', false),
	('transfers', NULL, '{"kind": "events", "name": "transfers", "owner": "", "stale": false, "state": "stopped", "detail": "", "inputs": null, "source": "", "counters": {"commits": 2, "pending": 0, "records": 10, "rewinds": 0, "untraced": 0, "quarantined": 1, "parser_skips": 0, "hook_failures": 0, "skipped_heights": 0, "validation_failures": 1}, "problems": null, "warnings": null, "caught_up": true, "last_error": null, "rebuilding": false, "head_height": 10, "behind_since": "0001-01-01T00:00:00Z", "final_height": 7, "start_height": 0, "restart_count": 0, "target_height": 10, "last_record_at": "2027-01-02T18:11:53.723711129Z", "standing_still": false, "checkpoint_height": 10, "last_processed_height": 10, "lowest_pending_height": -1}', false);
INSERT INTO public_indexerd.metadata VALUES
	('deposits', 'deploy height of money_market.aleo', '\x35'),
	('positions', 'deploy height of money_market.aleo', '\x35'),
	('deposits', 'text of money_market.aleo', '\x70726f6772616d206d6f6e65795f6d61726b65742e616c656f3b0a0a73747275637420526573657276653a0a20202020737570706c69656420617320753132383b0a20202020626f72726f77656420617320753132383b0a0a73747275637420506f736974696f6e4b65793a0a202020206163636f756e7420617320616464726573733b0a202020206173736574206173206669656c643b0a0a73747275637420506f736974696f6e3a0a20202020737570706c69656420617320753132383b0a20202020626f72726f77656420617320753132383b0a0a6d617070696e672072657365727665733a0a202020206b6579206173206669656c642e7075626c69633b0a2020202076616c756520617320526573657276652e7075626c69633b0a0a6d617070696e6720706f736974696f6e733a0a202020206b657920617320506f736974696f6e4b65792e7075626c69633b0a2020202076616c756520617320506f736974696f6e2e7075626c69633b0a0a66756e6374696f6e206465706f7369743a0a20202020696e707574207230206173206669656c642e7075626c69633b0a20202020696e70757420723120617320753132382e7075626c69633b0a202020206173796e63206465706f7369742073656c662e63616c6c657220723020723120696e746f2072323b0a202020206f7574707574207232206173206d6f6e65795f6d61726b65742e616c656f2f6465706f7369742e6675747572653b0a0a66696e616c697a65206465706f7369743a0a20202020696e70757420723020617320616464726573732e7075626c69633b0a20202020696e707574207231206173206669656c642e7075626c69633b0a20202020696e70757420723220617320753132382e7075626c69633b0a202020206361737420307531323820307531323820696e746f20723320617320526573657276653b0a202020206765742e6f725f7573652072657365727665735b72315d20723320696e746f2072343b0a202020206164642072342e737570706c69656420723220696e746f2072353b0a20202020636173742072352072342e626f72726f77656420696e746f20723620617320526573657276653b0a2020202073657420723620696e746f2072657365727665735b72315d3b0a202020206361737420723020723120696e746f20723720617320506f736974696f6e4b65793b0a202020206361737420307531323820307531323820696e746f20723820617320506f736974696f6e3b0a202020206765742e6f725f75736520706f736974696f6e735b72375d20723820696e746f2072393b0a202020206164642072392e737570706c69656420723220696e746f207231303b0a2020202063617374207231302072392e626f72726f77656420696e746f2072313120617320506f736974696f6e3b0a202020207365742072313120696e746f20706f736974696f6e735b72375d3b0a0a66756e6374696f6e20626f72726f773a0a20202020696e707574207230206173206669656c642e7075626c69633b0a20202020696e70757420723120617320753132382e7075626c69633b0a202020206173796e6320626f72726f772073656c662e63616c6c657220723020723120696e746f2072323b0a202020206f7574707574207232206173206d6f6e65795f6d61726b65742e616c656f2f626f72726f772e6675747572653b0a0a66696e616c697a6520626f72726f773a0a20202020696e70757420723020617320616464726573732e7075626c69633b0a20202020696e707574207231206173206669656c642e7075626c69633b0a20202020696e70757420723220617320753132382e7075626c69633b0a202020206361737420723020723120696e746f20723320617320506f736974696f6e4b65793b0a2020202067657420706f736974696f6e735b72335d20696e746f2072343b0a202020206164642072342e626f72726f77656420723220696e746f2072353b0a202020206c74652072352072342e737570706c69656420696e746f2072363b0a202020206173736572742e657120723620747275653b0a20202020636173742072342e737570706c69656420723520696e746f20723720617320506f736974696f6e3b0a2020202073657420723720696e746f20706f736974696f6e735b72335d3b0a202020206765742072657365727665735b72315d20696e746f2072383b0a202020206164642072382e626f72726f77656420723220696e746f2072393b0a20202020636173742072382e737570706c69656420723920696e746f2072313020617320526573657276653b0a202020207365742072313020696e746f2072657365727665735b72315d3b0a0a66756e6374696f6e20636c6f73653a0a20202020696e707574207230206173206669656c642e7075626c69633b0a202020206173796e6320636c6f73652073656c662e63616c6c657220723020696e746f2072313b0a202020206f7574707574207231206173206d6f6e65795f6d61726b65742e616c656f2f636c6f73652e6675747572653b0a0a66696e616c697a6520636c6f73653a0a20202020696e70757420723020617320616464726573732e7075626c69633b0a20202020696e707574207231206173206669656c642e7075626c69633b0a202020206361737420723020723120696e746f20723220617320506f736974696f6e4b65793b0a2020202067657420706f736974696f6e735b72325d20696e746f2072333b0a202020206765742072657365727665735b72315d20696e746f2072343b0a202020207375622072342e737570706c6965642072332e737570706c69656420696e746f2072353b0a202020207375622072342e626f72726f7765642072332e626f72726f77656420696e746f2072363b0a202020206361737420723520723620696e746f20723720617320526573657276653b0a2020202073657420723720696e746f2072657365727665735b72315d3b0a2020202072656d6f766520706f736974696f6e735b72325d3b0a0a636f6e7374727563746f723a0a202020206173736572742e65712065646974696f6e20307531363b0a'),
	('positions', 'text of money_market.aleo', '\x70726f6772616d206d6f6e65795f6d61726b65742e616c656f3b0a0a73747275637420526573657276653a0a20202020737570706c69656420617320753132383b0a20202020626f72726f77656420617320753132383b0a0a73747275637420506f736974696f6e4b65793a0a202020206163636f756e7420617320616464726573733b0a202020206173736574206173206669656c643b0a0a73747275637420506f736974696f6e3a0a20202020737570706c69656420617320753132383b0a20202020626f72726f77656420617320753132383b0a0a6d617070696e672072657365727665733a0a202020206b6579206173206669656c642e7075626c69633b0a2020202076616c756520617320526573657276652e7075626c69633b0a0a6d617070696e6720706f736974696f6e733a0a202020206b657920617320506f736974696f6e4b65792e7075626c69633b0a2020202076616c756520617320506f736974696f6e2e7075626c69633b0a0a66756e6374696f6e206465706f7369743a0a20202020696e707574207230206173206669656c642e7075626c69633b0a20202020696e70757420723120617320753132382e7075626c69633b0a202020206173796e63206465706f7369742073656c662e63616c6c657220723020723120696e746f2072323b0a202020206f7574707574207232206173206d6f6e65795f6d61726b65742e616c656f2f6465706f7369742e6675747572653b0a0a66696e616c697a65206465706f7369743a0a20202020696e70757420723020617320616464726573732e7075626c69633b0a20202020696e707574207231206173206669656c642e7075626c69633b0a20202020696e70757420723220617320753132382e7075626c69633b0a202020206361737420307531323820307531323820696e746f20723320617320526573657276653b0a202020206765742e6f725f7573652072657365727665735b72315d20723320696e746f2072343b0a202020206164642072342e737570706c69656420723220696e746f2072353b0a20202020636173742072352072342e626f72726f77656420696e746f20723620617320526573657276653b0a2020202073657420723620696e746f2072657365727665735b72315d3b0a202020206361737420723020723120696e746f20723720617320506f736974696f6e4b65793b0a202020206361737420307531323820307531323820696e746f20723820617320506f736974696f6e3b0a202020206765742e6f725f75736520706f736974696f6e735b72375d20723820696e746f2072393b0a202020206164642072392e737570706c69656420723220696e746f207231303b0a2020202063617374207231302072392e626f72726f77656420696e746f2072313120617320506f736974696f6e3b0a202020207365742072313120696e746f20706f736974696f6e735b72375d3b0a0a66756e6374696f6e20626f72726f773a0a20202020696e707574207230206173206669656c642e7075626c69633b0a20202020696e70757420723120617320753132382e7075626c69633b0a202020206173796e6320626f72726f772073656c662e63616c6c657220723020723120696e746f2072323b0a202020206f7574707574207232206173206d6f6e65795f6d61726b65742e616c656f2f626f72726f772e6675747572653b0a0a66696e616c697a6520626f72726f773a0a20202020696e70757420723020617320616464726573732e7075626c69633b0a20202020696e707574207231206173206669656c642e7075626c69633b0a20202020696e70757420723220617320753132382e7075626c69633b0a202020206361737420723020723120696e746f20723320617320506f736974696f6e4b65793b0a2020202067657420706f736974696f6e735b72335d20696e746f2072343b0a202020206164642072342e626f72726f77656420723220696e746f2072353b0a202020206c74652072352072342e737570706c69656420696e746f2072363b0a202020206173736572742e657120723620747275653b0a20202020636173742072342e737570706c69656420723520696e746f20723720617320506f736974696f6e3b0a2020202073657420723720696e746f20706f736974696f6e735b72335d3b0a202020206765742072657365727665735b72315d20696e746f2072383b0a202020206164642072382e626f72726f77656420723220696e746f2072393b0a20202020636173742072382e737570706c69656420723920696e746f2072313020617320526573657276653b0a202020207365742072313020696e746f2072657365727665735b72315d3b0a0a66756e6374696f6e20636c6f73653a0a20202020696e707574207230206173206669656c642e7075626c69633b0a202020206173796e6320636c6f73652073656c662e63616c6c657220723020696e746f2072313b0a202020206f7574707574207231206173206d6f6e65795f6d61726b65742e616c656f2f636c6f73652e6675747572653b0a0a66696e616c697a6520636c6f73653a0a20202020696e70757420723020617320616464726573732e7075626c69633b0a20202020696e707574207231206173206669656c642e7075626c69633b0a202020206361737420723020723120696e746f20723220617320506f736974696f6e4b65793b0a2020202067657420706f736974696f6e735b72325d20696e746f2072333b0a202020206765742072657365727665735b72315d20696e746f2072343b0a202020207375622072342e737570706c6965642072332e737570706c69656420696e746f2072353b0a202020207375622072342e626f72726f7765642072332e626f72726f77656420696e746f2072363b0a202020206361737420723520723620696e746f20723720617320526573657276653b0a2020202073657420723720696e746f2072657365727665735b72315d3b0a2020202072656d6f766520706f736974696f6e735b72325d3b0a0a636f6e7374727563746f723a0a202020206173736572742e65712065646974696f6e20307531363b0a');
INSERT INTO public_indexerd.quarantine VALUES
	(11, '', 3, 0, 0, '', 'division by zero', '2027-01-02 18:11:53.638235+00');
INSERT INTO public_indexerd.rollups VALUES
	('received', 13, '{"inputs": [{"each": false, "build": 11, "table": "transfers", "where": "", "hashed": [{"key": "to", "column": "to"}], "stream": "transfers", "values": {"to": "\"to\"", "total": "\"value\"", "latest": "\"value\""}}], "by_time": false, "columns": [{"func": "by", "name": "to", "type": "text COLLATE \"C\""}, {"func": "sum", "name": "total", "type": "numeric"}, {"func": "last", "name": "latest", "type": "numeric"}]}', true, false, 0);
INSERT INTO public_indexerd.seals VALUES
	(8, 10, '0xfda940ba5250d10bd3c701ef3e627a7b0bd0fd5143c45a35981f247fa1db3812');
INSERT INTO public_indexerd.segments VALUES
	(1, 9, 0, 19, 0, 8375, '\x28b52ffd64b71fbd55002af69c2433702b608600c0181f40ffaf8a7e2dc081883f23fbff965264ef2fb27b7ff716ed0a320000e14f29a5947c8aa611cabefa3b402da2021a0232020f6217c7341c92e7084ad324948306a52266fc9006c20c8b44a338c444d228484a7f48987cfe28096a3096428d16b84e2dcd35220c86c8e21c8322054191141420051a699122051ccb020a0e8572904083c2389a84441b1aead69e59daf5ad0bafb4baf95eda5887a8e7b2ede23e6a2edfafee5dff9ea1d956d71504c54144ca81c2389a84c4d132f74ccfacf6af64b67b1bee73ebda74cf56ff4c5c2eeebacc3f7797510fd57e5d6575054171109272a03c260548510a82d27848655f7de1dd8fc8876b8b9895a869e7abbe42467cddf058add2f0a9c9cbb78bd7fbc4c61f8dedceccf73e5aa9665926df225fb955d96eedb835f9baea9af9d20c719999f94cf1ba30f30e1a14c6d1242496175b75af141b3bbf78b7fa5b2cc3d2b62be39e33eb6c0bb1f37dc7a95c76ba59678878854fc281a220280c1c80a0448f428294c00082f2282434d28468189a257a1648520e1268501a1e0412381c1e040e87c3e141e0007278c18080f02e1a023974ec32253d9687d3488e64158dc5626181b1d114b9f388aac1d040e59424c3f13085c6b11c0e87c383c0010784487a1a675240cbe1f020707040689ce551e07078103850681c8b0152d38016470149f3283807042641016781140ad0e370781060a08126694a48938272904083c267935eb118fbad7dd0a0308e26217105416926c712510e1444826381e9a12028cd4322290c1c80a044d2f47812940345325934b100694c2011e68cf062c143d469ca6198f6810c45bd464ae4150421411c50f2e26ab29d509316054161909403c5918a8942822c9a6641c22942473e180b04e170a0be89e251a70e6c06b458581c8a06629af0443191441a115c9b160541611294038569a44783402c0a82124dd22245ca812225440a8f86511094472141423c534261a0000a02b820830a34782002071a0060809d37567b9966f1796def8796f7bf0b2fedfabb9b6ca57dbbb7c5fceae64bad7ecc6abcd9f6e1abb018f365a875ccd5b3e6c67e5625e366376aea959efd54f976f5cd6cccbd7c7d5c7a54ae4b3c5af66a2a5ff3e2599daf89d8b7bbf6ad8d8fabcd8c6a699cc895c65c6d6a7adbbb4edc5b5bbdae336636e7b199f1de55f99a132de1e86752440967a37c38a4896134240b9f3028a6aeaa4522d28c03b9c41fe6e97830200681974092e9e1348909b40041a04653cba30797de052ea5ab78f062179a9c50b28d0781367276264869c458281a0b6302022cd8a00100066868e0d7eb6dcadfc4b464b3e5a79ef312bb5fcbbb975a67c578bd5778a9d9a5b89cf8d3cedbdb6e196ad5f2b5ee969aa6a922e72633ae711e93b191f7d4f6f84cfbd43aef6ef3dc6888b9d7964fe4776a5ff75dbd979fad5bdad67dbbfcc56abb556dbd9b9d695f335f35ea995e2ee3353c0824c0389a84c4152357f7f679590f0dbb345bf9a868bd7dc5b3c664fd5ab665fdcc94192d19b339cb5e675310142681eb769bb1abd6d09ed8bb6d5bd95a6bcf2cfe6ae2622f9aa99a5edf77cd6e2faff998f7cadf9fe61353cbeaeabd55bdd6b875999a5fb4c2b6d6a3e93516ea562babf276ffa7857a59fabe32dd3264c4e2b2bcebd5676f9d72db62b25ed70ed332b3bbef6656ad55a9bd47d4a9aa4c81a649445202d3408809c2512c0c48b48f09c213a66ee138118664e22ca6c6e42c2c0b1b2126d34e1a554c54320985bfc6e775fd59c7aedd346b120f04043d3042c7e448c7380fd34c63134a6c83c9c8d16048888c261246cd849044184ce2b50e86c9d31c939d9bf746bd2d3c96e98940a2a91b4926105238920282cd49118606239d48042572793b260d48044da90945b4d00414250ac2e088280329c68488100c2425239a34262b614c153d0e9d14d22d9aa1a112848934f412132d8b64b2508809d1301a6841018214169040000c20680000011a1aacf76e699d8797daab98fdc3fe3e0b330ff17fa5eaee97f955bf35d44ebbbe6d2e96e9166afd9797558db5865795d58acfe32e2eb3665e4bbe4ced6eaeaccbced6cbdf50ab93d11019ef57567968ffdedd3df3eca8b67c8d6a592fced56eb3d5ecb2cea736679e7566da15be4c6f9f88ac75d577cbbbe9e62a2f2622aae9e2bbaa51b5774d17bb90f387f8cee3b94a8f0dbf5a3fe6e4aa2cc5b4f722f7bdb7b9f64e2ff38787b7699bd7bf3e5f211b66dbee553f5399f78e0d3b6f7a58c5efe332bc9f19f70fd56c4d93dfd99859dbf7ba25f2f9ecae938df3b7acb96bcadfbce9d56faf3bfdf25df5751aaee5bb6ef312755177f978566e3c8441b25042229d919626487a26194df81a7c18cb822512eee3a864f22412dd581afd201c87134f03c24c6e52373d522c513461c3d98522f22c24ee2cca004d0cd40d6372edc762118b6ef03dcfc32c74a1196592cf879cf6bfb978d36e6bed867b6af5fb7d2db9528fb5a8a85665cc2fe6323d5c4ecd3ecd65b64a2bc3abc6bcb62d2bcc62d3d7afa5aba9865dfdceda0d0d6df6db721eaff868a5689b787dacf86fbeb5b6b650b5ef97ac78fde3d2e47def96fec5d7a76f6eac46c52b23e6b13126b7e675559feb8637ad67ed7e0d4d8d196db575b70af5b4cb2c9799ab2d0f157fc8998cefbf8fafa5bca8b87cad1ff758aff15a17dbf84cf3df3d1e37976ee51667ebddafabeb38d58cdf79b56bf8e2cbeadef3514bf989579a75f8bb44ebe71a322befbddbceb8db18f55aa9ada956a5babad5dd5cbaa6c6faaad63cbccc5c6bb4fcaf2f778f0fb54e4dabcef6783d5a565e59cfd9dfd766d935dbde6f694febb72e666e722dffea5ab7331913cd34edeede57ab36beaadc6b56fb5973225e239ecf7aef6a8886896b589657dad06d34411348e4b12c4493eb4462313138181697784851036aace4c9964c2486e688c704b923713c0c4e9607c2b160a2c792588759a6821a8a241c8f66a28844ea1c0de8cc270b071259208f9338b260502caaf7981a095cf2b73befacadd6b0eb9b9b85cfb265dbcedac362ab66bddceda7e169bd11add10c99d5b8f898985768cf37b33677eb6f95f1aef8d7773fb5dcfdb122eaaf4bd530b1787bcfafd43453d6ccdb9dd9e5aa1affbaab99b58df5d7d3df6ef6edd597d5f9aed6bbe6137b39b570fb2c8db15f7bd57e2da7fd65bb665ca56cdfe6eb738f7ad9f65ed62dbbbab2b25bc3b36dd632dee1cd10cf4a114f73b7aff8cbc51b66f222b3e5d51103809020a002080044ccba0102091394994980041289e359b1339e148b20ca288e58409ee5cda84353a8cb9511a66c31242214202725df96f60531b38fee147089c1eda24c50be31638c204c765df05900a5ce6ee359609c01f36ccf1008819620811e10694a00ba8443ea928dfda3066177c03f1c681020645878e500807599ba0ed3df568c3df2bb2ee120bb264b1e3169d9f5b265f2f17dc412689c5dbbf896a8a47155778d5ae17904812c8d350ef352a4c02cce4608453cd72c6f461da6508fa0309ee52e169b0bb11d9090bba5183d08c3058945c774c83081a424013fa05512889f301601dc2542e5ced53ea861c0bc8be789244c5066664117930862b133697e724518baa09677828a6d30396820310eaa638e639654df4870f2f81f267f2c981268407ed4b62456fc49b05e8db83f31ca81f3bb611bf597b3006f88ae91e14d6301d91012861b24a65db496e0332562d1e1199007c1dea8e043e724d20523e520543f5cd207e0aa12c0b3d8c90ac82fb2181b64e073747987014bdee782e47dcf287c0f196e6377347f2515f4'),
	(4, 1, 2, 3, 3000002, 2599, '\x28b52ffd642709e517003a40780a2da02982018f053aae9852ff4097082d24577b4812c82f807b497cf289055faf7eef534a3ea5d837fd55dc269b0ca800a7008f008e0847818a3e508c6aab467d459f62d0a88aff548cb36bd484822fc6352a1d8962d469354ac2d1105e8c3a666d66d5a88807452a46d91a84103aacabc64b1ba241ed88b41f3ee694e54b43b2dac8c6124db52cdf1b41ea061b25f1705878574834854531ae51120f8785a3e231518c423f355b1269cdbced4bd3c77c226df6d9bb4dbb379a9366cc1bb7245bd06839dc63ba54a3202a1aa21808b00020838309112450c0d020c043c708da821c15cf4579d0ee750754c0d0e041c3830d0f88766895d9c9df1eb4258f58f790a4847e8cc65132f86ae4686247e74eff793686ec9aaf2447e89f904152d410412b87891ce35d53cc49b1f75b3fab4f9cd934f918e55ffcdcf77678d000a181c3c5457d82470481473011d10a9e40c4c3ab511df1105e518c6b944431ca0e54a33ea20f1483462d408f538c8b8b32ab462db070503c1c1413c5a877078501b3b36a9445493711393eb143dc942cf7f5681b6734f7765a8b9dbffc3cfe06299f67da33a8d3614b6d62e76c61fef626bcbdae6bec923fff7ba3dd441491b3d7c551abdefd29f68d74d74e9ee5d2c5b311bae0f0a001420387248889f63cf1a1b2ad62315f6ed5f8d4889b64293d1743c9fd689a92e608eff3de7bd927dec6c5bc4d494988256172dab5b5d18fdb29bbb65a8c049b99c53e536ae279ce41c598749fca4d3231a14ca768fe1ca19dfc654fc50da344a874d1279f89bc31748e96c73db7e9d8efd988414471b3a44462f4ed933c16230573cb26b13d25885333d930512f693246510fb5a682c8dda247be533611d93727fb6dec30a57469fc5e7211972dc953219f30ffbfb83542b655629ad26e1ff694e5a41af2a7666c46792c282090c30202b10142b0c39315021202890ef00946cca7141724048a8e8372cbfa5608318be14db61040a506382f92b599388c9d29c581c4fe687b7d76ed2185c46e8742a0d101c68b48d6cebb0feb877df680463b624e357f0610ae9109'),
	(3, 0, 1662152343552, 3, 755914244096, 816, '\x28b52ffd44003002d51000d41f0080808080e0608280e0d4e8d183e3018203008303000040a58f3324808bed3c3bf160753646115594dfc33c4e5af1b2bd741ea6a7c6c7e39cb3a7af4c07a337dbed919c8a2e58d4171ec32b35442f9fb73176822ac1b42a20e1b41918e841208ab47ed6743cf002ea13563577d3b2faddf5a6dd58ed1b85a000026ab3311bfe7c52d93098e661558a14c2e56fc28db7923a7acd2b67b6a97be7eb515f906d4177206527f022185221970afbcbd7647b288da49d0996de16ca591bf95314000000000007bc90d4e8000000f963b9d4e800000002ffffffffdf3480b518820300b00100004010558172073da32f89db86d69507fbf4fe86ecf2b49f3eae337e3952664a9108a6604d6dde48ecae508e26849687d26fc2cfcbeefde409b0cacdb967a76a90936aed3100000000009dce5ed4e80000006351eb00cd1bc0fdf2596be5bd8db8ef9685a5b54e8161f996e273d6910a2df21965fd4480f46aeace5dabf78e8d9b4b2399301730e1dc4d8c802196fdbe5115f49d98404cfb457951d3185baf4c314ee9f2af0211be9e2e61cadebc52e19c05bca5e0dbbb8d33641b6571229a6b210ecc414bcb2b3a6425578c60c107f370e90c19fc0da00c40219cedcaed17684a460fe54250faad8d67c03b8b390f49cebdec8f136bcec3d0adedf7bf550005bf8eeb5e07000000000015b19dd4e80000003c32205be800000009000024f0f70009c168c004ac040048666951841a169600686aa65c0add82'),
	(8, 1, 0, 7, 0, 1552, '\x28b52ffd641005950b000413020080ec8880e388e5e201aa0303116c31fc15422ebad28aaf9089c306702f67540b53c7eea8b7d2941044b027100f00000000ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef0000010000000b00000001020080ecb80b859f11b75569a4eb0496c5138fd42cc52aee8cf5c4e7cfafe58c92b2ed138e040c02d4c69e49e83a6047f46e42b2d053a1f0c6e70ea42862e5ef4ad66b3666c5e2af0d03d2ed8d75f801ae8a206c07ff9b104f0e005238dcd1cbaf844fd9f40d63174c560e04fe07a98784cd1850eae35ede546d7028e6bf9569108995fc410868db775e5e6a0a05c3751ea2572cb6b4f061af1127a67eaded2cfc191f2a18d69000bbe2e98b680a0b06ea2e640cf9cf85178466ebb2f721ea6b3ec88def0a8c3d3f7d31e775eed053470c071d2060c3248f018d00528081f9fb360c4e2d46e6efdb3030b518ccbf4fc3c0d46230ff3e0d03528bc1fcfb340c482d06611eb84632049eb9cefb612cf390e83a1c8c8496'),
	(8, 8, 0, 10, 0, 668, '\x28b52ffd44009c016d0600840a100080e096d0e388e5e201aa0303117b2d9ad83603f6d16ce3a070609e9ad72bcf844975f740bddbafde0a0de6dc0600000000ddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef0000010000000d00000008020080ecb80bc05de23bfc9a474d4cb19960330725d05fd8960ebedae32eb1868990b29a90560e09fda940ba5250d10bd3c701ef3e627a7b0bd0fd5143c45a35981f247fa1db38120a0a0d00a011005280a19807f7818601482d86320f6c6a0418028ab9cedd0f43310f89ab0324e2668b');
INSERT INTO public_indexerd.streams VALUES
	('positions', 7, 0, 0, 1, false, 'fe870b8d3d0a1a994410aa6ecd5432bb', 12, NULL, 0),
	('accounts', 6, 0, 0, 1, false, '152313aa315d93a3d2210a9c56264aec', 5, NULL, 0),
	('transfers', 5, 0, 0, 2, false, '7138fd88010bc3823ea1ee73d928ff30', 11, NULL, 0),
	('received', 0, 0, 0, 1, false, '', 13, NULL, 0),
	('deposits', 4, 0, 0, 1, false, 'aba08637be82d10ea40725e4460a64f7', 6, NULL, 0),
	('tokens', 4, 0, 0, 1, false, 'db38dea7d1007558d760321212f35786', 10, NULL, 0),
	('moves', 4, 0, 0, 1, false, 'c032073f4d670ba90cf9453230a0b78f', 9, NULL, 0);
INSERT INTO public_indexerd.views VALUES
	('big', 'SELECT value FROM transfers WHERE value > 5');
SELECT pg_catalog.setval('public_indexerd.ids', 13, true);
SELECT pg_catalog.setval('public_indexerd.journal_number_seq', 1, false);
SELECT pg_catalog.setval('public_indexerd.removals_number_seq', 1, false);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT ixd_10_key PRIMARY KEY (_height, _index);
ALTER TABLE ONLY public.transfers
    ADD CONSTRAINT ixd_11_key PRIMARY KEY (_height, _index);
ALTER TABLE ONLY public.positions
    ADD CONSTRAINT ixd_12_key PRIMARY KEY (key);
ALTER TABLE ONLY public.accounts
    ADD CONSTRAINT ixd_5_key PRIMARY KEY (address);
ALTER TABLE ONLY public.deposits
    ADD CONSTRAINT ixd_6_key PRIMARY KEY (_height, _index);
ALTER TABLE ONLY public.moves
    ADD CONSTRAINT ixd_9_key PRIMARY KEY (_height, _index);
ALTER TABLE ONLY public_indexerd.answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (stream, height, question);
ALTER TABLE ONLY public_indexerd.builds
    ADD CONSTRAINT builds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public_indexerd.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (stream, sequence);
ALTER TABLE ONLY public_indexerd.cohorts
    ADD CONSTRAINT cohorts_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public_indexerd.configs
    ADD CONSTRAINT configs_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public_indexerd.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (reader);
ALTER TABLE ONLY public_indexerd.datasets
    ADD CONSTRAINT datasets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public_indexerd.dropped_views
    ADD CONSTRAINT dropped_views_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public_indexerd.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (dataset, key);
ALTER TABLE ONLY public_indexerd.inputs
    ADD CONSTRAINT inputs_pkey PRIMARY KEY (dependant, stream);
ALTER TABLE ONLY public_indexerd.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (build, height, number);
ALTER TABLE ONLY public_indexerd.key_hashes
    ADD CONSTRAINT key_hashes_pkey PRIMARY KEY (dataset, hash);
ALTER TABLE ONLY public_indexerd.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (job);
ALTER TABLE ONLY public_indexerd.metadata
    ADD CONSTRAINT metadata_pkey PRIMARY KEY (stream, name);
ALTER TABLE ONLY public_indexerd.pending
    ADD CONSTRAINT pending_pkey PRIMARY KEY (dataset, key);
ALTER TABLE ONLY public_indexerd.projection_tables
    ADD CONSTRAINT projection_tables_name_build_key UNIQUE (name, build);
ALTER TABLE ONLY public_indexerd.projection_tables
    ADD CONSTRAINT projection_tables_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public_indexerd.projections
    ADD CONSTRAINT projections_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public_indexerd.quarantine
    ADD CONSTRAINT quarantine_pkey PRIMARY KEY (build, key, height, index, item);
ALTER TABLE ONLY public_indexerd.removals
    ADD CONSTRAINT removals_pkey PRIMARY KEY (reader, number);
ALTER TABLE ONLY public_indexerd.replicas
    ADD CONSTRAINT replicas_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public_indexerd.rollups
    ADD CONSTRAINT rollups_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public_indexerd.seals
    ADD CONSTRAINT seals_pkey PRIMARY KEY (dataset, height);
ALTER TABLE ONLY public_indexerd.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (dataset, last_height, last_index);
ALTER TABLE ONLY public_indexerd.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public_indexerd.subscribers_ready
    ADD CONSTRAINT subscribers_ready_pkey PRIMARY KEY (build);
ALTER TABLE ONLY public_indexerd.untraced
    ADD CONSTRAINT untraced_pkey PRIMARY KEY (dataset, hash);
ALTER TABLE ONLY public_indexerd.views
    ADD CONSTRAINT views_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public_indexerd.witnesses
    ADD CONSTRAINT witnesses_pkey PRIMARY KEY (reader);
CREATE INDEX ixd_10_time_height_5e0580 ON public.tokens USING btree (_time, _height);
CREATE INDEX ixd_11_group_by_to_68d3b4 ON public.transfers USING btree (hash_record_extended(ROW("to"), (0)::bigint), _height);
CREATE INDEX ixd_11_time_height_5e0580 ON public.transfers USING btree (_time, _height);
CREATE INDEX ixd_11_to_7d5dd5 ON public.transfers USING btree ("to");
CREATE UNIQUE INDEX ixd_13_key ON public.received USING btree ("to") NULLS NOT DISTINCT;
CREATE INDEX ixd_6_time_height_5e0580 ON public.deposits USING btree (_time, _height);
CREATE INDEX ixd_9_time_height_5e0580 ON public.moves USING btree (_time, _height);
CREATE INDEX changes_stream_sequence_idx ON public_indexerd.changes USING btree (stream, sequence) WHERE (kind = 'rebuild'::text);
CREATE INDEX inputs_build_idx ON public_indexerd.inputs USING btree (build);
CREATE INDEX pending_dataset_due_idx ON public_indexerd.pending USING btree (dataset, due);
CREATE INDEX pending_dataset_height_idx ON public_indexerd.pending USING btree (dataset, height);
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.accounts FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.deposits FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.moves FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.positions FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.received FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.tokens FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public.transfers FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.answers FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.builds FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.changes FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.cohorts FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.configs FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.cursors FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.datasets FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.dropped_views FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.entries FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.format FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.inputs FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.journal FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.key_hashes FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.leases FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.metadata FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.pending FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.projection_tables FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.projections FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.quarantine FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.removals FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.replicas FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.rollups FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.seals FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.segments FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.streams FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.subscribers_ready FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.untraced FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.views FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
CREATE TRIGGER ixd_guard BEFORE INSERT OR DELETE OR UPDATE OR TRUNCATE ON public_indexerd.witnesses FOR EACH STATEMENT EXECUTE FUNCTION public_indexerd.guard();
ALTER TABLE ONLY public_indexerd.builds
    ADD CONSTRAINT builds_dataset_fkey FOREIGN KEY (dataset) REFERENCES public_indexerd.datasets(id);
