-- The statements whose meaning depends on their session, or on which others depend.
insert into session_marks
select origin, session, defaults, min(ended)
from pending
join (
    select variant, true as defaults from variant_traits where sets_defaults
    union all select variant, false from variant_traits where begins
) using (variant)
anti join covered_scripts using (id)
anti join session_marks using (origin, session, defaults)
where session is not null
group by all;

with sessions as (
    select
        origin, session,
        min(ended) filter (defaults) as defaults_since, min(ended) filter (not defaults) as begun_since
    from session_marks group by all
)
select ended, id, variant, origin, session, "user", started, status
from pending anti join covered_scripts using (id)
left join variant_traits using (variant)
left join sessions using (origin, session)
where eventful
    or ended >= defaults_since
    or (ended >= begun_since and (writes or status <> 'ok'))
    or status = 'disconnected'
    or (searches_user_schema and "user" in (from schema_names))
order by moment, start_time, length(query_id), query_id, key
