"""The models in `~/.zsmith/models`."""

from __future__ import annotations

import os
import re

from ...core.errors import ConfigError
from ...core.files import absolute_path, names_in, open_regular_file, read_config_file
from ...core.home import home_path
from ...core.trust import is_model_path

LAST_PULLED_FILE = "last-pulled"


def gguf_files(folder: str) -> list[str]:
    """The models in a folder. One that is split goes by its first part."""
    names = (name for name in names_in(folder) if name.lower().endswith(".gguf"))
    later_part = r"^\.|-(?!00001)\d{5}-of-\d{5}\.gguf$"
    return [os.path.join(folder, name) for name in names if not re.search(later_part, name)]


def model_name(path: str) -> str:
    return re.sub(r"(?i)\.gguf$", "", os.path.basename(path))


def last_pulled_model() -> str | None:
    name = (read_config_file(home_path("models", LAST_PULLED_FILE)) or "").strip()
    path = home_path("models", os.path.basename(name))
    return path if name and os.path.isfile(path) else None


def find_model_file(wanted: str) -> str:
    """A path, or a pulled model by its name, by a part of it, or by its repository."""
    is_path = is_model_path(wanted)
    if is_path and os.path.exists(absolute_path(wanted)):
        return _checked_gguf(absolute_path(wanted))
    pulled = gguf_files(home_path("models"))
    part = model_name(wanted).lower().removesuffix("-gguf")
    matches = [path for path in pulled if model_name(path).lower() == part]
    matches = matches or [path for path in pulled if part in model_name(path).lower()]
    if not wanted and (last := last_pulled_model()):
        matches = [last]
    if os.path.dirname(wanted) and is_path:
        raise ConfigError(f"There is no file {absolute_path(wanted)}. Correct the model's path.")
    if len(matches) == 1:
        return _checked_gguf(matches[0])
    names = ", ".join(map(model_name, matches or pulled)) or "none"
    if matches:
        raise ConfigError(f"{wanted!r} fits several local models: {names}. Name one of them.")
    raise ConfigError(
        f"There is no local model {wanted!r} (pulled so far: {names}). "
        "Run `zsmith pull`, or give the path of a .gguf file."
    )


def _checked_gguf(path: str) -> str:
    try:
        with open_regular_file(path) as file:
            is_gguf = file.read(4) == b"GGUF"
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Name a .gguf file.") from None
    if not is_gguf:
        raise ConfigError(
            f"{path} is not a GGUF model; a failed download or a Git LFS pointer looks like this. "
            "Fetch it again with `zsmith pull`."
        )
    first_part = re.sub(r"-\d{5}(?=-of-\d{5}\.gguf$)", "-00001", path)
    return first_part if "-of-" in path and os.path.exists(first_part) else os.path.realpath(path)
