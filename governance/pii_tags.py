"""What tags and settings say about PII, and which names look personal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from correlate.bound import ALL
from trail.names import Dataset
from trail.settings.governance import GovernanceSettings

_PII_KEY = re.compile(r"(?:(?:is|has|contains)[_-])?pii(?:[_.:=/-](?P<level>.+))?")
_ANONYMISED = re.compile(r"(?:is_)?anonymi[sz]ed")
_DENIALS = {"false", "no", "none", "0", "null", "", "free"}
_PERSONAL = {
    "an e-mail address": r"e_?mail(?:_?address)?",
    "a phone number": r"(?:tele|mobile_?|cell_?)?phone(?:_?number)?|mobile_number|msisdn",
    "a person's name": r"(?:first|last|full|given|family|middle|maiden|sur|user)_?name",
    "an IP address": r"ip(?:_?addr(?:ess)?)?|remote_addr",
    "a postal address": r"address(?:_?line)?|street|(?:post|postal|zip)_?code",
    "a date of birth": r"dob|birth_?(?:date|day)|date_of_birth",
    "an official number": r"ssn|passport|national_id|tax_id|social_security|drivers?_licen[cs]e",
    "a payment detail": r"iban|(?:credit_)?card_number|credit_card|bank_account|account_number",
    "a device or a position": r"device_id|imei|latitude|longitude",
}
_ABOUT_A_VALUE = re.compile(r"^(?:is|has|n|num)_|_(?:count|type|verified|at|flag|status)$")


class Tag(NamedTuple):
    dataset: Dataset
    column: str | None
    key: str
    value: str
    source: str


@dataclass(frozen=True)
class Declared:
    pii: dict[tuple[Dataset, str], Tag]
    """A dataset that is tagged whole, with none of its columns, has the column `*`."""
    anonymised: set[tuple[Dataset, str]]
    unmatched: list[str]
    """Settings that name no known column."""

    def is_anonymised(self, dataset: Dataset, column: str) -> bool:
        return not self.anonymised.isdisjoint({(dataset, column.lower()), (dataset, ALL)})


def declared(
    tags: Iterable[Tag], settings: GovernanceSettings, columns: Mapping[Dataset, Iterable[str]]
) -> Declared:
    """`columns` has every dataset, with those of its columns that are known."""
    told, unmatched = list(tags), []
    for key, patterns in (("pii", settings.pii), ("anonymised", settings.anonymised)):
        for pattern in patterns:
            found = [Tag(*each, key, "true", "settings") for each in _matching(pattern, columns)]
            told += found
            unmatched += [] if found else [f"governance.{key}: {pattern}"]
    by_dataset: dict[Dataset, dict[str, Tag]] = defaultdict(dict)
    anonymised = set()
    for tag in told:
        key, value = tag.key.lower(), tag.value.strip().lower()
        named = _PII_KEY.fullmatch(key)
        level = (named and named["level"]) or ""
        if value in _DENIALS or level in _DENIALS - {""}:
            continue
        if _ANONYMISED.fullmatch(key) or (named and _ANONYMISED.fullmatch(level or value)):
            anonymised.add((tag.dataset, (tag.column or ALL).lower()))
        elif named or value == "pii":
            by_dataset[tag.dataset].setdefault(tag.column or ALL, tag)
            # Lineage is by whole columns, so a struct holds what its field `profile.email` does.
            by_dataset[tag.dataset].setdefault((tag.column or "").partition(".")[0] or ALL, tag)
    pii = {
        (dataset, column): tag
        for dataset, tagged in by_dataset.items()
        for column, tag in tagged.items()
        if column != ALL or len(tagged) == 1
    }
    return Declared(pii, anonymised, unmatched)


def _matching(pattern: str, columns: Mapping[Dataset, Iterable[str]]) -> list[tuple[Dataset, str]]:
    table, _, column = pattern.replace('"', "").replace("[", "[[]").lower().rpartition(".")
    found = []
    for dataset, names in columns.items():
        whole = str(dataset).replace('"', "").lower()
        if any(fnmatchcase(whole, before + table) for before in ("", "*.", "*/")):
            matched = [name for name in names if fnmatchcase(name.lower(), column)]
            # A column that is named outright counts even where no source has shown it yet.
            unseen = not matched and ALL not in table and (column == ALL or ALL not in column)
            found += [(dataset, name) for name in ([column] if unseen else matched)]
    return found


@lru_cache(maxsize=4096)
def looks_like(column: str) -> str | None:
    """What personal thing a column's name suggests.

    >>> looks_like("billingEmail"), looks_like("email_verified"), looks_like("zip_file")
    ('an e-mail address', None, None)
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d]+", "_", column.replace("v4", "").replace("v6", ""))
    words = words.lower().strip("_")
    if _ABOUT_A_VALUE.search(words):
        return None
    fits = (
        what for what, form in _PERSONAL.items() if re.search(rf"(?:^|_)(?:{form})(?:_|$)", words)
    )
    return next(fits, None)
