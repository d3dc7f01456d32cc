"""Completes a name in SQL by the defaults in force, and by what existed at the time."""

from collections.abc import Sequence
from typing import NamedTuple

from correlate.catalog import Catalog, Located
from correlate.naming import FEDERATED, Naming
from trail.names import Dataset, Name, dotted, platform_of, split
from trail.shapes import Step, Table

USER_SCHEMA = "$user"
_DEFAULT_PATHS = {
    "postgres": (USER_SCHEMA, "public"),
    "redshift": (USER_SCHEMA, "public"),
    "duckdb": ("main",),
}
_SYSTEM_PREFIXES = {
    "postgres": ("pg_",),
    "redshift": ("pg_", "stl_", "stv_", "svl_", "svv_", "svcs_", "sys_"),
}
_TWO_LEVELS = frozenset({"mysql", "clickhouse", "hive", "sqlite", "starrocks", "doris", "oracle"})


class Scope(NamedTuple):
    """Where a statement ran."""

    origin: str
    database: str | None = None
    path: tuple[str, ...] = ()
    """Empty for the platform's default."""
    user: str | None = None

    @property
    def platform(self) -> str:
        return platform_of(self.origin)

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.path or _DEFAULT_PATHS.get(self.platform, ())


class Locator:
    def __init__(self, naming: Naming, catalog: Catalog) -> None:
        self.naming = naming
        self.catalog = catalog

    def completions(self, name: Name, scope: Scope) -> list[Name]:
        """The names that the engine would try, in order. They stay short without defaults."""
        platform = scope.platform
        database = scope.database or self.naming.default_database(scope.origin)
        if platform in _TWO_LEVELS:
            default = scope.path[0] if scope.path else database
            return [(default, *name) if default and len(name) == 1 else name]
        if len(name) > 2:
            return [name if name[1] else (name[0], "PUBLIC", *name[2:])]  # Snowflake's db..table
        outer = (database,) if database else ()
        if len(name) == 2:
            if platform == "duckdb" and name[0] == database:
                return [(name[0], "main", name[1])]
            return [(*outer, *name)]
        path = [
            str(scope.user) if schema == USER_SCHEMA else schema
            for schema in scope.search_path
            if schema != USER_SCHEMA or self.catalog.has_schema(scope.user)
        ]
        if name[0].startswith(_SYSTEM_PREFIXES.get(platform, ())):
            ordinary = [(*outer, schema, *name) for schema in path]
            known = [
                n for n in ordinary if self.naming.table(scope.origin, n) in self.catalog.known
            ]
            return known or [(*outer, "pg_catalog", *name)]
        return [(*outer, schema, *name) for schema in path] or [name]

    def scope_of(self, step: Step, scope: Scope) -> Scope:
        """Snowflake looks for a view's tables beside the view, wherever its maker stood."""
        if scope.platform != "snowflake" or step.verb != "create_view" or not step.target:
            return scope
        name = self.completions(step.target.name, scope)[0]
        return scope._replace(database=name[0], path=name[1:2]) if len(name) == 3 else scope

    def is_complete(self, name: Name, scope: Scope) -> bool:
        return len(name) >= (2 if scope.platform in _TWO_LEVELS else 3)

    def new(self, table: Table, scope: Scope, time: int, reported: Sequence[Dataset]) -> Dataset:
        """Where CREATE puts a table."""
        if table.location:
            return self._location(table.name[0], scope)
        name = self.completions(table.name, scope)[0]
        if len(name) > 1 and not self.is_complete(name, scope):
            found = self.existing(Table(name), scope, time, reported)
            if found[0].certain:
                return found[0].dataset
        return _reported(name, reported) or self.naming.table(scope.origin, name)

    def existing(
        self, table: Table, scope: Scope, time: int, reported: Sequence[Dataset] = ()
    ) -> tuple[Located, ...]:
        """What a name means. Several results are each only possible."""
        if table.location:
            return (Located(self._location(table.name[0], scope)),)
        if len(table.name) == 3 and table.name[1] and not table.name[2].endswith("*"):
            return (Located(self.naming.table(scope.origin, table.name)),)  # By far the commonest.
        names = self.completions(table.name, scope)
        tried = [self.naming.table(scope.origin, name) for name in names]
        if confirmed := [each for each in tried if each in reported]:
            return (Located(confirmed[0]),)
        complete = self.is_complete(names[0], scope)
        if (len(tried) > 1 or not complete) and (named := _reported(table.name, reported)):
            return (Located(named),)
        if table.name[-1].endswith("*"):
            return self._wildcard(tried[0])
        if len(tried) == 1 and complete:
            return (Located(tried[0]),)
        known = [each for each in tried if each in self.catalog.known]
        if len(known) > 1:
            known = [d for d in known if self.catalog.exists(d, time) is not False] or known
        if known:
            return (Located(known[0]),)
        if not complete and (longer := self._longer(names, scope)):
            # With the schema written and one candidate, only the database was left out.
            return tuple(Located(d, len(longer) == 1 and len(names[0]) > 1) for d in longer)
        return tuple(Located(each, len(tried) == 1) for each in tried)

    def _location(self, path: str, scope: Scope) -> Dataset:
        """A stage lies in a schema, except for a user's own, `@~`."""
        name = split(path[1:], "sql", exact=True) if path.startswith("@") and path != "@~" else ()
        if name:
            path = "@" + ".".join(self.completions(name, scope)[0])
        return self.naming.location(scope.origin, path)

    def _longer(self, names: list[Name], scope: Scope) -> list[Dataset]:
        instance = self.naming.instance(scope.origin)
        return [
            dataset
            for name in names
            for dataset in self.catalog.ending_in(name)
            if dataset.instance == instance
            or (scope.platform in FEDERATED and self.naming.is_configured(dataset.instance))
        ]

    def _wildcard(self, pattern: Dataset) -> tuple[Located, ...]:
        """BigQuery's `events_*`. A filter on the suffix may spare any one shard."""
        shards = self.catalog.starting_with(pattern.instance, pattern.name[:-1])
        return (Located(pattern), *(Located(s, certain=False) for s in shards if s != pattern))


def _reported(name: Name, reported: Sequence[Dataset]) -> Dataset | None:
    """The one dataset in the engine's own report that ends in this name."""
    ending = "." + dotted(name)
    matches = {each for each in reported if ("." + each.name).endswith(ending)}
    return matches.pop() if len(matches) == 1 else None
