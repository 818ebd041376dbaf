"""Seeded damage to sound inputs."""

import json
import random
import re

ODD_BYTES = [*(bytes([x]) for x in b"\0\r\n\t \"'\\#:=-|<>{}[],%&;$`"), b"\xff", b"\xef\xbb\xbf"]
ODD_BYTES += [b"\\u", b"\\ud83d", b"\xe2\x80\xa8", b"\xed\xa0\xbd", b"\xff" * 8, b"9" * 30]
ODD_VALUES = [None, True, -1, 0.5, 10**30, "", "x", "\ud83d", [], [None], [[]], [{}], {}, {"": []}]
# What follows a key in JSON: a plain value, or a list or an object with none inside it.
JSON_VALUE = rb'(?<=":) ?("(?:[^"\\\n]|\\.)*"|[\w.+-]+|\[[^][\n]*\]|\{[^{}\n]*\})'


def _other_value(dice, data):
    """The JSON stays valid, so the damage reaches the code behind the parser."""
    found = list(re.finditer(JSON_VALUE, data))
    if not found:
        return data
    value = dice.choice(found)
    return (
        data[: value.start()] + json.dumps(dice.choice(ODD_VALUES)).encode() + data[value.end() :]
    )


def damaged(dice, data, other):
    start = dice.randint(0, len(data))
    end = start + dice.choice([0, 1, 1, 2, 5, 20, 200])
    donor = dice.randint(0, len(other))
    pieces = [
        b"",
        dice.randbytes(1),
        dice.choice(ODD_BYTES),
        other[donor : donor + dice.randint(1, 80)],
        # Long runs find the patterns that backtrack, and the readers that recurse.
        (data[start:end][:20] or dice.choice(ODD_BYTES)) * dice.choice([2, 60, 3000]),
    ]
    if b'":' in data and len(data) < 20_000 and dice.random() < 0.6:
        return _other_value(dice, data)
    return data[:start] + dice.choice(pieces) + data[end:]


def variations(samples, count, seed=1):
    dice = random.Random(seed)
    yield from samples
    for _ in range(count):
        data = dice.choice(samples)
        for _ in range(dice.choice([1, 1, 2, 3, 6])):
            data = damaged(dice, data, dice.choice(samples))[:200_000]
        yield data


def cut_up(data):
    """In pieces of any size, and always the same ones."""
    dice, start = random.Random(len(data)), 0
    while start < len(data):
        yield data[start : (start := start + dice.choice([1, 2, 7, 100, 5000]))]
