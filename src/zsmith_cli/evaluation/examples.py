"""Keeping the runs that passed, as examples for `with_examples`."""

from __future__ import annotations

import os
from collections.abc import Iterable

from zsmith import (
    CONSOLE,
    MALFORMED,
    ConfigError,
    Json,
    conversations_in,
    counted,
    dump_json,
    read_rows,
    reason_of,
    write_atomically,
)

from .cases import Case


class ExamplesFile:
    """The file of `--save-examples`. It keeps its examples, and gains one for each new prompt."""

    def __init__(self, path: str, cases: list[Case]) -> None:
        if len({case.agent for case in cases}) > 1:
            raise ConfigError(
                "These cases have several agents, and examples are for one. Put each agent's cases "
                "into a file of their own."
            )
        self._path = path
        self._examples: list[list[Json]] = []
        self._prompts: set[str] = set()
        if os.path.exists(path) and os.path.getsize(path) > 0:
            self._read()

    def _read(self) -> None:
        for place, messages in conversations_in(self._path).items():
            try:
                self._prompts.add(_prompt_of(messages))
            except (ConfigError, *MALFORMED):
                raise ConfigError(f"{place} is no example. Choose another file.") from None
            self._examples.append(messages)

    def add(self, rows: Iterable[Json]) -> None:
        """Add the shortest run of each case that is fit to be followed, and write the file."""
        before = len(self._examples)
        for row in sorted(filter(is_exemplary, rows), key=lambda row: row["turns"]):
            prompt = _prompt_of(row["messages"])
            if prompt not in self._prompts:
                self._prompts.add(prompt)
                self._examples.append(row["messages"])
        added = len(self._examples) - before
        if added:
            self._write()
        CONSOLE.note(f"Added {counted(added, 'example')} to {self._path}.")

    def _write(self) -> None:
        text = "".join(dump_json(messages) + "\n" for messages in self._examples)
        try:
            write_atomically(os.path.realpath(self._path), text.encode())
        except OSError as error:
            raise ConfigError(f"Cannot write {self._path}: {reason_of(error)}.") from None


def is_exemplary(row: Json) -> bool:
    """Say whether a run is fit to be followed: it has passed, and without doubts."""
    return bool(row["passed"] and not row.get("doubts"))


def _prompt_of(messages: list[Json]) -> str:
    return read_rows(messages).messages[0].text
