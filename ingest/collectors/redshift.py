"""Polls Redshift's SYS_QUERY_HISTORY, with each statement's whole text and its fate."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import msgspec

from ingest.collectors.polling import Poller, Query, Row, View, fetched, needs_extra
from ingest.files import InMemory
from ingest.parcels import Parcel, parcels_of, read_parcel, without_places
from trail.errors import SourceError
from trail.settings.collect import Redshift

with needs_extra("Redshift"):
    import redshift_connector

# User 1 is rdsdb, the service's own.
_HISTORY = """
    select h.user_id, u.usename::varchar(128) as username, h.query_id, h.query_label, h.session_id,
        h.database_name, h.query_type, h.status, h.result_cache_hit, h.start_time, h.end_time,
        h.execution_time, h.error_message, h.returned_rows, x.status as transaction_status,
        t.sequence, t.text, case when t.text is null then h.query_text end as query_text
    from sys_query_history h
    left join sys_query_text t on t.query_id = h.query_id
    left join sys_transaction_history x on x.transaction_id = h.transaction_id
    left join pg_user u on u.usesysid = h.user_id
    where h.user_id <> 1
        and coalesce(h.end_time, h.start_time) >= %s::timestamp
        and coalesce(h.end_time, h.start_time) < %s::timestamp
    order by h.query_id, t.sequence
"""
_VIEW = View(
    "sys_query_history",
    _HISTORY,
    lag=timedelta(hours=1),
    window=timedelta(hours=2),  # The client holds a whole result in memory.
    together="query_id",
    kept=timedelta(days=7),
)
_ACCOUNT = """
    select user_id, superuser or syslog_access = 'UNRESTRICTED'
    from svv_user_info where user_name = current_user
"""
_ANOTHERS = "select 1 from sys_query_history where user_id <> 1 and user_id <> %s limit 1"
_STREAM: Path = InMemory("(redshift stream)")


class _Chunk(msgspec.Struct):
    text: str | None = None


def collector(source: Redshift, saved: bytes) -> Poller:
    @contextmanager
    def connect() -> Iterator[Query]:
        def query(sql: str, since: datetime, until: datetime) -> Iterator[Row]:
            with connection.cursor() as cursor:
                cursor.execute(sql, [f"{time:%Y-%m-%d %H:%M:%S.%f}" for time in (since, until)])
                yield from fetched(cursor)

        with redshift_connector.connect(**{"timeout": 900} | source.connection) as connection:
            connection.autocommit = True
            _check_sees_everyone(connection)
            yield query

    return Poller(source, saved, [_VIEW], connect, _joined)


def _check_sees_everyone(connection: redshift_connector.Connection) -> None:
    """Redshift hides others' statements without an error, and the cursor would pass them."""
    with connection.cursor() as cursor:
        user, unrestricted = cursor.execute(_ACCOUNT).fetchone() or (None, False)
        # A role may open the view too, which shows only in what it returns.
        if unrestricted or (user and cursor.execute(_ANOTHERS, [user]).fetchone()):
            return
    raise SourceError(
        "this account sees only its own statements, so nothing was collected; a superuser must "
        "run ALTER USER ... SYSLOG ACCESS UNRESTRICTED for it"
    )


def _joined(page: Parcel) -> list[Parcel]:
    """A statement's chunks could be parted on their way, so the reader joins them here."""
    chunks, whole = list[bytes](), list[bytes]()
    for record in page.records:
        is_chunk = msgspec.json.decode(record, type=_Chunk).text is not None
        (chunks if is_chunk else whole).append(record)
    return [
        parcel
        for records in (chunks, whole)
        if records
        for batch in read_parcel(Parcel(page.label, records))
        for parcel in parcels_of("redshift", without_places(batch), _STREAM)
    ]
