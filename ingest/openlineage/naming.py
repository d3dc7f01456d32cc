"""The dataset that an OpenLineage namespace and name stand for."""

from ingest.remembered import Remembered
from trail.names import STORAGE_PLATFORMS, platform_of, split
from trail.namespaces import locate
from trail.reports import Mention

_MENTIONS = Remembered[tuple[str, str], Mention](
    lambda named: _mention(*named), lambda named, _: 3 * sum(map(len, named))
)


def mention(namespace: str, name: str) -> Mention:
    return _MENTIONS[namespace, name]


def _mention(namespace: str, name: str) -> Mention:
    origin, folder = locate(namespace)
    platform = platform_of(origin)
    if platform in STORAGE_PLATFORMS:
        if name.startswith(f"{namespace.partition(':')[0]}:/"):  # The name repeats the whole URL.
            (origin, folder), name = locate(name), ""
        return Mention(("/".join(filter(None, (folder, name.strip("/")))),), origin)
    if platform == "glue" and name.startswith("table/"):
        return Mention(tuple(name.lower().split("/")[1:]), origin)
    return Mention(split(name, platform, exact=True) or (name,), origin)


def symlink(namespace: str, name: str, kind: str | None) -> Mention:
    """Spark gives a table the namespace of its warehouse folder where it knows no metastore."""
    origin, folder = locate(namespace)
    if kind == "TABLE" and platform_of(origin) in STORAGE_PLATFORMS and "/" not in name:
        warehouse = f"{origin.replace('://', '/')}/{folder}".rstrip("/")
        return Mention(split(name, "hive"), f"hive://{warehouse}")
    return mention(namespace, name)
