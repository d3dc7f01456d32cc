-- Every way out of the dataset $source: each write from it, and each view on it.
with routes as (
    select
        target, start, time, until, live, operation, "user", write_id,
        source_column, target_column, kind, certain and sure as certain
    from write_sources join flows using (meaning, target, source)
    where source = $source and not live
    union all
    select
        target, since, since, until, live, 'view', "user", write_id,
        source_column, target_column, kind, certain
    from edges_by_source
    where source = $source and live
)
select r.*
from routes r join dataset_ids d on d.id = r.target
order by r.time, d.instance, d.name, r.write_id
