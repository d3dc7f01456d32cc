-- Pairs `some_statements` with those of `some_builds` that they may belong to. A lower rank is
-- stronger evidence.
insert into candidates
with known_ids as (select build, start_time, unnest(query_ids) as query_id from some_builds),
hours as (from build_hours semi join some_builds using (build)),
-- Some engines reuse query ids, so two days is as far apart as a run and its statement can be.
near as not materialized (
    from some_statements
    where start_time > make_timestamptz(getvariable('first_build')) - interval 49 hour
),
by_id as (
    select id, moment, start_time, query_id from near
    union all select id, moment, start_time, parent_query_id from near
),
by_name as (
    select id, moment, build, 1.0 as rank
    from by_id s join known_ids run using (query_id)
    where abs(hour_of(s.start_time) - hour_of(run.start_time)) < 48
    union all
    select id, moment, build, 2
    from some_statements
    join (select build, unnest(ids) as claimed_run from some_builds) using (claimed_run)
    union all
    select id, moment, build, 2
    from some_statements s
    join some_builds b on s.claimed_run = b.dbt_invocation and s.dbt_node = b.dbt_node
    union all
    select id, moment, build, if(s.moment between b.start_time and b.end_time, 3, 3.5)
    from some_statements s
    join hours b on s.dbt_node = b.dbt_node and hour_of(s.moment) = b.hour
    where s.moment between b.since and b.until and may_belong(s.claimed_run, ids, outer_ids)
)
select id, epoch_us(moment), null, build, rank from by_name where getvariable('first_build') is not null
union all
select
    w.id, epoch_us(w.moment), w.dataset, build,
    case
        when list_contains(outer_ids, w.claimed_run) then 2
        when w.moment between b.start_time and b.end_time then 4
        else 4.5
    end
from some_touches w
join (from hours join (select meaning, dataset from effects where action = 'write') using (meaning)) b
    on w.dataset = b.dataset and hour_of(w.moment) = b.hour
where w.action = 'write'
    and w.moment >= make_timestamptz(getvariable('first_build')) - interval 5 second
    and w.moment between b.since and b.until
    and w.operation <> 'unknown'
    and coalesce(w.dbt_node = b.dbt_node, true)
    and coalesce(lower(w."user") = lower(b."user"), true)
    and may_belong(w.claimed_run, ids, outer_ids)
    and (w.status = 'ok' or b.status <> 'ok' or list_contains(outer_ids, w.claimed_run));
