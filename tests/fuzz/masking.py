"""What must hold of masking, whatever the SQL. An input's first byte picks the platform."""

import random
import re

from ingest.sql.analyse import analyse
from tests.ingest.sql.test_analyse import CASES
from tests.ingest.sql.test_mask import PLATFORMS, TEMPLATES, mask, variants

WORD = re.compile(r"\w+")
NUMBER_AS_NAME = re.compile(r"'\d+'")  # SQLGlot takes `from t x(1)`, which no engine does.
AS_VALUES = "select a from t where b = '{0}' and c = {1} /* {2} */ and d in ('{0}', {1})"


def seeds():
    chance = random.Random(0)
    texts = [case.splitlines()[0].split(" ", 1) for case in CASES]
    for template in TEMPLATES:
        texts += [(chance.choice(PLATFORMS), text) for text in variants(template, chance, 4)]
    return [bytes([PLATFORMS.index(p)]) + text.encode() for p, text in texts if p in PLATFORMS]


def check(data):
    platform, text = PLATFORMS[sum(data[:1]) % len(PLATFORMS)], data[1:].decode(errors="ignore")
    words = list(WORD.finditer(text))
    others = [
        text[: word.start()] + ("3" if word[0].isdigit() else "other") + text[word.end() :]
        for word in random.Random(data).sample(words, min(len(words), 30))
    ]
    # From an escape on, masking may rightly leave a text as it is.
    value = "secret" + re.sub(r"['\\\x00-\x04]", "", text)
    holding = AS_VALUES.format(value, len(data), re.sub("[*/]", "", value))
    plain = AS_VALUES.format("x", 5, "y")
    held, bare, first, *rest = mask([holding, plain, text, *others], platform)
    assert "secret" not in held, "a literal is left"
    assert held == bare, "a change of literals changes the shape"

    shape = analyse(text, platform)
    if NUMBER_AS_NAME.search(repr(shape)) and not re.search('["`[]', text):
        return
    # One analysis serves all texts of a shape, so a wrong merge would be a missed reader.
    for other, masked in zip(others, rest, strict=True):
        assert masked != first or analyse(other, platform) == shape, (text, other)
