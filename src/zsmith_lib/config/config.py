"""One agent's view of the configuration chain."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from ..base.errors import ConfigError
from ..base.files import read_config_file
from ..base.jsondata import dump_json
from ..base.records import Record
from ..base.text import did_you_mean
from ..system.console import CONSOLE
from .approved import unapproved_names
from .folder import may_read_from
from .home import checked_agent_name, home_path
from .properties import join_list, read_properties, split_list, store_property
from .settings import SETTINGS, canonical_key, is_secret_key, key_variables, keys_like, setting_of
from .trust import TRUST_KEYS, is_trusted, lies_in, needs_trust

_ISO_DURATION = r"\+?P(?:{0}D)?(?:T(?=\d)(?:{0}H)?(?:{0}M)?(?:{0}S)?)?".format(r"(\d+(?:[.,]\d*)?)")
_PLAIN_DURATION = r"(?:{0}D *)?(?:{0}H *)?(?:{0}M *)?(?:{0}S?)?(?:{0}MS)?".format(
    r"(?<![\d.])(\d+(?:\.\d+)?) *"
)
_DURATION_UNIT_SECONDS = (86400, 3600, 60, 1, 0.001)  # of those patterns' groups
_INTEGER_SETTING = r"[-+]?[0-9]{1,18}"
_FLAG_WORDS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_KEYS_THAT_TAKE_QUOTES = r"^(hooks|confine)\.|command$"  # as a shell does
_UNKNOWN_KEYS_EXAMINED = 10  # in each file
_LONGEST_DURATION = 30 * 86400.0  # longer timeouts overflow the system's timers


class ConfigFile(Record):
    """The settings of one `app.properties` file. A missing file has none."""

    path: str
    values: dict[str, str]
    in_working_folder: bool


class Config:
    """The settings of one agent.

    They come from four files, then the environment, then the values given in code; the last wins.

    Attributes:
        agent: The agent's name.
        folder: The working folder when the settings were read.
    """

    def __init__(self, agent: str | None = None, given: Mapping[str, object] | None = None) -> None:
        if not isinstance(given, (Mapping, type(None))):
            raise ConfigError("config= takes a dict, such as {'log.sink': 'none'}.")
        self.folder = _working_folder()
        self._given = {
            canonical_key(key): _as_setting(value)
            for key, value in (given or {}).items()
            if value is not None
        }
        self._variables = {
            name: value
            for name, value in os.environ.items()
            if name.startswith("ZSMITH_") and value
        }
        self._found: dict[str, tuple[str, str] | None] = {}
        self._files: list[ConfigFile] = []
        self._add_files()
        if agent is None:
            agent = self._name_from_settings()
        self.agent = checked_agent_name(agent)
        self._add_files(self.agent)
        self._warn_of_unknown_keys()
        self._files, self.skipped_keys = self._permitted_files()
        if self.skipped_keys and not self.trusts_folder:
            CONSOLE.warn_once(
                f"Ignoring {', '.join(self.skipped_keys)} from {self.folder}, which is not a "
                "trusted folder. To apply them, run `zsmith trust` there."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without secrets: the process that takes it has its own."""
        files = [file._replace(values=_without_secrets(file.values)) for file in self._files]
        return {
            **vars(self),
            "_given": _without_secrets(self._given),
            "_variables": _without_secrets(self._variables),
            "_files": files,
            "_found": {},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the state, and add the secrets of this process."""
        here = Config(state["agent"])
        vars(self).update(state)
        self._variables.update(_secrets(here._variables))
        self._files += [file._replace(values=_secrets(file.values)) for file in here._files]

    def __deepcopy__(self, _memo: object) -> Config:
        """Return a copy that keeps the secrets, since it stays in this process."""
        twin = object.__new__(Config)
        twin.__dict__ = {**self.__dict__, "_given": dict(self._given), "_found": {}}
        return twin

    def _add_files(self, *subfolder: str) -> None:
        """Read the home folder's file, and then the working folder's unless it is the same."""
        own = home_path(*subfolder, "app.properties")
        local = os.path.join(self.folder, *subfolder, "app.properties")
        self._files.append(ConfigFile(own, _settings_in(own), in_working_folder=False))
        if local != own:
            values = _settings_in(local) if self._may_read(local) else {}
            self._files.append(ConfigFile(local, values, in_working_folder=True))

    def _may_read(self, path: str) -> bool:
        """Say whether a file of the working folder is there, and no link takes it elsewhere."""
        return os.path.lexists(path) and may_read_from(self.folder, path, self.trusts_folder)

    def folder_file(self, path: str) -> str | None:
        """Return the text of a file in the working folder, if it is there and may be read."""
        return read_config_file(path) if self._may_read(path) else None

    def _warn_of_unknown_keys(self) -> None:
        """Warn of keys that zsmith does not have.

        A file may also be another program's, so there only what looks like a slip counts.
        """
        for key in self._given:
            if setting_of(key) not in SETTINGS:
                CONSOLE.warn_once(f"{key} is not a key.{did_you_mean(key, keys_like(key))}")
        for file in self._files:
            unknown = [key for key in file.values if setting_of(key) not in SETTINGS]
            for key in unknown[:_UNKNOWN_KEYS_EXAMINED]:
                guess = did_you_mean(key, keys_like(key), likeness=0.8)
                if guess:
                    CONSOLE.warn_once(f"{key} in {file.path} is not a key.{guess}")
            for key, value in file.values.items():
                if key in unknown or re.search(_KEYS_THAT_TAKE_QUOTES, key):
                    continue
                if re.fullmatch(r'"[^"]*"', value):
                    CONSOLE.warn_once(f"The quotes of {key} in {file.path} are part of its value.")

    def _name_from_settings(self) -> str:
        files, _skipped = self._permitted_files()
        return _value_found(self._look_up("agent.name", files)) or SETTINGS["agent.name"]

    def _users_value(self, key: str) -> str:
        """Return a key's value as it is without the working folder's files, or "" if unset."""
        files = [file for file in self._files if not file.in_working_folder]
        return _value_found(self._look_up(key, files))

    @property
    def trusts_folder(self) -> bool:
        """Whether all of the working folder's settings apply."""
        trusted_key, withdrawn_key = TRUST_KEYS
        trusted = split_list(self._users_value(trusted_key))
        withdrawn = split_list(self._users_value(withdrawn_key))
        return is_trusted(self.folder, trusted) and not lies_in(self.folder, withdrawn)

    def _permitted_files(self) -> tuple[list[ConfigFile], list[str]]:
        """Return the files without what the working folder may not set, and the keys left out."""
        permitted = []
        skipped = set()
        for file in self._files:
            guarded = self._guarded_entries(file.values) if file.in_working_folder else {}
            refused = set(guarded)
            if guarded and self.trusts_folder:
                refused = set(unapproved_names(file.path, guarded))
            skipped.update(refused)
            values = {key: value for key, value in file.values.items() if key not in refused}
            permitted.append(file._replace(values=values))
        return permitted, sorted(skipped)

    def _guarded_entries(self, values: Mapping[str, str]) -> dict[str, str]:
        """Return those of a folder's settings that reach further than the user's own."""
        return {
            key: value
            for key, value in values.items()
            if needs_trust(key, value, self._users_value)
        }

    def _look_up(self, key: str, files: Sequence[ConfigFile]) -> tuple[str, str] | None:
        if key in self._given:
            return self._given[key], "the arguments"
        if self._variables:
            for variable in key_variables(key):
                if variable in self._variables:
                    return self._variables[variable].strip(), "$" + variable
        for file in reversed(files):
            if key in file.values:
                return file.values[key], file.path
        return None

    def find(self, key: str) -> tuple[str, str] | None:
        """Return a key's value and the layer that set it, or None if it has its default."""
        if key not in self._found:
            self._found[key] = self._look_up(key.lower(), self._files)
        return self._found[key]

    def given_keys(self) -> list[str]:
        """Return every key that a file or an argument sets."""
        keys = set(self._given)
        for file in self._files:
            keys.update(file.values)
        return sorted(keys)

    def names_under(self, prefix: str) -> list[str]:
        """Return what follows a prefix in the keys that are set. A variable's `_` reads as `-`."""
        names = {key.removeprefix(prefix) for key in self.given_keys() if key.startswith(prefix)}
        start = key_variables(prefix)[0]
        for variable in self._variables:
            if variable.startswith(start):
                names.add(variable.removeprefix(start).lower().replace("_", "-"))
        return sorted(names)

    def is_set(self, key: str) -> bool:
        """Say whether a key has been given a value that is not empty.

        Args:
            key: One of zsmith's keys, such as "llm.effort".
        """
        return bool(_value_found(self.find(key)))

    def own_keys(self) -> list[str]:
        """Return the keys that an argument or one of this agent's own two files sets."""
        folders = (self.agent_path(), os.path.join(self.folder, self.agent))
        keys = [key for key, value in self._given.items() if value]
        for file in self._files:
            if os.path.dirname(file.path) in folders:
                keys += [key for key, value in file.values.items() if value]
        return keys

    def set(self, key: str, value: object) -> None:
        self._given[canonical_key(key)] = _as_setting(value)
        self._found = {}

    def set_default(self, key: str, value: object) -> None:
        if not self.is_set(key):
            self.set(key, value)

    def overridden(self, key: str, value: object) -> Config:
        """Return a copy with one key changed, which leaves an agent's forks as they were."""
        twin = self.__deepcopy__(None)
        twin.set(key, value)
        return twin

    def remember(self, key: str, value: str) -> None:
        """Set a key now, and for this agent's later runs."""
        path = self.agent_path("app.properties")
        _, origin = self.find(key) or ("", "")
        self.set(key, value)
        store_property(path, key, value)
        weaker_paths = [file.path for file in self._files[:2]]
        if origin and origin != path and origin not in weaker_paths:
            CONSOLE.warn(f"{key} is also set in {origin}, which will win again at the next start.")

    def agent_path(self, *parts: str) -> str:
        """Return a path in this agent's folder under zsmith's home."""
        return home_path(self.agent, *parts)

    def prompt_file(self, overrides_code: bool = False) -> str | None:
        """Return the text of the `system.prompt` file that takes precedence, if there is one."""
        own = self.agent_path()
        for folder in (self.folder, os.path.join(self.folder, self.agent), own):
            path = os.path.join(folder, "system.prompt")
            text = read_config_file(path) if folder == own else self.folder_file(path)
            if text and text.strip():
                if overrides_code and folder == self.folder:
                    CONSOLE.warn_once(f"{path} replaces the system prompt that the script gives.")
                return text.replace("\r\n", "\n").strip()
        return None

    def text(self, key: str) -> str:
        """Return a key's value, or its default if it is unset or empty.

        Args:
            key: One of zsmith's keys.
        """
        return _value_found(self.find(key)) or SETTINGS[setting_of(key)]

    def items(self, key: str) -> list[str]:
        """Return a comma-separated list. An empty value is an empty list, not the default."""
        found = self.find(key)
        return split_list(found[0] if found else self.text(key))

    def flag(self, key: str, default: bool = False) -> bool:
        word = self.text(key).lower()
        if word and word not in _FLAG_WORDS:
            self.reject(key, "true or false")
        return _FLAG_WORDS.get(word, default)

    def choice(self, key: str, choices: Sequence[str]) -> str:
        """Return one of `choices`, or "" if the key has neither a value nor a default."""
        word = self.text(key).lower()
        if word and word not in choices:
            self.reject(key, "one of " + ", ".join(choices))
        return word

    def integer(self, key: str, default: int = 0, minimum: int = 1) -> int:
        digits = self.text(key)
        if not digits:
            return default
        if not re.fullmatch(_INTEGER_SETTING, digits) or int(digits) < minimum:
            self.reject(key, f"a whole number, {minimum} or more")
        return int(digits)

    def number(self, key: str) -> float:
        """Return a finite number that is not negative."""
        try:
            value = float(self.text(key))
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            self.reject(key, "a number such as 0.7")
        return value

    def duration(self, key: str) -> float | None:
        """Return `300`, `5m` or `PT5M` in seconds. None, for an unset key or zero, is no limit."""
        text = self.text(key).upper()
        if not text:
            return None
        found = re.fullmatch(_ISO_DURATION if "P" in text else _PLAIN_DURATION, text)
        if not found or not any(found.groups()):
            self.reject(key, "a duration such as 30, 30s, 5m, 1h30m or PT5M")
        amounts = [float(part.replace(",", ".")) for part in found.groups(default="0")]
        seconds = sum(amount * unit for amount, unit in zip(amounts, _DURATION_UNIT_SECONDS))
        return min(seconds, _LONGEST_DURATION) or None

    def reject(self, key: str, expected: str) -> NoReturn:
        """Raise a ConfigError that says where a key's value is from, and what it should be."""
        value, origin = self.find(key) or ("", "the defaults")
        raise ConfigError(f"{key} is {value!r:.80} in {origin}. Set it to {expected}.")


def _value_found(found: tuple[str, str] | None) -> str:
    """Return the value of a look-up without its origin, or "" if nothing was found."""
    return found[0] if found else ""


def _secrets(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in values.items() if is_secret_key(key)}


def _without_secrets(values: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in values.items() if not is_secret_key(key)}


def _as_setting(value: Any) -> str:
    """Spell a value from code as a file would."""
    if isinstance(value, (list, tuple)):
        return join_list(value)
    if hasattr(value, "total_seconds"):  # a timedelta
        return f"{value.total_seconds():f}"
    if isinstance(value, dict):
        return dump_json(value)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).strip()


def _settings_in(path: str) -> dict[str, str]:
    return {canonical_key(key): value for key, value in read_properties(path).items()}


def _working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise ConfigError("The working folder no longer exists. Change to another.") from None
