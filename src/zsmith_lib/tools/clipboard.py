"""The system clipboard, through whichever program this desktop has for it."""

from __future__ import annotations

import os
import sys

from ..base.errors import ToolError
from ..base.text import one_line
from ..config.environment import child_environment
from ..core.scope import current_scope
from ..core.tool import tool
from ..system.process import Launch, run_process

_POWERSHELL = ["powershell.exe", "-NoProfile", "-NonInteractive", "-Command"]
_WINDOWS_READ = (
    "$bytes = [Text.Encoding]::UTF8.GetBytes([string](Get-Clipboard -Raw));"
    "[Console]::OpenStandardOutput().Write($bytes, 0, $bytes.Length)"
)
_WINDOWS_WRITE = (
    "$reader = [IO.StreamReader]::new([Console]::OpenStandardInput(), [Text.Encoding]::UTF8);"
    "Set-Clipboard -Value $reader.ReadToEnd()"
)
_CLIPBOARD_SECONDS = 10
_MOST_CLIPBOARD_BYTES = 1_000_000
# Each row has the platform or environment variable by which a desktop is recognised, the command
# that reads its clipboard, and the command that writes to it.
_CLIPBOARDS = (
    ("darwin", ["pbpaste"], ["pbcopy"]),
    (
        "WAYLAND_DISPLAY",
        ["wl-paste", "--no-newline", "--type", "text"],
        ["wl-copy", "--type", "text/plain"],
    ),
    ("DISPLAY", ["xclip", "-selection", "clipboard", "-out"], ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--output"], ["xsel", "--clipboard", "--input"]),
    ("win32", [*_POWERSHELL, _WINDOWS_READ], [*_POWERSHELL, _WINDOWS_WRITE]),
    ("WSL_DISTRO_NAME", [*_POWERSHELL, _WINDOWS_READ], [*_POWERSHELL, _WINDOWS_WRITE]),
)


@tool(name="read_clipboard")
def read_clipboard_tool() -> str:
    """Read the text on the clipboard."""
    return _use_clipboard(None) or "(The clipboard holds no text.)"


@tool(name="write_clipboard")
def write_clipboard_tool(text: str) -> str:
    """Put a text on the clipboard."""
    _use_clipboard(text)
    return "The text is on the clipboard."


def _clipboard_command(is_reading: bool) -> list[str]:
    """Return the first command that fits this desktop and is installed."""
    import shutil

    for desktop, read, write in _CLIPBOARDS:
        command = read if is_reading else write
        is_here = desktop == sys.platform or os.environ.get(desktop)
        if is_here and shutil.which(command[0]):
            return command
    raise ToolError(
        "There is no clipboard here. On a Linux desktop, install wl-clipboard or xclip."
    )


def _use_clipboard(text: str | None) -> str:
    """Put `text` on the clipboard or, given None, return what is there."""
    scope = current_scope()
    command = _clipboard_command(is_reading=text is None)
    environment = child_environment(scope.config)
    if sys.platform == "darwin":
        environment["LC_ALL"] = "en_US.UTF-8"  # else pbcopy assumes Mac Roman
    data = (text or "").encode()
    launch = Launch(command, environment)
    output, code, _ = run_process(
        launch, _CLIPBOARD_SECONDS, scope.cancel, limit=_MOST_CLIPBOARD_BYTES, stdin=data
    )
    if code != 0:
        hint = " It may hold no text." if text is None else ""
        raise ToolError(f"{command[0]} failed: {one_line(output, 200) or 'it hangs'}.{hint}")
    return output
