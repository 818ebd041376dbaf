"""What one conversation's shell commands share: a sandbox, a temporary folder, live processes."""

from __future__ import annotations

import itertools
import os
import sys
import threading
import time
from collections.abc import Sequence

from ..base.errors import ToolError
from ..base.files import is_inside, remove_tree
from ..base.records import Record
from ..config.config import Config
from ..config.environment import allowed_environment, child_environment
from ..confine.git_history import HistoryGuard
from ..confine.git_settings import SharedGitSettings
from ..confine.mechanism import confined, sandbox_mechanism
from ..confine.policy import Policy, looking_policy, working_policy
from ..confine.repository import git_folders, holds_home
from ..confine.servers import CommandNetwork
from ..confine.watch import TreeWatch
from ..core.scope import RunScope, current_scope
from ..system.process import BoundedOutput, Launch, shell_command
from ..system.terminal_process import TerminalProcess
from .walls import hidden_paths_remark, hidden_remark, how_to_allow, withheld_variables_remark

MOST_OUTPUT_BYTES = 2_000_000  # kept of one command; the model reads less, and the rest is on disk
_MOST_LIVE_PROCESSES = 16
_QUIET_SECONDS = 0.4
_LIVE_OUTPUT_POLL_SECONDS = 0.02
# A sandbox has its own of these folders. Ours would show more, such as the keys.
_OWN_TO_A_SANDBOX = ("/proc", "/run", "/dev")


class Command(Record):
    """A program that is ready to start. In the sandbox, it has a policy and a watch to finish."""

    launch: Launch
    watch: TreeWatch | None = None
    policy: Policy | None = None

    def walls_met(self, line: str, output: str) -> list[str]:
        """Return remarks on the files and variables that the command wanted and was denied."""
        launch = self.launch
        config = current_scope().config
        remarks = [withheld_variables_remark(line, output, launch.environment, config)]
        if self.policy:
            remarks.append(hidden_paths_remark(line, output, launch.folder or "", self.policy))
        return remarks


def workspace_of(tree: str) -> Workspace:
    """Return the current conversation's workspace for a tree. It is made at the first call."""
    scope = current_scope()
    return scope.resources.get((Workspace, tree), lambda: Workspace(tree, scope))


class Workspace:
    """The sandbox, the temporary folder and the interactive commands for one tree."""

    def __init__(self, tree: str, scope: RunScope) -> None:
        import tempfile

        self.tree = tree
        self.mechanism = sandbox_mechanism(scope.config)
        self._scratch = os.path.realpath(tempfile.mkdtemp(prefix="zsmith-"))
        self._live: dict[str, LiveCommand] = {}
        self._numbers = itertools.count(1)
        self.network = CommandNetwork(self.mechanism)
        self._history: HistoryGuard | None = None
        self._git_settings = None
        if self.mechanism:
            policy = looking_policy(scope.config, tree)
            self._git_settings = SharedGitSettings(tree, self._scratch, policy)
        if not self.mechanism and scope.config.text("confine.mode").lower() == "auto":
            problem = "No sandbox works here, so commands run with your rights."
            scope.notice("unconfined", f"{problem} `zsmith doctor --test` says why.")
        elif self.mechanism and holds_home(tree):
            problem = f"{tree} holds your home folder, so sandboxed commands cannot use it."
            scope.notice("read_only_tree", f"{problem} Start in a project's folder.")

    def prepare(
        self, line: str, cwd: str, access: str, network: bool, on_terminal: bool, scope: RunScope
    ) -> Command:
        """Prepare a command line.

        `access` is "read" or "write" inside the sandbox, or "all" with the user's own rights.
        With `network`, it has the network whatever the settings say.
        """
        folder = os.path.realpath(os.path.join(self.tree, os.path.expanduser(cwd)))
        if not os.path.isdir(folder):
            raise ToolError(f"There is no folder {folder}.")
        config = scope.config
        environment = child_environment(config) if access == "all" else allowed_environment(config)
        launch = Launch(_bash_command(line), environment, folder, on_terminal=on_terminal)
        if access == "all" or not self.mechanism:
            return Command(launch)
        if access == "read":
            policy = looking_policy(config, self.tree)
        else:
            policy = working_policy(config, self.tree)
        policy = policy._replace(network=policy.network or network, tmp=self._own_tmp)
        if policy.access_to(folder) == "hide" and folder != self.tree:
            raise ToolError(hidden_remark([folder]))
        if access == "write" and not config.flag("confine.network"):
            policy = self.network.applied(policy, may_serve=on_terminal)
        for running in self._live.values():
            running.ports.look()  # this command may be about to call one that is new
        return self.confine(launch, policy, scope)

    @property
    def _own_tmp(self) -> str:
        """The folder that stands in for /tmp, or "" if the sandbox cannot mount one."""
        return self._scratch if self.mechanism == "bubblewrap" else ""

    def readable_path(self, path: str, config: Config) -> str:
        """Return the real path of what a command sees at `path`, its temporary files included.

        Raises ValueError if the sandbox hides it.
        """
        policy = looking_policy(config, self.tree).plus("read", [self._scratch])
        policy = policy._replace(tmp=self._own_tmp)
        inside = os.path.realpath(os.path.join(self.tree, os.path.expanduser(path)))
        real = os.path.realpath(policy.outside_path(inside))
        is_hidden = policy.access_to(real) == "hide"
        if is_hidden or any(is_inside(real, folder) for folder in _OWN_TO_A_SANDBOX):
            way = how_to_allow("confine.readable", path)
            raise ValueError(f"the sandbox hides it. {way.removesuffix('.')}")
        return real

    def confine(self, launch: Launch, policy: Policy, scope: RunScope) -> Command:
        """Put a program into the sandbox, and start to watch it. There must be a sandbox."""
        assert self._git_settings
        launch, policy = self._git_settings.applied(launch, policy)
        launch = confined(launch, policy, self.mechanism, self._scratch)
        fixed = []
        if self.mechanism != "landlock":  # only a mount or a profile keeps them from any change
            fixed = _read_only_controls(self.tree, policy)
        history = self._history_guard(scope) if policy.writable() else None
        watch = TreeWatch(self.tree, policy.writable(), scope, history, fixed)
        return Command(launch, watch, policy.plus("write", [self._scratch]))

    def _history_guard(self, scope: RunScope) -> HistoryGuard | None:
        """Return the guard of the repository that the tree is in now, if one is wanted."""
        folders = git_folders(self.tree)
        if not folders or not scope.config.integer("confine.history.max.bytes", minimum=0):
            return None
        if not self._history or self._history.folder != folders[0]:
            self._history = HistoryGuard(self.tree, folders[0])
        return self._history

    def start(self, prepared: Command) -> LiveCommand:
        """Start an interactive command under a new name, unless too many are running."""
        running = self.running()
        try:
            if len(running) >= _MOST_LIVE_PROCESSES:
                raise ToolError(f"Stop one of these first, with write_stdin: {', '.join(running)}.")
            command = LiveCommand(f"proc-{next(self._numbers)}", prepared, self.network)
        except (ToolError, OSError):
            if prepared.watch:
                prepared.watch.finish()
            raise
        self._live[command.name] = command
        return command

    def running(self) -> list[str]:
        """Return the names of the interactive commands that have not ended."""
        return [name for name, command in self._live.items() if command.is_running]

    def find(self, name: str) -> LiveCommand | None:
        """Return the interactive command with a name such as "proc-1", or just "1"."""
        return self._live.get(name) or self._live.get(f"proc-{name}")

    def close(self) -> None:
        for command in self._live.values():
            command.terminal.close()
            command.ports.look()
        self.network.close()
        remove_tree(self._scratch)


def _read_only_controls(tree: str, policy: Policy) -> list[str]:
    """Return the paths within git's folders, such as its hooks, that a policy makes read-only."""
    folders = git_folders(tree)
    controls = []
    for path, access in policy.places.items():
        if access != "read" or not os.path.exists(path):
            continue
        if any(path != folder and is_inside(path, folder) for folder in folders):
            controls.append(path)
    return controls


def _bash_command(line: str) -> Sequence[str]:
    """Return what runs a command line, in bash where there is one.

    It is no login shell: a profile could export the keys again.
    """
    has_bash = sys.platform != "win32" and os.path.exists("/bin/bash")
    return ["/bin/bash", "-c", line] if has_bash else shell_command(line)


class LiveCommand:
    """An interactive command. It has a `watch` if it is confined."""

    def __init__(self, name: str, command: Command, network: CommandNetwork) -> None:
        if sys.platform == "win32":
            raise ToolError("Interactive commands need Linux or macOS.")
        launch = command.launch
        self.name = name
        self.watch = command.watch
        self.has_network = bool(command.policy and command.policy.network)
        self.last_warning = ""  # about the protected files, from when it ended
        self._unread = BoundedOutput(MOST_OUTPUT_BYTES)
        self._last_output = 0.0  # when it last printed; 0 while nothing is unread
        self._lock = threading.Lock()
        plain = {"TERM": "dumb", "PYTHON_BASIC_REPL": "1"}  # or Python warns of such a terminal
        launch = launch._replace(environment={**launch.environment, **plain})
        self.terminal = TerminalProcess(launch, self._add, echo=False, on_end=self._check_tree)
        self.ports = network.ports_of(self.terminal, command.policy)

    @property
    def is_running(self) -> bool:
        return not self.terminal.ended.is_set()

    def _check_tree(self) -> None:
        """Check the protected files as the command ends: the model may never ask about it again."""
        if self.watch:
            self.last_warning = self.watch.finish()

    def _add(self, data: bytes) -> None:
        with self._lock:
            self._unread.add(data)
            self._last_output = time.monotonic()

    def new_output(self, deadline: float, scope: RunScope) -> str:
        """Wait until it has printed and gone quiet, or has ended, and return the unread output."""
        started = time.monotonic()
        while self.is_running:
            now = time.monotonic()
            if now >= deadline:
                break
            quiet_since = max(self._last_output, started)
            if self._last_output and now > quiet_since + _QUIET_SECONDS:
                break
            scope.cancel.sleep(_LIVE_OUTPUT_POLL_SECONDS)
        with self._lock:
            unread = self._unread
            self._unread = BoundedOutput(MOST_OUTPUT_BYTES)
            self._last_output = 0.0
        return unread.text()
