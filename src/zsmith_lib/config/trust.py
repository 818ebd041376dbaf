"""Which of the working folder's settings apply: a cloned folder must not take the user's key."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterable

from ..base.errors import ConfigError
from ..base.files import absolute_path, is_inside
from .home import home_path
from .properties import change_list_property
from .settings import GUARDED_SETTINGS, PERMISSION_PREFIX, setting_of

TRUST_KEYS = ("trusted.folders", "trusted.withdrawn")
_SETTINGS_NAMING_A_MODEL = ("model", "local.model", "models.*.model", "forge.*.model")
_START_OF_A_PATH = r"[/.~\\]|[A-Za-z]:[/\\]"


def running_script() -> str | None:
    """Return the user's own script. There is none in a REPL, under `-m`, or in our command."""
    main = sys.modules.get("__main__")
    path = getattr(main, "__file__", None)
    if not path or getattr(main, "__spec__", None) or getattr(main, "ZSMITH_COMMAND", False):
        return None
    return os.path.realpath(path) if os.path.isfile(path) else None


def is_trusted(folder: str, trusted_folders: Iterable[str]) -> bool:
    """Say whether a folder holds the running script, or lies in one of `trusted_folders`."""
    script = running_script()
    holds_script = bool(script and is_inside(script, os.path.realpath(folder)))
    return holds_script or lies_in(folder, trusted_folders)


def lies_in(folder: str, entries: Iterable[str]) -> bool:
    """Say whether a folder is, or is inside, one of those that a setting lists."""
    for entry in entries:
        # A relative entry would name whichever folder the user happens to stand in.
        if not os.path.isabs(os.path.expanduser(entry)):
            continue
        listed = os.path.realpath(absolute_path(entry))
        if is_inside(os.path.realpath(folder), listed):
            return True
    return False


def withdraw_trust(folder: str) -> bool:
    """Distrust a folder until the next `zsmith trust`, whatever else speaks for it.

    Return False if that could not be stored.
    """
    path = home_path("app.properties")
    _, withdrawn_key = TRUST_KEYS
    with contextlib.suppress(OSError, ConfigError):
        change_list_property(path, withdrawn_key, lambda others: sorted({*others, folder}))
        return True
    return False


def needs_trust(key: str, value: str, users_value: Callable[[str], str]) -> bool:
    """Say whether a folder's `key=value` reaches further than the user's own settings do."""
    if value == users_value(key):
        return False
    if key.startswith(PERMISSION_PREFIX):
        current = users_value(key) or users_value(PERMISSION_PREFIX + "default")
        stricter = ("deny",) if current.lower() == "deny" else ("deny", "confirm")
        return value.lower() not in stricter
    if setting_of(key) in _SETTINGS_NAMING_A_MODEL:
        # Native code parses a model file, so naming one is like naming a library.
        parts = [part.strip() for part in value.lower().split(":")]
        return parts[0].endswith("-oauth") or any(map(is_model_path, parts))
    lifts_budget = key.startswith(("agent.budget.", "batch.budget.")) and bool(users_value(key))
    return lifts_budget or setting_of(key) in GUARDED_SETTINGS


def is_model_path(text: str) -> bool:
    """Say whether a model's name is spelt like the path of a file."""
    return text.lower().endswith(".gguf") or bool(re.match(_START_OF_A_PATH, text))
