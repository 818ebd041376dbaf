"""Judging one run by its case."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zsmith import Json, Result, described_error, dump_json, one_line, plain_value

from .cases import CallPattern, Case

LONGEST_VALUE = 200


def problems_of(case: Case, result: Result, calls: list[Json]) -> list[str]:
    """List all that does not hold. Each call has its "tool", "arguments" and "result"."""
    if result.stop_reason != "end_turn":
        return [str(result.error or f"the run stopped with {result.stop_reason}")]
    return [
        *_answer_problems(case, result),
        *_call_problems(case, calls),
        *_check_problems(case, result, calls),
    ]


def _answer_problems(case: Case, result: Result) -> Iterator[str]:
    answer = result.text.casefold()
    for text in case.contains:
        if text.casefold() not in answer:
            yield f"the answer lacks {shown(text)}"
    for text in case.excludes:
        if text.casefold() in answer:
            yield f"the answer has {shown(text)}"
    for pattern in case.patterns:
        if not pattern.search(result.text):
            yield f"the answer does not match {pattern.pattern}"
    if "output" in case.fields:
        output = plain_value(result.output)
        if not _fits(output, case.fields["output"]):
            yield f"the output is {shown(output)}, not {shown(case.fields['output'])}"


def _call_problems(case: Case, calls: list[Json]) -> Iterator[str]:
    for pattern in case.calls:
        made = [call for call in calls if _is_call(call, pattern)]
        if not made:
            arguments = f" with {shown(pattern.arguments)}" if pattern.arguments else ""
            yield f"it did not call {pattern.tool}{arguments}"
            continue
        outcomes = [call.get("outcome") for call in made]
        if pattern.outcome in outcomes:
            continue
        if outcomes[-1] == "denied":
            yield f"its call to {pattern.tool} was denied"
        else:
            ending = f"{outcomes[-1]}, not {pattern.outcome}"
            yield f"its call to {pattern.tool} ended in {ending}: {shown(made[-1]['result'])}"
    for call in calls:
        if any(_is_call(call, pattern) for pattern in case.no_calls):
            yield f"it called {call['tool']} with {shown(call['arguments'])}"


def _check_problems(case: Case, result: Result, calls: list[Json]) -> Iterator[str]:
    """Run the script's checks. One passes by returning True, or nothing after its assertions."""
    for name, check in case.checks.items():
        try:
            verdict = check(result, calls)
        except (Exception, SystemExit) as error:
            yield f"{name} raised {described_error(error)}"
            continue
        if isinstance(verdict, str) and verdict:
            yield f"{name}: {verdict}"
        elif verdict is not None and not verdict:
            yield f"{name} returned {verdict!r}"


def _is_call(call: Json, pattern: CallPattern) -> bool:
    return pattern.tool in ("", call["tool"]) and _fits(call["arguments"], pattern.arguments)


def _fits(value: Any, expected: Any) -> bool:
    """Compare JSON values. An object may have more keys than are expected."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return all(key in value and _fits(value[key], item) for key, item in expected.items())
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_fits, value, expected))
    if isinstance(value, bool) != isinstance(expected, bool):  # in Python, True equals 1
        return False
    return bool(value == expected)


def shown(value: Any) -> str:
    return one_line(dump_json(value), LONGEST_VALUE)
