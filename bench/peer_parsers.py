"""Time a peer on a history's first statements, and print how many it takes a second.

This runs in the peers' own environment, and imports nothing of the project. Neither peer's
imports, nor the reading of the file, are timed.
"""

import csv
import sys
import time
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

Rows = list[dict[str, str]]
_STAMP = "%Y-%m-%d %H:%M:%S.%f %z"


def openlineage(rows: Rows) -> float:
    import openlineage_sql

    start = time.perf_counter()
    for row in rows:
        openlineage_sql.parse([row["QUERY_TEXT"]], dialect="snowflake")
    return time.perf_counter() - start


def datahub(rows: Rows) -> float:
    from datahub.ingestion.source.usage.usage_common import BaseUsageConfig
    from datahub.metadata.urns import CorpUserUrn
    from datahub.sql_parsing.sql_parsing_aggregator import ObservedQuery, SqlParsingAggregator

    queries = [
        ObservedQuery(
            row["QUERY_TEXT"],
            session_id=row["SESSION_ID"],
            timestamp=datetime.strptime(row["START_TIME"], _STAMP).astimezone(UTC),
            user=CorpUserUrn(row["USER_NAME"]),
            default_db=row["DATABASE_NAME"],
            default_schema=row["SCHEMA_NAME"],
        )
        for row in rows
    ]
    aggregator = SqlParsingAggregator(
        platform="snowflake",
        generate_lineage=True,
        generate_usage_statistics=True,
        generate_operations=True,
        usage_config=BaseUsageConfig(
            start_time=queries[0].timestamp, end_time=queries[-1].timestamp
        ),
    )
    start = time.perf_counter()
    for query in queries:
        aggregator.add_observed_query(query)
    aspects = sum(1 for _ in aggregator.gen_metadata())
    seconds = time.perf_counter() - start
    failed = aggregator.report.num_observed_queries_failed
    aggregator.close()
    if failed or not aspects:
        sys.exit(f"DataHub failed on {failed} statements, and made {aspects} aspects")
    return seconds


if __name__ == "__main__":
    peer, history, sample = sys.argv[1:]
    with Path(history).open(newline="", encoding="utf-8") as file:
        first = list(islice(csv.DictReader(file), int(sample)))
    print(len(first) / {"openlineage": openlineage, "datahub": datahub}[peer](first))
