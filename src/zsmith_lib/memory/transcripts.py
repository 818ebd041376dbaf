"""Transcripts: each run's whole conversation, as a page under its run id."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..base.errors import ZsmithError
from ..base.files import absolute_path
from ..base.jsondata import Json, dump_json, parse_json
from ..base.records import Record
from ..base.text import counted, one_line
from ..base.timestamps import now_iso
from ..config.home import checked_agent_name, home_path
from ..core.messages import Message, text_of
from ..core.portable import portable_messages
from ..core.scope import RunScope
from ..system.console import CONSOLE
from .conversation_view import render_conversation
from .pages import minute_in_utc, xml_text
from .recall import memory_access
from .table import Fields, TableKind, XhtmlTable

_INDEXED_PROMPT_CHARACTERS = 300


class Transcript(Record):
    """One stored run. `messages` is the history up to its end, in Anthropic's form."""

    run_id: str
    agent: str
    outcome: str
    turns: int
    timestamp: str
    messages: list[Json]


def _as_transcript(fields: Fields) -> Transcript:
    try:
        messages = parse_json(fields["conversation"])
        return Transcript(
            run_id=fields["runId"],
            agent=fields["agent"],
            outcome=fields["outcome"],
            turns=int(fields["turns"]),
            timestamp=fields["timestamp"],
            messages=list(messages),
        )
    except (LookupError, TypeError) as error:
        raise ValueError(f"a field is missing or wrong ({error})") from None


def _transcript_brief(fields: Fields) -> Fields:
    transcript = _as_transcript(fields)
    try:
        prompts = [
            text_of(message["content"])
            for message in transcript.messages
            if message["role"] == "user"
        ]
    except (LookupError, TypeError):
        raise ValueError("its conversation is not a list of messages") from None
    last_prompt = next((prompt for prompt in reversed(prompts) if prompt), "")
    tag = f"{transcript.outcome}, {counted(transcript.turns, 'turn')}"
    return {
        "runId": transcript.run_id,
        "timestamp": transcript.timestamp,
        "tag": tag,
        "text": one_line(last_prompt, _INDEXED_PROMPT_CHARACTERS),
    }


def _transcript_entry(brief: Fields) -> tuple[str, str]:
    return brief["tag"], brief["text"]


TRANSCRIPTS = TableKind("transcripts", _transcript_brief, _transcript_entry, identity=("runId",))


class TranscriptLog:
    """The transcripts in one memory folder. `transcripts.enabled=true` writes them.

    Args:
        path: The memory folder, which has the `transcripts` folder inside it.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._table = XhtmlTable(absolute_path(path), TRANSCRIPTS)

    @classmethod
    def for_agent(cls, name: str) -> TranscriptLog:
        """Return the log that an agent's runs are written to.

        Args:
            name: The agent's name.
        """
        return cls(home_path(checked_agent_name(name), "memory"))

    def run_ids(self) -> list[str]:
        """Return the ids of the stored runs, oldest first."""
        return [key for key, _ in self._table.records()]

    def read(self, run_id: str) -> Transcript | None:
        """Return a run's transcript, or None if there is none. A damaged one warns and gives None.

        Args:
            run_id: One of `run_ids()`, or the `run_id` of a `Result`.
        """
        try:
            return _as_transcript(self._table.read(run_id))
        except FileNotFoundError:
            return None
        except (OSError, ValueError) as error:
            CONSOLE.warn(f"Skipping the transcript {run_id} in {self._table.folder}: {error}.")
            return None

    def _write(self, scope: RunScope, history: Sequence[Message], outcome: str, turns: int) -> None:
        agent = scope.config.agent
        messages = portable_messages(history)
        # XML cannot hold these two characters, but it can hold their JSON escapes.
        conversation = dump_json(messages).replace("\ufffe", "\\ufffe").replace("\uffff", "\\uffff")
        fields = {
            "agent": agent,
            "conversation": conversation,
            "outcome": outcome,
            "runId": scope.run_id,
            "timestamp": now_iso(),
            "turns": str(turns),
        }
        about = xml_text(f"{agent}, {minute_in_utc(fields['timestamp'])}")
        tag = f'<span class="tag">{outcome}, {counted(turns, "turn")}</span>'
        view = f"<p><small>{about}{tag}</small></p>\n{render_conversation(agent, messages)}"
        with memory_access(scope, "transcripts", "save") as access:
            self._table.add(fields, scope.run_id, view)
            access["count"] = 1
            access["size"] = len(conversation)


def save_transcript(scope: RunScope, history: Sequence[Message], outcome: str, turns: int) -> None:
    """Store a run's transcript. A failure is only a notice: it must not cost the run its answer."""
    try:
        log = TranscriptLog(scope.config.agent_path("memory"))
        log._write(scope, history, outcome, turns)
    except (ZsmithError, ValueError) as error:
        scope.notice("not_saved", f"The transcript was not saved. {error}")
