"""Fetch a GGUF model into ~/.zsmith/models, or convert SmolLM2's safetensors into one.

It becomes the model of every agent that has no other. HF_ENDPOINT and HF_TOKEN are honoured.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import re
import shutil
from pathlib import Path

from zsmith import (
    CONSOLE,
    LAST_PULLED_FILE,
    Config,
    ConfigError,
    Llama,
    ZsmithError,
    find_libllama,
    folder_lock,
    home_path,
    load_llama,
    make_private_folder,
    model_name,
    readable_size,
    write_atomically,
)

from ..options import add_settings_option, settings_of
from .check import self_check
from .convert import convert, is_smollm2
from .hub import NO_ACCESS_ADVICE, HubFile, Repository, partial_path, size_of

DEFAULT_MODEL = "Qwen/Qwen3-4B-GGUF:Q4_K_M"
FALLBACK_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PREFERRED_QUANTIZATIONS = ("q4_k_m", "q8_0", "q4_0")
SAFETENSORS_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
Q8_0 = 7  # llama.cpp's file type
PART_NUMBER = r"-\d{5}-of-\d{5}(?=\.gguf$)"


def configure(parser: argparse.ArgumentParser) -> None:
    about = f"FILE may be part of a name, such as Q8_0. Default: {DEFAULT_MODEL}"
    parser.add_argument("source", metavar="REPO[:FILE]", nargs="?", help=about)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    settings = settings_of(options)
    model = None if options.source else default_model(settings)
    if not model:
        model = pull(options.source or FALLBACK_MODEL, Config(given=settings))
        if problem := self_check(model, settings):
            CONSOLE.warn(f"This model is weak with tools. {problem}")
    write_atomically(str(model.with_name(LAST_PULLED_FILE)), model.name.encode() + b"\n")
    CONSOLE.answer(f"Ready: local:{model_name(model.name)} ({readable_size(size_of(model))})")
    return 0


def default_model(settings: dict[str, object]) -> Path | None:
    """None if it cannot be had here, or does not work."""
    try:
        model = pull(DEFAULT_MODEL, Config(given=settings))
        if not (problem := self_check(model, settings)):
            return model
    except ConfigError:  # the other would fare no better
        raise
    except ZsmithError as error:
        problem = str(error)
    cause = problem.removesuffix(NO_ACCESS_ADVICE).strip()  # the user has not named it
    CONSOLE.warn(f"Cannot use {DEFAULT_MODEL}. {cause} Taking {FALLBACK_MODEL} instead.")
    return None


def pull(source: str, config: Config) -> Path:
    source = re.sub(r"^(https://)?(huggingface|hf)\.co/", "", source)
    name, _, wanted = re.sub(r"/(blob|resolve)/main/", ":", source).partition(":")
    repository = Repository(name, config)
    work = Path(make_private_folder(home_path("models")), ".downloads")
    with folder_lock(str(work)):
        files = repository.files()
        if wanted or any(path.endswith(".gguf") for path in files):
            return pull_gguf(repository, choose_gguf(name, files, wanted), work)
        return pull_safetensors(repository, files, work, config)


def choose_gguf(name: str, files: dict[str, HubFile], wanted: str) -> list[HubFile]:
    """The files of one model, which may be split into numbered parts."""
    models: dict[str, list[HubFile]] = {}
    for path in sorted(files):
        if path.endswith(".gguf") and ("mmproj" not in path.lower() or path == wanted):
            models.setdefault(re.sub(PART_NUMBER, "", path), []).append(files[path])
    wanted = re.sub(PART_NUMBER, "", wanted)
    if wanted in models:
        return models[wanted]
    for part in [wanted.lower()] if wanted else [*PREFERRED_QUANTIZATIONS, ""]:
        matches = [path for path in models if part in path.lower()]
        if len(matches) == 1:
            return models[matches[0]]
    raise ZsmithError(
        f"Name one of the GGUF files of {name}, as in {name}:FILE. "
        f"It has: {', '.join(models) or 'none'}."
    )


def pull_gguf(repository: Repository, parts: list[HubFile], work: Path) -> Path:
    targets = {part: work.parent / re.split(r"[/\\]", part.path)[-1] for part in parts}
    missing = [part for part in parts if not part.matches(targets[part])]
    for part in missing:
        if targets[part].exists():
            raise ZsmithError(
                f"{targets[part]} exists with other content. Move or delete it first."
            )
    check_space(work, remaining_bytes(missing, work))
    for part in missing:
        repository.download(part, work).replace(targets[part])
    return targets[parts[0]]


def pull_safetensors(
    repository: Repository, files: dict[str, HubFile], work: Path, config: Config
) -> Path:
    name = repository.name.partition("/")[2]
    quantized = work.parent / f"{name}-Q8_0.gguf"
    if quantized.exists() and is_whole(quantized):
        return quantized
    needed = check_convertible(repository, files, work)
    llama = quantizer(config)
    weights = needed[-1].size  # the download and its conversion exist side by side
    check_space(work, remaining_bytes(needed, work) + weights)
    sources = {file.path: repository.download(file, work) for file in needed}
    full, small = work / "converted.gguf", work / "quantized.gguf"
    try:
        CONSOLE.note("Converting to GGUF")
        convert(name, sources, full)
        for path in sources.values():
            path.unlink()
        if not llama:
            return finish(full, work.parent / f"{name}-BF16.gguf")
        CONSOLE.note("Quantizing to Q8_0")
        if not llama.quantize(str(full), str(small), Q8_0):
            raise ZsmithError(f"Quantizing failed: {llama.take_error()}. Check the free space.")
        return finish(small, quantized)
    finally:
        full.unlink(missing_ok=True)
        small.unlink(missing_ok=True)


def finish(made: Path, target: Path) -> Path:
    """A converted model has no published hash, so its size is noted to notice truncation."""
    write_atomically(str(size_note(target)), str(size_of(made)).encode())
    return made.replace(target)


def is_whole(model: Path) -> bool:
    return size_note(model).exists() and size_note(model).read_text() == str(size_of(model))


def size_note(model: Path) -> Path:
    return model.with_name(f".{model.name}.size")


def check_convertible(
    repository: Repository, files: dict[str, HubFile], work: Path
) -> list[HubFile]:
    """Judged by its small config file, before any weights are fetched."""
    if all(name in files for name in SAFETENSORS_FILES):
        path = repository.download(files["config.json"], work)
        with contextlib.suppress(ValueError, AttributeError):
            if is_smollm2(json.loads(path.read_bytes())):
                return [files[name] for name in SAFETENSORS_FILES]
        path.unlink()
    raise ZsmithError(
        f"{repository.name} has no GGUF file, and only SmolLM2 can be converted from safetensors. "
        f"Pull a repository that has one; they are often named like {repository.name}-GGUF."
    )


def quantizer(config: Config) -> Llama | None:
    try:
        library = find_libllama(config)
    except ConfigError as error:
        if config.is_set("local.library"):
            raise
        CONSOLE.warn(f"The model will stay unquantized, at twice the size. {error}")
        return None
    return load_llama(library)


def remaining_bytes(files: list[HubFile], work: Path) -> int:
    return sum(file.size - size_of(partial_path(file, work)) for file in files)


def check_space(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise ZsmithError(
            f"This needs {readable_size(needed)} in {folder.parent}, which has "
            f"{readable_size(free)} free. Make room, or set ZSMITH_HOME to a larger disk."
        )
