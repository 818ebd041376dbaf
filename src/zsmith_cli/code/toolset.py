"""Which tools and which brief the coding agent has. That depends on its model and the machine."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING

from zsmith import Model, Tool, conversation_of, fetch_url_tool, is_guided

from ..browser.devtools import browser_program
from ..browser.tools import BROWSER_TOOLS
from .briefing import EXPLORER_BRIEF, SMALL_BRIEF, usual_brief
from .tools import (
    ExploreTool,
    LookingShellTool,
    NotedStdinTool,
    PatchTool,
    ReadFileTool,
    ViewImageTool,
    simplified,
)

if TYPE_CHECKING:
    from .coder import Coder

TRAINED_ON_PATCHES = r"gpt-(?!3|4o|4-|4$)|codex"  # GPT from 4.1 onwards, and Codex
SIMPLE_SHELL = "Run a command in the project's folder."
SIMPLE_EDITOR = "Replace an exact text in a file. An empty old_string creates a new file."
EXPLORE = "Hand a wide search of the code to an agent that only reads, and get what it finds."
EXPLORER_TURNS = 50


def brief_and_tools(coder: Coder, model: Model) -> tuple[str, list[Tool]]:
    """Return the start of the system prompt, and the tools that suit a model."""
    if is_guided(model, coder.config):
        brief = SMALL_BRIEF
        tools = _tools_of_a_small_model(coder)
    else:
        tools = [coder.shell, coder.editor]
        editor = coder.editor.name
        if re.search(TRAINED_ON_PATCHES, model.name):
            tools.append(PatchTool(coder.editor))
            editor = PatchTool.name
        brief = usual_brief(coder.config, coder.tree, coder.sandbox, editor)
        tools += [NotedStdinTool(coder.tree, coder.journal), fetch_url_tool]
        if coder.sandbox:  # nothing else would hold the explorer to reading
            tools.append(_explorer(coder, model))
        if sys.platform != "win32" and browser_program(coder.config):
            tools += BROWSER_TOOLS
    if model.takes_images:
        tools.append(ViewImageTool(coder.tree))
    return brief, tools


def _tools_of_a_small_model(coder: Coder) -> list[Tool]:
    shell = simplified(coder.shell, SIMPLE_SHELL, "command")
    editor = simplified(
        coder.editor, SIMPLE_EDITOR, "path", "old_string", "new_string", optional=["encoding"]
    )
    return [ReadFileTool(coder.tree), shell, editor]


def _explorer(coder: Coder, model: Model) -> Tool:
    """Return the tool `explore`, which hands a search to an agent that can only read."""
    agent = coder.aside(EXPLORER_BRIEF.format(tree=coder.tree))
    conversation = conversation_of(agent)
    config = coder.config.overridden("agent.max.iterations", EXPLORER_TURNS)
    conversation.definition = conversation.definition._replace(config=config)
    agent.with_model(model).with_tool(LookingShellTool(coder.tree))
    return ExploreTool(agent, "explore", EXPLORE)
