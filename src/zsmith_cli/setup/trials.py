"""What `zsmith doctor --test` tries out."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping

from zsmith import (
    SANDBOX_MECHANISMS,
    Agent,
    Config,
    ZsmithError,
    describe_seconds,
    mechanism_problem,
    one_line,
    sandbox_mechanism,
    tool,
)


def sandbox_trial(config: Config) -> Iterator[str]:
    """Report on each mechanism of this system. Raises if none works though one should."""
    names = [name for name, (system, _) in SANDBOX_MECHANISMS.items() if system == sys.platform]
    for name in names:
        verdict = mechanism_problem(name) or "works, and stops a forbidden read and write"
        yield f"{name}: {verdict}"
    chosen = sandbox_mechanism(config)
    yield f"in use: {chosen or 'none, so commands run with your rights'}"
    if chosen or not names:
        return
    if config.text("confine.mode").lower() != "off":
        raise ZsmithError("No sandbox works. On Linux, install bubblewrap.")


def tool_call_trial(name: str | None, settings: Mapping[str, object]) -> Iterator[str]:
    """Have the chosen model fetch a number that only a tool knows. Raises if it does not."""
    number = str(1000 + int.from_bytes(os.urandom(1), "big"))

    @tool(safe=True)
    def locker_number() -> str:
        """Get the number of the user's locker."""
        return number

    quiet = {"log.sink": "none", "tools.permissions.locker_number": "allow", **settings}
    with Agent(name, tools=[locker_number], config=quiet, max_iterations=3) as agent:
        agent.with_system_prompt("You are a helpful assistant.")
        result = agent.run("What is the number of my locker?")
    tokens = result.usage.input_tokens + result.usage.output_tokens
    yield f"{result.model}: {describe_seconds(result.duration)}, {tokens:,} tokens"
    if number not in result.text.replace(",", ""):
        fault = "did not use the tool's result" if result.calls else "did not call the tool"
        raise ZsmithError(f"The model {fault}. It said: {one_line(result.text, 200)}")
    yield "it called the tool, and answered with its result"
