-- Forgets what was derived from records at or after the variable `since`, and finds those records.
create or replace temp macro since() as getvariable('since');
create or replace temp macro since_time() as make_timestamptz(since());

insert into dropped select id, start_time from logged where moment >= since_time();
delete from logged where moment >= since_time();
delete from unanalysed where moment >= since_time();
delete from declarations where time >= since_time();
delete from checkpoints where time > since();
delete from lookups where first >= since();
delete from session_marks where ended >= since();
delete from sightings where ended >= since();
delete from variants where variant not in (select variant from sightings);
delete from contributions where variant not in (select variant from sightings);

create or replace temp view both_marks as from marks union all from new_marks;
insert into refolded
select distinct key from both_marks
where family in (select family from both_marks where time >= since());
delete from builds where build in (from refolded);

create or replace temp table unused_meanings as
select meaning from effects
except select distinct meaning from logged
except select meaning from builds
except select meaning from declarations;
delete from effects where meaning in (from unused_meanings);
delete from flows where meaning in (from unused_meanings);

-- Files are sorted by start, so this bound lets a scan skip the old ones.
set variable earliest_start = (select min(started) from file_seconds where ended > since() - 1000000);
create or replace temp view pending as
select *, epoch_us(moment) as ended, coalesce(session_id, parent_query_id) as session
from log_records
where start_time >= make_timestamptz(getvariable('earliest_start')) and moment >= since_time();

create or replace temp table pending_variants as
select
    variant, origin, database, schema, shape_id, report_ids, status = 'ok' as succeeded,
    min(started) as first, max(started) as last, min(ended) as ended,
    arg_min(started, ended::hugeint * 4611686018427387904 + started) as started
from pending where status <> 'disconnected' group by all;

insert into variants
select distinct variant, origin, database, schema, shape_id, report_ids, analysed
from pending_variants anti join variants using (variant)
left join facts.shapes on key = shape_id;
insert into sightings
select variant, succeeded, ended, started
from pending_variants anti join sightings using (variant, succeeded);

-- What the replay fills in. A statement's meaning is its pin's, if it was replayed, and otherwise
-- its variant's at the time.
create or replace temp table variant_traits (
    variant ubigint, eventful bool, sets_defaults bool, begins bool, writes bool,
    searches_user_schema bool
);
create or replace temp table schema_names (name text);
create or replace temp table carried (id ubigint);
create or replace temp table opaque (id ubigint);
create or replace temp table followed (id ubigint);
create or replace temp view not_followed as
from pending anti join followed using (id) anti join covered_scripts using (id)
where status <> 'disconnected';
create or replace temp table spans (variant ubigint, since bigint, meaning bigint);
create or replace temp table pins (id ubigint, meaning bigint, effective bigint);
