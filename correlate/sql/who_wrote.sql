with found as materialized (
    from write_rows
    where dataset = $dataset
        and time >= $since
        and if($effective, time < $until and status = 'ok' and operation <> 'unknown', start_time < $until)
)
select
    w.time, w."user", d.name as dataset, operation, w.status, job, run_id, dbt_invocation,
    w.dbt_node, commit, changed_in, author, w.query_id, evidence, rows, s.text as statement,
    w.certain, write_id
from found w
join dataset_ids d on d.id = w.dataset
left join (
    select id, text from statement_facts
    where $texts
        and start_time between (select min(start_time) from found) and (select max(time) from found)
        and id in (select statement from found)
) s on s.id = w.statement
order by w.time desc, w.start_time desc, length(write_id) desc, write_id desc, run_id, dbt_invocation
