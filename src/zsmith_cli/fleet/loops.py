"""Prompts that are sent again and again, and the words for how often."""

from __future__ import annotations

import os
import re
import time

from zsmith import ConfigError, Json

TIME_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
LOOP_WORDS = (
    r"(?s)(?:every +)?"
    r"(?:(?P<interval>\d{1,6}[smhd])(?: +|$))?"
    r"(?:for +(?P<lasting>\d{1,6}[smhd])(?: +|$))?"
    r"(?P<prompt>.*)"
)
MISSPELLED_TIME = (
    r"(?i)(every +|for +)?\d[\d.]* ?([smhd]|sec|min|hr|hour|day)(\d\w*|s|onds?|utes?)?( |$)"
)
# The seconds between two turns of a loop.
SHORTEST = 30
USUAL = 600
LONGEST = 86400


def loop_in(words: str) -> Json:
    """Read a loop's prompt and times from `[every] [5m] [for 2h] PROMPT`."""
    words = words.strip()
    found = re.fullmatch(LOOP_WORDS, words)
    assert found
    interval = _seconds(found["interval"]) if found["interval"] else USUAL
    lasting = _seconds(found["lasting"]) if found["lasting"] else 0
    has_times = found["interval"] or found["lasting"]
    prompt = found["prompt"] if has_times else words  # a leading "every" is then the prompt's own
    if not prompt or not SHORTEST <= interval <= LONGEST or re.match(MISSPELLED_TIME, prompt):
        raise ConfigError("Write it like `5m for 2h Check the build`, with 30s to 24h in between.")
    return {"prompt": prompt, "interval": interval, "lasting": lasting}


def _seconds(duration: str) -> int:
    """Convert a duration such as `5m`."""
    return int(duration[:-1]) * TIME_UNITS[duration[-1]]


def new_loop(prompt: str, interval: float, lasting: float = 0) -> Json:
    """Return a loop that is first due after one interval. Without `lasting`, it never expires."""
    now = time.time()
    return {
        "id": os.urandom(3).hex(),
        "prompt": prompt,
        "interval": interval,
        "next": now + interval,
        "last": None,
        "expires": now + lasting if lasting else None,
        "count": 0,
    }


def due_prompts(loops: list[Json]) -> list[str]:
    """Return the prompts that are due, move their loops on, and drop the loops that have expired.

    A loop's next turn is counted from now, so missed turns count once.
    """
    now = time.time()
    loops[:] = [loop for loop in loops if not loop["expires"] or now <= loop["expires"]]
    due = [loop for loop in loops if loop["next"] <= now]
    for loop in due:
        loop["last"] = now
        loop["next"] = now + loop["interval"]
        loop["count"] += 1
    return [loop["prompt"] for loop in due]


def described_loop(loop: Json) -> str:
    following = time.strftime("%H:%M:%S", time.localtime(loop["next"]))
    return f"{loop['id']}  every {loop['interval']:g} s, next at {following}: {loop['prompt']}"
