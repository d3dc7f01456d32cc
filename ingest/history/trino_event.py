"""The fields of a Trino listener event that the trail uses. Plans are skipped undecoded.

Arrays are tuples: the garbage collector would walk a batch's lists again and again.
"""

from msgspec import Struct, field

from trail.reports import Mention


class Part(Struct, rename="camel", gc=False):
    """Any part of an event."""


class Table(Part):
    schema: str
    table: str
    catalog: str = ""
    catalog_name: str = ""

    def mention(self) -> Mention:
        parts = (self.catalog or self.catalog_name, self.schema, self.table)
        return Mention(tuple(part.lower() for part in parts))


class Column(Part):
    column: str


class Analysed(Table):
    columns: tuple[Column, ...] = ()
    directly_referenced: bool = True


class Typed(Part):
    name: str


class Scanned(Table):
    columns: tuple[str | Typed, ...] = ()


class SourceColumn(Table):
    column_name: str = ""


class WrittenColumn(Part):
    column_name: str
    source_columns: tuple[SourceColumn, ...] = ()


class Output(Table):
    columns: tuple[WrittenColumn, ...] | None = None


class Io(Part):
    inputs: tuple[Scanned, ...] = ()
    output: Output | None = None


class Metadata(Part):
    query_id: str
    query: str | None = None
    prepared_query: str | None = None
    transaction_id: str | None = None
    update_type: str | None = None
    query_state: str | None = None
    tables: tuple[Analysed, ...] = ()


class Context(Part):
    user: str | None = None
    original_user: str | None = None
    source: str | None = None
    catalog: str | None = None
    schema: str | None = None
    query_type: str | None = None
    client_tags: tuple[str, ...] | None = None
    resource_group_id: tuple[str, ...] | None = None


class Statistics(Part):
    cpu_time: float | str | None = None
    execution_time: float | str | None = None
    physical_input_bytes: int | None = None
    output_rows: int | None = None
    written_rows: int | None = None


class Failure(Part):
    error_code: Typed | None = None
    failure_message: str | None = None


class Event(Part):
    metadata: Metadata
    context: Context
    create_time: str | float | None = None
    end_time: str | float | None = None
    statistics: Statistics = field(default_factory=Statistics)
    io_metadata: Io = field(default_factory=Io)
    failure_info: Failure | None = None


class Envelope(Part):
    """What the Kafka listener puts around an event."""

    event_payload: Event | None = None
