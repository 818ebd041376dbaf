"""What the page shows of one conversation or table: a list of entries that only grows.

The model's session cannot serve for that. It is summed up when it gets long, and has no sources.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator

from zsmith import (
    CONSOLE,
    HAS_OWN_PROGRESS,
    MALFORMED,
    PROGRESS_LISTENER,
    Cancelled,
    CancelToken,
    Json,
    ZsmithError,
    described_error,
    dump_json,
    has_format,
    one_line,
    open_for_append,
    open_regular_file,
    parse_json,
    reason_of,
    set_for_now,
    warn_of_damage,
    well_formed_json,
)

from ..exchange import Refusal
from ..jobs import Jobs

LOG_FORMAT = {"format": "zsmith-page", "version": 1}
STOPPED = "Stopped."
_INTERRUPTED = "The server stopped before this was finished."
_LONGEST_TITLE = 80
_LONGEST_WAIT_SECONDS = 20  # for news; a proxy would give up on a longer wait
_WAKING_SECONDS = 0.5  # between two looks at whether a waiting request was cancelled
_STOPPING_SECONDS = 5  # for a job to end, before its log is deleted


def end_entry(stop_reason: str, message: str = "") -> Json:
    """Make the entry with which every job ends."""
    return {"kind": "end", "stop_reason": stop_reason, "message": message}


def outcome_of(work: Callable[[], Json]) -> Json:
    """Run `work`, and return the end entry that it returns, or one for the error it raises."""
    try:
        return work()
    except Cancelled:
        return end_entry("cancelled", STOPPED)
    except ZsmithError as error:
        CONSOLE.warn(str(error))
        return end_entry("error", str(error))
    except (Exception, SystemExit) as error:  # a script's tool may call `sys.exit`
        CONSOLE.warn(f"A job of the page failed: {described_error(error)}")
        return end_entry("error", "The server failed. Its log says why.")


class Log:
    """A file of JSON Lines, its entries, and the one job that may be adding to them.

    Attributes:
        live: What the job shows for now, and is not kept, such as its progress.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.entries: list[Json] = []
        self.live: Json = {}
        self.job: CancelToken | None = None
        self._revision = 0
        self._line_is_open = False  # the file may end in the middle of a line
        self._changed = threading.Condition()
        with contextlib.suppress(FileNotFoundError):
            self._load()

    def _load(self) -> None:
        """Read the entries, and end a job that the last server left unfinished."""
        damaged = 0
        with open_regular_file(self.path) as file:
            line = file.readline()
            if not has_format(line, LOG_FORMAT, self.path):
                damaged += 1
            for line in file:
                try:
                    entry = parse_json(line.decode())
                    kind = entry["kind"]  # raises for JSON that is no entry
                    self.entries.append({"kind": kind, **entry})
                except MALFORMED:
                    if line.strip():
                        damaged += 1
        self._line_is_open = not line.endswith(b"\n")
        warn_of_damage(damaged, self.path)
        # A person's corrections may follow the end of a job.
        by_jobs = [entry for entry in self.entries if not entry.get("is_corrected")]
        if by_jobs and by_jobs[-1]["kind"] != "end":
            self._add_even_if_unstored(end_entry("error", _INTERRUPTED))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other threads from reading or changing the log inside the `with` block."""
        with self._changed:
            yield

    def add(self, entry: Json, title: str = "") -> None:
        """Store an entry, and tell those who wait. The first one brings the log's `title`."""
        entry = well_formed_json(entry)
        title = one_line(title, _LONGEST_TITLE)
        with self._changed:
            text = dump_json(entry) + "\n"
            if not self.entries:
                header = {**LOG_FORMAT, "title": title}
                text = dump_json(header) + "\n" + text
            self._append(text)
            self.entries.append(entry)
            self._note_change()

    def add_notice(self, text: str) -> None:
        """Add a notice once. Each job has a new fork, which does not know what has been said."""
        notice = {"kind": "notice", "text": text}
        if notice not in self.entries:
            self.add(notice)

    def _append(self, text: str) -> None:
        start = "\n" if self._line_is_open else ""
        try:
            with open_for_append(self.path) as file:
                file.write((start + text).encode())
        except OSError as error:
            problem = f"The server cannot store this: {reason_of(error)}."
            raise ZsmithError(f"{problem} See that its disk has room, and try again.") from None
        self._line_is_open = False

    def _add_even_if_unstored(self, entry: Json) -> None:
        try:
            self.add(entry)
        except ZsmithError:
            self.entries.append(entry)

    def show(self, **live: object) -> None:
        """Change what the job shows for now."""
        with self._changed:
            self.live = {**self.live, **live}
            self._note_change()

    def _note_change(self) -> None:
        self._revision += 1
        self._changed.notify_all()

    def news(self, after: int, revision: int | None, cancel: CancelToken) -> Json:
        """Return the entries from `after` on. While a job works, wait for another `revision`."""
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        with self._changed:
            while self.job and revision == self._revision:
                if time.monotonic() >= deadline:
                    break
                cancel.check()
                self._changed.wait(_WAKING_SECONDS)
            return {
                "entries": self.entries[after:],
                "count": len(self.entries),
                "revision": self._revision,
                "is_working": bool(self.job),
                **self.live,
            }

    def refuse_if_working(self) -> None:
        if self.job:
            raise Refusal(409, "The last request is still being worked on. Wait, or stop it.")

    def start(
        self, jobs: Jobs, work: Callable[[CancelToken], Json], first: Json, title: str = ""
    ) -> None:
        """Add the `first` entry, and start `work` as a job. `work` returns the job's end entry."""
        cancel = CancelToken()
        with self._changed:
            self.refuse_if_working()
            jobs.start(lambda: self._run(work, cancel), cancel)
            self.add(first, title)
            self.job = cancel

    def _run(self, work: Callable[[CancelToken], Json], cancel: CancelToken) -> None:
        with self._changed:
            if self.job is not cancel:  # its first entry could not be stored
                return
        showing_progress = set_for_now(PROGRESS_LISTENER, lambda text: self.show(progress=text))
        with showing_progress, set_for_now(HAS_OWN_PROGRESS, True):
            end = outcome_of(lambda: work(cancel))
        with self._changed:
            self.job = None
            self.live = {}
            self._add_even_if_unstored(end)
            self._note_change()

    def stop(self) -> None:
        """Cancel the job, if there is one, without waiting for its end."""
        if job := self.job:
            self.show(progress="Stopping")
            job.cancel()

    def delete(self) -> None:
        """Stop the job, and remove the file. Call it while the log is `locked`."""
        self.stop()
        if not self._changed.wait_for(lambda: not self.job, _STOPPING_SECONDS):
            raise Refusal(409, "A tool is still at work here. Try again when it has stopped.")
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.path)
        self.entries = []
