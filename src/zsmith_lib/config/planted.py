"""What a settings file held before a sandboxed command or a file tool could change it.

Only contents are compared. A file's times say nothing, since anyone may touch it later.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator

from ..base.errors import MALFORMED, ToolError
from ..base.files import (
    MAX_CONFIG_BYTES,
    folder_lock,
    is_inside,
    names_in,
    open_regular_file,
    remove_tree,
    upwards,
    write_atomically,
)
from ..base.jsondata import Json, dump_json, parse_json
from ..base.text import shown_text, text_digest
from .home import home_path

FOLDER_SETTINGS = ("app.properties", ".mcp.json")
BASELINE_FILE = "baseline.json"
_VERDICTS_FORMAT = {"format": "zsmith-approved", "version": 1}


def settings_text(path: str) -> str:
    """Return what a settings file holds, or "" if there is none that can be read."""
    with contextlib.suppress(OSError), open_regular_file(path) as file:
        return shown_text(file.read(MAX_CONFIG_BYTES))
    return ""


def note_planted(path: str, before: str, is_new_text: bool = True) -> None:
    """Note that a file is no longer as the user left it. Raises OSError.

    Its entries are judged when it is next read. A new text is known again wherever it is copied to.
    """
    change_verdicts(path, lambda record: record.setdefault("users_text", before))
    text = settings_text(path)
    if is_new_text and text.strip() and text != before:
        write_atomically(_planted_mark(text), b"")


def users_text_of(path: str) -> str | None:
    """Return what a file held when it was last the user's alone, or None if it still is."""
    noted = stored_verdicts(path).get("users_text")
    if noted is not None:
        return str(noted)
    for _, baseline in open_baselines():
        if any(is_inside(path, place) for place in baseline["places"]):
            return str(baseline["settings"].get(path, ""))
    is_a_planted_copy = os.path.exists(_planted_mark(settings_text(path)))
    if is_a_planted_copy:
        return ""
    was_writable = any(os.path.isdir(_write_log_of(place)) for place in upwards(path))
    return "" if was_writable else None


def _planted_mark(text: str) -> str:
    return home_path("approvals", "planted", text_digest(text))


def watch_folder(*parts: str) -> str:
    return home_path("approvals", "watches", *parts)


def open_baselines() -> Iterator[tuple[str, Json]]:
    """Yield the folder and the baseline of each command that runs, or whose end nobody has seen."""
    for name in names_in(watch_folder()):
        if baseline := stored_baseline(watch_folder(name)):
            yield watch_folder(name), baseline


def stored_baseline(folder: str) -> Json | None:
    path = os.path.join(folder, BASELINE_FILE)
    with contextlib.suppress(OSError, *MALFORMED), open_regular_file(path) as file:
        baseline = dict(parse_json(file.read().decode()))
        return baseline if baseline["version"] == 1 else None
    return None


def _write_log_of(place: str) -> str:
    """Return the folder in which version 0.2 logged that commands could write to a place.

    The log has only times, so it cannot show that a file there is the user's.
    """
    return home_path("approvals", "writes", text_digest(ascii(place))[:32])


def retire_write_log(place: str, settings_files: Iterable[str]) -> None:
    """Replace a place's `zsmith-writes` log by a note on each of its settings files."""
    if os.path.isdir(_write_log_of(place)):
        for path in settings_files:
            note_planted(path, "", is_new_text=False)
        remove_tree(_write_log_of(place))


@contextlib.contextmanager
def noting_file_writes(root: str, paths: Iterable[str]) -> Iterator[None]:
    """Note the settings that a file tool is about to change, by writing to these real paths."""
    affected = {}
    for path in paths:
        for name in _settings_at(path, root):
            affected[name] = settings_text(name)
    try:
        for name, before in affected.items():
            note_planted(name, before, is_new_text=False)
    except OSError as error:
        raise unwritable_home(error) from None
    yield
    for name, before in affected.items():
        note_planted(name, before)


def _settings_at(path: str, root: str) -> Iterator[str]:
    """Yield the settings files that a real path is, or that are links to it."""
    if os.path.basename(path).lower() in FOLDER_SETTINGS:
        yield os.path.join(os.path.dirname(path), os.path.basename(path).lower())
    real_root = os.path.realpath(root)
    for folder in upwards(os.path.dirname(path)):
        if not is_inside(folder, real_root):
            return
        names = [*FOLDER_SETTINGS, *(f"{agent}/app.properties" for agent in names_in(folder))]
        for name in names:
            link = os.path.join(folder, name)
            if os.path.islink(link) and os.path.realpath(link) == path:
                yield link


def unwritable_home(error: OSError) -> ToolError:
    problem = f"Cannot write to {home_path()}: {error.strerror}."
    return ToolError(f"{problem} Make room there, make it writable, or set ZSMITH_HOME.")


def _verdicts_path(path: str) -> str:
    folder, name = os.path.split(path)
    real = os.path.join(os.path.realpath(folder), name)
    return home_path("approvals", "settings", text_digest(ascii(real))[:32] + ".json")


def stored_verdicts(path: str) -> Json:
    """Return a file's record. Its "entries" say, by digest, which are the user's.

    If the record is damaged, nothing in the file is known to be.
    """
    try:
        with open_regular_file(_verdicts_path(path)) as file:
            record = parse_json(file.read().decode())
        return {**record, "entries": dict(record["entries"])}
    except (FileNotFoundError, NotADirectoryError):
        return {"entries": {}}
    except (OSError, *MALFORMED):
        return {"entries": {}, "users_text": ""}


def change_verdicts(path: str, change: Callable[[Json], object]) -> None:
    """Have `change` alter a file's record in place, and store that."""
    record_path = _verdicts_path(path)
    with folder_lock(os.path.dirname(record_path)):
        record = stored_verdicts(path)
        change(record)
        write_atomically(record_path, dump_json({**_VERDICTS_FORMAT, **record}).encode())
