"""Running a forged tool in the sandbox: for real, or as a test that leaves nothing behind."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

from ..base.errors import ToolError
from ..base.files import remove_tree, write_atomically
from ..base.records import Record
from ..base.text import elide
from ..config.approved import note_writes
from ..config.environment import child_environment
from ..confine.mechanism import confined, sandbox_mechanism
from ..confine.policy import reading_policy
from ..core.scope import current_scope
from ..core.tool import RootedTool
from ..system.process import Finished, Launch, run_process
from ..tools.textfiles import file_errors
from ..tools.tree import path_inside
from .consent import ensure_consent
from .packages import declared_packages, venv_python, venv_with
from .products import keeping_products
from .sweep import sweep_into, with_new_paths
from .toolbox import ForgedScript, Toolbox, own_path

_OUTPUT_FOLDERS = ("products", "artifacts")
_LONGEST_TRACEBACK = 4000
_OUTPUT_BEFORE_FAILURE = 1000  # characters shown of what a failed run printed last
_LONGEST_PATH_ARGUMENT = 999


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
        contextlib.closing(note_writes(outputs)),
    ):
        try:
            text = bench.run(arguments)
        except ToolError:  # what it left may be half done, but is not thrown away
            sweep_into(bench.scratch, own_path(folder, "artifacts"))
            raise
        swept = sweep_into(bench.scratch, own_path(folder, "products"))
    moved = {name: os.path.relpath(path, folder) for name, path in swept.items()}
    new_paths = list(moved.values())
    text = with_new_paths(text, bench.scratch, moved) or "\n".join(new_paths)
    return ForgedOutput(text, new_paths)


def try_forged(
    script: ForgedScript, arguments: Sequence[str], files: Mapping[str, str], folder: str
) -> None:
    """Run a script as a test, on `files` given by name and content. Its outputs are thrown away."""
    with _Bench.temporary(script, folder, None) as bench:
        for name, content in files.items():
            with file_errors("create the test's file", name):
                write_atomically(path_inside(bench.scratch, name), content.encode())
        bench.run(arguments)


class _Bench:
    """The folders of one run. The code is a copy, so that what runs is what was approved."""

    def __init__(self, script: ForgedScript, folder: str, outputs: str, private: str) -> None:
        self._script = script
        self._folder = folder
        self._file = os.path.join(private, script.file)
        self.scratch = os.path.join(private, "work")
        self._temp = os.path.join(private, "temp")
        self._outputs = {name: own_path(outputs, name) for name in _OUTPUT_FOLDERS}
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
            yield cls(script, folder, outputs or private, private)
        finally:
            remove_tree(private)

    def run(self, arguments: Sequence[str]) -> str:
        """Run the script, and return what it printed. Raises ToolError if it fails."""
        scope = current_scope()
        timeout = scope.config.duration("forge.timeout")
        launch = self._launch(arguments)
        self._link_inputs(arguments)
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
            raise ToolError(self._failure(finished, timeout))
        return finished.output.strip()

    def _launch(self, arguments: Sequence[str]) -> Launch:
        """Get the user's consent, install the script's packages, and return its launch."""
        scope = current_scope()
        meta = self._script.meta
        mechanism = sandbox_mechanism(scope.config)
        ensure_consent(self._script, bool(mechanism), scope)
        packages = declared_packages(self._script.code)
        interpreter = sys.executable
        readable = [self._folder]
        if packages:
            venv = venv_with(packages, scope)
            interpreter = venv_python(venv)
            readable.append(venv)
        # Isolated, so that a tool named csv.py can import csv.
        python = [interpreter, "-I", "-Bu", "-X", "utf8"]
        places = {f"FORGE_{name.upper()}": path for name, path in self._outputs.items()}
        environment = {**child_environment(scope.config), **places, "FORGE_FOLDER": self._folder}
        launch = Launch([*python, self._file, *arguments], environment, self.scratch)
        if not mechanism:
            return launch
        policy = reading_policy(scope.config).plus("read", readable)
        policy = policy.plus("write", [self.scratch, *self._outputs.values()])
        policy = policy._replace(
            network=bool(meta.get("network")), display=bool(meta.get("display"))
        )
        return confined(launch, policy, mechanism, self._temp)

    def _link_inputs(self, arguments: Sequence[str]) -> None:
        """Link the output folders, and what the arguments name, into the scratch folder.

        So `data.csv`, `*.md` and `.` mean what they do in the user's folder.
        """
        links = {name: os.path.join(self._folder, name) for name in self._input_names(arguments)}
        for name, target in {**links, **self._outputs}.items():
            with contextlib.suppress(OSError, ValueError):
                if name and os.path.exists(target):
                    os.symlink(target, os.path.join(self.scratch, name))

    def _input_names(self, arguments: Sequence[str]) -> list[str]:
        """Return the names at the top of the user's folder that the arguments may refer to."""
        import fnmatch

        names = []
        for argument in arguments:
            if 0 < len(argument) <= _LONGEST_PATH_ARGUMENT:
                first_part, _, _ = argument.removeprefix("./").partition("/")
                names.append(first_part)
        patterns = [name for name in names if "*" in name]
        if "." in arguments or "./" in arguments:
            patterns = ["*"]
        for pattern in patterns:
            names += fnmatch.filter(os.listdir(self._folder), pattern)
        return names

    def _failure(self, finished: Finished, timeout: float | None) -> str:
        """Return the report of a failed run, with the script's name in place of its copy's path."""
        if finished.code is None:
            ending = f"was stopped after {timeout:g} s (forge.timeout)."
        else:
            ending = f"ended with exit code {finished.code}."
        said = finished.output[-_OUTPUT_BEFORE_FAILURE:] + finished.errors
        said = said.replace(self._file, self._script.file)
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
