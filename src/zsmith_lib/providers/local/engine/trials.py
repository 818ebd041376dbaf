"""Running native code in a child process first, and remembering how that went.

A damaged library, one built for another CPU, or a model with an impossible value kills whichever
process loads it. The child imports this same module, so it tries the very code that will run.
"""

from __future__ import annotations

import binascii
import contextlib
import json
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from ....base.cancel import CancelToken
from ....base.errors import MALFORMED, ZsmithError
from ....base.files import small_text, write_atomically
from ....base.records import Record
from ....base.text import one_line
from ....base.version import __version__
from ....config.environment import child_environment
from ....config.home import home_path
from ....system.process import Launch, run_process
from .machine import file_identity, machine_identity

_CHILD_PROGRAM = """import importlib, sys
folder, module, *call = sys.argv[1:]
sys.path.append(folder)
importlib.import_module(module)._answer_parent(*call)"""
_START_MARK = "zsmith has started\n"
_OUTCOME_MARK = "\nzsmith outcome: "  # libraries print what they like
_ERROR_MARK = "zsmith library error: "
_ILLEGAL_INSTRUCTION_CODES = (-4, 0xC000001D)  # SIGILL, and Windows' status
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "GGML_BACKEND_PATH")
_PASSING_FAULT_SECONDS = 120
_UNSTORED_TRIALS: dict[str, Any] = {}  # by path, where the home cannot be written
BUILT_FOR_ANOTHER_CPU = (
    "loading it crashes on an instruction that this CPU lacks, so it was built for another one"
)


class ChildOutcome(Record):
    """What a function returned in a child, or else why it did not return."""

    value: Any = None
    error: str = ""  # the message of the ZsmithError that it raised
    crash: str = ""  # how the child ended without an answer

    @property
    def failure(self) -> str:
        """The error or the crash, whichever there was."""
        return self.error or self.crash


def call_in_child(
    function: Callable[..., Any],
    library: str,
    arguments: Sequence[Any],
    timeout: float | None,
    cancel: CancelToken,
) -> ChildOutcome | None:
    """Call a function of this module with a library's path and JSON arguments, in a new process.

    The child works in the library's folder, since ggml loads back ends from the working folder.
    Returns None where no child can import this module, as in a frozen or embedded Python.
    """
    has_interpreter = sys.executable and not getattr(sys, "frozen", False)
    if not has_interpreter or "__file__" not in globals():
        return None
    folder, file_name = os.path.split(os.path.abspath(__file__))
    module = os.path.splitext(file_name)[0]
    call = function.__name__, json.dumps([library, *arguments])
    command = [sys.executable, "-I", "-S", "-B", "-c", _CHILD_PROGRAM, folder, module, *call]
    launch = Launch(command, child_environment(), os.path.dirname(library))
    try:
        finished = run_process(launch, timeout, cancel, errors_apart=True)
    except OSError:
        return None
    if _START_MARK not in finished.output:
        return None
    _, has_answered, answer = finished.output.rpartition(_OUTCOME_MARK)
    if has_answered:
        return ChildOutcome(**json.loads(answer.splitlines()[0]))
    return ChildOutcome(crash=_described_crash(finished.code, finished.errors))


def _described_crash(code: int | None, errors: str) -> str:
    """Say how a child has died, from its exit code and its standard error."""
    if code is None:
        return "loading it hangs"
    if code in _ILLEGAL_INSTRUCTION_CODES:
        return BUILT_FOR_ANOTHER_CPU
    reason = ""
    if code == 1:  # Python's code for an exception, which the last line names
        _, _, reason = errors.strip().rpartition("\n")
    if not reason:
        _, _, logged = errors.partition(_ERROR_MARK)
        reason, _, _ = logged.partition("\n")
    cause = one_line(reason, 200) or f"code {code}"
    return f"loading it crashes ({cause})"


def tell_parent(error: str) -> None:
    """Pass on an error from a library's log, which may be its last word before a crash."""
    os.write(2, f"{_ERROR_MARK}{error}\n".encode())


def _answer_parent(function: str, arguments: str) -> None:
    """Call the function that `call_in_child` has named, print its outcome, and exit."""
    os.write(1, _START_MARK.encode())
    try:
        outcome = {"value": globals()[function](*json.loads(arguments))}
    except ZsmithError as error:
        outcome = {"error": str(error)}
    os.write(1, f"{_OUTCOME_MARK}{json.dumps(outcome)}\n".encode())
    os._exit(0)  # Metal aborts at a normal exit while its buffers are in use


class TrialRecord:
    """One trial's result on disk. It holds for this machine, while the files stay as they were."""

    def __init__(self, subject: str) -> None:
        variables = [os.environ.get(name) for name in _LOADER_VARIABLES]
        self._key = f"{__version__} {subject} {variables} {machine_identity()}"
        checksum = binascii.crc32(os.fsencode(self._key))
        self._path = home_path("cache", "trials", f"{checksum:08x}.json")

    def read(self) -> Any:
        """Return the result, or None if the trial must run again."""
        with contextlib.suppress(OSError, *MALFORMED):
            record = _UNSTORED_TRIALS.get(self._path) or json.loads(small_text(self._path))
            if record["format"] != 1 or record["key"] != self._key:
                return None
            is_unchanged = all(file_identity(path) == was for path, was in record["files"].items())
            if is_unchanged and time.time() < record.get("until", math.inf):
                return record["result"]
        return None

    def write(self, result: Any, files: Sequence[str], may_pass: bool = False) -> None:
        """Keep a result. A fault that `may_pass`, as that of a busy GPU, is soon tried again."""
        identities = {path: file_identity(path) for path in files}
        record = {"format": 1, "key": self._key, "files": identities, "result": result}
        if may_pass:
            record["until"] = time.time() + _PASSING_FAULT_SECONDS
        try:
            write_atomically(self._path, json.dumps(record).encode())
            _UNSTORED_TRIALS.pop(self._path, None)
        except OSError:
            _UNSTORED_TRIALS[self._path] = record
