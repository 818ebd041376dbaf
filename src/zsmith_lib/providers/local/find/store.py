"""Finding a GGUF by its name, in `~/.zsmith/models` or where other programs keep theirs."""

from __future__ import annotations

import os
import re

from ....base.errors import ConfigError
from ....base.files import absolute_path, open_regular_file, read_config_file
from ....base.records import Record
from ....config.home import home_path
from ....config.trust import is_model_path
from ..engine.gguf import gguf_files, model_name
from .neighbours import models_of_other_programs

LAST_PULLED_FILE = "last-pulled"
_NUMBER_OF_GGUF_PART = r"-\d{5}(?=-of-\d{5}\.gguf$)"  # the -00002 of NAME-00002-of-00003.gguf


class ModelFile(Record):
    name: str
    path: str
    holder: str = ""  # the program that fetched it, unless that was zsmith


def last_pulled_model() -> str | None:
    """Return the path of the model that was pulled last, if it is still there."""
    noted = read_config_file(home_path("models", LAST_PULLED_FILE)) or ""
    name = noted.strip()
    path = home_path("models", os.path.basename(name))
    if name and os.path.isfile(path):
        return path
    return None


def pulled_models() -> list[ModelFile]:
    return [ModelFile(model_name(path), path) for path in gguf_files(home_path("models"))]


def borrowed_models() -> list[ModelFile]:
    """List the models that other programs hold. Of several with one name, the first counts."""
    models: dict[str, ModelFile] = {}
    for name, path, holder in models_of_other_programs():
        if os.path.isfile(path):
            models.setdefault(name.lower(), ModelFile(name, path, holder))
    return list(models.values())


def local_models() -> list[ModelFile]:
    return pulled_models() + borrowed_models()


def find_local_model(wanted: str) -> ModelFile:
    """Find a model by its path, its name, a part of its name, or its repository's name."""
    path = absolute_path(wanted)
    if is_model_path(wanted):
        if os.path.exists(path):
            return _checked_gguf(ModelFile(model_name(path), path))
        if os.path.dirname(wanted):
            raise ConfigError(f"There is no file {path}. Correct the model's path.")
    if not wanted and (last := last_pulled_model()):
        return _checked_gguf(ModelFile(model_name(last), last))
    matches = _models_named(wanted, pulled_models())
    if wanted and not matches:  # another program's model is never taken unless it is named
        matches = _models_named(wanted, borrowed_models())
    if len(matches) == 1:
        return _checked_gguf(matches[0])
    if matches:
        raise ConfigError(
            f"{wanted!r} fits several local models: {_names_of_models(matches)}. Name one of them."
        )
    pulled = _names_of_models(pulled_models())
    others = _names_of_models(borrowed_models())
    elsewhere = f"; from other programs: {others}" if others else ""
    raise ConfigError(
        f"There is no local model {wanted!r} (pulled so far: {pulled or 'none'}{elsewhere}). "
        "Run `zsmith pull`, or give the path of a .gguf file."
    )


def _models_named(wanted: str, models: list[ModelFile]) -> list[ModelFile]:
    """List the models with exactly this name, or else those whose names contain it."""
    part = model_name(wanted).lower().removesuffix("-gguf")
    whole_names = wanted.lower(), wanted.lower() + ":latest", part
    exact = [model for model in models if model.name.lower() in whole_names]
    if exact:
        return exact
    return [model for model in models if part in model.name.lower()]


def _names_of_models(models: list[ModelFile]) -> str:
    return ", ".join(model.name for model in models)


def _checked_gguf(model: ModelFile) -> ModelFile:
    """Check the file's kind. The path is resolved, so that a model is loaded only once."""
    path = model.path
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
    first_part, is_split = re.subn(_NUMBER_OF_GGUF_PART, "-00001", path)
    if is_split and os.path.exists(first_part):  # llama.cpp finds the others by their names
        return model._replace(path=first_part)
    return model._replace(path=os.path.realpath(path))
