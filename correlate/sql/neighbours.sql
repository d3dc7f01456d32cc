-- One step outwards from what is linked anew. Returns how many statements it adds.
insert into relinked
select distinct build from candidates anti join relinked using (build)
where ended >= since() or id in (select id from older);

insert into older
select distinct id, ended from candidates semi join relinked using (build) anti join older using (id)
where ended < since()
