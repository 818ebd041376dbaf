"""The programs that a session can run, and the order for a new session."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping

from zsmith import Config, Json, is_secret_key, key_variables

from .wire import FleetError

CODE = "code"
# The vendors' own programs: their command, and what they take to work without a person.
PRESETS = {"claude": ("claude", "-p"), "codex": ("codex", "exec")}


def harnesses(config: Config) -> dict[str, list[str]]:
    found = {CODE: [], "shell": [os.environ.get("SHELL") or "/bin/sh"]}
    found.update({name: [command] for name, (command, _) in PRESETS.items()})
    keys = (re.fullmatch(r"harness\.(.+)\.command", key) for key in config.given_keys())
    for name in {*found, *(key[1] for key in keys if key)} - {CODE}:
        try:
            words = shlex.split(config.text(f"harness.{name}.command"))
        except ValueError:
            config.reject(f"harness.{name}.command", "a command whose quotes are closed")
        if words:
            found[name] = [os.path.expanduser(words[0]), *words[1:]]
    return found


def described_harnesses(config: Config) -> list[Json]:
    import shutil

    return [
        {
            "name": name,
            "command": shlex.join(words),
            "available": not words or bool(shutil.which(words[0])),
        }
        for name, words in harnesses(config).items()
    ]


def session_order(
    config: Config, harness: str, prompt: str, is_headless: bool, settings: Mapping[str, object]
) -> Json:
    """Secrets go into the environment, which the daemon keeps in memory alone."""
    known = harnesses(config)
    if harness not in known:
        raise FleetError(f"There is no harness {harness!r:.40}. Choose from: {', '.join(known)}.")
    first = _first_arguments(harness, prompt, is_headless)
    secrets = {key_variables(k)[0]: str(x) for k, x in settings.items() if is_secret_key(k)}
    plain = {key: str(value) for key, value in settings.items() if not is_secret_key(key)}
    inbox = [prompt] if prompt and not first else []
    record: Json = dict(harness=harness, command=known[harness], settings=plain, inbox=inbox)
    record["is_headless"] = is_headless and harness != CODE
    return {"record": record, "first_arguments": first, "environment": {**os.environ, **secrets}}


def _first_arguments(harness: str, prompt: str, is_headless: bool) -> list[str]:
    """They carry the prompt, unless the program is to get it as its first input."""
    if harness in PRESETS:
        mode = [PRESETS[harness][1]] if is_headless else []
        return [*mode, "--", prompt] if prompt else mode
    if not prompt or harness == CODE:
        return []
    if harness == "shell":
        return ["-c", prompt] if is_headless else []
    return [prompt]
