"""Evaluated prompts that are kept: in memory for other conversations, on disk for later starts."""

from __future__ import annotations

import binascii
import contextlib
import os
from collections.abc import Sequence
from typing import NamedTuple

from ...core.cancel import CancelToken
from ...core.files import open_regular_file, write_atomically
from ...core.home import home_path
from .engine import Engine

_WORTH_KEEPING = 32  # tokens
_MOST_SNAPSHOTS = 32
# The next turn's prompt may differ in the last few tokens of this one, which open the reply.
_UNSETTLED_TOKENS = 8


class _Snapshot(NamedTuple):
    tokens: list[int]
    data: bytearray


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    return next(
        (i for i, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other))
    )


class PromptCache:
    """One for each engine, used under its lock. `most_bytes` holds for memory and disk alike."""

    def __init__(self, engine: Engine, most_bytes: int) -> None:
        self._engine = engine
        self._most_bytes = most_bytes
        self._snapshots: list[_Snapshot] = []  # the oldest first

    def start_from(self, prompt: list[int], opening: int, cancel: CancelToken) -> int:
        """Bring the context to this prompt, and return how many tokens needed no evaluation.

        Its first `opening` tokens are the system prompt and the tools.
        """
        engine, settled = self._engine, prompt[:-1]  # the last token's logits start the reply
        self._take_best(settled)
        is_stored = self._most_bytes > 0 and opening >= _WORTH_KEEPING
        if is_stored and len(engine.tokens) + _WORTH_KEEPING <= opening:
            self._load(prompt[:opening])
        reused = len(engine.tokens)
        # Also without a file: where a batch ends changes the last digits of what follows.
        if engine.evaluate_up_to(prompt[:opening], cancel) and is_stored:
            self._store()
        if not engine.can_rewind and engine.evaluate_up_to(prompt[:-_UNSETTLED_TOKENS], cancel):
            self._keep()
        engine.evaluate_up_to(prompt, cancel)
        return reused

    def _take_best(self, prompt: list[int]) -> None:
        engine = self._engine
        best = max(
            reversed(self._snapshots), key=lambda x: self._use(x.tokens, prompt), default=None
        )
        here = shared_length(engine.tokens, prompt)
        if len(engine.tokens) - here > _WORTH_KEEPING:  # that is another conversation's work
            self._keep()
        usable = engine.rewind(here)
        margin = _UNSETTLED_TOKENS if engine.can_rewind else 0
        if best and self._use(best.tokens, prompt) > usable + margin:
            engine.restore(*best)
            kept = engine.rewind(shared_length(best.tokens, prompt))
            is_spent = engine.can_rewind and len(best.tokens) - kept <= _WORTH_KEEPING
            self._snapshots = [x for x in self._snapshots if x is not best]
            if not is_spent:
                self._snapshots.append(best)

    def _use(self, tokens: list[int], prompt: list[int]) -> int:
        shared = shared_length(tokens, prompt)
        return shared if self._engine.can_rewind or shared == len(tokens) else 0

    def _keep(self) -> None:
        size, snapshots = self._engine.state_size(), self._snapshots
        if size <= self._most_bytes:
            while sum(len(x.data) for x in snapshots) + size > self._most_bytes:
                del snapshots[0]
            snapshots.append(_Snapshot(list(self._engine.tokens), self._engine.state()))
            del snapshots[:-_MOST_SNAPSHOTS]

    def _key_and_path(self, tokens: list[int]) -> tuple[bytes, str]:
        import hashlib

        key = hashlib.sha256(
            f"1 {self._engine.identity} {tokens}".encode(errors="replace")
        ).digest()
        return key, home_path("cache", "prompts", key.hex()[:32] + ".state")

    def _load(self, tokens: list[int]) -> None:
        """A file is its key, a checksum and llama.cpp's data, which trusts what it is given."""
        key, path = self._key_and_path(tokens)
        with contextlib.suppress(OSError), open_regular_file(path) as file:
            head, size = file.read(len(key) + 4), os.fstat(file.fileno()).st_size
            data = bytearray(min(size - len(head), self._most_bytes))
            file.readinto(data)  # type: ignore[attr-defined]
            if head == key + _checksum(data) and self._engine.restore(tokens, data):
                os.utime(path)
            else:
                os.unlink(path)

    def _store(self) -> None:
        key, path = self._key_and_path(self._engine.tokens)
        if not self._engine.can_rewind:
            self._keep()
        if os.path.exists(path) or self._engine.state_size() > self._most_bytes:
            return
        data = self._engine.state()
        with contextlib.suppress(OSError):
            write_atomically(path, key + _checksum(data) + data)
            files = sorted(os.scandir(os.path.dirname(path)), key=lambda x: x.stat().st_mtime)
            while sum(file.stat().st_size for file in files) > self._most_bytes:
                os.unlink(files.pop(0))


def _checksum(data: bytearray) -> bytes:
    return binascii.crc32(data).to_bytes(4, "little")
