-- $datasets: the dataset, and each name that it had before, with when it gave that name up.
-- $earliest: nothing that started before it ran until $since. It lets the scan skip old files.
with found as materialized (
    select a.*
    from access_rows a
    join (select unnest($datasets, recursive := true)) former
        on former.id = a.dataset and epoch_us(a.time) between former.since and former.until
    where a.action = 'read'
        and list_contains($ids, a.dataset)
        and a.end_time >= $since and a.time >= $earliest and a.time < $until
        and ($user is null or lower(a."user") = lower($user))
),
judged as (
    select
        *,
        $column is null or list_contains([lower(c) for c in columns], lower($column)) as names_it,
        columns is null or list_has_any(
            [lower(c) for c in columns || possible_columns], ['*', lower($column)]
        ) as may_name_it
    from found
),
runs_behind as (
    select id as statement, string_agg(distinct job, ', ' order by job) as job,
        string_agg(distinct run_id, ', ' order by run_id) as run_id
    from links join builds using (build)
    where id in (select statement from found)
    group by id
),
seen as (
    select dataset, time, write_id, "user", commit
    from write_rows
    where status = 'ok' and operation <> 'unknown' and dataset in (select unnest($ids))
    qualify row_number() over (partition by dataset, time order by write_id, "user", commit) = 1
)
select
    r.time, r."user", d.name as dataset, r.columns, v.name as via, r.status, r.query_id,
    seen.write_id as written_by,
    r.certain and coalesce(names_it, false) as certain,
    coalesce(b.job, runs_behind.job) as job,
    coalesce(b.run_id, runs_behind.run_id) as run_id,
    s.text as statement,
    r.possible_columns,
    seen.time as written_at, seen."user" as writer, seen.commit as written_commit
from judged r
asof left join seen on seen.dataset = r.dataset and r.time >= seen.time
join dataset_ids d on d.id = r.dataset
left join dataset_ids v on v.id = r.via
left join builds b on b.build = r.build
left join runs_behind using (statement)
left join (
    select id, text from statement_facts
    where $texts and start_time >= $earliest and start_time < $until
        and id in (select statement from found)
) s on s.id = r.statement
where names_it or may_name_it
order by r.time desc, r.query_id desc, d.name, job, run_id, r.status, r."user"
