"""What a turn has done to files, and the file that keeps the turns of a conversation."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import stat
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from zsmith import HOLD_SECONDS, Copies, Entry, Json, names_in, text_digest, upwards

JOURNAL_FORMAT = {"format": "zsmith-undo", "version": 2}
USUAL_FILE_MODE = 0o644
USUAL_FOLDER = Entry("folder", 0o755)
PROMPT_DIGEST_DIGITS = 16


class Step(NamedTuple):
    """What was at a path before a turn and after it, where None is nothing.

    `is_agents` says that the change is certainly the agent's, which holds only for an edit. During
    a command, the user may have saved the file.
    """

    before: Entry | None
    after: Entry | None
    is_agents: bool


class NotedPrompt(NamedTuple):
    """A prompt, by which a conversation's history is matched with its turns."""

    number: int  # of its turn
    digest: str
    opens_the_turn: bool


@dataclasses.dataclass
class Turn:
    """One prompt's changes.

    Attributes:
        gaps: Say, each in a sentence, what may be missing from them.
        number: The number of the prompt that began it, or that came last before it.
        parts: The turns that were joined into this one, for a rewind.
    """

    title: str = ""
    steps: dict[str, Step] = dataclasses.field(default_factory=dict)
    gaps: list[str] = dataclasses.field(default_factory=list)
    number: int = 0
    parts: list[Turn] = dataclasses.field(default_factory=list)
    _json: str = ""  # kept, since a turn that has installed packages is large

    @property
    def is_empty(self) -> bool:
        return not (self.steps or self.gaps)

    def add(self, path: str, step: Step) -> None:
        """Join a change to what the turn has done to the same path before."""
        self._json = ""
        earlier = self.steps.pop(path, None)
        if earlier:
            is_unbroken = earlier.is_agents and earlier.after == step.before
            step = Step(earlier.before, step.after, step.is_agents and is_unbroken)
        if step.before != step.after:
            self.steps[path] = step

    def rename_contents(self, new_names: Mapping[str, str]) -> None:
        """Replace the names of some contents in all steps."""

        def renamed(entry: Entry | None) -> Entry | None:
            if not entry:
                return None
            return entry._replace(content=new_names.get(entry.content, entry.content))

        self._json = ""
        for path, step in self.steps.items():
            self.steps[path] = Step(renamed(step.before), renamed(step.after), step.is_agents)

    def add_gap(self, gap: str) -> None:
        if gap not in self.gaps:
            self.gaps.append(gap)
            self._json = ""

    def to_json(self) -> str:
        if not self._json:
            self._json = json.dumps(
                {"title": self.title, "steps": self.steps, "gaps": self.gaps, "number": self.number}
            )
        return self._json

    def copied_bytes(self) -> int:
        """Return the size of the copies that the turn needs."""
        files = set()
        for step in self.steps.values():
            for entry in (step.before, step.after):
                if entry and entry.kind == "file":
                    files.add(entry)
        return sum(entry.size for entry in files)


@dataclasses.dataclass
class Turns:
    """A conversation's turns, each list with its newest last.

    Attributes:
        undone: What each `/undo` has changed, as a turn. Taking that back is `/redo`.
        count: The number of the newest prompt.
        prompts: The prompts to which files can be rewound, since all later changes are kept.
    """

    done: list[Turn] = dataclasses.field(default_factory=list)
    undone: list[Turn] = dataclasses.field(default_factory=list)
    count: int = 0
    prompts: list[NotedPrompt] = dataclasses.field(default_factory=list)

    def add_prompt(self, text: str, opens_the_turn: bool) -> None:
        self.prompts.append(NotedPrompt(self.count, _digest_of(text), opens_the_turn))

    def numbers_of(self, texts: Sequence[str]) -> list[int | None]:
        """Return the number of the turn that each prompt opened, or None. The newest is first."""
        noted = list(self.prompts)
        numbers: list[int | None] = []
        for text in texts:
            number = None
            if noted and noted[-1].digest == _digest_of(text):
                prompt = noted.pop()
                if prompt.opens_the_turn:
                    number = prompt.number
            numbers.append(number)
        return numbers

    def since(self, number: int) -> Turn:
        """Join the turns from a prompt on into one."""
        joined = Turn(parts=[turn for turn in self.done if turn.number >= number])
        for turn in joined.parts:
            for path, step in turn.steps.items():
                joined.add(path, step)
            for gap in turn.gaps:
                joined.add_gap(gap)
        return joined

    def keep_newest(self, most: int, most_bytes: int) -> None:
        """Drop the empty turns, and the oldest. No rewind of files reaches past those."""
        turns = [turn for turn in self.done if not turn.is_empty]
        kept = turns[-most:]
        while len(kept) > 1 and sum(map(Turn.copied_bytes, kept)) > most_bytes:
            del kept[0]
        for dropped in turns[: len(turns) - len(kept)]:
            self.prompts = [prompt for prompt in self.prompts if prompt.number > dropped.number]
        self.done = kept

    def to_bytes(self) -> bytes:
        """Return the journal as JSON. It is put together as text, since each turn keeps its own."""
        fields = {**JOURNAL_FORMAT, "count": self.count, "prompts": self.prompts}
        start = json.dumps(fields).removesuffix("}")
        done = ",".join(map(Turn.to_json, self.done))
        undone = ",".join(map(Turn.to_json, self.undone))
        return f'{start}, "turns": [{done}], "undone": [{undone}]}}'.encode()


def _digest_of(prompt: str) -> str:
    return text_digest(prompt)[:PROMPT_DIGEST_DIGITS]


def parsed_turns(data: bytes, old_copies: str, copies: Copies) -> Turns:
    """Read a journal. Raises one of `MALFORMED`. Version 1 has its copies in `old_copies`."""
    stored = json.loads(data)
    if stored["version"] == 1:
        return Turns([_turn_of_version_1(rows, old_copies, copies) for rows in stored["turns"]])
    if stored["version"] != JOURNAL_FORMAT["version"]:
        raise ValueError("a later zsmith has written it")
    done = [_turn(each) for each in stored["turns"]]
    undone = [_turn(each) for each in stored["undone"]]
    prompts = [NotedPrompt(*each) for each in stored.get("prompts", ())]
    return Turns(done, undone, int(stored.get("count", 0)), prompts)


def _turn(stored: Json) -> Turn:
    steps = {}
    for path, (before, after, is_agents) in stored["steps"].items():
        steps[path] = Step(_entry(before), _entry(after), is_agents)
    return Turn(str(stored["title"]), steps, list(stored["gaps"]), int(stored.get("number", 0)))


def _entry(stored: list[Any] | None) -> Entry | None:
    return Entry(*stored) if stored else None


def _turn_of_version_1(rows: list[Any], old_copies: str, copies: Copies) -> Turn:
    """Convert a turn of version 1, which has a row for each plain file that it changed.

    A row has the file's earlier mode only if a command made the change.
    """

    def entry(digest: str | None, mode: int) -> Entry | None:
        if digest is None:
            return None
        with contextlib.suppress(OSError):  # then it is reported as missing
            copies.keep_file(os.path.join(old_copies, os.path.basename(digest)))
        size = os.path.getsize(copies.path_of(digest)) if copies.has(digest) else 0
        return Entry("file", mode, digest, size)

    turn = Turn()
    for path, before, after, mode, made_folders in rows:
        mode_now = USUAL_FILE_MODE
        with contextlib.suppress(OSError):
            mode_now = stat.S_IMODE(os.stat(path).st_mode)
        is_an_edit = before is not None and not mode
        old = entry(before, mode or mode_now)
        new = entry(after, mode_now)
        turn.add(path, Step(old, new, is_an_edit))
        _, *folders_above = upwards(path)
        for folder in folders_above[:made_folders]:
            turn.add(folder, Step(None, USUAL_FOLDER, is_agents=False))
    return turn


def remove_old_copies(old_copies: str) -> None:
    """Remove the copies of version 1 that nothing has used for two weeks."""
    for name in names_in(old_copies):
        path = os.path.join(old_copies, name)
        with contextlib.suppress(OSError):
            if os.path.getmtime(path) < time.time() - HOLD_SECONDS:
                os.unlink(path)
