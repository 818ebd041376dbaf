"""Answer one prompt and exit. Piped input is added to the prompt."""

from __future__ import annotations

import argparse

from zsmith import Agent, conversation_of

from .mcp_files import add_mcp_servers
from .one_shot import given_prompt, report_result
from .options import add_model_option, add_settings_option, settings_of
from .toolsets import add_tools_option, named_tools


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("prompt", metavar="PROMPT", nargs="*", help="what to ask")
    add_model_option(parser)
    add_tools_option(parser)
    parser.add_argument("--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--image", metavar="FILE", action="append", default=[], help="attach it")
    about = "run each prompt in it by itself: JSON Lines, a JSON array, CSV or lines; - is stdin"
    parser.add_argument("--batch", metavar="FILE", help=about)
    parser.add_argument("--out", metavar="OUT.jsonl", help="its results; it goes on from those")
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    has_single_task = options.prompt or options.image
    is_half_a_batch = bool(options.batch) != bool(options.out)
    if is_half_a_batch or (options.batch and has_single_task):
        options.parser.error("--batch goes with --out, and with no prompt or image")
    tools = named_tools(options)
    prompt = "" if options.batch else given_prompt(options)
    with Agent(tools=tools, config=settings_of(options)) as agent:
        add_mcp_servers(agent)
        if options.system is not None:
            agent.with_system_prompt(options.system)
        if options.batch:
            from .batch import run_batch

            conversation_of(agent).definition.config.set_default("log.sink", "none")
            return run_batch(agent, options.batch, options.out)
        return report_result(agent.run(prompt, images=options.image))
