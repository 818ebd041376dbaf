"""Prompts that are sent again and again, and the words for how often."""

from __future__ import annotations

import os
import re
import time

from zsmith import ConfigError, Json

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LOOP_WORDS = (
    r"(?s)(?:every +)?(?:(\d{1,6})([smhd])(?: +|$))?(?:for +(\d{1,6})([smhd])(?: +|$))?(.*)"
)
MISSPELLED_TIME = r"(every +|for +)?\d[\d.]*([smhd]|sec|min|hr|hour|day)(\d\w*|s|onds?|utes?)?( |$)"
SHORTEST, USUAL, LONGEST = 30, 600, 86400


def loop_in(words: str) -> Json:
    """From `[every] [5m] [for 2h] PROMPT`."""
    found = re.fullmatch(LOOP_WORDS, words.strip())
    assert found
    every, lasting = (int(found[n] or 0) * UNITS[found[n + 1] or "s"] for n in (1, 3))
    prompt = found[5] if found[1] or found[3] else words.strip()
    every = every if found[1] else USUAL
    if not (prompt and SHORTEST <= every <= LONGEST) or re.match(MISSPELLED_TIME, prompt):
        raise ConfigError("Write it like `5m for 2h Check the build`, with 30s to 24h in between.")
    return {"prompt": prompt, "interval": every, "lasting": lasting}


def new_loop(prompt: str, interval: float, lasting: float = 0) -> Json:
    now = time.time()
    times = {"next": now + interval, "last": None, "expires": now + lasting if lasting else None}
    return {"id": os.urandom(3).hex(), "prompt": prompt, "interval": interval, **times, "count": 0}


def due_prompts(loops: list[Json]) -> list[str]:
    """Moves those loops on, from now, so missed turns count once. Drops those that have expired."""
    now = time.time()
    loops[:] = [loop for loop in loops if not loop["expires"] or now <= loop["expires"]]
    due = [loop for loop in loops if loop["next"] <= now]
    for loop in due:
        loop.update(last=now, next=now + loop["interval"], count=loop["count"] + 1)
    return [loop["prompt"] for loop in due]


def described_loop(loop: Json) -> str:
    following = time.strftime("%H:%M:%S", time.localtime(loop["next"]))
    return f"{loop['id']}  every {loop['interval']:g} s, next at {following}: {loop['prompt']}"
