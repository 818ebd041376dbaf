"""Answer one prompt and exit. Piped input is added to the prompt. With neither, converse."""

from __future__ import annotations

import argparse

from zsmith import (
    Agent,
    add_agent_options,
    conversation_of,
    serve_command_line,
    settings_of,
)

from .mcp_files import add_mcp_servers
from .toolsets import add_tools_option, named_tools


def configure(parser: argparse.ArgumentParser) -> None:
    add_agent_options(parser)
    add_tools_option(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    about = "run each prompt in it by itself: JSON Lines, a JSON array, CSV or lines; - is stdin"
    parser.add_argument("--batch", metavar="FILE", help=about)
    parser.add_argument("--out", metavar="OUT.jsonl", help="its results; it goes on from those")
    about = "with --batch: also run those prompts again for which a tool has already acted"
    parser.add_argument("--repeat-actions", action="store_true", help=about)


def main(options: argparse.Namespace) -> int:
    has_single_task = options.prompt or options.image or options.file or options.session
    is_half_a_batch = bool(options.batch) != bool(options.out)
    if is_half_a_batch or (options.batch and has_single_task):
        options.parser.error("--batch goes with --out, and with no prompt, attachment or session")
    tools = named_tools(options)
    with Agent(tools=tools, config=settings_of(options)) as agent:
        add_mcp_servers(agent)
        if options.documents:
            agent.with_documents(*options.documents)
        if options.examples:
            agent.with_examples(options.examples)
        if options.system is not None:
            agent.with_system_prompt(options.system)
        if options.batch:
            from .batch import run_batch

            conversation_of(agent).definition.config.set_default("log.sink", "none")
            return run_batch(agent, options)
        return serve_command_line(agent, options, drives=False)
