"""Running a forged tool in the sandbox: for real, or as a test that leaves nothing behind."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from ..base.errors import ToolError
from ..base.files import names_in, remove_tree, write_atomically
from ..base.records import Record
from ..base.text import elide
from ..config.environment import DISPLAY_VARIABLES, allowed_environment
from ..confine.mechanism import confined, sandbox_mechanism
from ..confine.policy import Policy, reading_policy
from ..confine.repository import holds_home
from ..confine.watch import TreeWatch
from ..core.file_tools import file_errors
from ..core.scope import current_scope
from ..core.tool import RootedTool
from ..system.process import Finished, Launch, run_process
from ..tools.tree import path_inside
from ..tools.workspace import Command
from .consent import ensure_consent
from .overlay import OVERLAY_BOOTSTRAP
from .packages import declared_packages, venv_python, venv_with
from .products import keeping_products
from .sweep import sweep_into, with_new_paths
from .toolbox import ForgedScript, Toolbox, own_path

_OUTPUT_FOLDERS = ("products", "artifacts")
_LONGEST_TRACEBACK = 4000
_OUTPUT_BEFORE_FAILURE = 1000  # characters shown of what a failed run printed last
_LONGEST_PATH_ARGUMENT = 999
_OVERLAY_FRAME = r'(?m)^  File "<string>", line .*\n(    .*\n)*'  # in a traceback
_REFUSED_CHANGE = r"Read-only file system|PermissionError"


class ForgedOutput(Record):
    """What a run printed, and the files that it left."""

    text: str
    swept: list[str]  # relative to the folder


def run_forged(script: ForgedScript, arguments: Sequence[str], folder: str) -> ForgedOutput:
    """Run a script, and move the files that it leaves into the folder's `products`.

    Raises ToolError if it fails, and Denied if it was not approved.
    """
    Toolbox(folder).mark_used(script)
    outputs = [os.path.realpath(own_path(folder, name)) for name in _OUTPUT_FOLDERS]
    with (
        _Bench.temporary(script, folder, folder) as bench,
        _watching(folder, outputs),
    ):
        try:
            text = bench.run(arguments)
        except ToolError:  # what it left may be half done, but is not thrown away
            sweep_into(bench.scratch, own_path(folder, "artifacts"))
            raise
        swept = sweep_into(bench.scratch, own_path(folder, "products"))
    moved = {name: os.path.relpath(path, folder) for name, path in swept.items()}
    new_paths = list(moved.values())
    text = with_new_paths(text.replace(bench.scratch, folder), folder, moved)
    return ForgedOutput(text or "\n".join(new_paths), new_paths)


@contextlib.contextmanager
def _watching(folder: str, outputs: list[str]) -> Iterator[None]:
    """Guard the settings and git's files in the output folders meanwhile."""
    watch = TreeWatch(folder, outputs, current_scope())
    try:
        yield
    finally:
        watch.finish()


def try_forged(
    script: ForgedScript, arguments: Sequence[str], files: Mapping[str, str], folder: str
) -> bool:
    """Run a script as a test, on `files` given by name and content.

    Say whether it has printed or saved anything. That is thrown away.
    """
    with _Bench.temporary(script, folder, None) as bench:
        for name, content in files.items():
            with file_errors("create the test's file", name):
                write_atomically(path_inside(bench.scratch, name), content.encode())
        samples = bench.saved_files()
        # Unless it needs a file of the user's, `.` is the folder with the samples.
        others = [argument for argument in arguments if os.path.normpath(argument) != "."]
        named = set(bench.named_inputs(others))
        stays_with_samples = bool(files) and named.issubset(os.listdir(bench.scratch))
        text = bench.run(arguments, in_scratch=stays_with_samples)
        return bool(text) or bench.saved_files() != samples


class _Bench:
    """The folders of one run. The code is a copy, so that what runs is what was approved."""

    def __init__(
        self, script: ForgedScript, folder: str, outputs: str | None, private: str
    ) -> None:
        self._script = script
        self._folder = folder
        self._file = os.path.join(private, script.file)
        self.scratch = os.path.join(private, "work")
        self._temp = os.path.join(private, "temp")
        self._outputs = {name: own_path(outputs or self.scratch, name) for name in _OUTPUT_FOLDERS}
        for path in (self.scratch, self._temp, *self._outputs.values()):
            os.makedirs(path, exist_ok=True)
        write_atomically(self._file, script.code.encode())

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, script: ForgedScript, folder: str, outputs: str | None) -> Iterator[_Bench]:
        """Yield a bench, and then remove it. Without `outputs`, the output folders go with it."""
        import tempfile

        private = os.path.realpath(tempfile.mkdtemp(prefix="zsmith-"))
        try:
            yield cls(script, folder, outputs, private)
        finally:
            remove_tree(private)

    def saved_files(self) -> set[tuple[str, int]]:
        """Return each file in the scratch folder, with the time of its writing."""
        paths = []
        for parent, _, names in os.walk(self.scratch):
            paths += [os.path.join(parent, name) for name in names]
        return {(path, os.lstat(path).st_mtime_ns) for path in paths}

    def run(self, arguments: Sequence[str], in_scratch: bool = False) -> str:
        """Run the script, and return what it printed. Raises ToolError if it fails."""
        scope = current_scope()
        timeout = scope.config.duration("forge.timeout")
        start = self.scratch if in_scratch else self._folder
        launch, policy = self._launch(arguments, start)
        try:
            finished = run_process(
                launch,
                timeout,
                scope.cancel,
                limit=scope.config.integer("forge.output.max.bytes", minimum=100),
                errors_apart=True,
                end_leftovers=True,
                overflow=ToolError("It was stopped: it printed more than forge.output.max.bytes."),
            )
        except OSError as error:
            raise ToolError(f"Cannot start {self._script.file}: {error.strerror}.") from None
        if finished.code != 0:
            walls = Command(launch, None, policy).walls_met("", finished.errors)
            lines = [self._failure(finished, timeout), *walls]
            raise ToolError("\n".join(line for line in lines if line))
        return finished.output.strip()

    def _launch(self, arguments: Sequence[str], start: str) -> tuple[Launch, Policy | None]:
        """Get the user's consent, install the script's packages, and return its launch."""
        scope = current_scope()
        has_network = bool(self._script.meta.get("network"))
        has_display = bool(self._script.meta.get("display"))
        mechanism = sandbox_mechanism(scope.config)
        ensure_consent(self._script, bool(mechanism), scope)
        packages = declared_packages(self._script.code)
        interpreter = sys.executable
        readable = [self._file]
        if packages:
            venv = venv_with(packages, scope)
            interpreter = venv_python(venv)
            readable.append(venv)
        # Isolated, so that a tool named csv.py can import csv.
        python = [interpreter, "-I", "-Bu", "-X", "utf8", "-c", OVERLAY_BOOTSTRAP, self.scratch]
        places = {f"FORGE_{name.upper()}": path for name, path in self._outputs.items()}
        variables = allowed_environment(scope.config, DISPLAY_VARIABLES if has_display else ())
        environment = {**variables, **places, "FORGE_FOLDER": self._folder}
        launch = Launch([*python, self._file, *arguments], environment, start)
        if not mechanism:
            return launch, None
        if has_display:
            readable += [os.environ.get("XAUTHORITY") or "~/.Xauthority", "/tmp/.X11-unix"]
        policy = reading_policy(scope.config, self._inputs(arguments)).plus("read", readable)
        policy = policy.plus("write", [self.scratch, *self._outputs.values()])
        policy = policy._replace(network=has_network, display=has_display)
        return confined(launch, policy, mechanism, self._temp), policy

    def _inputs(self, arguments: Sequence[str]) -> list[str]:
        """Return what the tool may read: its folder, but of the home folder only what is named."""
        if not holds_home(self._folder):
            return [self._folder]
        names = [name for name in self.named_inputs(arguments) if not name.startswith(".")]
        return [os.path.join(self._folder, name) for name in names]

    def named_inputs(self, arguments: Sequence[str]) -> list[str]:
        """Return the names at the top of the user's folder that the arguments may refer to."""
        import fnmatch

        present = names_in(self._folder)
        names = []
        for argument in arguments:
            if not argument or len(argument) > _LONGEST_PATH_ARGUMENT:
                continue
            path = os.path.normpath(argument.removeprefix(self._folder + os.sep))
            first_part = path.split(os.sep)[0]
            pattern = "*" if first_part == "." else first_part
            for name in present:
                if name == first_part or fnmatch.fnmatch(name, pattern):
                    names.append(name)
        return names

    def _failure(self, finished: Finished, timeout: float | None) -> str:
        """Return the report of a failed run, with the script's name in place of its copy's path."""
        if finished.code is None:
            ending = f"was stopped after {timeout:g} s (forge.timeout)."
        else:
            ending = f"ended with exit code {finished.code}."
        said = finished.output[-_OUTPUT_BEFORE_FAILURE:] + finished.errors
        said = re.sub(_OVERLAY_FRAME, "", said).replace(self._file, self._script.file)
        if re.search(_REFUSED_CHANGE, said):
            said += "The user's files can only be read. Save the result in products/."
        return f"{self._script.file} {ending}\n{elide(said, _LONGEST_TRACEBACK, '')}".strip()


class ForgedTool(RootedTool):
    """A forged script as an ordinary tool. Each call runs the version that is on disk then."""

    parallel = True

    def __init__(self, folder: str, script: ForgedScript) -> None:
        super().__init__(folder)
        self.name = script.name
        self.description = script.usage

    def execute(self, args: Annotated[list[str], "In order."] | None = None) -> str:
        script = Toolbox(self.tree).read(self.name)
        tell = functools.partial(current_scope().notice, "earlier_product")
        with keeping_products(self.tree, tell):
            text, swept = run_forged(script, args or [], self.tree)
        unmentioned = [f"Saved {name}" for name in swept if name not in text]
        return "\n".join([text, *unmentioned])
