"""Fields in one line, such as `number, date: date, total: decimal (with tax)`."""

from __future__ import annotations

import re
from typing import NoReturn

from ..base.errors import ConfigError
from ..base.jsondata import Json
from ..base.text import did_you_mean, one_line

FIELDS_EXAMPLE = "number, date: date, total: decimal (with tax), topic: billing|bug|other, note?"
_SCHEMAS_OF_KINDS: dict[str, Json] = {
    "text": {"type": "string"},
    "integer": {"type": "integer"},
    "decimal": {"type": "string", "format": "decimal"},
    "float": {"type": "number"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
    "time": {"type": "string", "format": "time"},
    "boolean": {"type": "boolean"},
    "prose": {"type": "string", "format": "prose"},
}
_OTHER_NAMES_OF_KINDS = {
    "str": "text",
    "string": "text",
    "int": "integer",
    "number": "decimal",
    "bool": "boolean",
}
_FIELD_NAME = r"\w[\w /#%'-]*"
_CHOICE_OR_KIND = r"[^,|()\[\]:\n]+"


def schema_of_short_form(text: str) -> Json:
    """Raises ConfigError, with an example."""
    parser = _ShortFormParser(text)
    schema = parser.members(in_list=False)
    if parser.rest:
        parser.refuse("a comma was expected")
    return schema


class _ShortFormParser:
    def __init__(self, text: str) -> None:
        self.rest = text.strip()

    def refuse(self, problem: str) -> NoReturn:
        where = f"at `{one_line(self.rest, 30)}`" if self.rest else "at the end"
        self._fail(f"{problem} {where}.")

    def _fail(self, sentence: str) -> NoReturn:
        raise ConfigError(
            f"Cannot read the fields: {sentence} Write them as in '{FIELDS_EXAMPLE}'."
        )

    def _take(self, pattern: str) -> str:
        found = re.match(pattern, self.rest)
        if not found:
            return ""
        self.rest = self.rest[found.end() :].lstrip(" \t\r")
        return found[0].strip() or found[0]

    def members(self, in_list: bool) -> Json:
        properties: Json = {}
        required = []
        self._take(r"\s+")
        while True:
            name = self._take(_FIELD_NAME) or self.refuse("a name was expected")
            self._check_name(name, properties)
            if not self._take(r"\?"):
                required.append(name)
            description = self._description()
            schema = self._kind(in_list) if self._take(":") else _SCHEMAS_OF_KINDS["text"]
            description = description or self._description()
            properties[name] = {**schema, "description": description} if description else schema
            if not self._take(r"[,\n]\s*") or self.rest[:1] in ("", "]"):
                return {"type": "object", "properties": properties, "required": required}

    def _check_name(self, name: str, earlier: Json) -> None:
        if name.casefold() in map(str.casefold, earlier):
            self._fail(f"`{name}` comes twice.")
        start, _, last = name.rpartition(" ")
        if start and last in ("int", "str", "bool", "float", "decimal", "integer"):
            self._fail(f"a colon is missing in `{name}`.")

    def _description(self) -> str:
        if not self.rest.startswith("("):
            return ""
        found = self._take(r"\((?:[^()]|\([^()]*\))*\)") or self.refuse("a `)` is missing")
        return " ".join(found[1:-1].split())

    def _kind(self, in_list: bool) -> Json:
        if self._take(r"\["):
            if in_list:
                self.refuse("a table cannot hold a list in a list")
            return {"type": "array", "items": self._items()}
        words = [self._take(_CHOICE_OR_KIND) or self.refuse("a type was expected")]
        while self._take(r"\|"):
            words.append(self._take(_CHOICE_OR_KIND) or self.refuse("a choice was expected"))
        if words[-1].endswith("?"):
            self._fail("the `?` of an optional field belongs after its name.")
        if len(words) > 1:
            return {"type": "string", "enum": list(dict.fromkeys(words))}
        kind = _kind_named(words[0])
        if not kind:
            self._fail(
                f"`{words[0]}` is no type.{did_you_mean(words[0], _SCHEMAS_OF_KINDS)} The types "
                f"are {', '.join(_SCHEMAS_OF_KINDS)}. A description goes in round brackets."
            )
        return _SCHEMAS_OF_KINDS[kind]

    def _items(self) -> Json:
        """Read what follows a `[`: one type, or the fields of each item."""
        only = re.match(r"([^,:()\[\]]+)\]", self.rest)
        is_plain = only and ("|" in only[1] or _kind_named(only[1].strip()))
        items = self._kind(in_list=True) if is_plain else self.members(in_list=True)
        if not self._take(r"\]"):
            self.refuse("a `]` was expected")
        return items


def _kind_named(word: str) -> str:
    kind = _OTHER_NAMES_OF_KINDS.get(word.lower(), word.lower())
    return kind if kind in _SCHEMAS_OF_KINDS else ""
