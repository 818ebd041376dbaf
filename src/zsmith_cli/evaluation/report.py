"""Scores, and the failures behind them, as text."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from zsmith import Json, describe_cost, one_line, printable

from ..terminal.columns import aligned
from .verdicts import LONGEST_VALUE, shown

LONGEST_SYSTEM = 40
LONGEST_RESULT = 80
MOST_CALLS_SHOWN = 8


def score_of(rows: list[Json]) -> Json:
    """Sum up the runs of one variant. Turns, tokens, cost and seconds are means of a run."""
    count = len(rows)
    passed = sum(row["passed"] for row in rows)
    costs: list[Any] = [row.get("cost") for row in rows]
    models = dict.fromkeys(row["model"] for row in rows if row["model"])
    return {
        "model": ", ".join(models),
        "system": rows[0]["system"],
        "runs": count,
        "passed": passed,
        "pass_rate": passed / count,
        "turns": sum(row["turns"] for row in rows) / count,
        "input_tokens": sum(row["usage"]["input_tokens"] for row in rows) / count,
        "output_tokens": sum(row["usage"]["output_tokens"] for row in rows) / count,
        "cost": None if None in costs else sum(costs) / count,
        "seconds": sum(row["seconds"] for row in rows) / count,
    }


def score_table(scores: list[Json]) -> list[str]:
    has_costs = any(score["cost"] for score in scores)
    rows = [_score_cells(score, has_costs) for score in scores]
    table = [list(rows[0])]  # the headings
    table += [list(row.values()) for row in rows]
    return aligned(table)


def _score_cells(score: Json, has_costs: bool) -> dict[str, str]:
    cells = {"MODEL": score["model"]}
    if score["system"] is not None:
        cells["SYSTEM"] = one_line(score["system"], LONGEST_SYSTEM)
    cells["PASSED"] = f"{score['passed']:,} of {score['runs']:,}"
    cells["RATE"] = f"{score['pass_rate']:.1%}"
    cells["TURNS"] = f"{score['turns']:.1f}"
    cells["TOKENS IN"] = f"{score['input_tokens']:,.0f}"
    cells["TOKENS OUT"] = f"{score['output_tokens']:,.0f}"
    if has_costs:
        cells["COST"] = describe_cost(score["cost"]) or "?"
    cells["TIME"] = f"{score['seconds']:.1f} s"
    return cells


def failure_lines(row: Json, has_several_runs: bool) -> Iterator[str]:
    """Say why a run failed, what it called and what it answered."""
    labels = [row["model"]]
    if row["system"] is not None:
        labels.append(one_line(row["system"], LONGEST_SYSTEM))
    if has_several_runs:
        labels.append(f"run {row['run']}")
    about = ", ".join(filter(None, labels)) or "not run"
    yield printable(f"FAILED {row['case']} ({about})")
    details = list(row["problems"])
    calls = row["calls"]
    for call in calls[:MOST_CALLS_SHOWN]:
        result = one_line(call["result"], LONGEST_RESULT)
        details.append(f"call: {call['tool']} {shown(call['arguments'])} -> {result}")
    if len(calls) > MOST_CALLS_SHOWN:
        details.append(f"and {len(calls) - MOST_CALLS_SHOWN:,} more, which --json shows")
    if row["text"]:
        details.append(f"answer: {one_line(row['text'], LONGEST_VALUE)}")
    for detail in details:
        yield printable(f"  {detail}")
