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

TRAINED_ON_PATCHES = r"gpt-(?!3|4o|4-|4$)|codex"
SIMPLE_SHELL = "Run a command in the project's folder."
SIMPLE_EDITOR = "Replace an exact text in a file. An empty old_string creates a new file."
EXPLORE = "Hand a wide search of the code to an agent that only reads, and get what it finds."
EXPLORER_TURNS = 50


def brief_and_tools(coder: Coder, model: Model) -> tuple[str, list[Tool]]:
    if is_guided(model, coder.config):
        brief = SMALL_BRIEF
        tools = _tools_of_a_small_model(coder)
    else:
        patches = [PatchTool(coder.editor)] if re.search(TRAINED_ON_PATCHES, model.name) else []
        editor = [*patches, coder.editor][0].name
        brief = usual_brief(coder.config, coder.tree, coder.sandbox, editor)
        typing = NotedStdinTool(coder.tree, coder.journal)
        tools = [coder.shell, coder.editor, *patches, typing, fetch_url_tool]
        if coder.sandbox:  # nothing else would hold it to reading
            tools.append(_explorer(coder, model))
        if sys.platform != "win32" and browser_program(coder.config):
            tools += BROWSER_TOOLS
    if model.takes_images:
        tools.append(ViewImageTool(coder.tree))
    return brief, tools


def _tools_of_a_small_model(coder: Coder) -> list[Tool]:
    texts = "path", "old_string", "new_string"
    return [
        ReadFileTool(coder.tree),
        simplified(coder.shell, SIMPLE_SHELL, "command"),
        simplified(coder.editor, SIMPLE_EDITOR, *texts, optional=["encoding"]),
    ]


def _explorer(coder: Coder, model: Model) -> Tool:
    agent = coder.aside(EXPLORER_BRIEF.format(tree=coder.tree))
    conversation = conversation_of(agent)
    config = coder.config.overridden("agent.max.iterations", EXPLORER_TURNS)
    conversation.definition = conversation.definition._replace(config=config)
    agent.with_model(model).with_tool(LookingShellTool(coder.tree))
    return ExploreTool(agent, "explore", EXPLORE)
