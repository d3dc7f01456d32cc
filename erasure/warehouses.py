"""The configured warehouses: which one holds a dataset, and the connection to it."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from erasure.holders.holder import Described, Holder
from trail.names import Dataset, Name, dotted, split
from trail.settings import Settings, Warehouse

_RELATIVE = re.compile(r"^(sqlite:///|file://)(?!/|:memory:|file:)")


class Table(NamedTuple):
    """A table that can be reached."""

    warehouse: str
    holder: Holder
    name: Name


class Warehouses:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._holders: dict[str, Holder | None] = {}
        self._described: dict[Table, Described | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """They open again when used."""
        self._described.clear()
        for holder in filter(None, self._holders.values()):
            holder.close()

    def describe(self, table: Table) -> Described | None:
        if table not in self._described:
            self._described[table] = table.holder.describe(table.name)
        return self._described[table]

    def named(self, name: str) -> Dataset | None:
        """The dataset, if the name starts with a warehouse's key."""
        first, *rest = split(name, "sql", exact=True) or ("",)
        keys = [key for key in self.settings.warehouses if key.lower() == first.lower()]
        return Dataset(keys[0], dotted((keys[0], *rest))) if keys and rest else None

    def table(self, dataset: Dataset) -> Table | None:
        if dataset.name.startswith("file://"):
            return self._in_folder(Path(dataset.name.removeprefix("file://")))
        if dataset.instance not in self.settings.warehouses or "://" in dataset.name:
            return None
        name = split(dataset.name, "sql", exact=True)
        if name[0] == dataset.instance and len(name) > 1:
            name = name[1:]
        elif len(name) > 2:
            return None  # Another database of the same server.
        holder = self.holder(dataset.instance)
        return Table(dataset.instance, holder, name) if holder else None

    def _in_folder(self, path: Path) -> Table | None:
        for key, each in self.settings.warehouses.items():
            if each.kind == "parquet" and each.path in path.parents and each.path:
                parts = path.relative_to(each.path).parts
                holder = self.holder(key)
                if holder and not re.search(r"[*?[]|\.(csv|tsv|jsonl?|gz)$", str(path)):
                    return Table(key, holder, (*parts[:-1], parts[-1].removesuffix(".parquet")))
        return None

    def holder(self, key: str) -> Holder | None:
        if key not in self._holders:
            self._holders[key] = _connect(key, self.settings.warehouses[key], self.settings.folder)
        return self._holders[key]


def _connect(key: str, warehouse: Warehouse, folder: Path) -> Holder | None:
    if warehouse.kind == "iceberg" and warehouse.catalog:
        from erasure.holders.iceberg import IcebergHolder

        properties = {
            name: _RELATIVE.sub(lambda start: f"{start[1]}{folder}/", value)
            for name, value in warehouse.catalog.items()
        }
        return IcebergHolder(key, properties)
    if warehouse.kind == "duckdb" and warehouse.path:
        from erasure.holders.duckdb import DuckDBHolder

        return DuckDBHolder(warehouse.path)
    if warehouse.kind == "parquet" and warehouse.path:
        from erasure.holders.parquet import ParquetHolder

        return ParquetHolder(warehouse.path)
    if warehouse.kind == "postgres" and warehouse.dsn:
        from erasure.holders.postgres import PostgresHolder

        return PostgresHolder(warehouse.dsn)
    return None
