"""What each run cost."""

from __future__ import annotations

import collections
import contextlib
import os
from typing import Any, NamedTuple

from ..base.jsondata import Json
from ..base.text import counted, describe_seconds
from ..core.events import Event
from ..core.messages import Usage
from .log import describe_usage
from .recorder import UNRECORDED_KINDS, record_of
from .records import complete_record, of_kind, read_records, records_by_run, usage_in

_TERMINAL_STOPS = ("end_turn", "max_tokens", "refusal")


class RunReport(NamedTuple):
    """One run's own figures. Those of its sub-agents are in their own reports.

    Args:
        run_id: The run's id, as in its `Result` and its events.
        parent_run_id: The id of the run that delegated to it. Empty for a top-level run.
        agent: The agent's name.
        depth: How many runs stand above it.
        turns: The turns that it began.
        tool_calls: The tool calls that it began.
        tool_failures: How many of those did not succeed.
        failures: The failed tool calls, counted by what went wrong.
        sub_agent_dispatches: How often it delegated to a sub-agent.
        api_calls: Its calls to a model, with the attempts that failed.
        retries: How many of those repeated an earlier attempt.
        usage: The tokens of all those calls.
        duration: The seconds from its first record to its last.
        stop_reason: Why it ended. Empty if the run was killed or is still going.
        terminal: Whether the model gave its last word: it ended a turn by itself, reached its
            limit of output tokens, or refused.
        cost: The US dollars for `usage`, or None if a price was unknown.
    """

    run_id: str
    parent_run_id: str
    agent: str
    depth: int
    turns: int
    tool_calls: int
    tool_failures: int
    failures: dict[str, int]
    sub_agent_dispatches: int
    api_calls: int
    retries: int
    usage: Usage
    duration: float
    stop_reason: str
    terminal: bool
    cost: float | None = None

    @property
    def incomplete(self) -> bool:
        """Whether the model never gave its last word."""
        return not self.terminal

    def summary(self) -> str:
        """Return the main figures in one line."""
        turns = counted(self.turns, "turn")
        tool_calls = counted(self.tool_calls, "tool call")
        ending = f"{self.stop_reason or 'no end'} after {describe_seconds(self.duration)}"
        spent = describe_usage(self.usage, self.cost)
        return f"{self.agent}: {turns}, {tool_calls}, {spent}; {ending}"


def report_of(records: list[Json]) -> RunReport:
    """Sum up the records of one run."""
    first = records[0]
    calls = of_kind(records, "model_call")
    tools = of_kind(records, "tool_end")
    run_ends = of_kind(records, "run_end")
    costs: list[Any] = [call.get("cost") for call in calls]
    failed = [
        tool["error_type"] or tool["outcome"]
        for tool in tools
        if tool["outcome"] not in ("success", "paused")
    ]
    ends = [*of_kind(records, "turn_end"), *run_ends]  # some runs end without a turn
    return RunReport(
        run_id=first["run_id"],
        parent_run_id=first["parent_run_id"],
        agent=first["agent"],
        depth=first["depth"],
        turns=len(of_kind(records, "turn_start")),
        tool_calls=len(of_kind(records, "tool_start")),
        tool_failures=len(failed),
        failures=dict(collections.Counter(failed)),
        sub_agent_dispatches=len(of_kind(records, "delegation")),
        api_calls=len(calls),
        retries=len([call for call in calls if call["attempt"] > 1]),
        usage=sum(map(usage_in, calls), Usage()),
        duration=max(0.0, records[-1]["time"] - first["time"]),
        stop_reason=run_ends[0]["stop_reason"] if run_ends else "",
        terminal=any(end["stop_reason"] in _TERMINAL_STOPS for end in ends),
        cost=sum(costs) if all(isinstance(cost, (int, float)) for cost in costs) else None,
    )


LIVE_LOGS: list[EventLog] = []


class EventLog:
    """Reports by run id: from a recording, from this process as it runs, or as a listener."""

    def __init__(self) -> None:
        self._records: list[Json] = []
        self._is_closed = False

    @staticmethod
    def replay(path: str | os.PathLike[str]) -> dict[str, RunReport]:
        """Return the report of each run in a recording, by run id.

        Args:
            path: A recording, as written when `recording.enabled=true`.
        """
        return _reports_of(read_records(path))

    @classmethod
    def live(cls) -> EventLog:
        """Follow every run that starts from now on, recorded or not, until `close()`."""
        log = cls()
        LIVE_LOGS.append(log)
        return log

    def reports(self) -> dict[str, RunReport]:
        """Return the report of each run that was seen so far, by run id."""
        return _reports_of(list(self._records))

    def __call__(self, event: Event) -> None:
        """Take in one event, so that the log can be given to `with_listener`.

        Args:
            event: An event of any run. Its content is not kept.
        """
        if not self._is_closed and event.kind not in UNRECORDED_KINDS:
            self._records.append(complete_record(record_of(event)))

    def close(self) -> None:
        """Stop taking in events. The reports can still be read."""
        self._is_closed = True
        with contextlib.suppress(ValueError):
            LIVE_LOGS.remove(self)

    def __enter__(self) -> EventLog:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


def _reports_of(records: list[Json]) -> dict[str, RunReport]:
    return {run_id: report_of(own) for run_id, own in records_by_run(records).items()}
