"""Searching files for a regular expression.

`re` has no timeout and holds the interpreter's lock, so the search runs in a child process.
"""

from __future__ import annotations

import marshal
import re
import sys
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from ..base.errors import MALFORMED, ToolError
from ..base.text import one_line, unmarked_encoding
from ..config.environment import child_environment
from ..core.scope import current_scope
from ..system.process import Launch, run_process

MOST_SEARCH_HITS = 200
_MOST_GREP_OUTPUT_BYTES = 2_000_000
_LONGEST_SHORTCUT_RUN = 100
_FIRST_NON_ASCII = 128
# The child gets its functions as bytecode, so it need not find and import this module.
_GREP_BOOTSTRAP = """
import marshal, sys
codes, arguments = marshal.loads(sys.stdin.buffer.read())
globals().update({code.co_name: type(lambda: 0)(code, globals()) for code in codes})
_grep_in_child(*arguments)
"""


def grep_files(root: str, paths: list[str], pattern: str) -> str:
    """Return the matching lines of the files at `paths` under `root`, as `path:line: text`."""
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
    scope = current_scope()
    timeout = scope.config.duration("tools.search.timeout")
    arguments = (root, paths, pattern, _shortcut(pattern), MOST_SEARCH_HITS + 1, timeout)
    codes = [
        function.__code__
        for function in (_grep_in_child, _text_blocks, _matching_lines, unmarked_encoding)
    ]
    job = marshal.dumps((codes, arguments))
    command = [sys.executable, "-I", "-S", "-W", "ignore", "-c", _GREP_BOOTSTRAP]
    launch = Launch(command, child_environment(scope.config))
    output, code, _ = run_process(
        launch, timeout, scope.cancel, limit=_MOST_GREP_OUTPUT_BYTES, stdin=job
    )
    if code is None:
        raise ToolError(
            f"The search was stopped after {timeout:g} s (tools.search.timeout). Simplify the "
            f"pattern or give an ending. Found so far:\n{output or 'nothing'}"
        )
    if code:
        raise ToolError(f"The search failed: {one_line(output[-300:], 300)}")
    hits = output.split("\n")[:-1]
    if len(hits) > MOST_SEARCH_HITS:
        hits[MOST_SEARCH_HITS:] = [f"[Stopped at {MOST_SEARCH_HITS} matches. Narrow the search.]"]
    return "\n".join(hits) or "No matches."


def _shortcut(pattern: str) -> tuple[bytes | None, list[bytes]]:
    """Return a table for `bytes.translate`, and texts of which every match then holds one.

    Looking for those first is many times faster than `re`. An empty text rules out nothing.
    """
    parser: Any = getattr(re, "_parser", None) or vars(re)["sre_parse"]
    compiler: Any = getattr(re, "_compiler", None) or vars(re)["sre_compile"]
    try:
        tree = parser.parse(pattern)
        texts = [text.encode() for text in _texts_in(list(tree))]
        for kind, value in tree:  # a run of one class, such as [0-9]{12}, may say more
            if kind.name != "MAX_REPEAT":
                continue
            fewest, _, repeated = value
            is_one_class = [inner_kind.name for inner_kind, _ in repeated] == ["IN"]
            if is_one_class and fewest > 2 * _shortest_length(texts):
                fits = compiler.compile(repeated).match
                # The table turns each byte that may belong to the class into 1, any other into 0.
                members = bytes(
                    code >= _FIRST_NON_ASCII or bool(fits(chr(code))) for code in range(256)
                )
                return members, [b"\1" * min(fewest, _LONGEST_SHORTCUT_RUN)]
    except MALFORMED:  # those modules are private, and may change
        return None, [b""]
    table = bytes(range(256)).lower() if tree.state.flags & re.IGNORECASE else None
    return table, [text.translate(table) for text in texts]


def _texts_in(nodes: list[Any]) -> list[str]:
    """Return ASCII texts of which every match of a parsed pattern holds one: the longest found."""
    options = [[""]]
    run = ""
    for kind, value in nodes:
        if kind.name == "LITERAL" and value < _FIRST_NON_ASCII:
            run += chr(value)
        else:
            run = ""
        options.append([run])
        if kind.name == "BRANCH":
            _, branches = value
            options.append([text for branch in branches for text in _texts_in(list(branch))])
        elif kind.name == "SUBPATTERN":
            _, added_flags, removed_flags, group = value
            if not added_flags and not removed_flags:
                options.append(_texts_in(list(group)))
    return max(options, key=_shortest_length)


def _shortest_length(texts: Iterable[Sized]) -> int:
    return min(map(len, texts))


# The next three functions run alone in the child, where no other name of this module exists.
def _grep_in_child(
    root: str, paths: list[str], pattern: str, shortcut: Any, most: int, timeout: float | None
) -> None:
    """Write the first `most` matches to the standard output."""
    import os
    import re
    import signal

    if timeout and hasattr(signal, "alarm"):
        signal.alarm(int(timeout) + 5)  # in case the parent is killed first
    regex = re.compile(pattern)
    table, texts = shortcut
    hits = 0
    for path in paths:
        lines_before = 0
        previous = b""  # counted only once another block follows: most files have just one
        for block in _text_blocks(f"{root}/{path}", os):
            lines_before += previous.count(b"\n")
            previous = block
            translated = block.translate(table) if table else block
            if not any(map(translated.__contains__, texts)):
                continue
            for number, line in _matching_lines(block, regex):
                os.write(1, f"{path}:{lines_before + number}: {line}\n".encode(errors="replace"))
                hits += 1
                if hits == most:
                    return


def _text_blocks(path: str, system: Any) -> Iterator[bytes]:
    """Yield a file's whole lines, a megabyte at a time, until it turns out to be binary.

    A longer line comes in pieces. `system` is the module `os`.
    """
    block_bytes = 1 << 20
    sniffed_bytes = 8192
    try:
        flags = getattr(system, "O_NONBLOCK", 0) | getattr(system, "O_BINARY", 0)
        descriptor = system.open(path, flags)
        rest = b""
        try:
            while block := rest + system.read(descriptor, block_bytes):
                rest = b""
                if len(block) >= block_bytes:
                    end = block.rfind(b"\n") + 1
                    if end:
                        rest = block[end:]
                        block = block[:end]
                if block.find(b"\0", 0, sniffed_bytes) >= 0:
                    return
                yield block
        finally:
            system.close(descriptor)
    except OSError:
        return


def _matching_lines(block: bytes, regex: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yield each matching line with its number in the block. A long one is cut around the match."""
    most_shown = 300
    shown_before_match = 100
    text = block.decode(unmarked_encoding(block), "replace")
    text = text.lstrip("\ufeff").replace("\r\n", "\n")
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        if found := regex.search(line):
            start = 0
            if len(line) > most_shown:
                start = max(0, found.start() - shown_before_match)
            yield number, line[start : start + most_shown].strip()
