"""Getting a model that is published only as safetensors: download, convert, quantize."""

from __future__ import annotations

import contextlib
import json
import re
from pathlib import Path

from zsmith import (
    CONSOLE,
    MALFORMED,
    Config,
    ConfigError,
    ZsmithError,
    find_libllama,
    quantize_model,
    readable_size,
    write_atomically,
)

from ..terminal.progress import showing_progress
from .convert import TEMPLATE_FILE, Family, convert, family_of
from .downloads import RemoteFile, check_space, partial_path, remaining_bytes, size_of
from .hub import Repository

DESCRIBING_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
WEIGHTS_FILE = r"model(-\d+-of-\d+)?\.safetensors"
FILE_TYPES = {"Q4_0": 2, "Q8_0": 7, "Q4_K_M": 15}  # llama.cpp's numbers


def pull_safetensors(
    repository: Repository, files: dict[str, RemoteFile], wanted: str, work: Path, config: Config
) -> Path:
    """Make a GGUF from a repository's safetensors, and return its path.

    `wanted` may name a quantization. `work` is a folder inside the one for models.
    """
    name = repository.name.partition("/")[2]
    family = convertible_family(repository, files, work)
    quantization = wanted.upper() or family.quantization
    if quantization not in FILE_TYPES:
        raise ZsmithError(
            f"{repository.name} has no GGUF file, and cannot be converted to {wanted}. "
            f"Name one of {', '.join(FILE_TYPES)}, or none."
        )
    target = work.parent / f"{name}-{quantization}.gguf"
    if is_whole(target):
        return target
    library = quantizing_library(config)
    unquantized = work.parent / f"{name}-BF16.gguf"
    if is_whole(unquantized):  # from a pull without libllama
        if not library:
            return unquantized
        return quantized(library, unquantized, target, quantization)
    converted = work / unquantized.name
    if not is_whole(converted):  # it stays if quantizing fails, so that nothing is fetched twice
        download_and_convert(repository, files, family, converted)
    if library:
        quantized(library, converted, target, quantization)
        converted.unlink()
    else:
        target = finish(converted, unquantized)
    size_note(converted).unlink()
    return target


def convertible_family(repository: Repository, files: dict[str, RemoteFile], work: Path) -> Family:
    """Judge a repository by its small config file, before any weights are fetched."""
    if all(name in files for name in DESCRIBING_FILES) and weight_files(files):
        path = repository.download(files["config.json"], work)
        text = path.read_bytes()
        path.unlink()
        with contextlib.suppress(*MALFORMED):
            if family := family_of(json.loads(text)):
                return family
    raise ZsmithError(
        f"{repository.name} has no GGUF file, and only SmolLM2 and SmolLM3 can be converted from "
        "safetensors. Pull a repository that has one; they are often named like "
        f"{repository.name}-GGUF."
    )


def weight_files(files: dict[str, RemoteFile]) -> list[RemoteFile]:
    return [files[path] for path in sorted(files) if re.fullmatch(WEIGHTS_FILE, path)]


def quantizing_library(config: Config) -> str | None:
    """Return the libllama to quantize with. If there is none, warn and return None."""
    try:
        return find_libllama(config)
    except ConfigError as error:
        if config.is_set("local.library"):
            raise
        CONSOLE.warn(f"The model will stay unquantized, at two to three times the size. {error}")
        return None


def download_and_convert(
    repository: Repository, files: dict[str, RemoteFile], family: Family, target: Path
) -> None:
    work = target.parent
    weights = weight_files(files)
    size = sum(file.size for file in weights)
    needed = [files[path] for path in (*DESCRIBING_FILES, TEMPLATE_FILE) if path in files]
    needed += weights
    check_space(work, remaining_bytes(needed, work) + size)  # both forms exist side by side
    CONSOLE.note(f"Downloading {repository.name} ({readable_size(size)})")
    sources = {file.path: repository.download(file, work) for file in needed}
    CONSOLE.note("Converting to GGUF")
    staged = work / "converting.gguf"
    try:
        with showing_progress("Converting", lambda: f"{min(size_of(staged) * 100 // size, 99)}%"):
            convert(repository.name.partition("/")[2], family, sources, staged)
        finish(staged, target)
    finally:
        staged.unlink(missing_ok=True)
    for file in needed:
        partial_path(file, work).unlink(missing_ok=True)


def quantized(library: str, source: Path, target: Path, quantization: str) -> Path:
    CONSOLE.note(f"Quantizing to {quantization}")
    staged = target.with_name(".quantizing.gguf")
    try:
        with showing_progress("Quantizing", lambda: f"{readable_size(size_of(staged))} written"):
            quantize_model(library, str(source), str(staged), FILE_TYPES[quantization])
        return finish(staged, target)
    finally:
        staged.unlink(missing_ok=True)


def finish(made: Path, target: Path) -> Path:
    """Put a file in its place. It has no published hash, so its size is noted to notice a cut."""
    write_atomically(str(size_note(target)), str(size_of(made)).encode())
    return made.replace(target)


def is_whole(model: Path) -> bool:
    """Say whether a model has the size that was noted when it was made."""
    note = size_note(model)
    return note.exists() and note.read_text() == str(size_of(model))


def size_note(model: Path) -> Path:
    return model.with_name(f".{model.name}.size")
