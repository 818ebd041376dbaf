"""Evaluated prompts that are kept: in slots, in memory, and on disk for later starts."""

from __future__ import annotations

import binascii
import contextlib
import os
import threading
from collections.abc import Sequence

from ....base.files import open_regular_file, write_atomically
from ....base.records import Record
from ....config.home import home_path
from .engine import Engine
from .slots import Slot

WORTH_KEEPING = 32  # tokens
_MOST_SNAPSHOTS = 32
# The next turn's prompt may differ in the last few tokens of this one, which open the reply.
_UNSETTLED_TOKENS = 8
_STATE_CHECKSUM_BYTES = 4


class _Snapshot(Record):
    tokens: list[int]
    data: bytearray


def shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    """Count the tokens that both start with."""
    for index, (token, other_token) in enumerate(zip(one, other)):
        if token != other_token:
            return index
    return min(len(one), len(other))


class PromptCache:
    """Keeps the states of evaluated prompts, and restores them. For the engine's thread alone.

    `most_bytes` limits the states in memory, and again those on disk. A prompt's `opening` counts
    its first tokens, which are the system prompt and the tools.
    """

    def __init__(self, engine: Engine, most_bytes: int) -> None:
        self._identity = engine.identity
        self._context = engine.context
        self._most_bytes = most_bytes
        self._snapshots: list[_Snapshot] = []  # the oldest first
        self._being_written: set[str] = set()

    def slot_for(self, tokens: list[int], opening: int, idle: Sequence[Slot]) -> Slot:
        """Choose an idle slot, and fill it with as much of these tokens as is already known."""
        prompt = tokens[:-1]  # the last token is evaluated in any case, for its logits
        slot = min(idle, key=lambda slot: self._unfitness(slot, prompt))
        if self._holds_other_work(slot, prompt):
            self._keep(slot)
        slot.spent_from = None
        slot.rewind(shared_length(slot.tokens, prompt))
        self._share_from_slots(slot, prompt)
        # Cells in use slow a CPU's attention down, for all. A GPU loses more by copying them out.
        if self._nothing_runs(idle) and not self._context.is_all_on_gpu:
            for other in idle:
                if other is not slot:
                    self.vacate(other, prompt)
        self._restore_from_memory(slot, prompt, idle)
        if self._is_stored(opening) and len(slot.tokens) + WORTH_KEEPING <= opening:
            self._restore_from_disk(slot, prompt[:opening], idle)
        return slot

    def checkpoints(self, prompt: list[int], opening: int, may_go_on: bool) -> list[int]:
        """List the lengths at which a batch must end, so that `reached` can save the state."""
        # Also without a file: where a batch ends changes the last digits of what follows.
        if self._context.can_rewind or not may_go_on:
            return [opening]
        return [opening, len(prompt) - _UNSETTLED_TOKENS]

    def reached(self, slot: Slot, opening: int) -> None:
        """Save the state of a slot that has just been evaluated up to a checkpoint."""
        if len(slot.tokens) == opening:
            if not self._is_stored(opening):
                return
            self._store(slot)
        if not self._context.can_rewind:
            self._keep(slot)

    def vacate(self, slot: Slot, staying: Sequence[int] = ()) -> None:
        """Free a slot's cells. Its state goes to memory, unless `staying` has nearly all of it."""
        if self._holds_other_work(slot, staying):
            self._keep(slot)
        slot.rewind(0)

    def _nothing_runs(self, idle: Sequence[Slot]) -> bool:
        return len(idle) == len(self._context.slots)

    def _unfitness(self, slot: Slot, prompt: list[int]) -> tuple[bool, int]:
        """Rank a slot for a prompt. The lowest holds no other work, and spares the most tokens."""
        return self._holds_other_work(slot, prompt), -self._spared(slot.tokens, prompt)

    def _holds_other_work(self, slot: Slot, prompt: Sequence[int]) -> bool:
        """Say whether a slot has tokens that are worth keeping, and that this prompt lacks."""
        of_use = slot.tokens[: slot.spent_from]
        return len(of_use) - shared_length(of_use, prompt) > WORTH_KEEPING

    def _spared(self, tokens: list[int], prompt: list[int]) -> int:
        """Count the prompt's tokens that a state with these tokens would spare."""
        shared = shared_length(tokens, prompt)
        if shared < len(tokens) and not self._context.can_rewind:
            return 0
        return shared

    def _share_from_slots(self, slot: Slot, prompt: list[int]) -> None:
        """Share the cells of another slot, if that has more of the prompt."""
        if self._context.can_rewind:
            best = max(self._context.slots, key=lambda other: self._spared(other.tokens, prompt))
            length = self._spared(best.tokens, prompt)
            if length > len(slot.tokens):
                slot.share(best, length)

    def _restore(self, slot: Slot, saved: _Snapshot, idle: Sequence[Slot]) -> bool:
        """Put a saved state into a slot. Idle slots give way if it finds no room."""
        if slot.restore(*saved):
            return True
        for other in idle:
            self.vacate(other)
        return slot.restore(*saved)

    def _restore_from_memory(self, slot: Slot, prompt: list[int], idle: Sequence[Slot]) -> None:
        """Restore the snapshot that has the most of the prompt, if the slot has less."""
        if not self._snapshots:
            return
        can_rewind = self._context.can_rewind
        best = max(reversed(self._snapshots), key=lambda saved: self._spared(saved.tokens, prompt))
        margin = _UNSETTLED_TOKENS if can_rewind else 0
        if self._spared(best.tokens, prompt) <= len(slot.tokens) + margin:
            return
        if not self._restore(slot, best, idle):
            self._share_from_slots(slot, prompt)
            return
        kept = slot.rewind(shared_length(best.tokens, prompt))
        is_spent = can_rewind and len(best.tokens) - kept <= WORTH_KEEPING
        self._snapshots = [saved for saved in self._snapshots if saved is not best]
        if not is_spent:
            self._snapshots.append(best)

    def _keep(self, slot: Slot) -> None:
        """Copy a slot's state into memory. The oldest snapshots give way."""
        size = slot.state_size()
        if size > self._most_bytes:
            return
        snapshots = self._snapshots
        while sum(len(saved.data) for saved in snapshots) + size > self._most_bytes:
            del snapshots[0]
        snapshots.append(_Snapshot(list(slot.tokens), slot.state()))
        if len(snapshots) > _MOST_SNAPSHOTS:
            del snapshots[0]

    def _is_stored(self, opening: int) -> bool:
        """Say whether the state after an opening of this length goes to the disk."""
        return self._most_bytes > 0 and opening >= WORTH_KEEPING

    def _key_and_path(self, tokens: list[int]) -> tuple[bytes, str]:
        import hashlib

        key = hashlib.sha256(f"1 {self._identity} {tokens}".encode(errors="replace")).digest()
        return key, home_path("cache", "prompts", key.hex()[:32] + ".state")

    def _restore_from_disk(self, slot: Slot, tokens: list[int], idle: Sequence[Slot]) -> None:
        """Load a file: its key, a checksum, and the data, which llama.cpp takes on trust."""
        key, path = self._key_and_path(tokens)
        with contextlib.suppress(OSError), open_regular_file(path) as file:
            head = file.read(len(key) + _STATE_CHECKSUM_BYTES)
            size = os.fstat(file.fileno()).st_size
            data = bytearray(min(size - len(head), self._most_bytes))
            file.readinto(data)  # type: ignore[attr-defined]
            if head != key + _checksum(data):
                os.unlink(path)
            elif self._restore(slot, _Snapshot(tokens, data), idle):
                os.utime(path)
            elif self._nothing_runs(idle):  # else it may only have lacked room
                os.unlink(path)

    def _store(self, slot: Slot) -> None:
        """Start writing a slot's state to the disk, unless it is there or is too large."""
        key, path = self._key_and_path(slot.tokens)
        is_there = path in self._being_written or os.path.exists(path)
        if is_there or slot.state_size() > self._most_bytes:
            return
        data = slot.state()
        self._being_written.add(path)
        writer = threading.Thread(target=self._write, args=(path, key, data), daemon=False)
        with contextlib.suppress(RuntimeError):  # Python is exiting
            writer.start()

    def _write(self, path: str, key: bytes, data: bytearray) -> None:
        """Write a state on a thread of its own, so that the reply's first token need not wait."""
        with contextlib.suppress(OSError):
            write_atomically(path, key + _checksum(data) + data)
            entries = os.scandir(os.path.dirname(path))
            files = sorted(entries, key=lambda file: file.stat().st_mtime)
            while sum(file.stat().st_size for file in files) > self._most_bytes:
                os.unlink(files.pop(0))
        self._being_written.discard(path)


def _checksum(data: bytearray) -> bytes:
    return binascii.crc32(data).to_bytes(_STATE_CHECKSUM_BYTES, "little")
