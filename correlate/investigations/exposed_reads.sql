-- Who read the data where it lay. $exposures: a dataset, a column or '' for all, and a time span.
with touching as (
    select
        a.*, e.col,
        e.sure and a.certain and epoch_us(a.time) >= e.since and e.col <> '*'
            and (e.col = '' or coalesce(list_has_any(a.surely, [lower(e.col), '*']), false)) as sure
    from access_details a
    join (select unnest($exposures, recursive := true)) e
        on e.id = a.dataset and epoch_us(a.end_time) >= e.since and epoch_us(a.time) < e.until
    where a.action = 'read' and a.status <> 'failed'
        and (e.col = '' or list_has_any(a.maybe, [lower(e.col), '*']) or e.col = '*' and len(a.maybe) > 0)
),
reads as (
    select
        time, status, exported, "user", label, via, query_id, statement, build,
        list(distinct col order by col) filter (col <> '') as columns, bool_or(sure) as certain,
        kind <> 'view' or dataset = $root as holds_rows
    from touching join labels on labels.id = touching.dataset
    group by time, status, exported, "user", label, via, query_id, statement, build, kind, dataset
),
told as (
    -- A read through views is told once, on the table beneath them.
    select * from reads
    qualify holds_rows or not bool_or(holds_rows) over (partition by statement, build)
)
select
    r.time,
    case when r.status = 'denied' then 'refused' when exported then 'export' else 'read' end as event,
    r."user", r.label as dataset, r.columns, cast(null as text) as source, v.label as via, r.certain,
    coalesce(r.query_id, b.run_id) as query_id, cast(null as timestamptz) as replaced_at
from told r
left join labels v on v.id = r.via
left join builds b on b.build = r.build
-- A statement that made a copy is told as that copy. Another may have the same query id.
left join (select distinct statement from write_rows where write_id in (select unnest($copies))) c
    on c.statement = r.statement
where c.statement is null and (
    r.statement is not null or coalesce(r.query_id, b.run_id, b.build) not in (select unnest($copies))
)
