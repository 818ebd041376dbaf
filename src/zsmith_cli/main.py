"""Finds the subcommand, and turns its end into a message and an exit code."""

from __future__ import annotations

import argparse
import gc
import importlib
import sys

from zsmith import __version__, exit_code_of, help_formatter

# Each module has `configure(parser)` and `main(options)`, and is imported only when it is used.
COMMANDS = {
    "run": ("agents.run", "answer one prompt"),
    "extract": ("extract.command", "turn a folder or a sheet into a table, with evidence"),
    "index": ("agents.index", "read a folder of documents before the first question"),
    "new": ("setup.new", "write an agent script to start from"),
    "code": ("code.command", "a coding agent in your terminal"),
    "acp": ("acp.command", "the coding agent, or your own, inside an editor"),
    "forge": ("forge.command", "an agent that builds and reuses its own tools"),
    "fleet": ("fleet.command", "background sessions that you and other agents can steer"),
    "serve": ("serve.command", "serve an agent, documents or a model, with a page"),
    "mcp": ("serve.mcp_command", "offer an agent or tools to MCP clients"),
    "engine": ("engine.command", "get a llama.cpp library that uses this machine"),
    "pull": ("pull.command", "fetch a local model from Hugging Face"),
    "models": ("pull.models", "list the local models"),
    "eval": ("evaluation.command", "score an agent on cases, across models and prompts"),
    "analyze": ("analyze.command", "say what a recorded run cost, and why"),
    "doctor": ("setup.doctor", "show the chosen model, the settings, and what is wrong with them"),
    "trust": ("setup.trust", "let a folder's settings name endpoints and grant permissions"),
}


def parse(arguments: list[str]) -> argparse.Namespace:
    if arguments and arguments[0] in COMMANDS:
        parser = command_parser(arguments[0])
        if narrow_help := parser.get_default("narrow_help"):
            narrow_help(arguments[1:2])
        return parser.parse_intermixed_args(arguments[1:])
    if arguments[:1] == ["help"]:
        return parse([*arguments[1:3], "--help"])
    parser = argparse.ArgumentParser(prog="zsmith", description="An AI agent harness.")
    parser.add_argument("--version", action="version", version=f"zsmith {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not arguments:
        parser.print_help(sys.stderr)
        raise SystemExit(2)
    return parser.parse_args(arguments)


def command_parser(name: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"zsmith_cli.{COMMANDS[name][0]}")
    parser = argparse.ArgumentParser(
        prog=f"zsmith {name}", description=module.__doc__, formatter_class=help_formatter()
    )
    parser.set_defaults(main=module.main, parser=parser)
    module.configure(parser)
    return parser


def main() -> int:
    # The command is not the user's script, so no folder is trusted for holding it.
    vars(sys.modules["__main__"])["ZSMITH_COMMAND"] = True
    gc.freeze()  # what was imported need not be scanned again
    gc.enable()
    return exit_code_of(_run_command, "zsmith")


def _run_command() -> int:
    options = parse(sys.argv[1:])
    return int(options.main(options))
