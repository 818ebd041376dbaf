"""The GGUF models that Ollama, LM Studio and the Hugging Face cache already hold."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from ....base.errors import MALFORMED
from ....base.files import absolute_path, names_in, small_text
from ....base.jsondata import parse_json
from ..engine.gguf import gguf_files, model_name

_OLLAMA_STORES = ("~/.ollama/models", "/usr/share/ollama/.ollama/models", "/var/lib/ollama/models")
_OLLAMA_WEIGHTS = "application/vnd.ollama.image.model"
_OLLAMA_LIBRARY = "registry.ollama.ai/"


def models_of_other_programs() -> Iterator[tuple[str, str, str]]:
    """List each model's name, its path, and who holds it."""
    for name, path in _ollama_models():
        yield name, path, "Ollama"
    for folder in _lm_studio_folders():
        for path in _gguf_files_under(folder):
            yield model_name(path), path, "LM Studio"
    for snapshot in _hugging_face_snapshots():
        for path in _gguf_files_under(snapshot):
            yield model_name(path), path, "Hugging Face cache"


def _gguf_files_under(root: str) -> Iterator[str]:
    for folder, subfolders, _ in os.walk(root):
        subfolders.sort()
        for path in gguf_files(folder):
            # A projector is the vision half of another file's model.
            is_projector = "mmproj" in model_name(path).lower()
            if not is_projector:
                yield path


def _ollama_models() -> Iterator[tuple[str, str]]:
    """Yield the name and the path of each of Ollama's models.

    Its manifests lie in HOST/OWNER/MODEL/TAG, and name the weights by their hash.
    """
    named = os.environ.get("OLLAMA_MODELS")
    stores = [named] if named else _OLLAMA_STORES
    for store in map(absolute_path, stores):
        manifests = os.path.join(store, "manifests")
        for folder, _, tags in sorted(os.walk(manifests)):
            model = os.path.relpath(folder, manifests).replace(os.sep, "/")
            model = model.removeprefix(_OLLAMA_LIBRARY).removeprefix("library/")
            for tag in sorted(tags):
                if blob := _ollama_blob(small_text(folder, tag)):
                    yield f"{model}:{tag}", os.path.join(store, "blobs", blob)


def _ollama_blob(manifest: str) -> str:
    """Name the file with a model's weights. A model in Ollama's cloud has none."""
    with contextlib.suppress(*MALFORMED):
        for layer in parse_json(manifest)["layers"]:
            if layer["mediaType"] == _OLLAMA_WEIGHTS:
                return str(os.path.basename(layer["digest"].replace(":", "-")))
    return ""


def _lm_studio_folders() -> Iterator[str]:
    for home in map(absolute_path, ("~/.lmstudio", "~/.cache/lm-studio")):
        folder = os.path.join(home, "models")
        with contextlib.suppress(*MALFORMED):
            chosen = parse_json(small_text(home, "settings.json"))["downloadsFolder"]
            folder = os.path.join(home, chosen or "models")
        yield folder


def _hugging_face_snapshots() -> Iterator[str]:
    """List the snapshots of every model, that of its main branch first."""
    cache_home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or os.path.join(cache_home, "huggingface")
    cache = absolute_path(os.environ.get("HF_HUB_CACHE") or os.path.join(home, "hub"))
    for repository in names_in(cache):
        if not repository.startswith("models--"):
            continue
        snapshots = os.path.join(cache, repository, "snapshots")
        main = small_text(cache, repository, "refs", "main")
        for revision in sorted(names_in(snapshots), key=lambda name: name != main):
            yield os.path.join(snapshots, revision)
