"""Digests of all that produces a result, so that a stored one is used again only if it is due."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import zsmith
from zsmith import (
    SETTINGS,
    Agent,
    Config,
    Conversation,
    ForgedTool,
    LocalModel,
    Model,
    RemoteModel,
    SearchDocumentsTool,
    Tool,
    Toolbox,
    conversation_of,
    has_own_model,
    is_inside,
    is_secret_key,
    setting_of,
    text_digest,
    with_sub_agents,
)

SETUP_DIGEST_CHARS = 12
# These change how a run is carried out or reported, and not what it gives. The model counts by
# what it is, whichever name has chosen it.
WITHOUT_EFFECT = (
    r"model|agent\.map\.parallel|local\.(threads|parallel|cache\..*)|.*api_key_(env|command)"
    r"|(log|http|recording|transcripts|otlp|trusted|serve|code|fleet|harness|models)\..*"
)
# These only decide whether a run finishes.
LIMITS = r"agent\.(budget\..*|max\.iterations)|.*\.max\.tokens"


def setup_digest(agent: Agent, with_limits: bool, sources: str = "") -> str:
    """Return a digest of an agent's model, prompts, tools, documents and settings.

    Its sub-agents count too, and so does `sources`, which is a digest of its code.
    """
    main, *helpers = with_sub_agents(conversation_of(agent))
    facts: list[object] = [zsmith.__version__, sources, _model_facts(main.open_model())]
    for conversation in (main, *helpers):
        facts += _definition_facts(conversation, with_limits)
    for helper in helpers:
        if has_own_model(helper.definition):
            facts.append(_model_facts(helper.open_model()))
    return text_digest(ascii(facts))[:SETUP_DIGEST_CHARS]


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
    yield [_what_it_rests_on(tool) for tool in definition.tools.values()]
    yield _settings(definition.config, with_limits)


def _what_it_rests_on(tool: Tool) -> object:
    if isinstance(tool, SearchDocumentsTool):
        return sorted(tool.collection.files().items())
    if isinstance(tool, ForgedTool):
        return Toolbox(tool.tree).read(tool.name).code
    return None


def _settings(config: Config, with_limits: bool) -> dict[str, str]:
    values = {}
    for key in sorted({*SETTINGS, *config.given_keys()}):
        if (
            setting_of(key) not in SETTINGS
            or is_secret_key(key)
            or re.fullmatch(WITHOUT_EFFECT, key)
        ):
            continue
        if not with_limits and re.fullmatch(LIMITS, key):
            continue
        if found := config.find(key):
            values[key], _ = found
    return values


def helper_modules(script: str) -> list[str]:
    """Return the files of the user's own modules that a loaded script imports, now or later."""
    paths = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
    folder = os.path.dirname(os.path.realpath(script))
    for name in _imported_names(script):
        paths.add(os.path.join(folder, *name.split(".")) + ".py")
    installed = [sys.prefix, sys.base_prefix, os.path.dirname(__file__), zsmith.__file__, script]
    installed = [os.path.realpath(path) for path in installed]
    own = set()
    for path in map(os.path.realpath, filter(os.path.isfile, paths)):
        is_installed = "site-packages" in path or any(is_inside(path, each) for each in installed)
        if not is_installed and os.path.basename(path) != "__main__.py":
            own.add(path)
    return sorted(own)


def _imported_names(script: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(Path(script).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def digest_of_files(paths: list[str]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with contextlib.suppress(OSError):
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()
