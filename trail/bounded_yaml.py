"""YAML within limits, which count each alias as all that it stands for."""

from pathlib import Path
from typing import Any, NamedTuple

import yaml

MOST_BYTES = 5_000_000
MOST_VALUES = 200_000
DEEPEST = 50


class _Extent(NamedTuple):
    values: int
    characters: int
    depth: int


class BoundedLoader(yaml.SafeLoader):
    """Also refuses a key that is written twice, of which PyYAML would drop the first."""

    def __init__(self, stream: str | bytes) -> None:
        if len(stream) > MOST_BYTES:
            raise yaml.MarkedYAMLError(problem=f"it is larger than {MOST_BYTES:,} bytes")
        super().__init__(stream)
        self._values = self._characters = self._depth = 0
        self._extents: dict[yaml.Node, _Extent] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        alias = isinstance(event, yaml.AliasEvent)
        own = _Extent(1, len(getattr(event, "value", "")), 1)
        if not alias:
            self._count(event, own)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node
        if not alias:
            self._extents[node] = self._with_parts(own, node)
        elif node in self._extents:
            self._count(event, self._extents[node])
        else:
            raise _fault(event, f"*{event.anchor} is inside what it stands for")
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):  # As for the date 2027-02-30.
            kind = node.tag.rpartition(":")[2]
            raise _fault(node, f"this is no valid {kind}; quote it if it is text") from None

    def _count(self, event: yaml.Event, extent: _Extent) -> None:
        self._values += extent.values
        self._characters += extent.characters
        if self._depth + extent.depth > DEEPEST:
            raise _fault(event, f"it nests over {DEEPEST} deep")
        if self._values > MOST_VALUES or self._characters > MOST_BYTES:
            limits = f"{MOST_VALUES:,} values or {MOST_BYTES:,} characters"
            raise _fault(event, f"it holds over {limits}, counting each use of an anchor")

    def _with_parts(self, own: _Extent, node: yaml.Node) -> _Extent:
        if isinstance(node, yaml.ScalarNode) or not node.value:
            return own
        parts = node.value
        if isinstance(node, yaml.MappingNode):
            _check_keys([key for key, _ in parts if isinstance(key, yaml.ScalarNode)])
            parts = [part for pair in parts for part in pair]
        values, characters, depths = zip(*(self._extents[part] for part in parts), strict=True)
        return _Extent(1 + sum(values), sum(characters), 1 + max(depths))


def read_yaml(file: Path) -> bytes:
    """No more than it takes for the loader to refuse it."""
    with file.open("rb") as stream:
        return stream.read(MOST_BYTES + 1)


def described(error: yaml.YAMLError, text: str | bytes, file: str) -> str:
    """One line that quotes none of the text, which may hold a password."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return f"{file}: {str(error).splitlines()[0]}; save it as UTF-8"
    if error.problem_mark is None:
        return f"{file}: {error.problem}"
    hint = (
        "; quote a pattern that starts with *"
        if "alias" in f"{error.context}{error.problem}"
        else ""
    )
    if "\xa0".encode() in (text.encode() if isinstance(text, str) else text):
        hint += "; the file holds a no-break space, which YAML does not take for a space"
    return f"{file}, line {error.problem_mark.line + 1}: {error.problem}{hint}"


def _check_keys(keys: list[yaml.ScalarNode]) -> None:
    seen = set()
    for key in keys:
        if key.value in seen:
            raise _fault(key, f"{key.value} is written twice")
        seen.add(key.value)


def _fault(at: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=at.start_mark)
