-- Lineage through time, ready made. Times that are bigints are microseconds since the epoch.
create temp macro forever() as 4611686018427387904;

create table known_columns as
select distinct dataset, name
from (
    select id as dataset, unnest(columns) as name from dataset_ids
    union all select dataset, unnest(columns) from effects where certain
    union all select source, source_column from flows where certain
    union all select target, target_column from flows
    union all select dataset, "column" from tag_rows
)
where name <> '*'
order by dataset;

create table dbt_models as
select dataset, max(dbt_node) as dbt_node
from (
    select dataset, dbt_node from write_rows where certain
    union all
    select dataset, dbt_node from declarations join effects using (meaning) where action = 'write'
)
where regexp_matches(dbt_node, '^(model|snapshot|seed)\.')
group by dataset;

create temp table replacements as
select distinct dataset as target, epoch_us(time) as time
from write_rows
where effect <> 'changes' and status = 'ok' and certain;

-- Each source of each write, and until when the target kept what it brought.
create table write_sources as
with told as (
    select distinct
        w.write, w.write_id, w."user", w.operation, w.status = 'ok' and w.certain as sure,
        epoch_us(w.start_time) as start, epoch_us(w.time) as time,
        f.target, f.source, m.meaning, m.basis
    from write_rows w
    join write_meanings m using (write, dataset)
    join (select distinct meaning, target, source from flows) f
        on (f.meaning, f.target) = (m.meaning, m.dataset)
    where w.status in ('ok', 'unconfirmed', 'running')
    -- A run's account adds only the sources that the statements do not show.
    qualify basis <> 'run' or not bool_or(basis = 'statement') over (partition by write, source)
)
select told.*, coalesce(later.time, forever()) as until, operation like '%create_view%' as live
from told asof left join replacements later on later.target = told.target and told.time < later.time
order by source, told.time;

-- Each edge, and from when until when it held. A live one is a view's: nothing is copied.
create temp table edge_spans as
with breaks as (
    select *, coalesce(time > max(until) over earlier, true) as begins
    from write_sources
    window earlier as (
        partition by target, source, meaning, basis, live, sure
        order by time, write rows between unbounded preceding and 1 preceding
    )
),
seen as (
    select
        target, source, meaning, basis, live, sure, min(time) as since, max(until) as until,
        arg_min(write_id, (time, write_id)) as write_id,
        arg_min("user", (time, write_id, "user")) as "user"
    from (
        select *, count(*) filter (begins) over (
            partition by target, source, meaning, basis, live, sure order by time, write
        ) as stretch
        from breaks
    )
    group by target, source, meaning, basis, live, sure, stretch
),
declarations_in_force as (
    select
        meaning, dataset as target, epoch_us(time) as since,
        coalesce(materialized = 'view' or operation = 'create_view', false) as live,
        lead(epoch_us(time), 1, forever()) over teller as until,
        row_number() over teller = 1 as earliest
    from declarations join effects using (meaning)
    where action = 'write'
    window teller as (partition by dataset, job, dbt_node order by time, meaning)
),
declared as (
    select d.* replace (least(d.until, later.time) as until), source
    from declarations_in_force d
    asof left join replacements later on later.target = d.target and d.since < later.time
    join (select distinct meaning, target, source from flows) f
        on (f.meaning, f.target) = (d.meaning, d.target)
    where not exists (from seen where (seen.target, seen.source) = (d.target, f.source))
),
spans as (
    from seen
    union all by name
    select * exclude (earliest), 'declared' as basis, true as sure from declared
    union all by name
    -- A view that was never seen to be made is probably older than its declaration.
    select * exclude (earliest) replace (-forever() as since, since as until),
        'declared' as basis, false as sure
    from declared
    where earliest and live and target not in (select target from replacements)
)
from spans
union all by name
-- An engine can name the table behind a view whose definition no source has.
select
    via as target, dataset as source, 'read' as basis, true as live, false as sure,
    -forever() as since, forever() as until
from effects
where via is not null and via not in (select target from flows)
group by via, dataset;

-- Sorted, so that a step from a few datasets reads a few blocks however many there are. Spans and
-- flows stay apart, since each rebuild of a table would repeat all of its columns.
create table spans_by_source as from edge_spans order by source;
create table spans_by_target as from edge_spans order by target;
create table flows_by_source as from flows order by source;
create table flows_by_target as from flows order by target;

create view edges_by_source as
select
    s.target, s.source, source_column, target_column, coalesce(kind, 'untraced') as kind,
    coalesce(certain, false) and sure as certain, basis, live, since, until, write_id, "user"
from spans_by_source s
left join flows_by_source f on f.meaning = s.meaning and f.target = s.target and f.source = s.source;

create view edges_by_target as
select
    s.target, s.source, source_column, target_column, coalesce(kind, 'untraced') as kind,
    coalesce(certain, false) and sure as certain, basis, live, since, until, write_id, "user"
from spans_by_target s
left join flows_by_target f on f.meaning = s.meaning and f.target = s.target and f.source = s.source;
