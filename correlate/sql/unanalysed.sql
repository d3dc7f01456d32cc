-- Stores the pending statements that were not analysed. Returns those, and any carried over.
insert into unanalysed
select id, source, origin, start_time, moment, text
from pending anti join covered_scripts using (id)
where status <> 'disconnected' and variant in (select variant from variants where not analysed);

insert into unanalysed
select id, source, origin, start_time, moment, text
from pending semi join opaque using (id) anti join unanalysed using (id);

select id, text, origin, epoch_us(start_time), epoch_us(moment) from unanalysed
where text <> '' and (moment >= since_time() or id in (from carried))
