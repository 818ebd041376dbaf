"""Tools that run a program: `execute_script`, and the one that launches an application."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from typing import Annotated

from ..base.errors import ConfigError, ToolError
from ..base.files import absolute_path, is_inside, open_regular_file
from ..config.config import Config
from ..config.environment import allowed_environment, child_environment
from ..confine.policy import Policy, hidden_by_name, working_policy
from ..confine.repository import holds_home
from ..core.file_tools import file_errors
from ..core.scope import current_scope
from ..core.tool import Tool, tool
from ..system.process import Launch, run_process
from .walls import FILE_SYMPTOMS
from .workspace import Command, workspace_of

_ROOM_FOR_REMARKS = 200  # so that output at its own limit is not shortened a second time
_LEAST_PROGRAM_OUTPUT = 100
_LONGEST_SHEBANG = 256
_PROGRAM_SIGNATURES = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")  # Linux's and macOS's
_WHERE_SCRIPTS_WRITE = (
    "[A script can write only in the working folder. The user can add a path to the setting "
    "confine.writable.]"
)


def _run_for_model(command: Command, name: str) -> str:
    """Run a program, and return its output, with its exit code if that is not 0."""
    scope = current_scope()
    timeout = scope.config.duration("tools.process.timeout")
    room = scope.config.integer("tools.result.max.chars") - _ROOM_FOR_REMARKS
    limit = max(room, _LEAST_PROGRAM_OUTPUT)
    try:
        output, code, _ = run_process(
            command.launch,
            timeout,
            scope.cancel,
            limit=limit,
            end_leftovers=bool(command.watch),
            share=scope.calls.share_output,
        )
    except OSError as error:
        raise ToolError(f"Cannot run {name}: {error.strerror}.") from None
    finally:
        warning = command.watch.finish() if command.watch else ""
    if code is None:
        raise ToolError(
            f"It was stopped after {timeout:g} s (tools.process.timeout). Its output:\n{output}"
        )
    status = f"Exit code: {code}" if code else ""
    remarks = [status, *command.walls_met("", output), warning]
    failed_in_sandbox = command.policy and code
    if failed_in_sandbox and re.search(FILE_SYMPTOMS, output):
        remarks.append(_WHERE_SCRIPTS_WRITE)
    if not any(remarks):
        return output
    return "\n".join(filter(None, [output.rstrip(), *remarks]))


@tool(name="execute_script")
def execute_script_tool(path: str) -> str:
    """Run a script, without arguments, and return what it prints."""
    script = absolute_path(path)
    if not os.path.isfile(script):
        raise ToolError(f"There is no file {script}.")
    scope = current_scope()
    config = scope.config
    tree = os.path.realpath(os.getcwd())
    launch = Launch([*_interpreter_for(script), script], allowed_environment(config), tree)
    workspace = workspace_of(tree)
    if not workspace.mechanism:
        return _run_for_model(Command(launch), script)
    policy = _script_policy(script, tree, config)
    with file_errors("run", script):
        command = workspace.confine(launch, policy, scope)
    return _run_for_model(command, script)


def _script_policy(script: str, tree: str, config: Config) -> Policy:
    """Return the policy of `shell`, but with the network, and with the script's folder to read."""
    real = os.path.realpath(script)
    folder = os.path.dirname(real)
    policy = working_policy(config, tree)._replace(network=True)
    if policy.access_to(real) != "hide":
        return policy
    if holds_home(folder) or any(is_inside(real, place) for place in hidden_by_name(config, tree)):
        return policy.plus("read", [script])  # the rest of such a folder stays hidden
    return policy.plus("read", [script, folder])


def _interpreter_for(script: str) -> list[str]:
    """Return the words to put before a script's path: none if the system can start it.

    A script need not be executable, since `write_file` makes no file so.
    """
    with file_errors("read", script), open_regular_file(script) as file:
        first_line = file.readline(_LONGEST_SHEBANG)
    if first_line.startswith(b"#!") and sys.platform != "win32":
        if os.access(script, os.X_OK):
            return []
        shebang = os.fsdecode(first_line).removeprefix("#!").strip()
        return shebang.split(maxsplit=1)  # the program, and the rest as one argument
    interpreters = {".py": [sys.executable], ".sh": ["sh"]}
    _, ending = os.path.splitext(script)
    if ending in interpreters:
        return interpreters[ending]
    if sys.platform != "win32" and not first_line.startswith(_PROGRAM_SIGNATURES):
        raise ToolError(f"Cannot run {script}. Start it with a #! line.")
    return []


class LaunchTool(Tool):
    """The model chooses the arguments, but not the program, and no shell sees them."""

    def __init__(self, name: str, description: str, command: str | Sequence[str]) -> None:
        self.name = name
        self.description = description
        if isinstance(command, str):
            whole = os.path.expanduser(command)  # a program's path may have spaces
            command = [whole] if os.path.isfile(whole) else _split_words(command, ConfigError)
        if not command:
            raise ConfigError("The launch tool has no command. Give one, or set launch.command.")
        self._command = [os.path.expanduser(command[0]), *command[1:]]

    def execute(self, arguments: Annotated[str, "Separated by spaces; quotes group."] = "") -> str:
        words = [*self._command, *_split_words(arguments, ToolError)]
        launch = Launch(words, child_environment(current_scope().config))
        return _run_for_model(Command(launch), words[0])


def _split_words(text: str, failure: type[Exception]) -> list[str]:
    """Split a command line as a shell would. Raises `failure` if its quotes do not match."""
    import shlex

    # On Windows a backslash belongs to a path.
    escaped = text.replace("\\", "\\\\") if sys.platform == "win32" else text
    try:
        return shlex.split(escaped)
    except ValueError as error:
        raise failure(
            f"Cannot split {text!r:.100} into words: {error}. Check its quotes."
        ) from None
