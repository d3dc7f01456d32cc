-- Takes back the candidates of the statements and builds that have changed.
create temp macro hour_of(time) as epoch_us(time) // 3600000000;

-- Joining within the hour keeps the work in step with the number of runs, not with its square.
-- The margins allow for clocks that differ; a run that never ended is given a day.
create temp view build_times as
select
    build, meaning, dbt_node, dbt_invocation, "user", status, ids, outer_ids, start_time,
    coalesce(end_time, start_time + interval 24 hour) as end_time,
    start_time - interval 5 second as since,
    coalesce(end_time, start_time + interval 24 hour) + interval 5 second as until
from builds;
create temp view build_hours as
select *, unnest(range(hour_of(since), hour_of(until) + 1)) as hour from build_times;

-- A statement that names some other run or invocation by its UUID is not this run's.
create temp macro may_belong(claimed, ids, outer_ids) as
    try_cast(claimed as uuid) is null or len(ids || outer_ids) = 0
    or list_contains(ids || outer_ids, claimed);

create temp table taken_back as
from candidates where ended >= since() or id in (select id from amended) or build in (from refolded);
delete from candidates
where ended >= since() or id in (select id from amended) or build in (from refolded);

-- Besides every statement since then, these are linked anew. `linking.py` adds their neighbours.
create temp table older as
select id, epoch_us(moment) as ended from amended
union select id, ended from taken_back where ended < since();
create temp table relinked as
select build from refolded
union select build from taken_back
union select build from build_times where until >= since_time();
