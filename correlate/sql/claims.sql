-- An export to the client writes no dataset, so only its shape tells of it.
create table export_statements as
select id from logged
where shape_id in (select key from trail.facts.shapes where contains(body, '"verb":"export"'));

-- Whom a comment or a tag says that a statement was run for. Anyone can write one.
create temp macro remarks(text) as array_to_string(list_filter(
    regexp_extract_all(text, '(?s)''[^'']*''|"[^"]*"|--[^\n]*|/\*.*?\*/'),
    lambda part: part[1] in ('-', '/')
), chr(10));
create temp macro named_by(remark, keys) as nullif(regexp_extract(
    remark,
    '(?im)(?:^|[{,;&]|--|/\*)\s*["'']?(?:' || keys || ')(?:["'']?:\s*|=)["'']?([^\s"'',;&{}*]+)', 1
), '');
create temp macro person_in(remark) as nullif(replace(coalesce(
    named_by(remark, '(?:user_?)?email|on_behalf_of|end_user'),
    named_by(remark, 'user(?:_?name)?'),
    'looker:' || nullif(regexp_extract(remark, 'Looker Query Context .*?"user_id":\s*(\d+)', 1), ''),
    'metabase:' || nullif(regexp_extract(remark, 'Metabase:: userID: (\d+)', 1), '')
), '%40', '@'), 'null');
create table claimed_users as
select id, person_in(concat_ws(chr(10), remarks(text), query_tag)) as claimed
from (
    from statement_facts
    where regexp_matches(query_tag, '(?i)user|email|behalf')
        or (contains(text, '--') or contains(text, '/*'))
            and regexp_matches(text, '(?i)(?:user(?:_?name|_?id)?|email|behalf_of)["'']?[:=]')
)
where claimed is not null;

-- `surely` holds the columns that an access names, and `maybe` also those that it may include.
create view access_details as
select
    a.*, c.claimed, x.id is not null as exported,
    [lower(name) for name in a.columns] as surely,
    coalesce([lower(name) for name in a.columns], ['*'])
        || [lower(name) for name in a.possible_columns] as maybe
from access_rows a
left join claimed_users c on c.id = a.statement
left join export_statements x on x.id = a.statement;
