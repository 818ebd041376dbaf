"""Digests of all that produces a result. A stored one is reused only while they stay the same."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Iterator

from ...base.files import is_inside, open_regular_file
from ...base.text import text_digest
from ...base.version import __version__
from ...config.config import Config
from ...config.settings import SETTINGS, is_secret_key, setting_of
from ...core.model import Model
from ...core.tool import Tool
from ...documents.offer import SearchDocumentsTool
from ...forged.running import ForgedTool
from ...forged.toolbox import Toolbox
from ...providers.local.model import LocalModel
from ...providers.remote import RemoteModel
from ..conversation import Conversation
from ..subagent import has_own_model, with_sub_agents

_SETUP_DIGEST_CHARS = 12
# These change how a run is carried out or reported, and not what it gives. The model counts by
# what it is, whichever name has chosen it.
_KEYS_WITHOUT_EFFECT = (
    r"model|agent\.map\.parallel|local\.(threads|parallel|cache\..*)|.*api_key_(env|command)"
    r"|(batch|log|http|recording|transcripts|otlp|trusted|serve|code|fleet|harness|models)\..*"
)
# These only decide whether a run finishes.
_KEYS_OF_RUN_LIMITS = r"agent\.(budget\..*|max\.iterations)|.*\.max\.tokens"


def setup_digest(main: Conversation, with_limits: bool, sources: str = "") -> str:
    """Return a digest of an agent's model, prompts, tools, documents and settings.

    Its sub-agents count too, and so does `sources`, which is a digest of its code. `with_limits`
    adds the settings that only decide whether a run finishes.
    """
    _, *helpers = with_sub_agents(main)
    facts: list[object] = [__version__, sources, _model_facts(main.open_model())]
    for conversation in (main, *helpers):
        facts += _definition_facts(conversation, with_limits)
    for helper in helpers:
        if has_own_model(helper.definition):
            facts.append(_model_facts(helper.open_model()))
    return text_digest(ascii(facts))[:_SETUP_DIGEST_CHARS]


def _model_facts(model: Model) -> list[object]:
    facts: list[object] = [model.provider, model.name]
    if isinstance(model, RemoteModel):
        target = model.target
        facts += [target.url, target.effort, target.body, target.claude]
    elif isinstance(model, LocalModel):
        file = os.stat(model.options.model)
        facts += [file.st_size, file.st_mtime_ns]
    return facts


def _definition_facts(conversation: Conversation, with_limits: bool) -> Iterator[object]:
    definition = conversation.definition
    if isinstance(definition.system_prompt, str):  # a function is part of the script
        yield definition.system_prompt
    with conversation.scope(takes_turn=False) as scope:
        yield [section(scope) for section in definition.sections.values()]
    yield definition.tool_specs()
    for example in definition.examples:
        yield [message.content for message in example.messages]
    yield [_tool_facts(tool) for tool in definition.tools.values()]
    yield _effective_settings(definition.config, with_limits)


def _tool_facts(tool: Tool) -> object:
    """Return the documents or the code that a tool's results depend on, if they are known."""
    if isinstance(tool, SearchDocumentsTool):
        return sorted(tool.collection.files().items())
    if isinstance(tool, ForgedTool):
        return Toolbox(tool.tree).read(tool.name).code
    return None


def _effective_settings(config: Config, with_limits: bool) -> dict[str, str]:
    values = {}
    for key in sorted({*SETTINGS, *config.given_keys()}):
        if setting_of(key) not in SETTINGS or is_secret_key(key):
            continue
        if re.fullmatch(_KEYS_WITHOUT_EFFECT, key):
            continue
        if not with_limits and re.fullmatch(_KEYS_OF_RUN_LIMITS, key):
            continue
        if found := config.find(key):
            values[key], _ = found
    return values


def script_digest() -> str:
    """Return a digest of the running script and of the user's own modules."""
    script = getattr(sys.modules["__main__"], "__file__", "")
    if not os.path.isfile(script):
        return ""
    return digest_of_files([script, *helper_modules(script)])


def helper_modules(script: str) -> list[str]:
    """Return the files of the user's own modules that a loaded script imports, now or later."""
    paths = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
    folder = os.path.dirname(os.path.realpath(script))
    for name in _imported_names(script):
        paths.add(os.path.join(folder, *name.split(".")) + ".py")
    files = {os.path.realpath(path) for path in paths if os.path.isfile(path)}
    command_folders = getattr(sys.modules.get("zsmith_cli"), "__path__", ())
    excluded = [sys.prefix, sys.base_prefix, *command_folders, __file__, script]
    excluded = [os.path.realpath(path) for path in excluded]
    own = []
    for path in files:
        if "site-packages" in path or os.path.basename(path) == "__main__.py":
            continue
        if not any(is_inside(path, each) for each in excluded):
            own.append(path)
    return sorted(own)


def _imported_names(script: str) -> Iterator[str]:
    import ast

    for node in ast.walk(ast.parse(_source_bytes(script))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _source_bytes(path: str) -> bytes:
    with open_regular_file(path) as file:
        return file.read()


def digest_of_files(paths: list[str]) -> str:
    """Return one digest of the content of all files. One that cannot be read is skipped."""
    import hashlib

    digest = hashlib.sha256()
    for path in paths:
        with contextlib.suppress(OSError):
            digest.update(_source_bytes(path))
    return digest.hexdigest()
