"""Joins the spellings of logs, OpenLineage, dbt and the settings into one name per dataset."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import rustworkx

from correlate.lookups import SPELLING, Lookups
from trail.errors import SettingsError
from trail.names import STORAGE_PLATFORMS, Dataset, Name, dotted, fold, platform_of, split
from trail.namespaces import locate
from trail.reports import Mention
from trail.settings import Settings

FEDERATED = frozenset({"trino", "presto", "athena", "duckdb", "spark", "sql"})
"""Engines whose catalogs may be other systems."""

_STEPPING_STONE = re.compile(r"__dbt_(tmp|backup)\w*$", re.IGNORECASE)


def lasting_name(name: str) -> str:
    """`name` without dbt's suffix for a table on its way in or out."""
    return _STEPPING_STONE.sub("", name)


def is_stepping_stone(name: str) -> bool:
    return _STEPPING_STONE.search(name) is not None


class Naming:
    def __init__(self, settings: Settings, origins: Iterable[str]) -> None:
        self._settings = settings
        self.lookups = Lookups()
        self.instances = _instances(settings, set(origins))
        self._keys = {key.lower(): key for key in settings.warehouses}
        self._made: dict[tuple[str, Name], Dataset] = {}
        self.spelled_exactly: set[tuple[str, Name]] = set()
        self.canonical: dict[Dataset, Dataset] = {}
        """The dataset that each other name stands for."""

    def instance(self, origin: str) -> str:
        return self.instances.get(origin, origin)

    def platform(self, instance: str) -> str:
        warehouse = self._settings.warehouses.get(instance)
        return warehouse.kind if warehouse else platform_of(instance)

    def is_configured(self, instance: str) -> bool:
        return instance in self._settings.warehouses

    def default_database(self, origin: str) -> str | None:
        warehouse = self._settings.warehouses.get(self.instance(origin))
        return warehouse.database if warehouse else None

    def table(self, origin: str, name: Name) -> Dataset:
        if (origin, name) not in self._made:
            self._made[origin, name] = self._spell(origin, name)
        dataset = self._made[origin, name]
        return self._kept(dataset)

    def location(self, origin: str, path: str) -> Dataset:
        """A URL, a local path or a stage."""
        if path.startswith("@"):
            dataset = Dataset(self.instance(origin), path)
        else:
            scheme, found, rest = path.partition("://")
            dataset = _stored(platform_of(scheme), rest) if found else _stored("file", path)
        return self._kept(dataset)

    def mention(self, origin: str, mention: Mention) -> Dataset:
        origin = mention.origin or origin
        if mention.location:
            return self.location(origin, mention.name[0])
        self.lookups.note((SPELLING, mention.name[-1]))
        if (self.instance(origin), mention.name) in self.spelled_exactly:
            return self.table(origin, mention.name)
        # Producers drop quotes, so a name is folded unless SQL showed this very spelling.
        platform = self.platform(self.instance(origin))
        quoted = mention.origin is None
        return self.table(origin, tuple(fold(p, platform, quoted=quoted) for p in mention.name))

    def saw_exactly(self, origin: str, name: Name) -> None:
        self.spelled_exactly.add((self.instance(origin), name))

    def join(self, symlinks: Iterable[tuple[Dataset, Dataset]], known: set[Dataset]) -> None:
        """Make one dataset of the names that symlinks and the `aliases` setting connect."""
        aliases = list(self._aliases(known))
        kept = {keep for _, keep in aliases} - {other for other, _ in aliases}
        pairs = [*symlinks, *aliases]
        names = sorted({name for pair in pairs for name in pair})
        number = {name: position for position, name in enumerate(names)}
        graph: rustworkx.PyGraph[Dataset, None] = rustworkx.PyGraph()
        graph.add_nodes_from(names)
        graph.add_edges_from_no_data([(number[one], number[other]) for one, other in pairs])

        def preference(name: Dataset) -> tuple[bool, bool, bool, int, Dataset]:
            configured = self.is_configured(name.instance)
            return name not in kept, not configured, "/" in name.name, -name.name.count("."), name

        for component in rustworkx.connected_components(graph):
            best, *others = sorted((names[node] for node in component), key=preference)
            self.canonical.update(dict.fromkeys(others, best))

    def _kept(self, dataset: Dataset) -> Dataset:
        self.lookups.note(dataset)
        if kept := self.canonical.get(dataset):
            self.lookups.note(kept)
        return kept or dataset

    def _aliases(self, known: set[Dataset]) -> Iterator[tuple[Dataset, Dataset]]:
        if not self._settings.aliases:
            return
        spelled = defaultdict(set)
        for dataset in known:
            spelled[dataset.name.lower()].add(dataset)
            spelled[str(dataset).lower()].add(dataset)
        for other, keep in self._settings.aliases.items():
            targets = spelled[keep.lower()]
            if len(targets) > 1:
                choices = ", ".join(sorted(map(str, targets)))
                raise SettingsError(f"aliases: {keep} is ambiguous; write one of {choices}")
            for dataset in sorted(spelled[other.lower()]):
                unseen = self._spell("sql", split(keep, "sql", exact=True))
                if not self.is_configured(unseen.instance):
                    unseen = Dataset(dataset.instance, keep)
                yield dataset, next(iter(targets), unseen)

    def _spell(self, origin: str, name: Name) -> Dataset:
        platform, instance = platform_of(origin), self.instance(origin)
        warehouses = self._settings.warehouses
        if platform in STORAGE_PLATFORMS and instance not in warehouses:
            bucket = origin.partition("://")[2].rstrip("/")
            return _stored(platform, f"{bucket}/{'.'.join(name).lstrip('/')}")
        key = self._keys.get(name[0].lower()) if len(name) > 1 else None
        if key and (platform in FEDERATED or origin == warehouses[key].kind or key == instance):
            return Dataset(key, dotted((key, *name[1:])))
        if instance in warehouses:
            if len(name) > 2 and name[0] == warehouses[instance].database:
                name = (instance, *name[1:])
            elif len(name) == 2 or warehouses[instance].kind in ("iceberg", "parquet"):
                name = (instance, *name)
        return Dataset(instance, dotted(name))


def _stored(platform: str, path: str) -> Dataset:
    return Dataset(platform, f"{platform}://{path.rstrip('/')}")


def _instances(settings: Settings, origins: set[str]) -> dict[str, str]:
    """Each origin's instance. A bare platform joins its only instance, and otherwise none."""
    instances = {
        origin: key
        for key, warehouse in settings.warehouses.items()
        for namespace in (*warehouse.namespaces, f"{warehouse.kind}://{key}")
        for origin in (namespace, locate(namespace)[0])
    }
    for platform in {platform_of(origin) for origin in origins} - STORAGE_PLATFORMS:
        seen = {o for o in origins if platform_of(o) == platform and o != platform}
        configured = [key for key, each in settings.warehouses.items() if each.kind == platform]
        unclaimed = seen - set(instances)
        if len(configured) == len(seen) == 1 and not settings.warehouses[configured[0]].namespaces:
            instances.update(dict.fromkeys(unclaimed, configured[0]))
        distinct = {instances.get(origin, origin) for origin in seen} | set(configured)
        if len(distinct) == 1:
            instances.setdefault(platform, distinct.pop())
    return instances
