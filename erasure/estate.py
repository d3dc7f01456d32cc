"""The data platform as erasure sees it: the trail's lineage, joined with what the settings say."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from correlate.bound import ALL
from correlate.graph import Graph, Version, load_graph
from correlate.index import informed_index, open_index
from correlate.meaning import Edge
from erasure.copies import is_copy
from erasure.recipe_sql import tables_of
from erasure.requests import RequestBook
from erasure.subjects import Key
from erasure.warehouses import Warehouses
from trail.catalog import current_state
from trail.errors import ErasureError, SettingsError
from trail.folder import StoreFolder
from trail.names import Dataset, dotted

T = TypeVar("T")


class Estate:
    def __init__(self, warehouses: Warehouses) -> None:
        self.warehouses = warehouses
        self.settings = settings = warehouses.settings
        self.graph = Graph({}, {})
        self.unanalysed: dict[Dataset, list[str]] = {}
        """The query ids of unanalysed statements that may have copied each dataset."""
        self.has_trail = bool(current_state(StoreFolder(settings.store), settings.storage).pointers)
        if self.has_trail:
            with open_index(settings) as index:
                self.graph = load_graph(index)
                copies = index.ask("unanalysed_copies").fetchall()
            if schemas := self._missing_schemas():
                with informed_index(settings, schemas) as index:
                    self.graph = load_graph(index)
            reviewed = set(settings.erasure.reviewed_statements)
            for instance, name, ids in copies:
                if open_ids := [each for each in ids if each not in reviewed]:
                    self.unanalysed[Dataset(instance, name)] = open_ids
        self.has_lineage = bool(self.graph.derivations)
        self.recipes = self._by_dataset("erasure.recompute", settings.erasure.recompute)
        self.holds = self._by_dataset("erasure.holds", settings.erasure.holds)
        self.policies = self._by_dataset("retention", settings.retention)
        self.inputs = {
            dataset: {self._input(dataset, dotted(name)) for name in tables_of(recipe.sql)}
            for dataset, recipe in self.recipes.items()
            if recipe.sql
        }
        """What each configured query reads."""
        self._add_configured_edges()

    def dataset(self, name: str, setting: str) -> Dataset:
        """The dataset that a setting means: by its whole name, or an ending that the trail has."""
        plain = name.replace('"', "").lower()
        found = self._spellings.get(plain, set())
        if not found and (unseen := self.warehouses.named(name)):
            return unseen
        found = found or {
            dataset
            for spelling, datasets in self._spellings.items()
            if spelling.endswith(f".{plain}")
            for dataset in datasets
        }
        found = {each for each in found if each.name == name} or found
        if len(found) > 1:
            choices = ", ".join(sorted(map(str, found)))
            raise SettingsError(f"{setting}: {name} is ambiguous; write one of {choices}")
        if not found:
            raise SettingsError(
                f"{setting}: {name} is not in the trail, and starts with no key of `warehouses`"
            )
        return next(iter(found))

    def label(self, dataset: Dataset) -> str:
        """Its name, with its instance only where another has a namesake."""
        others = self._spellings.get(dataset.name.lower(), set()) - {dataset}
        return str(dataset) if any(o.name == dataset.name for o in others) else dataset.name

    def declared(self, kind: str) -> dict[Dataset, dict[str, Key]]:
        """The key columns of a subject type, and of the types that its links lead to."""
        if kind not in self.settings.erasure.subjects:
            raise SettingsError(f"a request is of type {kind}: put it back under erasure.subjects")
        kinds = [kind]
        for known in kinds:
            linked = (link.to for link in self.settings.erasure.links if link.source == known)
            kinds += [each for each in dict.fromkeys(linked) if each not in kinds]
        found: dict[Dataset, dict[str, Key]] = defaultdict(dict)
        for each in kinds:
            for name, columns in self.settings.erasure.subjects[each].items():
                keys = found[self.dataset(name, f"erasure.subjects.{each}")]
                keys.update({key.column: Key(each, key.ignore_case) for key in columns})
        return dict(found)

    def columns(self, dataset: Dataset) -> tuple[str, ...] | None:
        with suppress(ErasureError):  # Its own step will say why it is out of reach.
            table = self.warehouses.table(dataset)
            if table and (described := self.warehouses.describe(table)):
                return described.columns
        return self.graph.node(dataset).columns

    def is_copy(
        self, source: Dataset, target: Dataset, origins: dict[str, str], keys: set[str]
    ) -> bool:
        """A recipe is surer than a comparison, so a table that has one is not compared."""
        claim = f"{target} from {source}: {sorted(origins.items())}"
        if claim not in self.copies and target not in self.recipes:
            self.copies[claim] = False
            with suppress(ErasureError):
                theirs, ours = self.warehouses.table(source), self.warehouses.table(target)
                self.copies[claim] = bool(theirs and ours and is_copy(theirs, ours, origins, keys))
        return self.copies.get(claim, False)

    @cached_property
    def copies(self) -> dict[str, bool]:
        """Each comparison so far. An earlier one stands while a request keeps the two apart."""
        requests = RequestBook(self.settings.store).all()
        apart = (each for each in requests if each.retains or not each.closed)
        return {claim: True for each in apart for claim in each.copies}

    @cached_property
    def _spellings(self) -> dict[str, set[Dataset]]:
        found = defaultdict(set)
        for dataset, node in self.graph.nodes.items():
            for name in (dataset, *node.other_names):
                for spelling in (name.name, str(name)):
                    found[spelling.replace('"', "").lower()].add(dataset)
        return dict(found)

    def _missing_schemas(self) -> dict[Dataset, tuple[str, ...]]:
        """Columns that only a warehouse knows, of tables that were written or read by position."""
        unplaced = {
            dataset
            for target, derivations in self.graph.derivations.items()
            for edges in (each for derivation in derivations for each in derivation.values())
            for edge in edges
            if edge.kind == "unknown" and ALL in (edge.column, edge.source_column)
            for dataset in (edge.source, target.dataset)
        }
        return {
            node.dataset: tuple(column.lower() for column in columns)
            for node in map(self.graph.node, unplaced)
            if node.kind == "table" and not node.columns and (columns := self.columns(node.dataset))
        }

    def _by_dataset(self, setting: str, named: Mapping[str, T]) -> dict[Dataset, T]:
        found = {}
        for name, value in named.items():
            if (dataset := self.dataset(name, setting)) in found:
                raise SettingsError(f"{setting} names {dataset.name} twice; keep one")
            found[dataset] = value
        return found

    def _input(self, target: Dataset, name: str) -> Dataset:
        whole = name if self.warehouses.named(name) else f"{target.instance}.{name}"
        return self.dataset(whole, f"erasure.recompute.{target.name}")

    def _add_configured_edges(self) -> None:
        """A configured query is lineage too, where the trail has none from that source."""
        for target, sources in self.inputs.items():
            derivations = self.graph.derivations.setdefault(Version(target), [])
            seen = {source.dataset for derivation in derivations for source in derivation}
            derivations += [
                {Version(source): (Edge(source, None, None, "configured"),)}
                for source in sorted(sources - seen)
            ]
