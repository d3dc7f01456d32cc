with work_runs as materialized ({runs}),
-- A run whose cost is unknown says nothing of the cost per run.
sides as (
    select
        {fields}, work, idle,
        count(amount) filter (not later) as n0, count(amount) filter (later) as n1,
        coalesce(sum(amount) filter (not later), 0) as a0,
        coalesce(sum(amount) filter (later), 0) as a1,
        bool_or(unpriced and not later) as partial0, bool_or(unpriced and later) as partial1,
        n0 = 0 and (bool_or(not later) or ($blank::bool[])[1]) as unknown0,
        n1 = 0 and (bool_or(later) or ($blank::bool[])[2]) as unknown1,
        count(*) filter (full_refresh and not later) as refreshed0,
        count(*) filter (full_refresh and later) as refreshed1
    from work_runs where not between_
    group by {fields}, work, idle
),
effects as (
    select
        *,
        not (idle or unknown0 or unknown1) as comparable,
        if(comparable and n0 > 0 and n1 > 0, (n1 - n0) * a0 / n0, 0) as more_runs,
        if(comparable and n0 > 0 and n1 > 0, a1 - n1 * a0 / n0, 0) as dearer_runs,
        if(comparable and n0 = 0, a1, 0) as new_work,
        if(comparable and n1 = 0, -a0, 0) as stopped_work
    from sides
),
-- The step is the split of the runs, in order of time, whose two means differ most surely.
splits as (
    select
        {fields}, work, started, commit, changed_in, dearer_runs,
        lag(commit) over in_order as former_commit, lag(changed_in) over in_order as former_change,
        avg(amount) over earlier as low, avg(amount) over since as high,
        (high - low) * sqrt(count(*) over earlier * count(*) over since) as strength
    from work_runs r
    join (select {fields}, work, dearer_runs from effects where dearer_runs > 1e-9) using ({fields}, work)
    where scheduled and amount is not null
    window
        in_order as (partition by {fields}, work order by started, run_key),
        earlier as (in_order rows between unbounded preceding and 1 preceding),
        since as (in_order rows between current row and unbounded following)
),
steps as (
    select
        {fields}, work as stepped, make_timestamptz(started) as stepped_at,
        -- A commit is named only if the code changed between the two runs.
        case
            when changed_in <> former_change then changed_in
            when commit <> former_commit then commit
        end as commit
    from splits
    where high > low * 1.2
    qualify row_number() over (partition by {fields} order by dearer_runs desc, work, strength desc, started) = 1
),
summed as (
    select
        {fields},
        known_sum(a0, unknown0) as before, known_sum(a1, unknown1) as after,
        round(sum(more_runs), 9) as more_runs, round(sum(dearer_runs), 9) as dearer_runs,
        round(sum(new_work), 9) as new_work, round(sum(stopped_work), 9) as stopped_work,
        round(coalesce(sum(a1 - a0) filter (idle), 0), 9) as idle_time,
        sum(n0) filter (not idle)::bigint as runs_before, sum(n1) filter (not idle)::bigint as runs_after,
        sum(refreshed1) * sum(n0) > sum(refreshed0) * sum(n1) as refreshed_more,
        bool_or(unknown0 or partial0) as low_before, bool_or(unknown1 or partial1) as low_after
    from effects
    group by {fields}
)
select
    {named}, before, after, round(after - before, 9) as change,
    case
        -- What is missing on the smaller side may be the whole difference.
        when change is null or change >= 0 and low_before or change <= 0 and low_after then 'unknown'
        when change = 0 then 'unchanged'
        else list_max([
            (sign(change) * more_runs, if(change > 0, 'more runs', 'fewer runs')),
            (sign(change) * dearer_runs,
                if(change > 0, if(refreshed_more, 'full refresh', 'dearer runs'), 'cheaper runs')),
            (sign(change) * new_work, 'new work'),
            (sign(change) * stopped_work, 'stopped work'),
            (sign(change) * idle_time, 'idle time')
        ])[2]
    end as cause,
    more_runs, dearer_runs, new_work, stopped_work, idle_time, runs_before, runs_after,
    stepped, stepped_at, coalesce(g.sha, s.commit) as commit, g.author, g.subject
from summed
left join steps s using ({fields})
left join (select sha, author, subject from facts.git_changes where path is null) g
    on length(s.commit) >= 7 and starts_with(g.sha, s.commit)
order by change desc nulls last, {fields}
