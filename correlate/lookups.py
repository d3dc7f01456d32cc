"""Notes when each name was first looked up, so that news of a name tells what it may change."""

NEVER = 2**62
"""Times are microseconds since the epoch."""

# A key is a dataset, or one of these and a name.
ENDING, PREFIX, SCHEMA, SPELLING = "an ending", "a prefix", "a schema", "a spelling"
TEMPORARY, WORD = "a temporary name", "a word"

Key = tuple[str, str]


class Lookups:
    def __init__(self) -> None:
        self.now = NEVER
        """The time of the record that is being followed."""
        self.first: dict[Key, int] = {}

    def note(self, key: Key) -> None:
        if self.now < self.first.get(key, NEVER):
            self.first[key] = self.now
