"""What the trail knows of a warehouse: which datasets are its tables, and where masks must go."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from correlate.graph import Graph, Version
from governance.grants.engine import Catalog, Table, masked_view
from governance.grants.model import Grants, Mask
from governance.grants.resolve import Carrier, Declared, resolve
from governance.pii import Survey
from governance.pii_reach import reach
from governance.pii_tags import declared as told_by
from trail.names import Dataset, Name, dotted, split
from trail.outline import ALL
from trail.settings import Settings

_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog", "account_usage")
_COPIED = ("comes from", "may come from")


@dataclass(frozen=True)
class Place:
    """One warehouse of the settings."""

    key: str
    settings: Settings

    def datasets(self, catalog: Catalog, graph: Graph) -> dict[Dataset, Name]:
        """The table or masked view that each dataset is."""
        views = map(masked_view, catalog.tables)
        exact = {name: name for name in (*views, *catalog.tables)}
        folded = {tuple(map(str.lower, name)): name for name in exact}
        databases = {name[0] for name in exact}
        found = {}
        for dataset, node in graph.nodes.items():
            for each in (dataset, *node.other_names):
                parts = split(each.name, "sql", exact=True)
                if len(parts) not in (2, 3) or not self._holds(each.instance):
                    continue
                own = len(parts) == 2 or parts[0] == self.key
                for name in [(d, *parts[-2:]) for d in databases] if own else [parts]:
                    if table := exact.get(name) or folded.get(tuple(map(str.lower, name))):
                        found[dataset] = table
        return found

    def _holds(self, instance: str) -> bool:
        kind = self.settings.warehouses[self.key].kind
        # Trino's catalogs are other systems. A bare platform is a log that named no instance.
        return instance in (self.key, kind) or kind == "trino"

    def catalog(self, found: Survey) -> Catalog:
        """The warehouse's tables as the trail last saw them."""
        database = self.settings.warehouses[self.key].database or self.key
        if self.settings.warehouses[self.key].kind == "snowflake":
            database = database.upper()
        tables: dict[Name, Table] = {}
        for dataset, node in sorted(found.graph.nodes.items()):
            parts = split(dataset.name, "sql", exact=True)
            if dataset.instance == self.key and len(parts) == 3 and not node.dropped:
                name = (database, *parts[1:]) if parts[0] == self.key else parts
                columns = node.columns or (*found.columns[dataset], ALL)
                kind = node.kind if "view" in node.kind else "table"
                if node.kind != "temporary" and name[1].lower() not in _SYSTEM_SCHEMAS:
                    tables[name] = Table(dict.fromkeys(columns, ""), kind)
        return Catalog(tables, frozenset(name[:2] for name in tables))

    def declare(self, grants: Grants, catalog: Catalog, found: Survey | None) -> Declared:
        """Follow each mask through the live views and the trail's lineage, until neither adds."""
        datasets = self.datasets(catalog, found.graph) if found else {}
        datasets = {d: name for d, name in datasets.items() if name in catalog.tables}
        live = {Dataset(self.key, dotted((self.key, *name[1:]))): name for name in catalog.tables}
        columns = {dataset: catalog.tables[name].columns for dataset, name in live.items()}
        settings = told_by((), self.settings.governance, columns)
        carriers = {
            Carrier(live[dataset], _named(column), mask, f"tagged {mask.tag}")
            for mask in grants.masks
            for dataset, column in (settings.pii if mask.tag else ())
            if not settings.is_anonymised(dataset, column)
        }
        stops = {(live[dataset], column) for dataset, column in settings.anonymised}
        if found:
            stops |= {(datasets[d], c) for d, c in found.declared.anonymised if d in datasets}
        while True:
            declared = resolve(grants, catalog, sorted(carriers, key=str), stops)
            more = set(_copies(declared, found, datasets)) if found else set()
            known = {carrier[:3] for carrier in carriers}
            if not (more := {carrier for carrier in more if carrier[:3] not in known}):
                return declared
            carriers |= more


def _copies(
    declared: Declared, found: Survey, datasets: Mapping[Dataset, Name]
) -> Iterator[Carrier]:
    for mask in declared.grants.masks:
        seeds = [*(found.declared.pii if mask.tag else ()), *_under(mask, declared, datasets)]
        reached = reach(
            ((Version(d, present), column) for d, column in seeds for present in (True, False)),
            found.links,
            lambda version, column: found.declared.is_anonymised(version.dataset, column),
        )
        for ((dataset, present), column), (path, certain) in reached.items():
            if present and dataset in datasets:
                origin = f"{path.first[0].dataset.name}.{path.first[1]}"
                reason = f"{_COPIED[not certain]} {origin}"
                if not path.steps:
                    if (dataset, column) not in found.declared.pii or not mask.tag:
                        continue
                    reason = f"tagged {mask.tag}"
                yield Carrier(datasets[dataset], _named(column), mask, reason)


def _under(
    mask: Mask, declared: Declared, datasets: Mapping[Dataset, Name]
) -> Iterator[tuple[Dataset, str]]:
    """The columns under a mask, less those that the walk itself put there."""
    for dataset, table in datasets.items():
        for column, reasons in declared.masked.get(table, {}).items():
            if mask in reasons and not reasons[mask].startswith(_COPIED):
                yield dataset, column


def _named(column: str) -> str | None:
    return None if column == ALL else column
