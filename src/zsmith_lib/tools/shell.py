"""The tools `shell` and `write_stdin`."""

from __future__ import annotations

import contextlib
import re
import sys
import time
from typing import Annotated, ClassVar

from ..base.errors import ToolError
from ..base.jsondata import Json
from ..base.text import without_terminal_codes
from ..confine.mechanism import sandbox_mechanism
from ..confine.watch import accepting_changes
from ..core.scope import current_scope
from ..core.tool import RootedTool
from ..system.process import run_process
from .walls import FILE_SYMPTOMS
from .workspace import MOST_OUTPUT_BYTES, Command, LiveCommand, Workspace, workspace_of

Seconds = Annotated[float, {"minimum": 0}]
_LONGEST_WAIT_SECONDS = 3600
_LEAST_MILLISECONDS = 5000  # a smaller `timeout` is taken as seconds
_TMP_SYMPTOMS = r"(?i)/tmp/[^/\s]+: permission denied|permission denied.*'/tmp/[^/\s]+'"
_NETWORK_SYMPTOMS = (
    r"(?i)unreachable|name resolution|could not resolve|connection refused|(failed to|n't) connect"
    r"|ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|no matching distribution"
)
_WINDOWS_SHELL = "Run a command in Windows' cmd.exe. There is no sandbox: it has the user's rights."
_SHELL_WITH_A_LINE = r"(/usr)?(/bin/)?(ba|z)?sh -l?c"  # as in ["bash", "-lc", "ls"]
_SYMPTOM_TAIL_CHARACTERS = 2000  # how much of the output's end is searched for symptoms
_FIRST_OUTPUT_SECONDS = 3
_LEAST_TYPING_SECONDS = 0.1
_END_OF_INPUT_KEY = "\x04"  # Ctrl-D


class WorkspaceTool(RootedTool):
    """A tool that shares the sandbox of its conversation's commands."""

    def has_running_commands(self) -> bool:
        """Say whether an interactive command of this conversation is still at work."""
        return bool(workspace_of(self.tree).running())

    def readable_path(self, path: str) -> str:
        """Return the real path of a file that a sandboxed command can read. Raises ValueError."""
        return workspace_of(self.tree).readable_path(path, current_scope().config)


class ShellTool(WorkspaceTool):
    """Run a bash command in a sandbox: no network, and writing only in the working folder and
    $TMPDIR. Jobs in the background end with their command, so start a server as interactive."""

    name = "shell"
    description = _WINDOWS_SHELL if sys.platform == "win32" else ""
    aliases: ClassVar = {
        "timeout_sec": "timeout_secs",
        "cmd": "command",
        "workdir": "cwd",
        "justification": "reason",
        "description": "reason",
        "run_in_background": "interactive",
    }

    def _checked(self, arguments: Json) -> Json:
        """Accept what other agents' shells take: a list of words, and a timeout in ms."""
        arguments = _with_timeout_in_seconds(arguments)
        for name in ("command", "cmd"):
            if isinstance(arguments.get(name), list):
                words = [str(word) for word in arguments[name]]
                arguments = {**arguments, name: _command_line(words)}
        return super()._checked(arguments)

    def execute(
        self,
        command: str,
        timeout_secs: Seconds = 0,
        cwd: str = "",
        read_only: Annotated[bool, "For commands that write nothing. Needs no approval."] = False,
        interactive: Annotated[bool, "Keep it running on a terminal, for write_stdin."] = False,
        network: Annotated[bool, "Ask the user to give it the network, as to install."] = False,
        unconfined: Annotated[bool, "Ask the user to run it outside the sandbox."] = False,
        reason: Annotated[str, "With network or unconfined: why, for the user."] = "",
    ) -> str:
        scope = current_scope()
        workspace = workspace_of(self.tree)
        access = "write"
        if unconfined:
            access = "all"
        elif read_only:
            access = "read"
        timeout_secs = min(timeout_secs, _LONGEST_WAIT_SECONDS)
        timeout = timeout_secs or scope.config.duration("tools.process.timeout")
        try:
            with contextlib.ExitStack() as stack:
                if unconfined:
                    stack.enter_context(accepting_changes(self.tree))
                prepared = workspace.prepare(command, cwd, access, network, interactive, scope)
                if interactive:
                    deadline = time.monotonic() + (timeout_secs or _FIRST_OUTPUT_SECONDS)
                    return _news_of(workspace.start(prepared), deadline)
                may_leave = "unconfined" in self._spec.schema["properties"]
                remarks = _sandbox_remarks(workspace, prepared, access, may_leave)
                return _run_to_its_end(command, prepared, timeout, remarks)
        except OSError as error:
            raise ToolError(f"Cannot start the command: {error.strerror}.") from None

    def risk(self, arguments: Json) -> str:
        if arguments.get("unconfined"):  # also without a sandbox: it gets the user's variables
            return "explicit"
        config = current_scope().config
        if not sandbox_mechanism(config):
            return "risky"
        if arguments.get("network"):
            return "risky" if config.flag("confine.network") else "explicit"
        only_reads = arguments.get("read_only") and not arguments.get("interactive")
        return "safe" if only_reads else "risky"

    def is_parallel(self, arguments: Json) -> bool:
        return self.risk(arguments) == "safe"


def _with_timeout_in_seconds(arguments: Json) -> Json:
    """Return the arguments with a `timeout_ms` or a `timeout` turned into `timeout_secs`."""
    if "timeout_secs" in arguments:
        return arguments
    for name, least_milliseconds in (("timeout_ms", 0), ("timeout", _LEAST_MILLISECONDS)):
        given = arguments.get(name)
        if isinstance(given, (int, float)):
            seconds = given / 1000 if given >= least_milliseconds else given
            others = {key: value for key, value in arguments.items() if key != name}
            return {**others, "timeout_secs": seconds}
    return arguments


def _command_line(words: list[str]) -> str:
    """Return the command line that a list of words stands for."""
    import shlex

    if len(words) == 1:
        return words[0]
    if len(words) == 2 and words[0] == "apply_patch":
        return f"apply_patch <<'PATCH'\n{words[1]}\nPATCH"
    if len(words) == 3:
        program, option, line = words
        if re.fullmatch(_SHELL_WITH_A_LINE, f"{program} {option}"):
            return line
    return shlex.join(words)


def _sandbox_remarks(
    workspace: Workspace, command: Command, access: str, may_ask: bool
) -> dict[str, str]:
    """Return the remarks on the sandbox, each under a pattern for the output that calls for it.

    Only the first that fits is shown. With `may_ask`, the model can ask to leave the sandbox.
    """
    if not command.policy:
        return {}
    if access == "read":
        remark = "[With read_only, the sandbox allows no writing, and reaches no server.]"
        return {_NETWORK_SYMPTOMS: remark, FILE_SYMPTOMS: remark}

    def way_out(option: str) -> str:
        way = f"set {option} and give a reason" if may_ask else "tell the user"
        return f"If the task needs more, {way}."

    remarks = {}
    if not command.policy.tmp:
        remarks[_TMP_SYMPTOMS] = "[Use $TMPDIR, and not /tmp.]"
    cause = f"The sandbox may be the cause. {way_out('unconfined')}"
    if not command.policy.network:
        if workspace.network.has_servers:
            servers = "Only a server that you have started as interactive can be reached."
        else:
            servers = "Not even a server of your own can be reached."
        offline = f"The network is off in the sandbox. {servers} {way_out('network')}"
        remarks[_NETWORK_SYMPTOMS] = f"[{offline}]"
        if workspace.mechanism != "bubblewrap" and not workspace.network.has_servers:
            cause += f" {offline}"  # there, a refused socket gives the same error as a file
    remarks[FILE_SYMPTOMS] = f"[{cause}]"
    return remarks


def _remark_on_symptoms(output: str, remarks: dict[str, str]) -> str:
    """Return the first remark whose pattern is found near the end of the output, or ""."""
    tail = output[-_SYMPTOM_TAIL_CHARACTERS:]
    for symptoms, remark in remarks.items():
        if re.search(symptoms, tail):
            return remark
    return ""


def _run_to_its_end(
    line: str, command: Command, timeout: float | None, remarks: dict[str, str]
) -> str:
    """Run a command, and return its output with remarks. Raises ToolError after `timeout`."""
    scope = current_scope()
    watch = command.watch
    try:
        output, code, _ = run_process(
            command.launch,
            timeout,
            scope.cancel,
            limit=MOST_OUTPUT_BYTES,
            end_leftovers=bool(watch),
            share=scope.calls.share_output,
        )
    finally:  # also when it was cancelled
        warning = watch.finish() if watch else ""
    output = without_terminal_codes(output).rstrip()
    remark = _remark_on_symptoms(output, remarks)
    if code is None:
        ending = f"It was stopped after {timeout:g} s. Raise timeout_secs, or set interactive."
        raise ToolError(_lines(ending, output, remark, warning))
    status = f"Exit code: {code}" if code else ""
    return _lines(output, status, remark, *command.walls_met(line, output), warning)


def _news_of(command: LiveCommand, deadline: float) -> str:
    """Return an interactive command's new output, and whether it is still running."""
    scope = current_scope()
    output = command.new_output(deadline, scope)
    if command.is_running:
        state = f"[{command.name} is running. Go on with write_stdin.]"
    else:
        output += command.new_output(0, scope)
        state = f"[{command.name} has ended with exit code {command.terminal.process.returncode}.]"
    warning = command.watch.check() if command.watch else ""
    output = without_terminal_codes(output).rstrip()
    return _lines(output, *command.ports.remarks(), state, warning or command.last_warning)


def _lines(*parts: str) -> str:
    """Join the parts that are not empty, one on each line."""
    return "\n".join(filter(None, parts))


class WriteStdinTool(WorkspaceTool):
    """Type into an interactive command and read its new output. Without data, it only reads."""

    name = "write_stdin"
    aliases: ClassVar = {"pid": "session_id", "timeout_sec": "timeout_secs"}

    def execute(
        self,
        session_id: Annotated[str, "Such as proc-1."],
        data: Annotated[str, "End a line with a newline."] = "",
        eof: bool = False,
        stop: Annotated[bool, "End the command."] = False,
        timeout_secs: Seconds = 5,
    ) -> str:
        command = workspace_of(self.tree).find(session_id)
        if not command:
            raise ToolError(f"There is no {session_id!r:.40}. Start it again with shell.")
        if stop:
            command.terminal.close()
        if eof:
            if data and not data.endswith("\n"):
                data += _END_OF_INPUT_KEY  # in the middle of a line, the first only sends that line
            data += _END_OF_INPUT_KEY
        seconds = min(max(timeout_secs, _LEAST_TYPING_SECONDS), _LONGEST_WAIT_SECONDS)
        deadline = time.monotonic() + seconds
        left = command.terminal.write(data.encode(), deadline, current_scope().cancel)
        unread = f"[It did not take the last {left:,} bytes.]" if left else ""
        return _lines(_news_of(command, deadline), unread)

    def risk(self, arguments: Json) -> str:
        workspace = workspace_of(self.tree)
        command = workspace.find(arguments["session_id"])
        is_typing = arguments.get("data") or arguments.get("eof")
        if not command or not is_typing:
            return "safe"
        has_left_sandbox = workspace.mechanism and not command.watch
        got_network = command.has_network and not current_scope().config.flag("confine.network")
        if has_left_sandbox or got_network:
            return "explicit"
        return "risky"
