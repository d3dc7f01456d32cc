set variable first_hour = hour_of(least(
    (select min(start_time) from dropped), make_timestamptz(getvariable('earliest_start'))
));
delete from logged_hours where hour >= getvariable('first_hour');
insert into logged_hours
select
    source, origin, hour_of(start_time) as hour, min(start_time), max(moment), count(*),
    count(*) filter (status not in ('failed', 'denied')), max(epoch_us(moment) - epoch_us(start_time))
from logged
where start_time >= make_timestamptz(getvariable('first_hour') * 3600000000)
group by all;

create or replace table longest_access as
select coalesce(max(longest), 0) as microseconds
from (
    select longest from logged_hours
    union all select epoch_us(end_time) - epoch_us(start_time) from builds
);

-- Each source's stretches of activity. A silence is a gap if it lasts over two hours, and over
-- three times the usual wait between that source's active hours.
create or replace table coverage as
with records as (
    select source, null as origin, time as since, time as until from facts.lineage_events
    union all select source, null, start_time, coalesce(end_time, start_time) from facts.dbt_results
    union all select source, null, min(time), min(time) from facts.dbt_nodes group by source, invocation
    union all select source, null, min(time), min(time) from facts.dbt_catalogs group by source, invocation
    union all select source, null, time, time from facts.git_changes where path is null
),
hours as (
    select source, origin, min(since) as since, max(until) as until, count(*) as records,
        count(*) as succeeded
    from records
    group by source, origin, hour_of(since)
    union all select source, origin, since, until, records, succeeded from logged_hours
),
waits as (
    select *, epoch(since) - epoch(max(until) over earlier) as wait
    from hours
    window earlier as (
        partition by source, origin order by since rows between unbounded preceding and 1 preceding
    )
),
breaks as (
    select
        *,
        source <> 'git' and wait > greatest(7200, if(
            count(wait) over whole > 2, 3 * quantile_disc(wait, 0.5) over whole, 0
        )) as after_gap
    from waits
    window whole as (partition by source, origin)
)
select
    source, origin, min(since) as since, max(until) as until, sum(records)::bigint as records,
    sum(succeeded)::bigint as succeeded
from (
    select *, count(*) filter (after_gap) over (partition by source, origin order by since) as stretch
    from breaks
)
group by source, origin, stretch;

create or replace table rejected_counts as select source, count(*) as rejected from facts.rejected group by 1;
