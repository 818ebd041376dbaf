"""Calling a prompt by its name: from a line such as `/fix 12` to the text for the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from zsmith import CallPipeline, CancelToken, ConfigError, Control, ShellTool, elide

from .prompts import filled_prompt, name_and_arguments

if TYPE_CHECKING:
    from .coder import Coder


def spelt_out(coder: Coder, typed: str, cancel: CancelToken) -> str:
    """Return the prompt that a line stands for, or else the line. `/plan` also sets that mode."""
    name, arguments = name_and_arguments(typed)
    if name == "/plan" and arguments:
        coder.switch_mode("plan")
        return arguments
    if name in coder.prompts:
        coder.reread_prompts()  # its file may have been edited since the start
    if name not in coder.prompts:
        return typed

    def run(line: str) -> str:
        tools = {"shell": ShellTool(coder.tree)}  # a small model's shell has no `read_only`
        definition = coder.conversation.definition._replace(tools=tools)
        with coder.conversation.scope(Control(cancel)) as scope:
            call = {"command": line, "read_only": True}
            outcome = CallPipeline(definition, scope).call("shell", call)
        if outcome.error:
            raise ConfigError(f"{name} was not sent, since `{line}` failed. {outcome.problem}")
        return elide(outcome.value, coder.config.integer("tools.result.max.chars"), "")

    return filled_prompt(coder.prompts[name], arguments, coder.tree, coder.config, run)
