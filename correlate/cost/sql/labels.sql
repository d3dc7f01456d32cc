-- Whose each claim is: by its tags, else by its run, else by the settings.
create temp macro agreed(value) as if(min(value) = max(value) and count(value) = count(*), min(value), null);
create temp macro label_form(text) as left(regexp_replace(lower(text), '[^a-z0-9_-]', '_', 'g'), 63);

-- Airflow gives a DAG's tags as bare words, and `airflow` as the owner where none was named.
create temp table run_teams as
with told as (
    select
        run_id,
        coalesce(
            max(tags ->> 'team'), max(nullif(regexp_extract(tags, '"team[:=] ?([^"]+)"', 1), ''))
        ) as tagged,
        max(nullif(regexp_replace(owners ->> 0, '^(team|user|group):', ''), 'airflow')) as owner
    from facts.lineage_events
    where run_id is not null and (json_valid(tags) or json_valid(owners))
    group by run_id
)
select run_id, coalesce(tagged, owner) as team, if(tagged is null, 'job owner', 'job tag') as basis
from told where team is not null;

create temp table build_teams as
select build, arg_min((team, basis), (distance, basis <> 'job tag', team)) as chosen
from (
    select build, unnest(ids) as run_id, 0 as distance from builds
    union all select build, unnest(outer_ids), 1 from builds
) join run_teams using (run_id)
group by build;

-- Where several runs fit equally, only what they agree on is taken.
create temp table claim_runs as
select
    claim, agreed(job) as job, agreed(b.dbt_node) as node, agreed(dbt_invocation) as invocation,
    agreed(coalesce(pipeline, if(b.dbt_node is null, job, null))) as pipeline,
    min(coalesce(dbt_invocation, run_id)) as run, agreed(commit) as commit,
    agreed(changed_in) as changed_in, agreed(chosen[1]) as team, min(chosen[2]) as basis
from (select claim, unnest(builds) as build from claims)
join builds b using (build)
left join build_teams using (build)
group by claim;

create temp table known_nodes as
select node, arg_max(invocation, (time, invocation)) as latest
from (
    select node, invocation, time from facts.dbt_nodes
    union all select node, null, null from facts.dbt_results
    union all select dbt_node, null, null from claims where dbt_node is not null
)
group by node;

create temp table model_names as
select
    node, latest,
    regexp_extract(node, '^(?:model|seed|snapshot)\.[^.]+\.(.+)', 1) as short,
    if(short = '' or count(*) over (partition by short) > 1, node, short) as model
from known_nodes;

create temp table claimed as
select
    l.*, tags, r.* exclude (claim, node, invocation),
    coalesce(l.dbt_node, r.node, spelt.node) as node,
    coalesce(r.invocation, l.claimed_run) as invocation,
    case
        when l.dbt_node is null and r.node is not null then 'run'
        when coalesce(l.dbt_node, spelt.node) is not null then 'dbt comment'
        else 'tag'
    end as model_basis
from claims l
join tag_sets using (tag_texts)
left join claim_runs r using (claim)
-- As a BigQuery label, a node has lost its dots.
left join (
    select label_form(node) as form, min(node) as node from known_nodes group by 1 having count(*) = 1
) spelt on spelt.form = tags['node_id'];

-- A model belongs to whoever owned it in that invocation, or failing that in the latest.
create temp table node_teams as
select
    node, invocation, materialized,
    coalesce(details ->> '$.config.meta.team', details ->> '$.meta.team') as named,
    coalesce(details ->> '$.config.meta.owner', details ->> '$.meta.owner') as owner,
    coalesce(named, "group", if(owner like '{%', try(owner ->> 'name'), owner)) as team,
    case when named is not null then 'dbt meta' when "group" is not null then 'dbt group' else 'dbt owner' end as basis
from (
    from facts.dbt_nodes
    semi join (select node, invocation from claimed union select node, latest from known_nodes) wanted
        using (node, invocation)
)
where json_valid(details);

create temp table described as
select
    claim, tags, c.node, changed_in, model_basis,
    coalesce(m.model, tags['model'], tags['dbt_model'], if(tags['app'] = 'dbt', tags['node_id'], null)) as model,
    coalesce(tags['job'], tags['task_id'], c.job, c.node) as job,
    coalesce(tags['pipeline'], tags['dag_id'], tags['dag'], c.pipeline) as pipeline,
    coalesce(tags['env'], tags['environment'], tags['target_name'], result.target) as env,
    coalesce(c.commit, tags['commit'], tags['git_commit'], tags['git_sha']) as commit,
    coalesce(c.run, c.claimed_run, tags['run_id']) as run,
    coalesce(result.full_refresh and coalesce(n.materialized, result.materialized, 'incremental') = 'incremental',
             lower(tags['full_refresh']) = 'true', false) as full_refresh,
    coalesce(tags['team'], n.team, c.team) as team,
    case when tags['team'] is not null then 'tag' when n.team is not null then n.basis else c.basis end as team_basis
from claimed c
left join model_names m using (node)
left join (select node, invocation from node_teams) own using (node, invocation)
left join node_teams n on (n.node, n.invocation) = (c.node, coalesce(own.invocation, m.latest))
left join facts.dbt_results result on (result.node, result.invocation) = (c.node, c.invocation);

create temp macro configured(field_, values_) as table
select value, arg_min(team, place) as team
from (select distinct unnest(values_) as value) join team_rules on field = field_ and regexp_full_match(value, pattern, 'i')
group by value;

create table spend.claim_rows as
select
    d.* replace (
        coalesce(d.team, p.team) as team,
        case when d.team is not null then team_basis when p.team is not null then 'pipeline setting' end as team_basis,
        if(model is null, null, model_basis) as model_basis
    )
from described d
left join configured('pipelines', (select list(distinct pipeline) from described)) p on p.value = d.pipeline;

create table spend.seat_rows as
select seat, m.origin, m.warehouse, "user", u.team as user_team, false as idle
from seats join meters m using (meter)
left join configured('users', (select list(distinct "user") from seats)) u on u.value = "user"
union all
select meter, origin, warehouse, null, null, true from meters;

create table spend.pairs as
select hash(claim, seat) as label, claim, seat from (select distinct claim, seat from slices)
union all
select meter, null, meter from meters;

create view spend.labels as
select
    * exclude (claim, seat, user_team) replace (
        coalesce(team, user_team) as team,
        coalesce(team_basis, if(user_team is null, null, 'user setting')) as team_basis
    )
from spend.pairs join spend.seat_rows using (seat) left join spend.claim_rows using (claim);
