"""Recording what each turn does to a tree, by comparing its states, and taking turns back."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from zsmith import (
    CONSOLE,
    MALFORMED,
    Config,
    Copies,
    Entry,
    HalfRestored,
    StateRecorder,
    ToolError,
    TreeRestorer,
    TreeState,
    check_cancelled,
    do_nothing,
    holds_home,
    is_installed,
    listed,
    reason_of,
    unwritable_home,
    upwards,
    write_atomically,
)

from .git_files import LOCK, GitFiles
from .reversal import Planner, Reversal
from .turns import Step, Turn, Turns, parsed_turns, remove_old_copies

MOST_RECORDED_ENTRIES = 200_000
MOST_TURNS = 20
KEPT_BUDGETS = 3  # older turns go once the copies of all take this many times the budget
HOLDS_HOME = "Commands are not recorded in a folder that holds your home folder."
NOT_RECORDED = "What a command changed could not be recorded"


class Journal:
    """The changes of one conversation's last turns. It is stored beside the session.

    A span is a time in which a command may change the tree. Its changes are found by comparing
    the tree's state at its beginning with that at its end.

    Attributes:
        has_background: Whether a command runs on between calls. Then nothing goes unrecorded.
    """

    def __init__(self, tree: str, config: Config) -> None:
        self.has_background = False
        self._tree = tree
        self._config = config
        self._budget = config.integer("code.undo.max.bytes", minimum=0)
        self._copies = Copies()
        self._restorer = TreeRestorer(self._copies)
        self._path = ""
        self._turns = Turns()
        self._stored = b""  # what was last written to that path
        self._recorder: StateRecorder | None = None
        self._git = GitFiles(tree)
        self._roots: list[str] = []
        self._state: TreeState | None = None  # during a span, the state to compare with

    def open(self, session: str) -> None:
        """Go on with a conversation's stored changes."""
        path = self._config.agent_path("sessions", session + ".undo")
        if path == self._path:
            return
        self._path = path
        self._turns = Turns()
        self._stored = b""
        self.has_background = False
        old_copies = self._config.agent_path("undo")  # where version 1 kept them
        try:
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                self._turns = parsed_turns(file.read(), old_copies, self._copies)
        except (OSError, *MALFORMED):
            aside = f"{path}.{os.urandom(2).hex()}.damaged"
            with contextlib.suppress(OSError):
                os.rename(path, aside)
            CONSOLE.warn(f"{aside} cannot be read, so earlier turns cannot be undone.")
        remove_old_copies(old_copies)
        running = self._copies.held(self._running_hold)
        if running:
            self._make_up_for_a_kill(running.decode(errors="replace"))

    @property
    def _running_hold(self) -> str:
        """The name of the hold that keeps the state before a command, for as long as that runs."""
        return f"running {self._path}"

    def _make_up_for_a_kill(self, saved_state: str) -> None:
        """Finish the record of a command whose end no zsmith has seen."""
        before = TreeState({}, {})
        with contextlib.suppress(OSError):
            before = TreeState.parsed(self._copies.read(saved_state))
        self._look_at_the_repository()
        if all(root in before.listings for root in self._roots):
            self._state = before
        else:
            self._turn.add_gap(f"{NOT_RECORDED}, since zsmith was stopped meanwhile.")
        self._end_span()

    @property
    def _turn(self) -> Turn:
        """The newest turn. One is begun if there is none."""
        if not self._turns.done:
            self._turns.done.append(Turn())
        return self._turns.done[-1]

    @property
    def changed_files(self) -> int:
        """How many files the kept turns have changed. A turn may be running meanwhile."""
        paths: set[str] = set()
        for turn in list(self._turns.done):
            paths.update(list(turn.steps))
        return len(self.names(paths))

    def names(self, paths: Iterable[str]) -> list[str]:
        """Name some paths for a person."""
        return self._planner().names(paths)

    def _planner(self) -> Planner:
        """Return a new planner, which sees the repository's layout as it is now."""
        return Planner(self._tree, self._copies)

    @contextlib.contextmanager
    def noting_turn(self, title: str) -> Iterator[None]:
        """Count what is noted meanwhile as one turn."""
        turns = self._turns
        turns.keep_newest(MOST_TURNS - 1, KEPT_BUDGETS * self._budget)
        turns.count += 1
        turns.done.append(Turn(title, number=turns.count))
        self._look_at_the_repository()
        try:
            if self.has_background:
                self._begin_span()
            yield
        finally:
            self._end_span()
            self._copies.sweep()

    def note_other_folder(self, folder: str) -> None:
        """Have an undo ask first about the turns so far, which have changed another folder."""
        for turn in (*self._turns.done, *self._turns.undone):
            if turn.steps:
                turn.add_gap(f"These changes were made in {folder}.")

    def note_prompt(self, text: str, opens_the_turn: bool) -> None:
        """Note that a prompt has entered the history, at the start of a turn or during it."""
        with self._storing():
            self._turns.add_prompt(text, opens_the_turn)

    def forget_prompts(self, since: int | None = None) -> None:
        """Note that the prompts from a number on, or else the newest, have left the history."""
        turns = self._turns
        first_gone = since or turns.count
        with self._storing():
            turns.prompts = [prompt for prompt in turns.prompts if prompt.number < first_gone]

    def numbers_of(self, prompts: Sequence[str]) -> list[int | None]:
        """Return the turn's number for each prompt, which come with the newest first.

        One that was sent during a turn has none, and nor has one whose changes are no longer kept.
        """
        return self._turns.numbers_of(prompts)

    def changed_since(self, number: int) -> tuple[list[str], list[str]]:
        """Name what the turns from a prompt on have changed, and list the gaps in their record."""
        joined = self._turns.since(number)
        return self.names(joined.steps), joined.gaps

    def _look_at_the_repository(self) -> None:
        """Decide what is recorded. That holds for a whole turn, so that its states agree."""
        self._git = GitFiles(self._tree)
        roots = self._git.roots()
        if roots != self._roots:
            self._roots = roots
            self._recorder = StateRecorder(roots, self._budget, MOST_RECORDED_ENTRIES)

    @contextlib.contextmanager
    def noting_edits(self, paths: list[str]) -> Iterator[None]:
        """Note what an edit does to some real paths. Raises ToolError if no copy can be kept."""
        self._catch_up()
        affected = set(paths)
        for path in paths:  # the edit makes the missing folders above it too
            affected.update(above for above in upwards(path) if not os.path.lexists(above))
        try:
            before = {path: self._restorer.entry_now(path) for path in affected}
        except OSError as error:
            raise unwritable_home(error) from None
        try:
            yield
        finally:
            edited = {}
            with self._storing():
                for path, entry in before.items():
                    edited[path] = self._restorer.entry_now(path)
                    self._turn.add(path, Step(entry, edited[path], is_agents=True))
            self._catch_up(edited)

    @contextlib.contextmanager
    def noting_command(self, leaves_sandbox: bool = False) -> Iterator[None]:
        """Note what changes in the tree meanwhile. Raises ToolError if no copy can be kept."""
        if leaves_sandbox:
            self._turn.add_gap("A command ran outside the sandbox. What it did elsewhere stays.")
        if not self._state:
            self._begin_span(check_cancelled)
        try:
            yield
        finally:
            if not self.has_background:
                self._end_span()

    def _begin_span(self, on_copy: Callable[[], object] = do_nothing) -> None:
        """Record the tree's state before a command may change it."""
        if holds_home(self._tree):
            self._turn.add_gap(HOLDS_HOME)
            return
        assert self._recorder
        try:
            self._state = self._recorder.record(on_copy, is_first=True)
            self._store()
            self._copies.hold(self._running_hold, self._recorder.saved_copy().encode())
        except OSError as error:
            raise unwritable_home(error) from None

    def _catch_up(self, edited: Mapping[str, Entry | None] | None = None) -> None:
        """If a span has begun, add what has changed to the turn, and go on from the state now.

        `edited` has what an edit has just left at some paths. The turn has those changes already.
        """
        if not (self._state and self._recorder):
            return
        with self._storing():
            before = self._state
            self._state = self._recorder.record()
            self._note_changes(before, self._state, edited or {})
            self._note_gaps(before, self._state)
            self._store()
            self._copies.hold(self._running_hold, self._recorder.saved_copy().encode())

    def _end_span(self) -> None:
        """Note the last changes, and stop comparing states."""
        self._catch_up()
        self._state = None
        with self._storing():
            self._copies.release(self._running_hold)

    def _note_changes(
        self, before: TreeState, after: TreeState, edited: Mapping[str, Entry | None]
    ) -> None:
        """Add what differs between two states to the turn, except what must not be undone."""
        changes = after.changes_since(before)
        other_places = self._git.other_places() if changes else []
        for path, (old, new) in changes.items():
            old = edited.get(path, old)
            if old == new or self._git.is_anothers(path, other_places):
                continue
            if self._git.is_a(LOCK, path):  # whoever holds it removes it
                continue
            if not self._git.stage_the_same(path, old, new):
                self._turn.add(path, Step(old, new, is_agents=False))

    def _note_gaps(self, before: TreeState, after: TreeState) -> None:
        """Tell the turn of what may have changed between two states, but is not recorded."""
        touched = after.uncopied_files_touched_since(before)
        names = self.names([path for path in touched if not is_installed(path)])
        if names:
            self._turn.add_gap(f"These may have changed, and cannot be restored: {listed(names)}.")
        unrecorded = []
        for folder in before.unseen.keys() | after.unseen.keys():
            # What we could list neither before nor after, a command could not either.
            stayed_closed = before.unseen.get(folder) == after.unseen.get(folder) == "closed"
            if not stayed_closed:
                unrecorded.append(folder)
        names = self.names(unrecorded)
        if names:
            limit = f"past {MOST_RECORDED_ENTRIES:,} files, or cannot be listed"
            self._turn.add_gap(f"Not recorded, since they lie {limit}: {listed(names)}.")

    @contextlib.contextmanager
    def _storing(self) -> Iterator[None]:
        """Store the journal afterwards. The work is done by then, so a failure leaves a gap."""
        try:
            yield
            self._store()
        except OSError as error:
            self._turn.add_gap(f"{NOT_RECORDED}: {reason_of(error)}.")
            CONSOLE.warn_once(f"Changes cannot be noted for /undo: {reason_of(error)}.")

    def _store(self) -> None:
        """Write the journal if it has changed, and hold the copies that it names."""
        data = self._turns.to_bytes()
        if not self._path or data == self._stored:
            return
        if any(turn.steps for turn in self._turns.done + self._turns.undone):
            self._copies.hold(self._path, data)
        write_atomically(self._path, data)
        self._stored = data

    @property
    def has_quiet_last_turn(self) -> bool:
        """Whether the newest turn has changed nothing, so that an undo would reach further back."""
        return bool(self._turns.done) and self._turns.done[-1].is_empty

    def plan(self, is_redo: bool = False) -> Reversal | None:
        """Plan to take back the last turn that changed anything, or else the last undo."""
        turns = self._turns.undone if is_redo else self._turns.done
        for turn in reversed(turns):
            if not turn.is_empty:
                return self._planner().plan(turn, is_redo)
        return None

    def plan_rewind(self, number: int) -> Reversal:
        """Plan to take back all turns from a prompt on."""
        return self._planner().plan(self._turns.since(number), is_redo=False)

    def carry_out(self, reversal: Reversal, keeps_doubts: bool = False) -> list[str]:
        """Make a reversal's changes, all or none, and return their paths. Raises ToolError.

        What they overwrite is stored first, as the turn that brings it back.
        """
        changes = reversal.changes
        if keeps_doubts:
            changes = self._planner().without(changes, reversal.doubts)
        turns = self._turns
        is_redo = any(turn is reversal.turn for turn in turns.undone)
        if is_redo:
            source, target = turns.undone, turns.done
        else:
            source, target = turns.done, turns.undone
        target.append(reversal.as_turn(changes, turns.count))
        try:
            self._store()
            self._restorer.restore(changes)
        except HalfRestored as error:
            raise ToolError(
                f"Cannot restore {error.filename}: {reason_of(error)}. Only some files have "
                "changed. Mend that, and then /undo goes on, or /redo takes them back."
            ) from None
        except OSError as error:
            with self._storing():
                target.pop()
            place = f" {error.filename}" if error.filename else ""
            raise ToolError(
                f"Cannot restore{place}: {reason_of(error)}. Nothing changed."
            ) from None
        with self._storing():
            _remove_taken_back(source, reversal.turn)
            del target[:-MOST_TURNS]
            new_names = self._restorer.renamed_contents(changes)
            if new_names:
                for turn in turns.done + turns.undone:
                    turn.rename_contents(new_names)
        return list(changes)


def _remove_taken_back(turns: list[Turn], taken_back: Turn) -> None:
    """Remove from a list a turn, the turns that were joined into it, and all empty ones."""
    gone = {id(turn) for turn in [taken_back, *taken_back.parts]}  # two turns may be equal
    others = [turn for turn in turns if id(turn) not in gone]
    turns[:] = [turn for turn in others if not turn.is_empty]
