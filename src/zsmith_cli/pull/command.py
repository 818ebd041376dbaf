"""Fetch a GGUF model into ~/.zsmith/models, or convert SmolLM2 or SmolLM3 from safetensors.

It becomes the model of every agent that has no other. With --embedding, it becomes the model
that searches documents by their meaning. HF_ENDPOINT and HF_TOKEN are honoured.
"""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from zsmith import (
    CONSOLE,
    EMBEDDING_FOLDER,
    LAST_PULLED_FILE,
    Config,
    ConfigError,
    MeaningSearch,
    ModelError,
    ZsmithError,
    add_settings_option,
    find_libllama,
    folder_lock,
    home_path,
    make_private_folder,
    model_name,
    readable_size,
    settings_of,
    write_atomically,
)

from .check import self_check
from .downloads import RemoteFile, check_space, remaining_bytes, size_of
from .hub import NO_ACCESS_ADVICE, Repository
from .safetensors import pull_safetensors

DEFAULT_MODEL = "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M"
FALLBACK_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_EMBEDDING_MODEL = "lmstudio-community/granite-embedding-107m-multilingual-GGUF:Q8_0"
PREFERRED_QUANTIZATIONS = ("q4_k_m", "q8_0", "q4_0")
PART_NUMBER = r"-\d{5}-of-\d{5}(?=\.gguf$)"  # as in NAME-00002-of-00003.gguf


def configure(parser: argparse.ArgumentParser) -> None:
    about = f"FILE may be part of a name, such as Q8_0. Default: {DEFAULT_MODEL}"
    parser.add_argument("source", metavar="REPO[:FILE]", nargs="?", help=about)
    about = f"fetch a model to search documents with. Default: {DEFAULT_EMBEDDING_MODEL}"
    parser.add_argument("--embedding", action="store_true", help=about)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    settings = settings_of(options)
    if options.embedding:
        return pull_embedding(options.source or DEFAULT_EMBEDDING_MODEL, Config(given=settings))
    model = None
    if not options.source:
        model = default_model(settings)
    if not model:
        model = pull(options.source or FALLBACK_MODEL, Config(given=settings))
        if problem := self_check(model, settings):
            CONSOLE.warn(f"This model is weak with tools. {problem}")
    write_atomically(str(model.with_name(LAST_PULLED_FILE)), model.name.encode() + b"\n")
    CONSOLE.answer(f"Ready: local:{model_name(model.name)} ({readable_size(size_of(model))})")
    return 0


def default_model(settings: dict[str, object]) -> Path | None:
    """Pull the default model. Returns None if it cannot be had here, or does not work."""
    try:
        model = pull(DEFAULT_MODEL, Config(given=settings))
        problem = self_check(model, settings)
        if not problem:
            return model
    except ConfigError:  # the other would fare no better
        raise
    except ZsmithError as error:
        problem = str(error)
    cause = problem.removesuffix(NO_ACCESS_ADVICE).strip()  # the user has not named it
    CONSOLE.warn(f"Cannot use {DEFAULT_MODEL}. {cause} Taking {FALLBACK_MODEL} instead.")
    return None


def repository_and_file(source: str) -> tuple[str, str]:
    """Split OWNER/NAME:FILE, or a file's URL on Hugging Face, into the repository and the file."""
    source = re.sub(r"^(https://)?(huggingface|hf)\.co/", "", source)
    source = re.sub(r"\?.*|/tree/main/?$", "", source)  # as in a copied link
    source = re.sub(r"/(blob|resolve)/main/", ":", source)
    name, _, wanted = source.partition(":")
    return name, wanted


def pull_embedding(source: str, config: Config) -> int:
    """Fetch a model, try it, and make it the newest of its folder, which is the one in use."""
    find_libllama(config)  # without it, the model would be of no use
    name, wanted = repository_and_file(source)
    repository = Repository(name, config)
    work = Path(make_private_folder(home_path("models", EMBEDDING_FOLDER)), ".downloads")
    with folder_lock(str(work)):
        before = set(work.parent.iterdir())
        model = pull_gguf(repository, choose_gguf(name, repository.files(), wanted), work)
        try:
            MeaningSearch(str(model), config)
        except ModelError:
            for fetched in set(work.parent.iterdir()) - before:
                fetched.unlink()
            raise
        model.touch()
    CONSOLE.answer(f"Ready: {model_name(model.name)} searches documents by their meaning")
    return 0


def pull(source: str, config: Config) -> Path:
    """Download a GGUF, or convert the repository if it has none. Returns the model's path."""
    name, wanted = repository_and_file(source)
    repository = Repository(name, config)
    work = Path(make_private_folder(home_path("models")), ".downloads")
    with folder_lock(str(work)):
        files = repository.files()
        if any(path.endswith(".gguf") for path in files):
            return pull_gguf(repository, choose_gguf(name, files, wanted), work)
        return pull_safetensors(repository, files, wanted, work, config)


def choose_gguf(name: str, files: dict[str, RemoteFile], wanted: str) -> list[RemoteFile]:
    """Choose the files of one model, which may be split into numbered parts."""
    models: dict[str, list[RemoteFile]] = {}
    for path in sorted(files):
        is_projector = "mmproj" in path.lower()  # the vision half of another file's model
        if is_projector and path != wanted:
            continue
        if path.endswith(".gguf"):
            whole_name = re.sub(PART_NUMBER, "", path)
            models.setdefault(whole_name, []).append(files[path])
    wanted = re.sub(PART_NUMBER, "", wanted)
    if wanted in models:
        return models[wanted]
    # The empty part comes last, and takes a repository's only model.
    parts = [wanted.lower()] if wanted else [*PREFERRED_QUANTIZATIONS, ""]
    for part in parts:
        matches = paths_with(part, list(models))
        if len(matches) == 1:
            return models[matches[0]]
    raise ZsmithError(
        f"Name one of the GGUF files of {name}, as in {name}:FILE. "
        f"It has: {', '.join(models) or 'none'}."
    )


def paths_with(part: str, paths: list[str]) -> list[str]:
    """List the paths whose names end in this part, or else those that contain it.

    That tells Q6_K from Q6_K_XL, and F16 from BF16.
    """
    ending = rf"[-._]{re.escape(part)}\.gguf$"
    exact = [path for path in paths if re.search(ending, path.lower())]
    if exact:
        return exact
    return [path for path in paths if part in path.lower()]


def pull_gguf(repository: Repository, parts: list[RemoteFile], work: Path) -> Path:
    """Download the parts that are missing from the folder above `work`, and return the first."""
    targets = {part: work.parent / re.split(r"[/\\]", part.path)[-1] for part in parts}
    missing = [part for part in parts if not part.matches(targets[part])]
    for part in missing:
        if targets[part].exists():
            raise ZsmithError(
                f"{targets[part]} exists with other content. Move or delete it first."
            )
    check_space(work, remaining_bytes(missing, work))
    for part in missing:
        CONSOLE.note(f"Downloading {part.path} ({readable_size(part.size)})")
        repository.download(part, work).replace(targets[part])
    return targets[parts[0]]
