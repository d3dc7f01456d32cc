-- Every dataset, with how it was last written.
with last_write as (
    select
        dataset as id,
        arg_max(operation, (time, effect <> 'removes', write_id)) filter (effect <> 'changes') as replaced_by,
        -- Where times tie, an erasure must still look in the table.
        coalesce(arg_max(effect, (time, effect <> 'removes')) = 'removes', false) as dropped,
        arg_max(dbt_node, (time, write_id)) as dbt_node
    from write_rows
    where status = 'ok' and certain
    group by 1
),
declared as (
    select dataset as id, arg_max(dbt_node, time) as dbt_node, arg_max(materialized, time) as materialized
    from declarations join effects using (meaning)
    where action = 'write'
    group by 1
),
other_names as (
    select n.id, list([n.instance, n.name] order by n.qualified) as names
    from dataset_names n join dataset_ids d using (id)
    where (n.instance, n.name) <> (d.instance, d.name)
    group by 1
)
select
    id, instance, name, coalesce(names, []), platform, kind, columns, replaced_by,
    coalesce(dropped, false), coalesce(declared.dbt_node, last_write.dbt_node), materialized
from dataset_ids
left join last_write using (id)
left join declared using (id)
left join other_names using (id)
