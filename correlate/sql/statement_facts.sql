-- The hashes last only as long as this index, so DuckDB's own will do.
create view log_records as
select
    * replace (coalesce(status, 'ok') as status),
    hash(key, start_time) as id,
    hash(concat_ws(chr(0), origin, coalesce(database, ''), coalesce(schema, ''), report_ids),
         shape_id) as variant,
    epoch_us(start_time) as started,
    greatest(end_time, start_time) as moment
from facts.statements;

create view statement_facts as from log_records where status <> 'disconnected';

-- One row for each statement, dataset and action.
create view touches as
select s.* replace (
    case
        when action = 'read' and status = 'rolled_back' then 'ok'  -- What was seen stays seen.
        when status = 'ok' then coalesce(fate, 'ok')
        -- A script that failed may have written first.
        when status in ('failed', 'denied') and fate = 'unconfirmed' then fate
        else status
    end as status
), e.* exclude (meaning), coalesce(visible, moment) as effective
from logged s join effects e on e.meaning = s.meaning;
