"""Write seeded OpenLineage events: the same dbt models built again and again."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from uuid import UUID

from bench.formats import Record, Statement

_PRODUCER = "https://github.com/OpenLineage/OpenLineage/tree/1.54.0/integration/dbt"
_NAMESPACE = "snowflake://acme-analytics"
_START = datetime(2026, 5, 1, tzinfo=UTC)


def write_events(path: Path, events: int, models: list[Statement], seed: int) -> None:
    """Sorted keys and spaces, as the Python client's file transport writes them."""
    with path.open("w") as file:
        for event in islice(_events(models, random.Random(seed)), events):
            file.write(json.dumps(event, sort_keys=True) + "\n")


def _events(models: list[Statement], chance: random.Random) -> Iterator[Record]:
    def new_id() -> str:
        return str(UUID(int=chance.getrandbits(128), version=4))

    described = [_described(model) for model in models]
    times = (_START + timedelta(seconds=second + chance.random()) for second in count())
    while True:
        parent = {"job": {"namespace": "dbt", "name": "dbt-run-shop"}, "run": {"runId": new_id()}}
        facets = _facets(
            parent=parent | {"root": parent},
            dbt_run={"invocation_id": new_id(), "profile_name": "shop", "project_name": "shop"},
            tags={"tags": [{"key": "client", "source": "OPENLINEAGE_CLIENT", "value": "1.54.0"}]},
        )
        for model in described:
            run = {"runId": new_id(), "facets": facets}
            yield model | {"eventType": "START", "eventTime": next(times).isoformat(), "run": run}
            counted = _facets(outputStatistics={"rowCount": chance.randrange(10**6)})
            query = _facets(externalQuery={"externalQueryId": new_id(), "source": _NAMESPACE})
            yield model | {
                **{"eventType": "COMPLETE", "eventTime": next(times).isoformat()},
                "run": run | {"facets": facets | query},
                "outputs": [model["outputs"][0] | {"outputFacets": counted}],
            }


def _described(model: Statement) -> Record:
    name, reads = f"model_{model.number}", model.reads()
    sources = {
        column: {"inputFields": [{"namespace": _NAMESPACE, "name": table, "field": column}]}
        for table, columns in reads.items()
        for column in columns
    }
    output = _dataset(f"analytics.marts.{name}", list(sources))
    output["facets"] |= _facets(
        columnLineage={"dataset": [], "fields": sources},
        dbt_model={"config": {"access": "protected", "materialized": "table"}},
    )
    job = _facets(
        dbt_node={"unique_id": f"model.shop.{name}", "original_file_path": f"models/{name}.sql"},
        jobType={"integration": "DBT", "jobType": "MODEL", "processingType": "BATCH"},
        sql={"dialect": "snowflake", "query": model.text},
    )
    return {
        "producer": _PRODUCER,
        "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
        "job": {"namespace": "dbt", "name": f"analytics.marts.shop.{name}", "facets": job},
        "inputs": [_dataset(table, columns) for table, columns in reads.items()],
        "outputs": [output],
    }


def _dataset(name: str, columns: list[str]) -> Record:
    facets = _facets(schema={"fields": [{"name": column, "type": "TEXT"} for column in columns]})
    return {"namespace": _NAMESPACE, "name": name, "facets": facets}


def _facets(**bodies: Record) -> Record:
    address = "https://openlineage.io/spec/facets/1-0-0/{0}Facet.json#/$defs/{0}Facet"
    return {
        name: {"_producer": _PRODUCER, "_schemaURL": address.format(name), **body}
        for name, body in bodies.items()
    }
