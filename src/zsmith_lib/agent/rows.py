"""A conversation as plain rows, which the user keeps wherever they like."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ..base.errors import MALFORMED, ConfigError, described_error
from ..base.jsondata import Json, dump_json, parse_json, well_formed_json
from ..base.records import Record
from ..core.history_rules import history_problem
from ..core.messages import Message, checked_block, result_block, text_block
from .history import INTERRUPTED, NOT_RUN, History
from .pausing import approvals_in, prompts_before, spent_before

_ROWS_VERSION = 1


class StoredConversation(Record):
    """Checked rows. If they were paused, the last message's calls are `held` or have `results`."""

    messages: list[Message]
    held: list[Json]
    results: list[Json]

    def put_into(self, history: History) -> None:
        """Replace all that a history has."""
        if not self.held:
            history.replace(self.messages)
            return
        history.replace(self.messages[:-1])
        history.reopen(self.messages[-1], self.results, self.held)


def rows_of(history: History) -> list[Json]:
    """Return a copy of a history, without any model's private state."""
    rows: list[Json] = []
    for message in list(history.messages):
        content = _public_blocks(message.content)
        if content:
            rows.append({"role": message.role, "content": content, "version": _ROWS_VERSION})
    if history.held_calls:
        rows[-1]["paused"] = {"held": history.held_calls, "results": history.results_so_far}
    return list(parse_json(dump_json(rows)))  # a deep copy


def _public_blocks(blocks: Iterable[Json]) -> list[Json]:
    """Return the blocks without thoughts, a vendor's own data and empty texts."""
    visible = [block for block in blocks if block["type"] not in ("thinking", "opaque")]
    public = []
    for block in visible:
        if block["type"] == "text" and not block["text"].strip():
            continue
        public.append({key: value for key, value in block.items() if key != "vendor"})
    return public


def read_rows(rows: Iterable[Mapping[str, Any]]) -> StoredConversation:
    """Check and repair rows. Raises ConfigError, which names the first that cannot be used."""
    if isinstance(rows, (str, bytes, Mapping)) or not isinstance(rows, Iterable):
        raise ConfigError("with_messages takes a list of dicts. Read JSON text with json.loads.")
    messages: list[Message] = []
    held: list[Json] = []
    results: list[Json] = []
    for index, given in enumerate(rows):
        try:
            row = well_formed_json(parse_json(dump_json(dict(given))))
            # If the row before was paused, the conversation has gone on without its held calls.
            not_run = [result_block(call, NOT_RUN, True) for call in held]
            _add_row(messages, row, [*not_run, *results])
            held, results = _pause_in(row, messages)
        except MALFORMED as error:
            problem = described_error(error).removeprefix("ValueError: ")
            if isinstance(error, KeyError):
                problem = f"it lacks {error}"
            raise ConfigError(f"Row {index} of the messages cannot be used: {problem}.") from None
    answered = list(messages)
    if last_results := _results_of_last_calls(messages, results):
        answered.append(Message("user", last_results))
    if flaw := history_problem(answered):
        raise ConfigError(f"The messages cannot be used: {flaw}.")
    return StoredConversation(messages if held else answered, held, results)


def _add_row(messages: list[Message], row: Json, earlier_results: list[Json]) -> None:
    """Append a row's message, after the results of the calls before it."""
    if row.get("version", _ROWS_VERSION) != _ROWS_VERSION:
        raise ValueError(f"it has the format version {row['version']!r:.20}; upgrade zsmith")
    role = row["role"]
    if role == "system":
        raise ValueError("give a system message as the agent's system prompt")
    if role not in ("user", "assistant") or row.get("tool_calls"):
        raise ValueError('a row is the "user"\'s or the "assistant"\'s, with calls in its content')
    content = row["content"]
    if isinstance(content, str):
        content = [text_block(content)]
    blocks = _public_blocks(content)
    given_results = [block for block in blocks if block["type"] == "tool_result"]
    others = [checked_block(block) for block in blocks if block["type"] != "tool_result"]
    if role == "user" and any(block["type"] == "tool_use" for block in others):
        raise ValueError("only the assistant can call a tool")
    results = _results_of_last_calls(messages, [*earlier_results, *given_results])
    if role == "user":
        others = results + others
    elif results:
        messages.append(Message("user", results))
    elif others and not messages:  # the user must speak first
        messages.append(Message("user", [text_block("(The conversation begins.)")]))
    if others:
        messages.append(Message(role, others))


def _results_of_last_calls(messages: list[Message], given: list[Json]) -> list[Json]:
    """Return a result for each call of the last message. A missing one counts as interrupted."""
    calls = messages[-1].blocks("tool_use") if messages else []
    by_id = {result["tool_use_id"]: result for result in given}
    strays = by_id.keys() - {call["id"] for call in calls}
    if strays:
        raise ValueError(f"no call before it has the id {min(strays)!r:.60}")
    results = []
    for call in calls:
        result = by_id.get(call["id"], {"content": INTERRUPTED, "is_error": True})
        content = result["content"] or "(no output)"
        is_error = bool(result.get("is_error"))
        results.append(checked_block(result_block(call, content, is_error)))
    return results


def _pause_in(row: Json, messages: list[Message]) -> tuple[list[Json], list[Json]]:
    """Return the held calls and the results so far of a row that a run was paused at."""
    if not row.get("paused"):
        return [], []
    held = [checked_block(call) for call in row["paused"]["held"]]
    results = [checked_block(result) for result in row["paused"]["results"]]
    # These four are called only because they raise for what is malformed.
    approvals_in(held)
    spent_before(held)
    prompts_before(held)
    _results_of_last_calls(messages, results)
    held_ids = {call["id"] for call in held}
    made_ids = {call["id"] for call in messages[-1].blocks("tool_use")}
    if not held_ids.issubset(made_ids):
        raise ValueError("it holds a call that it does not make")
    return held, results
