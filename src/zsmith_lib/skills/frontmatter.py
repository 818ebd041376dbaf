"""The top-level texts of a Markdown file's YAML header, read as leniently as people write them."""

from __future__ import annotations

import re

from ..base.text import indent_of, split_lines, well_formed

_YAML_KEY = r"""["']?(\w[\w .-]*?)["']?[ \t]*:(.*)"""  # the key may be quoted
_YAML_KEY_REACH = 100  # how far into a line a key's colon is looked for
_YAML_BLOCK_STYLE = r"([|>])[-+0-9]{0,2}\s*(?:#.*)?"  # such as "|" or ">-"
_YAML_COMMENT = r"(?m)(?:^|[ \t])#(?: .*)?$"
_YAML_BACKSLASH_PAIR = r"(?s)\\(.)"
# A backslash with a character's number in hex, or with one character.
_YAML_ESCAPE = r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}|.)"
_YAML_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "_": "\xa0"}
_QUOTED_VALUE = (
    r'(?s)(?:"((?:[^"\\]|\\.)*)"'  # in double quotes, with escapes
    r"|'((?:[^']|'')*)')"  # or in single ones, where two stand for one
    r"\s*(?:#[^\n]*(?:\n\s*|\Z))*"  # and then only comments
)


def split_frontmatter(text: str) -> tuple[dict[str, str] | None, str]:
    """Return the header's fields, with keys in lower case, and the body.

    The fields are None if there is no header. Raises ValueError if the header never ends.
    """
    lines = split_lines(text.lstrip("\ufeff").lstrip())
    if lines[0].rstrip() != "---":
        return None, "\n".join(lines).strip()
    for end in range(1, len(lines)):
        if lines[end].rstrip() in ("---", "..."):
            body = "\n".join(lines[end + 1 :]).strip("\n").rstrip()
            return _header_fields(lines[1:end]), body
    raise ValueError("its header has no closing `---` line")


def _header_fields(lines: list[str]) -> dict[str, str]:
    margin = _least_yaml_indent([line for line in lines if not _is_yaml_comment(line)])
    entries: dict[str, list[str]] = {}
    value_lines: list[str] = []
    for line in lines:
        if indent_of(line) > margin:  # nested keys stay part of their parent's value
            value_lines.append(line)
            continue
        key = re.match(_YAML_KEY, line.lstrip()[:_YAML_KEY_REACH])
        if key:
            value_lines = [line.partition(":")[2].strip()]
            entries[key[1].lower()] = value_lines
        elif not _is_yaml_comment(line):
            value_lines.append(line)
    return {key: well_formed(_yaml_text(value)).strip() for key, value in entries.items()}


def _least_yaml_indent(lines: list[str]) -> int:
    """Return the smallest indent among the lines that are not blank."""
    indents = [indent_of(line) for line in lines if line.strip()]
    return min(indents, default=0)


def _is_yaml_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _yaml_text(lines: list[str]) -> str:
    """Return the text of one value, whether it is a block, plain or quoted."""
    style = re.fullmatch(_YAML_BLOCK_STYLE, lines[0])
    if style:
        depth = _least_yaml_indent(lines[1:])
        block = "\n".join(line[depth:].rstrip() for line in lines[1:])
        return block if style[1] == "|" else _fold_lines(block)
    text = "\n".join(line.strip() for line in lines).strip()
    quoted = re.fullmatch(_QUOTED_VALUE, text)
    if not quoted:  # also what YAML would reject, such as `Use for: logs` or `[a] [b]`
        return _fold_lines(re.sub(_YAML_COMMENT, "", text))
    double_quoted, single_quoted = quoted.groups()
    if double_quoted is None:
        return _fold_lines(single_quoted).replace("''", "'")
    joined = re.sub(_YAML_BACKSLASH_PAIR, _without_escaped_break, double_quoted)
    return re.sub(_YAML_ESCAPE, _yaml_escape, _fold_lines(joined))


def _without_escaped_break(pair: re.Match[str]) -> str:
    return "" if pair[1] == "\n" else pair[0]


def _yaml_escape(found: re.Match[str]) -> str:
    """Return the character that an escape stands for."""
    code = found[1]
    if len(code) > 1:
        return chr(int(code[1:], 16))
    return _YAML_ESCAPES.get(code, code)


def _fold_lines(text: str) -> str:
    """Turn a lone line break into a space, and drop the first of several in a row."""
    return re.sub(r"\n+", lambda breaks: breaks[0][1:] or " ", text)
