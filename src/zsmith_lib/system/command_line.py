"""What every command of ours shares, a user's script included: input, options and exit codes."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..base.errors import ZsmithError, reason_of
from ..base.text import UndecodableText, decode_text, unless_utf8
from .console import CONSOLE, is_terminal
from .process import readable

if TYPE_CHECKING:
    import argparse

MAX_PIPED_BYTES = 10_000_000
ENCODING_OPTION_ADVICE = "Convert it to UTF-8, or state its encoding, as in --encoding cp1252."
_SILENT_PIPE_SECONDS = 2  # before the user is told that a pipe is being waited for


def exit_code_of(command: Callable[[], int], program: str) -> int:
    """Run a command. An error that is the user's to mend becomes one line and the code 1."""
    import signal

    with contextlib.suppress(ValueError):  # not on the main thread
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so our children end with us
    if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING"):
        for stream in (sys.stdout, sys.stderr):  # in a pipe, the code page would lose letters
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8")
    try:
        return command()
    except (ZsmithError, OSError) as error:
        CONSOLE.progress("")
        path = getattr(error, "filename", None)
        problem = f"Cannot use {path}: {reason_of(error)}." if path else reason_of(error)
        CONSOLE.note(f"{program}: {problem}", "error")
        return 1
    except KeyboardInterrupt:
        CONSOLE.progress("")
        CONSOLE.note(f"{program}: interrupted")
        return 130
    finally:
        _drop_unwritten_output()


def _drop_unwritten_output() -> None:
    """Keep Python from complaining at exit: the error is reported, or `head` has had enough."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def given_prompt(options: argparse.Namespace, encoding: str, default: str = "") -> str:
    """Return the typed prompt, followed by any piped input.

    Having neither is a usage error, unless there is a `default`. `encoding` is what the user has
    stated for the pipe, or "".
    """
    typed = " ".join(options.prompt)
    piped = _piped_input(encoding, has_prompt=bool(typed or default))
    parts = [part for part in (typed, piped) if part.strip()]
    prompt = "\n\n".join(parts) or default
    if not prompt:
        options.parser.error("give a prompt, or pipe one in")
    return prompt


def _piped_input(encoding: str, has_prompt: bool) -> str:
    """Read all that is piped in."""
    if not hasattr(sys.stdin, "buffer") or is_terminal(sys.stdin):
        return ""
    if has_prompt and _is_silent_pipe():
        CONSOLE.note("zsmith: waiting for piped input; if there is none, add < /dev/null", "dim")
    data = sys.stdin.buffer.read(MAX_PIPED_BYTES + 1)
    if len(data) > MAX_PIPED_BYTES:
        raise ZsmithError("The piped input is larger than the limit of 10 MB. Send a part of it.")
    try:
        return decode_text(data, unless_utf8(data, encoding))
    except UndecodableText as error:
        raise ZsmithError(
            f"Cannot read the piped input: {error}. {ENCODING_OPTION_ADVICE}"
        ) from None


def has_unread_input() -> bool:
    """Say whether something was piped in that nobody has read. This does not wait for more."""
    if not hasattr(sys.stdin, "buffer") or is_terminal(sys.stdin):
        return False
    with contextlib.suppress(OSError, ValueError):
        descriptor = sys.stdin.fileno()
        return bool(readable([descriptor], 0) and os.read(descriptor, 1))
    return False


def _is_silent_pipe() -> bool:
    return sys.platform != "win32" and not readable([sys.stdin.fileno()], _SILENT_PIPE_SECONDS)


def add_settings_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-D",
        dest="settings",
        metavar="key=value",
        type=key_and_value,
        action="append",
        default=[],
        help="set a configuration key, as in -Dlog.sink=none",
    )


def add_model_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", help="such as sonnet, openai:gpt-6.1-sol, local:PATH or @profile"
    )


def add_encoding_option(parser: argparse.ArgumentParser) -> None:
    about = "of the piped input and of text files, if it is not UTF-8; such as cp1252"
    parser.add_argument("--encoding", metavar="NAME", help=about)


def settings_of(options: argparse.Namespace) -> dict[str, object]:
    """Return the settings that -D, --model and --encoding give. The last two win."""
    settings = dict(options.settings)
    if getattr(options, "model", None):
        settings["model"] = options.model
    if getattr(options, "encoding", None):
        settings["text.encodings"] = options.encoding
    return settings


def key_and_value(text: str) -> tuple[str, str]:
    """Split an argument of the form key=value. The value may be empty."""
    key, equals, value = text.partition("=")
    if not (key and equals):
        import argparse

        raise argparse.ArgumentTypeError("write it as key=value")
    return key, value


def help_formatter(
    kind: type[argparse.HelpFormatter] | None = None,
) -> Callable[..., argparse.HelpFormatter]:
    """Tell a formatter the terminal's width, for which argparse would import `shutil`."""
    import argparse

    try:
        columns = int(os.environ.get("COLUMNS") or os.get_terminal_size(1).columns)
    except (OSError, ValueError):
        columns = 0
    return functools.partial(kind or argparse.HelpFormatter, width=(columns or 80) - 2)
