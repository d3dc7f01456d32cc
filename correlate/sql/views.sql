-- The views that `audit sql` documents.
create view statements as
select
    start_time as time, end_time, "user", role, query_id, parent_query_id, session_id, source,
    origin, database, schema, status, error, text, parameters, query_tag, application, dbt_node,
    warehouse, rows_returned, rows_written, bytes_scanned, execution_ms,
    id not in (select id from unanalysed) as analysed
from statement_facts;

create view runs as
select
    start_time, end_time, status, job, pipeline, run_id, dbt_invocation, dbt_node,
    commit, changed_in, author, uncommitted, rows_written, sources
from builds;

create view writes as
select
    time, w."user", d.name as dataset, operation, status, job, run_id, dbt_invocation, dbt_node,
    commit, changed_in, author, query_id, evidence, rows, w.certain, write_id, start_time, effect,
    d.instance
from write_rows w join dataset_ids d on d.id = w.dataset;

-- Every access: by a statement, or by a run for which no log has the statement.
create view access_rows as
select
    start_time as time, moment as end_time, "user", dataset, action, columns, possible_columns,
    via, status, query_id, certain, id as statement, null as build
from touches
union all
select
    start_time, coalesce(end_time, start_time), "user", dataset, action, columns, possible_columns,
    via, status, query_ids[1], certain, null, build
from build_reads join builds using (build)
union all
select
    start_time, time, "user", dataset, 'write', null, [], null, status, query_id, certain,
    null, build
from write_rows
where statement is null;

create view accesses as
select
    time, a."user", d.name as dataset, action, a.columns, v.name as via, a.status, query_id,
    a.certain, possible_columns, a.end_time, d.instance, b.job, b.run_id
from access_rows a
join dataset_ids d on d.id = a.dataset
left join dataset_ids v on v.id = a.via
left join builds b using (build);

-- Every edge that took effect, or may have, and those that dbt and job events only declare.
create view edge_rows as
select w.write, w.write_id, w.time, w.operation, m.basis, f.*
from write_rows w
join write_meanings m using (write, dataset)
join flows f on (f.meaning, f.target) = (m.meaning, m.dataset)
where w.status in ('ok', 'unconfirmed', 'running')
union all
select null, null, time, coalesce(materialized, 'write'), 'declared', f.*
from declarations join flows f using (meaning);

create view lineage as
select distinct
    time, s.name as source, source_column, t.name as target, target_column, e.kind, e.certain,
    operation, basis, write_id
from edge_rows e join dataset_ids s on s.id = e.source join dataset_ids t on t.id = e.target;

create view tags as
select d.name as dataset, "column", key, value, source, d.instance
from tag_rows join dataset_ids d on d.id = dataset;
