"""`zsmith run --batch`: a file of prompts, and a file of results that it can go on from."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import sys
from collections.abc import Iterator

from zsmith import (
    CONSOLE,
    Agent,
    AuthError,
    CancelToken,
    ConfigError,
    Json,
    QuotaError,
    Result,
    conversation_of,
    counted,
    decode_text,
    dump_json,
    job_results,
    lock_file,
    open_for_append,
    open_regular_file,
    parse_json,
    run_in_a_fork,
    text_digest,
    write_atomically,
)

from .batch_input import numbered_lines, read_prompts

SETTLED_STOP_REASONS = ("end_turn", "refusal")  # any other result is tried again
RESULT_FIELDS = ("text", "stop_reason", "error", "usage", "digest")
ROW_START = '{"line":'
DIGEST_CHARS = 12
MOST_EQUAL_ERRORS = 10  # before any prompt has succeeded


def run_batch(agent: Agent, source: str, target: str) -> int:
    """Run each prompt of `source` that has no result in `target` yet, and return the exit code.

    Results are appended as they come, and put in the order of their prompts at the end.
    """
    prompts = read_prompts(source)
    with open_for_append(os.path.abspath(target)) as output:
        if not lock_file(output, wait=False):
            raise ConfigError(f"Another batch is writing {target}. Wait for it, or choose --out.")
        rows, outdated = _matched(read_rows(target), prompts, target)
        earlier = len(rows)
        if os.path.getsize(target):
            output.write(b"\n")  # a kill may have cut the last line
        todo = {number: entry for number, entry in prompts.items() if number not in rows}
        for number, result in _results(agent, todo, has_succeeded=bool(earlier)):
            rows[number] = _row(number, prompts[number], _result_fields(result, prompts[number]))
            output.write(_as_lines([rows[number]]))
        _set_aside(outdated, target + ".old")
        if sys.platform == "win32":  # it cannot replace an open file
            output.close()
        write_atomically(target, _as_lines([rows[number] for number in sorted(rows)]))
    finished = sum(row["stop_reason"] == "end_turn" for row in rows.values())
    CONSOLE.note(
        f"{counted(len(rows), 'result')} in {target}, {earlier:,} of them from before; "
        f"{len(prompts) - finished:,} did not finish."
    )
    return 0 if finished == len(prompts) else 1


def _results(
    agent: Agent, todo: dict[int, Json], has_succeeded: bool
) -> Iterator[tuple[int, Result]]:
    """Yield each prompt's number and result, up to an error that every other would get too."""
    conversation = conversation_of(agent)
    conversation.open_model()  # a missing one would fail each prompt alike
    cancel = CancelToken()
    numbers = list(todo)
    jobs = [functools.partial(_run_entry, agent, entry, cancel) for entry in todo.values()]
    errors: collections.Counter[str] = collections.Counter()
    with contextlib.closing(job_results(jobs, cancel, conversation.definition.config)) as results:
        for index, result in results:
            yield numbers[index], result
            cause = str(result.error) if result.stop_reason == "error" else ""
            errors[cause] += 1
            has_succeeded = has_succeeded or not cause
            is_constant = errors[cause] == MOST_EQUAL_ERRORS and not has_succeeded
            if is_constant or isinstance(result.error, (AuthError, QuotaError)):
                CONSOLE.warn(f"Stopping, since every prompt would fail alike. {cause}")
                return
    if causes := [cause for cause, _ in errors.most_common() if cause]:
        CONSOLE.warn(f"The most common error: {causes[0]}")


def _run_entry(agent: Agent, entry: Json, cancel: CancelToken) -> Result:
    if not entry.get("system"):
        return run_in_a_fork(agent, entry["prompt"], None, cancel)
    with agent.fork().with_system_prompt(entry["system"]) as briefed:
        return run_in_a_fork(briefed, entry["prompt"], None, cancel)


def read_rows(path: str) -> list[Json]:
    """Return the results so far. Raises ConfigError for any other file, to keep it as it is."""
    with open_regular_file(path) as file:
        lines = numbered_lines(decode_text(file.read()))
    rows = []
    for number, line in lines:
        try:
            row = parse_json(line)
            is_ours = all(isinstance(row[name], str) for name in ("digest", "stop_reason"))
            rows.append(row)
        except ValueError:
            is_ours = ROW_START.startswith(line[: len(ROW_START)])  # a row that a kill cut short
        except (LookupError, TypeError):
            is_ours = False
        if not is_ours:
            raise ConfigError(f"Line {number} of {path} is no result of a batch. Choose --out.")
    return rows


def _matched(
    stored: list[Json], prompts: dict[int, Json], path: str
) -> tuple[dict[int, Json], list[Json]]:
    """Give each prompt its settled result, wherever its line has moved. Return the rest too."""
    waiting: dict[str, list[Json]] = collections.defaultdict(list)
    for row in stored:
        if row["stop_reason"] in SETTLED_STOP_REASONS:
            waiting[row["digest"]].append(row)
    rows = {}
    for number, entry in prompts.items():
        if found := waiting.get(_digest(entry)):
            row = found.pop(0)
            rows[number] = _row(number, entry, {x: row[x] for x in RESULT_FIELDS if x in row})
    outdated = [row for found in waiting.values() for row in found]
    asked = {_digest({"prompt": entry["prompt"]}) for entry in prompts.values()}
    if outdated and not rows and asked.isdisjoint(row["digest"] for row in stored):
        raise ConfigError(f"{path} holds no result of these prompts, but others. Choose --out.")
    return rows, outdated


def _set_aside(rows: list[Json], path: str) -> None:
    if rows:
        with open_for_append(os.path.abspath(path)) as file:
            file.write(_as_lines(rows))
        CONSOLE.note(f"Moved {counted(len(rows), 'result')} of changed prompts to {path}.")


def _as_lines(rows: list[Json]) -> bytes:
    return "".join(dump_json(row) + "\n" for row in rows).encode()


def _digest(entry: Json) -> str:
    """Return the fingerprint that ties a result to what was asked."""
    asked = [entry["system"], entry["prompt"]] if entry.get("system") else entry["prompt"]
    return text_digest(dump_json(asked))[:DIGEST_CHARS]


def _result_fields(result: Result, entry: Json) -> Json:
    fields: Json = {"text": result.text, "stop_reason": result.stop_reason}
    if result.error:
        fields["error"] = str(result.error)
    return {**fields, "usage": result.usage._asdict(), "digest": _digest(entry)}


def _row(number: int, entry: Json, result_fields: Json) -> Json:
    """Put an entry's other fields before its result's. One with a name of ours is renamed."""
    row: Json = {"line": number}  # first, for ROW_START
    for name, value in entry.items():
        if name != "prompt":
            row[f"input_{name}" if name in ("line", *RESULT_FIELDS) else name] = value
    return {**row, **result_fields}
