"""YAML as it was written: nodes, not values, so that every error can name its line."""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

import yaml

from governance.grants.model import PUBLIC, GrantsError, Member, Pattern, nearest
from trail.bounded_yaml import BoundedLoader, described, read_yaml

T = TypeVar("T")
_PART = r'"(?:[^"]|"")+"|[^."\s,]+'


class Fault(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


def read_small(file: Path) -> bytes:
    try:
        return read_yaml(file)
    except OSError as error:
        raise GrantsError(f"{file}: {error.strerror}") from None


def parse(text: str | bytes, file: str, build: Callable[[yaml.Node | None], T]) -> T:
    """`build` takes the root, which an empty file lacks, and may raise a `Fault`."""
    try:
        return build(yaml.compose(text, BoundedLoader))
    except yaml.YAMLError as error:
        raise GrantsError(described(error, text, file)) from None
    except Fault as fault:
        raise GrantsError(f"{file}, {fault}") from None


def pattern_of(node: yaml.Node, most_parts: int) -> Pattern:
    text, line = word_of(node)
    written = re.findall(_PART, text)
    if ".".join(written) != text or len(written) > most_parts:
        raise Fault(line, f"{text} is not a dotted name of at most {most_parts} parts")
    parts = tuple(
        re.compile(re.escape(part[1:-1].replace('""', '"')))
        if part.startswith('"')
        else re.compile(".*".join(map(re.escape, re.split(r"\*+", part))), re.I | re.S)
        for part in written
    )
    return Pattern(text, line, parts, any("*" in p and not p.startswith('"') for p in written))


def role_name(written: str) -> str:
    return PUBLIC if written.lower() == PUBLIC else written


def fields_of(node: yaml.Node, valid: Collection[str]) -> dict[str, yaml.Node]:
    entries = entries_of(node)
    for (key, line), _ in entries:
        if key not in valid:
            raise Fault(line, f"unknown key {key}{nearest(key, valid)}")
    return {key.name: value for key, value in entries}


def entries_of(node: yaml.Node) -> list[tuple[Member, yaml.Node]]:
    if _empty(node):
        return []
    if not isinstance(node, yaml.MappingNode):
        raise Fault(line_of(node), "expected `key: value` pairs here")
    if not hasattr(node, "merged"):  # An anchored mapping is met again after it was flattened.
        seen = set()
        for name, line in (word_of(key) for key, _ in node.value):
            if role_name(name) in seen:
                raise Fault(line, f"{name} is written twice")
            seen.add(role_name(name))
        yaml.SafeLoader("").flatten_mapping(node)
        vars(node)["merged"] = True
    return [(word_of(key), value) for key, value in node.value]


def items_of(node: yaml.Node | None) -> list[yaml.Node]:
    if node is None or _empty(node):
        return []
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def word_of(node: yaml.Node) -> Member:
    if not isinstance(node, yaml.ScalarNode) or not node.value.strip():
        raise Fault(line_of(node), "expected a name here")
    if not node.value.strip().isprintable():
        raise Fault(line_of(node), f"{node.value!r} holds a character that cannot be seen")
    return Member(node.value.strip(), line_of(node))


def flag_of(node: yaml.Node) -> bool:
    word, line = word_of(node)
    if word.lower() not in yaml.SafeLoader.bool_values:
        raise Fault(line, f"expected true or false, not {word}")
    return bool(yaml.SafeLoader.bool_values[word.lower()])


def _empty(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
