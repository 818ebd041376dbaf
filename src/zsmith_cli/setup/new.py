"""Write a working agent script to start from."""

from __future__ import annotations

import argparse
import os
import shlex

from zsmith import CONSOLE, ConfigError, checked_agent_name

SCRIPT = '''\
#!/usr/bin/env python3
"""Answers questions about a text. Try: count the words in "one two three"."""

from zsmith import Agent, tool


@tool(safe=True)  # without safe=True, you are asked before each call
def count_words(text: str) -> int:
    """Count the words in a text."""
    return len(text.split())


agent = Agent({name!r}, "Answer briefly. Use your tools.").with_tools(count_words)

if __name__ == "__main__":
    agent.main()
'''


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="NAME", help="the script's file, and its agent's name")


def main(options: argparse.Namespace) -> int:
    path = options.path
    name = checked_agent_name(os.path.basename(path).removesuffix(".py"))
    if os.path.basename(path) == "zsmith.py":
        raise ConfigError("A script named zsmith.py would import itself. Choose another name.")
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o777)) as file:
            file.write(SCRIPT.format(name=name).encode())
    except FileExistsError:
        raise ConfigError(f"{path} exists already. Choose another name.") from None
    command = shlex.quote(os.path.join(".", path))
    CONSOLE.answer(f"Wrote {path}. Try:\n  {command} 'Count the words in: one two three'")
    return 0
