-- Links `some_statements` to runs. All that they may belong to is among `some_builds`.
create temp table stale as select id from dropped union all select id from older;
create temp table stale_writes as
select write from write_rows where statement in (from stale) or build in (from relinked);
delete from write_rows where write in (from stale_writes);
delete from write_meanings where write in (from stale_writes);
delete from links where id in (from stale);
delete from build_reads where build in (from relinked);

create temp table pairs as from candidates semi join relinked using (build) where rank is not null;

create temp table written as
select
    id, dataset, meaning, query_id, "user", origin, session_id, shape_id, dbt_node, claimed_run,
    start_time, moment, effective, status, operation, effect, counterpart, certain, rows_written
from some_touches
where action = 'write';

create temp table outputs as
select build, dataset, last_name
from some_builds join effects using (meaning) join dataset_ids on id = dataset
where action = 'write';

create temp table write_links as
with by_name as (
    select w.id, w.dataset, build, min(rank) + if(count(own.build) > 0, 0, 0.25) as rank
    from written w
    join (select id, build, rank from pairs where dataset is null) using (id)
    join dataset_ids d on d.id = w.dataset
    left join outputs own using (build, dataset)
    -- The same model, built elsewhere at the same time.
    where rank < 3 or own.build is not null
        or (build, d.last_name) not in (select (build, last_name) from outputs)
    group by w.id, w.dataset, build
),
best_for_statement as (
    select id, dataset, build, min(rank) as rank
    from (from by_name union all select id, dataset, build, rank from pairs where dataset is not null)
    group by id, dataset, build
    qualify min(rank) = min(min(rank)) over (partition by id, dataset)
)
select *, count(*) over (partition by id, dataset) as candidates
from (
    -- Time alone links nothing to a run whose own statements are known more surely.
    from best_for_statement
    qualify rank < 4 or rank = min(rank) over (partition by build, dataset)
);

create temp table new_links as
select id, build, rank
from (
    select id, build, rank from pairs where dataset is null
    union select id, build, rank from write_links
)
qualify floor(rank) = min(floor(rank)) over (partition by id)
    and row_number() over (partition by id, build order by rank) = 1;
insert into links from new_links;

create temp table build_users as
select build, "user" from some_statements join new_links using (id) group by all;

-- What runs read, unless the log has the same read.
insert into build_reads
select b.build, e.*
from some_builds b join effects e using (meaning)
anti join (
    select build, t.dataset
    from touches t
    join (select h.* exclude ("user"), u."user" from build_hours h join build_users u using (build)) b
        on t."user" is not distinct from b."user" and hour_of(t.moment) = b.hour
    where t.action = 'read' and t.moment between b.since and b.until
        and t.moment >= make_timestamptz(getvariable('first_build')) - interval 5 second
) logged using (build, dataset)
where e.action = 'read';
