-- Stores each pending statement with its meaning, and amends earlier ones.
create temp table amended as
select id, pins.meaning, nullif(make_timestamptz(effective), moment) as visible, moment
from pins join logged using (id)
where id in (from carried) and (pins.meaning <> logged.meaning or effective <> epoch_us(coalesce(visible, moment)));
update logged set meaning = amended.meaning, visible = amended.visible
from amended where logged.id = amended.id;

-- Most variants always mean the same. Only the others need the slower join by time.
create temp table steady as
select variant, any_value(meaning) as meaning from spans
group by variant having count(distinct meaning) = 1;
create temp table varying as from spans anti join steady using (variant);
create temp table own_meanings as
select id, meaning, effective from pins
union all
select id, varying.meaning, null
from (from pending semi join varying using (variant) anti join pins using (id)) p
asof join varying on varying.variant = p.variant and p.started >= varying.since;

insert into logged by name
select
    id, start_time, moment, "user", status, query_id, parent_query_id, session_id, source, origin,
    shape_id, dbt_node, claimed_run, rows_written,
    if(script.id is null, coalesce(own.meaning, steady.meaning), null) as meaning,
    nullif(make_timestamptz(own.effective), moment) as visible
from pending
left join own_meanings own using (id)
left join steady using (variant)
left join covered_scripts script using (id)
where status <> 'disconnected';

-- A schema that is named after a user changes what that user's statements mean.
create temp table users_seen as
select "user", min(epoch_us(moment)) as first from logged
where moment >= since_time() and "user" is not null group by 1;
insert into lookups
select 'a schema', "user", first from users_seen
where "user" not in (select name from lookups where kind = 'a schema' and first < since());
