"""Short-lived credentials, which a program of the user's prints."""

from __future__ import annotations

import os
import threading

from ..base.cancel import CancelToken
from ..base.errors import AuthError
from ..base.text import one_line
from ..core.scope import ACTIVE_SCOPE
from ..system.process import Launch, run_process, shell_command

_KEY_COMMAND_SECONDS = 60


class KeyCommand:
    """Runs a command line when its output is first needed, and again once that is rejected."""

    def __init__(self, line: str, source: str) -> None:
        self._line = line
        self._source = source
        self._output = ""
        self._lock = threading.Lock()

    def output(self) -> str:
        scope = ACTIVE_SCOPE.get()
        cancel = scope.cancel if scope else CancelToken()
        with cancel.holding(self._lock):
            if not self._output:
                self._output = self._run(cancel)
            return self._output

    def token(self) -> str:
        token = self.output()
        if not (token.isascii() and token.isprintable()):
            self.forget()
            raise AuthError(f"{self._source} must print the token alone, on one line. Change it.")
        return token

    def forget(self) -> None:
        self._output = ""

    def _run(self, cancel: CancelToken) -> str:
        launch = Launch(shell_command(self._line), os.environ)  # it may need the cloud's own keys
        output, code, errors = run_process(launch, _KEY_COMMAND_SECONDS, cancel, errors_apart=True)
        if code == 0 and output.strip():
            return output.strip()
        if code is None:
            ending = f"did not end within {_KEY_COMMAND_SECONDS} s"
        else:
            ending = f"ended with exit code {code}" if code else "printed nothing"
        said = f" ({one_line(errors, 300)})" if errors.strip() else ""
        raise AuthError(
            f"{self._source} {ending}{said}. Try it in a terminal, and log in if it asks."
        )
