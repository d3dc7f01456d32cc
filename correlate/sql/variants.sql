-- The variants of pending statements, or else the others that the survey needs.
with seen as (
    select variant, min(ended) as ended, arg_min(started, (ended, started)) as first,
        bool_or(succeeded) as succeeded
    from sightings group by variant
),
pending_spans as (
    select variant, min(first) as since, max(last) as until from pending_variants group by variant
),
witnesses as (
    select arg_min(variant, (first, variant)) as variant
    from contributions join seen using (variant)
    where not $pending
    group by contribution, succeeded
)
select variant, origin, database, schema, shape_id, report_ids, first, succeeded, since, until
from variants join seen using (variant) left join pending_spans using (variant)
where if($pending, since is not null, since is null and variant in (from witnesses))
