"""An unanalysed statement is a possible access to any dataset whose name it contains."""

import re
from collections import defaultdict
from collections.abc import Iterable

from correlate.catalog import parts_of
from correlate.lookups import WORD
from correlate.meaning import Meaning, Read, Write
from correlate.naming import FEDERATED
from correlate.places import World
from trail.names import Dataset, platform_of

UNKNOWN = "unknown"
_WORD = re.compile(r"\w+")
_WRITING_WORDS = frozenset(
    {"insert", "update", "delete", "merge", "truncate", "create", "alter", "drop", "replace"}
    | {"copy", "load", "call", "exec", "execute"}
)


def last_words(name: str) -> list[tuple[str, str]]:
    """What a text must contain to be suspected of it, and the last word of that, if it has one."""
    last = (name if "://" in name else parts_of(name)[-1]).lower()
    return [(last, word) for word in _WORD.findall(last)[-1:]]


class Suspects:
    def __init__(self, world: World, datasets: Iterable[Dataset]) -> None:
        self._world = world
        self._by_word: dict[str, list[tuple[str, Dataset]]] = defaultdict(list)
        names = [(each, each) for each in datasets] + list(world.naming.canonical.items())
        for spelled, dataset in sorted(names):
            for last, word in last_words(spelled.name):
                self._by_word[word].append((last, dataset))

    def added_to(self, meaning: Meaning, text: str, origin: str, time: int) -> Meaning:
        text, meaning = text.lower(), meaning.copy()
        words = set(_WORD.findall(text))
        for word in words:
            self._world.lookups.note((WORD, word))
        instance = self._world.naming.instance(origin)
        settled = {*meaning.reads, *meaning.writes}
        for word in sorted(words & self._by_word.keys()):
            for name, dataset in self._by_word[word]:
                reachable = (
                    dataset.instance == instance
                    or "://" in dataset.name
                    or platform_of(origin) in FEDERATED
                )
                if not reachable or name not in text:
                    continue
                for read in self._world.deriver.expand(Read(dataset, None, certain=False), time):
                    meaning.reads.setdefault(read.dataset, read)
                if words & _WRITING_WORDS and dataset not in settled:
                    meaning.writes[dataset] = Write(dataset, UNKNOWN, certain=False)
        return meaning
