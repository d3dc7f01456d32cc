-- A dbt node's statements in one session may be one write, if they are under ten minutes apart.
insert into candidates
select
    id, epoch_us(moment), dataset,
    hash(dataset, dbt_node, origin, session_id, "user", epoch_us(moment) // 600000000 + step)::text,
    null
from some_touches, (values (0), (1)) steps(step)
where action = 'write' and dbt_node is not null;
