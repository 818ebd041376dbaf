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
from ..base.jsondata import parse_json
from ..base.text import counted, listed, one_line
from ..config.encodings import stated_encoding
from ..config.environment import child_environment
from ..core.scope import current_scope
from ..system.process import Finished, Launch, run_process

MOST_SEARCH_HITS = 200
_MOST_GREP_OUTPUT_BYTES = 2_000_000
_LONGEST_SHORTCUT_RUN = 100
_FIRST_NON_ASCII = 128
# A gap is a reason why a file was not searched in full.
_SEARCH_GAPS = {
    "binary": "Not searched, since they are binary or UTF-16 without a byte order mark",
    "unreadable": "Not searched, since they cannot be read",
    "encoding": "Not UTF-8, so only their ASCII was searched. Read them with their encoding",
}
# The child gets its functions as bytecode, so it need not find and import this module.
_GREP_BOOTSTRAP = """
import marshal, sys
codes, arguments = marshal.loads(sys.stdin.buffer.read())
globals().update({code.co_name: type(lambda: 0)(code, globals()) for code in codes})
_grep_in_child(*arguments)
"""


def grep_files(root: str, paths: list[str], pattern: str) -> str:
    """Return the matching lines of the files at `paths` under `root`, as `path:line: text`.

    Notes follow on the matches that are not shown, and on the files that were not searched whole.
    """
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
    output, code, notes = _run_grep(root, paths, pattern)
    hits = output.split("\n")[:-1]
    if code is None and len(hits) == MOST_SEARCH_HITS:
        return f"{output}[Stopped at {MOST_SEARCH_HITS} matches of more. Narrow the search.]"
    if code is None:
        timeout = current_scope().config.duration("tools.search.timeout")
        raise ToolError(
            f"The search was stopped after {timeout:g} s (tools.search.timeout). Simplify the "
            f"pattern or give an ending. Found so far:\n{output or 'nothing'}"
        )
    if code:
        raise ToolError(f"The search failed: {one_line(notes[-300:], 300)}")
    counts, gaps = parse_json(notes)
    lines = hits or ["No matches."]
    if counts["matches"] > len(hits):
        found = f"{counts['matches']:,} matches in {counted(counts['files'], 'file')}"
        lines.append(f"[These are the first {len(hits)} of {found}. Narrow the search.]")
    for gap, (count, names) in gaps.items():
        lines.append(f"[{_SEARCH_GAPS[gap]}: {listed(names, count)}]")
    return "\n".join(lines)


def _run_grep(root: str, paths: list[str], pattern: str) -> Finished:
    """Run `_grep_in_child` in a new interpreter, for at most `tools.search.timeout`."""
    scope = current_scope()
    config = scope.config
    timeout = config.duration("tools.search.timeout")
    encodings = {}
    if config.is_set("text.encodings"):
        encodings = {path: stated_encoding(config, f"{root}/{path}") for path in paths}
    arguments = (root, paths, encodings, pattern, _shortcut(pattern), MOST_SEARCH_HITS, timeout)
    functions = (_grep_in_child, _text_blocks, _is_utf8_block, _recoded_blocks, _matching_lines)
    job = marshal.dumps(([function.__code__ for function in functions], arguments))
    command = [sys.executable, "-I", "-S", "-W", "ignore", "-c", _GREP_BOOTSTRAP]
    launch = Launch(command, child_environment(config))
    return run_process(
        launch, timeout, scope.cancel, limit=_MOST_GREP_OUTPUT_BYTES, stdin=job, errors_apart=True
    )


def _shortcut(pattern: str) -> tuple[bytes | None, list[bytes]]:
    """Return a quick test for data that cannot match: a table for `bytes.translate`, and texts.

    Once translated, every match holds one of the texts. Looking for those first is many times
    faster than `re`. An empty text rules out nothing.
    """
    parser: Any = getattr(re, "_parser", None) or vars(re)["sre_parse"]
    try:
        tree = parser.parse(pattern)
        texts = [text.encode() for text in _texts_in(list(tree))]
        for kind, value in tree:  # a run of one class, such as [0-9]{12}, may rule out more
            if kind.name != "MAX_REPEAT":
                continue
            fewest, _, repeated = value
            is_one_class = [inner_kind.name for inner_kind, _ in repeated] == ["IN"]
            if is_one_class and fewest > 2 * _shortest_length(texts):
                run = b"\1" * min(fewest, _LONGEST_SHORTCUT_RUN)
                return _character_class_table(repeated), [run]
    except MALFORMED:  # the modules that parse and compile patterns are private, and may change
        return None, [b""]
    table = None
    if tree.state.flags & re.IGNORECASE:
        table = bytes(range(256)).lower()
    return table, [text.translate(table) for text in texts]


def _character_class_table(parsed_class: Any) -> bytes:
    """Return a table that turns each byte that may belong to a class into 1, any other into 0."""
    compiler: Any = getattr(re, "_compiler", None) or vars(re)["sre_compile"]
    regex = compiler.compile(parsed_class)
    table = bytearray(256)
    for code in range(256):
        if code >= _FIRST_NON_ASCII or regex.match(chr(code)):
            table[code] = 1
    return bytes(table)


def _texts_in(nodes: list[Any]) -> list[str]:
    """Return ASCII texts such that every match of a parsed pattern holds one of them.

    Where several such lists are found, the one whose shortest text is longest wins.
    """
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
            texts = []
            for branch in branches:
                texts += _texts_in(list(branch))
            options.append(texts)
        elif kind.name == "SUBPATTERN":
            _, added_flags, removed_flags, group = value
            if not added_flags and not removed_flags:
                options.append(_texts_in(list(group)))
    return max(options, key=_shortest_length)


def _shortest_length(texts: Iterable[Sized]) -> int:
    return min(map(len, texts))


# The functions below run alone in the child, where no other name of this module exists.
def _grep_in_child(
    root: str,
    paths: list[str],
    encodings: dict[str, str],
    pattern: str,
    shortcut: Any,
    most: int,
    timeout: float | None,
) -> None:
    """Write the first `most` matches to stdout, and the counts and the gaps to stderr."""
    import json
    import os
    import re
    import signal

    if timeout and hasattr(signal, "alarm"):
        signal.alarm(int(timeout) + 5)  # in case the parent is killed first
    regex = re.compile(pattern)
    table, texts = shortcut
    hits = 0
    files = set()
    gaps: dict[str, dict[str, None]] = {"binary": {}, "unreadable": {}, "encoding": {}}
    for path in paths:
        lines_before = 0
        previous = b""  # counted only once another block follows: most files have just one
        for block, gap in _text_blocks(f"{root}/{path}", encodings.get(path, ""), os):
            if gap:
                gaps[gap][path] = None
            lines_before += previous.count(b"\n")
            previous = block
            translated = block.translate(table) if table else block
            may_match = any(map(translated.__contains__, texts))
            if not block or not may_match:
                continue
            for number, line in _matching_lines(block, regex):
                hits += 1
                files.add(path)
                if hits <= most:
                    hit = f"{path}:{lines_before + number}: {line}\n"
                    os.write(1, hit.encode(errors="replace"))
    named = {gap: (len(names), list(names)[:most]) for gap, names in gaps.items() if names}
    os.write(2, json.dumps([{"matches": hits, "files": len(files)}, named]).encode())


def _text_blocks(path: str, encoding: str, system: Any) -> Iterator[tuple[bytes, str]]:
    """Yield a file in blocks of whole lines, in UTF-8, each with a key of `_SEARCH_GAPS` or "".

    A block has about a megabyte, and a longer line comes in pieces. `system` is the module `os`.
    """
    block_bytes = 1 << 20
    sniffed_bytes = 8192
    wide_marks = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")  # of UTF-16 and UTF-32
    try:
        flags = getattr(system, "O_NONBLOCK", 0) | getattr(system, "O_BINARY", 0)
        descriptor = system.open(path, flags)
        try:
            block = system.read(descriptor, block_bytes)
            if block.startswith(wide_marks):
                encoding = "utf-32" if b"\0\0" in (block[:2], block[2:4]) else "utf-16"
            if encoding:  # it holds unless the file has letters in UTF-8
                lines = block[: block.rfind(b"\n") + 1] if len(block) == block_bytes else block
                if lines.isascii() or not _is_utf8_block(lines):
                    yield from _recoded_blocks(path, encoding)
                    return
            while block:
                rest = b""
                if len(block) >= block_bytes and b"\n" in block:
                    end = block.rfind(b"\n") + 1
                    rest = block[end:]
                    block = block[:end]
                if block.find(b"\0", 0, sniffed_bytes) >= 0:
                    yield b"", "binary"
                    return
                gap = "" if _is_utf8_block(block) else "encoding"
                yield block, gap
                block = rest + system.read(descriptor, block_bytes)
        finally:
            system.close(descriptor)
    except OSError:
        yield b"", "unreadable"


def _is_utf8_block(block: bytes) -> bool:
    return block.isascii() or block.decode(errors="ignore").encode() == block


def _recoded_blocks(path: str, encoding: str) -> Iterator[tuple[bytes, str]]:
    """Do what `_text_blocks` does, for a file in another encoding."""
    try:
        with open(path, encoding=encoding, newline="") as file:
            while lines := file.readlines(1 << 20):
                yield "".join(lines).encode(), ""
    except ValueError:
        yield b"", "unreadable"


def _matching_lines(block: bytes, regex: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """Yield each matching line with its number in the block. A long one is cut around the match."""
    most_shown = 300
    shown_before_match = 100
    text = block.decode(errors="replace")
    text = text.lstrip("\ufeff").replace("\r\n", "\n")
    for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
        if found := regex.search(line):
            start = 0
            if len(line) > most_shown:
                start = max(0, found.start() - shown_before_match)
            yield number, line[start : start + most_shown].strip()
