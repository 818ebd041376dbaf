"""Trying a model out with a task of two steps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from zsmith import (
    CONSOLE,
    Agent,
    Config,
    ConfigError,
    Tools,
    counted,
    find_libllama,
    one_line,
)

from ..terminal.progress import showing_progress

QUESTION = "Multiply 6143 by 2897, and then subtract 58."
ANSWER = str(6143 * 2897 - 58)
ACTIVITY = "Trying a task of two steps"


def self_check(model: Path, settings: Mapping[str, object]) -> str:
    """Give a model the task, and return what it got wrong, or "" if nothing.

    Raises ModelError if the model cannot run.
    """
    try:
        find_libllama(Config(given=settings))
    except ConfigError:
        CONSOLE.note("The model was not tried out, since there is no libllama yet.")
        return ""
    CONSOLE.note(ACTIVITY)
    given = {
        **settings,
        "model": f"local:{model}",
        "log.sink": "none",
        "llm.max.tokens": 400,
        "tools.permissions.calculator": "allow",
    }
    agent = Agent(tools=[Tools.CALCULATOR], config=given, max_iterations=4, temperature=0)
    agent.with_system_prompt("You are a helpful assistant.")
    with showing_progress(ACTIVITY):
        result = agent.run(QUESTION)
    calls = result.calls
    answer = result.text
    if calls and ANSWER in re.sub(r"[,\s]", "", answer):
        return ""
    made = counted(len(calls), "tool call")
    return f'Asked "{QUESTION}", it made {made} and ended with "{one_line(answer, 120)}".'
