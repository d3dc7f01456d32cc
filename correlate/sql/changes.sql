-- The time of the earliest record that differs from what the index was built on. Compaction
-- changes files and not rows, so the digests of what it removes and adds cancel out.
create temp table new_seconds as
select
    hash(filename) as file, min(ended) as ended, min(epoch_us(start_time)) as started,
    count(*) as records, bool_or(statement_type = 'SCRIPT') as scripts,
    bit_xor(hash(hash(
        key, source, origin, query_id, parent_query_id, session_id, "user", database, schema,
        start_time, end_time, status, rows_written, shape_id, report_ids, dbt_node, claimed_run
    ))) as digest
from (select *, epoch_us(greatest(end_time, start_time)) as ended from new_statements)
group by file, ended // 1000000;

create temp table gone_files as
select distinct file from file_seconds except select hash(path) from fact_files;

-- A script's own row repeats its children's.
set variable has_scripts = (select bool_or(scripts) from (from new_seconds union all from file_seconds));
create temp table now_covered as
select script.id, epoch_us(moment) as ended
from log_records script
semi join (select distinct origin, parent_query_id from facts.statements) child
    on (child.origin, child.parent_query_id) = (script.origin, script.query_id)
where getvariable('has_scripts') and script.statement_type = 'SCRIPT';

create temp table changes as
select min(ended) as time
from (from new_seconds union all from file_seconds semi join gone_files using (file))
group by ended // 1000000
having bit_xor(digest) <> 0
union all
select min(ended) from (from now_covered union all from covered_scripts)
group by id having count(*) = 1
union all
select min(time) from (from new_marks union all from marks) group by digest having count(*) = 1
union all
select min(ended)
from sightings join variants v using (variant) join facts.shapes s on s.key = v.shape_id
where s.analysed is distinct from v.analysed;

delete from file_seconds where file in (from gone_files);
insert into file_seconds from new_seconds;
truncate covered_scripts;
insert into covered_scripts from now_covered;

-- What the index held, and linking must therefore take back.
create temp table dropped (id ubigint, start_time timestamptz);
create temp table refolded (build text);
