"""The parts of an OpenLineage event that are kept. Decoding skips all others, secrets included."""

from typing import Any

import msgspec
from msgspec import Raw, Struct, field

_NULL = Raw(b"null")


class _Part(Struct, rename="camel", frozen=True, gc=False):
    pass


class Named(_Part, frozen=True):
    namespace: str = ""
    name: str = ""
    type: str | None = None


class Tag(_Part, frozen=True):
    key: str
    value: Any = None
    source: str | None = None
    field: str | None = None


class Tags(_Part, frozen=True):
    tags: tuple[Tag, ...] | None = None


class Transformation(_Part, frozen=True):
    type: str | None = None
    subtype: str | None = None


class InputField(_Part, frozen=True):
    namespace: str
    name: str
    field: str
    transformations: tuple[Transformation, ...] | None = None


class FieldLineage(_Part, frozen=True):
    input_fields: tuple[InputField, ...] | None = None
    transformation_type: str | None = None


class ColumnLineage(_Part, frozen=True):
    fields: dict[str, FieldLineage] | None = None
    dataset: tuple[InputField, ...] | None = None


class Schema(_Part, frozen=True):
    fields: tuple[Named, ...] | None = None


class Symlinks(_Part, frozen=True):
    identifiers: tuple[Named, ...] | None = None


class Lifecycle(_Part, frozen=True):
    lifecycle_state_change: str = ""
    previous_identifier: Named | None = None


class DatasetType(_Part, frozen=True):
    dataset_type: str | None = None
    sub_type: str | None = None


class DbtConfig(_Part, frozen=True):
    materialized: str | None = None


class DbtModel(_Part, frozen=True):
    config: DbtConfig | None = None


class DatasetFacets(_Part, frozen=True):
    schema: Schema | None = None
    symlinks: Symlinks | None = None
    column_lineage: ColumnLineage | None = None
    lifecycle_state_change: Lifecycle | None = None
    dataset_type: DatasetType | None = None
    dbt_model: DbtModel | None = field(default=None, name="dbt_model")
    tags: Tags | None = None


class KeptFacets(_Part, frozen=True, omit_defaults=True):
    """`DatasetFacets`, undecoded. They repeat from run to run, unlike versions and metrics."""

    schema: Raw = _NULL
    symlinks: Raw = _NULL
    column_lineage: Raw = _NULL
    lifecycle_state_change: Raw = _NULL
    dataset_type: Raw = _NULL
    dbt_model: Raw = field(default=_NULL, name="dbt_model")
    tags: Raw = _NULL


class OutputStatistics(_Part, frozen=True):
    row_count: int | None = None


class OutputFacets(_Part, frozen=True):
    output_statistics: OutputStatistics | None = None


class Dataset(_Part, frozen=True):
    namespace: str
    name: str
    facets: KeptFacets | None = None
    output_facets: OutputFacets | None = None


class RunId(_Part, frozen=True):
    run_id: str | None = None


class Root(_Part, frozen=True):
    job: Named | None = None


class Parent(_Part, frozen=True):
    run: RunId | None = None
    job: Named | None = None
    root: Root | None = None


class ExternalQuery(_Part, frozen=True):
    external_query_id: str | int | None = None
    source: str | None = None


class ErrorMessage(_Part, frozen=True):
    message: str | None = None


class DbtIds(Struct, frozen=True, gc=False):
    invocation_id: str | None = None
    unique_id: str | None = None


class RunFacets(_Part, frozen=True):
    parent: Parent | None = None
    parent_run: Parent | None = None  # Early Airflow integrations' name for it.
    external_query: ExternalQuery | None = None
    error_message: ErrorMessage | None = None
    spark_exception: ErrorMessage | None = field(default=None, name="spark.exception")
    dbt_run: DbtIds | None = field(default=None, name="dbt_run")
    tags: Tags | None = None


class Run(_Part, frozen=True):
    run_id: str
    facets: RunFacets | None = None


class Sql(_Part, frozen=True):
    query: str | None = None
    dialect: str | None = None


class JobType(_Part, frozen=True):
    integration: str | None = None
    job_type: str | None = None


class CodeLocation(_Part, frozen=True):
    url: str | None = None
    repo_url: str | None = None
    path: str | None = None
    version: str | None = None


class Ownership(_Part, frozen=True):
    owners: tuple[Named, ...] | None = None


class JobFacets(_Part, frozen=True):
    sql: Sql | None = None
    job_type: JobType | None = None
    source_code_location: CodeLocation | None = None
    dbt_node: DbtIds | None = field(default=None, name="dbt_node")
    ownership: Ownership | None = None
    tags: Tags | None = None


class Job(_Part, frozen=True):
    namespace: str
    name: str
    facets: JobFacets | None = None


class Event(_Part, frozen=True):
    """A run event; with no `run`, a job event; with only `dataset`, a dataset event."""

    event_time: str
    event_type: str | None = None
    producer: str | None = None
    run: Run | None = None
    job: Job | None = None
    dataset: Dataset | None = None
    inputs: tuple[Dataset, ...] | None = None
    outputs: tuple[Dataset, ...] | None = None


decode_event = msgspec.json.Decoder(Event, strict=False).decode
decode_facets = msgspec.json.Decoder(DatasetFacets | None, strict=False).decode
