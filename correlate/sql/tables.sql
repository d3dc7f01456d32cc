-- The index's tables. Times that are bigints are microseconds since the epoch.
create table fact_files (path text, stamp bigint);

create table dataset_ids (
    id int, instance text, name text, platform text, last_name text, kind text, columns text[],
    certain bool  -- False for a name that is only one guess among several.
);
create table dataset_names (id int, instance text, name text, qualified text);
create table told_tags (instance text, name text, "column" text, key text, value text, source text);

-- A meaning is a set of effects, each on one dataset, and the flows into those that it wrote.
create table effects (
    meaning bigint, dataset int, action text, certain bool,
    columns text[], possible_columns text[], via int,
    operation text, effect text, counterpart int, fate text
);
create table flows (
    meaning bigint, target int, source int, source_column text, target_column text,
    kind text, certain bool, mixed bool, ranked bool, repeated bool
);

-- Each statement without its text, which is most of its size. `moment` is its end, and
-- `visible` is when its writes were committed, if that was later.
create table logged (
    id ubigint, meaning bigint, start_time timestamptz, moment timestamptz, visible timestamptz,
    "user" text, status text, query_id text, parent_query_id text, session_id text,
    source text, origin text, shape_id bigint, dbt_node text, claimed_run text, rows_written bigint
);
create table unanalysed (
    id ubigint, source text, origin text, start_time timestamptz, moment timestamptz, text text
);
create table covered_scripts (id ubigint, ended bigint);

create table builds (
    build text, meaning bigint, job text, pipeline text, run_id text,
    dbt_invocation text, dbt_node text, "user" text,
    start_time timestamptz, end_time timestamptz, status text,
    commit text, changed_in text, author text, code_evidence text, uncommitted bool,
    sources text[], rows_written bigint, ids text[], outer_ids text[], query_ids text[]
);
create table declarations (
    meaning bigint, time timestamptz, job text, dbt_node text, materialized text
);

create table links (id ubigint, build text, rank decimal(3, 2));
create table build_reads as select null::text as build, * from effects;
create table write_rows (
    write ubigint, dataset int, build text, "user" text, status text,
    start_time timestamptz, time timestamptz, effect text, certain bool,
    statement ubigint, query_id text, counterpart int, operation text, write_id text,
    job text, pipeline text, run_id text, dbt_invocation text, dbt_node text,
    commit text, changed_in text, author text, rows bigint, evidence text
);
create table write_meanings (write ubigint, dataset int, meaning bigint, basis text);

create table logged_hours (
    source text, origin text, hour bigint, since timestamptz, until timestamptz,
    records bigint, succeeded bigint, longest bigint
);

-- The rest lets the next build keep what has not changed.

-- The statements of one file that ended in one second.
create table file_seconds (
    file ubigint, ended bigint, started bigint, records bigint, scripts bool, digest ubigint
);
-- Each run and description, as it was replayed.
create table marks (key text, family text, time bigint, digest bigint);
create table checkpoints (time bigint, records_before bigint, state blob);
create table beliefs (state blob);
create table lookups (kind text, name text, first bigint);
create table variants (
    variant ubigint, origin text, database text, schema text, shape_id bigint, report_ids text,
    analysed bool
);
-- The first statement of a variant to succeed, and the first not to.
create table sightings (variant ubigint, succeeded bool, ended bigint, started bigint);
create table contributions (variant ubigint, contribution text);
-- Since when a session has had defaults of its own, or transactions.
create table session_marks (origin text, session text, defaults bool, ended bigint);
-- The builds that a statement may belong to. A row without a rank only says that it may be one
-- write with another statement.
create table candidates (id ubigint, ended bigint, dataset int, build text, rank decimal(3, 2));
