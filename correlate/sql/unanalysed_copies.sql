-- Statements that could not be analysed, and may have copied rows out of a dataset that they name.
select d.instance, d.name, list_sort(list(distinct coalesce(query_id, t.id::text)))
from touches t
join dataset_ids d on d.id = t.dataset
join (select id, text from unanalysed) u on u.id = t.id
where action = 'read' and status not in ('failed', 'denied')
    and regexp_matches(
        text,
        '(?is)\b(insert|merge|create|replace|update|into)\b.*\b(select|from|using|clone|table)\b'
        || '|\b(copy|unload|export|call|exec|execute)\b'
    )
group by 1, 2
