create or replace table tag_rows as
select distinct id as dataset, "column", key, value, source
from told_tags join dataset_ids using (instance, name);

-- A label is the shortest whole name that means only this dataset.
create or replace table labels as
select id, if(count(*) over (partition by name) = 1, name, instance || '/' || name) as label, kind
from dataset_ids
order by id;
