-- One row for each write, however many statements and sources tell of it.
create temp table write_statements as
with linked as (
    select
        w.*, build, rank, candidates,
        -- Without its run, a dbt build still shows as one node's statements in one session.
        build is null and w.dbt_node is not null and coalesce(
            lag(w.moment) over node > w.moment - interval 10 minute
            and lag(w.shape_id) over node <> w.shape_id
            and (
                lag(w.operation) over node in ('drop', 'alter', 'truncate')
                or not regexp_matches(w.operation, '^(create|merge|delete|truncate|overwrite)')
            ), false
        ) as continues
    from written w left join write_links using (id, dataset)
    window node as (
        partition by w.dataset, w.dbt_node, w.origin, w.session_id, w."user" order by w.moment, w.id
    )
)
select
    *,
    case
        when build is not null then hash(dataset, build, "user", operation = 'unknown')
        when dbt_node is null then hash(dataset, id)
        else hash(dataset, last(if(continues, null, id) ignore nulls) over (
            partition by dataset, dbt_node, origin, session_id, "user" order by moment, id
        ))
    end as write
from linked;

create temp macro best_status(status) as
    list_position(['ok', 'unconfirmed', 'running', 'denied', 'failed', 'rolled_back'], status);

create temp table new_writes as
with told as (
    -- A build that partly took effect is described by the part that did.
    from write_statements
    qualify best_status(status) = min(best_status(status)) over (partition by write)
),
logged as (
    select
        write, dataset, build, "user", status,
        min(start_time) as start_time,
        max(if(status = 'ok', effective, moment)) as time,
        -- The main statement is the last that brought rows.
        arg_max(
            {id: id, query_id: query_id, counterpart: counterpart},
            (operation not in ('drop', 'alter', 'truncate'), effect = 'replaces', moment, query_id)
        ) as main,
        list(operation order by moment, query_id) as operations,
        coalesce(arg_max(effect, (moment, query_id)) filter (effect <> 'changes'), 'changes') as effect,
        bool_or(certain) as certain,
        min(rank) as rank,
        max(candidates) as candidates,
        min(dbt_node) as dbt_node,
        sum(rows_written)::bigint as rows_written
    from told
    group by write, dataset, build, "user", status
),
unlogged as (
    select
        hash(dataset, build) as write, dataset, build,
        coalesce(b."user", u."user") as "user",
        if(b.status = 'ok', coalesce(fate, 'ok'), b.status) as status,
        start_time, coalesce(end_time, start_time) as time,
        {id: null::ubigint, query_id: query_ids[1], counterpart: counterpart} as main,
        [operation] as operations, effect, certain
    from some_builds b
    join effects using (meaning)
    left join (select build, min("user") as "user" from build_users group by 1 having count(*) = 1) u
        using (build)
    anti join (from logged where operations <> ['unknown']) using (build, dataset)
    where action = 'write'
)
select
    write, dataset, build, w."user", w.status, w.start_time, w.time, effect, certain,
    main.id as statement, main.query_id as query_id, main.counterpart as counterpart,
    array_to_string(
        list_filter(operations, lambda each, i: list_position(operations, each) = i), '+'
    ) as operation,
    coalesce(main.query_id, b.run_id, b.dbt_invocation || '/' || b.dbt_node) as write_id,
    b.job, b.pipeline, b.run_id, b.dbt_invocation, coalesce(b.dbt_node, w.dbt_node) as dbt_node,
    b.commit, b.changed_in, b.author,
    coalesce(w.rows_written, if(len(sources) > 0 and one_output, b.rows_written, null)) as rows,
    concat_ws('; ',
        case floor(rank)
            when 1 then 'query id'
            when 2 then 'run id in a tag'
            when 3 then 'dbt node in a comment, within the run'
            when 4 then if(b."user" is null, 'time and dataset alone', 'time, dataset and user alone')
            else case
                when main.id is null then array_to_string(sources, ' and ') || ' only, no statement'
                when operations = ['unknown'] then 'named in a statement that was not analysed'
                when w.dbt_node is not null then 'statement only, with a dbt comment'
                else 'statement only, in no known run'
            end
        end,
        if(candidates > 1, 'one of ' || candidates || ' runs that fit equally', null),
        if(not certain and operations <> ['unknown'], 'the name may mean another dataset', null),
        if(effect = 'removes', 'renamed to ', if(operations[-1] = 'swap', 'swapped with ', 'renamed from '))
            || other.name,
        b.code_evidence
    ) as evidence
from (from logged union all by name from unlogged) w
left join some_builds b using (build)
left join (select build, count(*) = 1 as one_output from outputs group by 1) using (build)
left join (select id, name from dataset_ids) other on other.id = main.counterpart;
insert into write_rows by name from new_writes order by dataset, time;

-- Where each write's lineage comes from. Text that was analysed comes before a run's account.
insert into write_meanings
select write, dataset, meaning, 'statement' as basis from write_statements where status in ('ok', 'unconfirmed', 'running')
union
select write, w.dataset, meaning, 'run' from new_writes w join some_builds using (build);
