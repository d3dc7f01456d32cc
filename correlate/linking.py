"""Links statements to runs and folds them into writes, as far as a change can have an effect.

Whether a statement belongs to a run depends on the run's other statements, and so on theirs. All
that is connected in this way to a changed record is linked again, and nothing else.
"""

import duckdb

from correlate.scripts import script

_MOST_STEPS = 12
_AMENDED = "id in (select id from amended)"
_ALL_OLDER = """
    insert into older select distinct id, ended from candidates anti join older using (id)
    where ended < since();
    insert into relinked select distinct build from candidates anti join relinked using (build);
"""


def link(db: duckdb.DuckDBPyConnection) -> None:
    db.execute(script("unlink"))
    _choose(db, _recent_or(db, "amended", "moment"), "true")
    db.execute(script("candidates"))
    db.execute(script("chains"))
    _choose(db, f"moment < since_time() and not {_AMENDED}", "build in (from refolded)")
    db.execute(script("candidates"))
    for _ in range(_MOST_STEPS):
        if db.execute(script("neighbours")).fetchall() == [(0,)]:
            break
    else:  # Runs that always overlap connect all of history, and a step at a time is slow.
        db.execute(_ALL_OLDER)
    _choose(db, _recent_or(db, "older", "make_timestamptz(ended)"), "build in (from relinked)")
    db.execute(script("links"))
    db.execute(script("writes"))


def _recent_or(db: duckdb.DuckDBPyConnection, table: str, moment: str) -> str:
    """A condition for the pending statements and those in `table`, which skips older blocks."""
    ((oldest,),) = db.execute(f"select epoch_us(min({moment})) from {table}").fetchall()
    if oldest is None:
        return "moment >= since_time()"
    listed = f"moment >= since_time() or id in (select id from {table})"
    return f"moment >= make_timestamptz({oldest}) and ({listed})"


def _choose(db: duckdb.DuckDBPyConnection, statements: str, builds: str) -> None:
    db.execute(
        f"""
        create or replace temp view some_statements as from logged where {statements};
        create or replace temp view some_touches as from touches where {statements};
        create or replace temp view some_builds as from builds where {builds};
        set variable first_build = (select epoch_us(min(start_time)) from some_builds);
        """
    )
