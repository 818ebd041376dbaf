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
_FIELD_DESCRIPTION = r"\((?:[^()]|\([^()]*\))*\)"  # in round brackets, with one more level inside
_SOLE_LIST_ENTRY = r"([^,:()\[\]]+)\]"  # after a `[`, as in "date]" or "red|green]"
# A name that ends in one of these lacks a colon. "due date" or "order number" is a proper name.
_KINDS_THAT_END_NO_NAME = ("int", "str", "bool", "float", "decimal", "integer")


def schema_of_short_form(text: str) -> Json:
    """Return the JSON schema for fields in one line. Raises ConfigError, with an example."""
    parser = _ShortFormParser(text)
    schema = parser.members(in_list=False)
    if parser.rest:
        parser.refuse("a comma was expected")
    return schema


class _ShortFormParser:
    """A recursive-descent parser. `rest` is the text that it has not yet consumed."""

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
        """Consume a match and the spaces after it. Return "" only if there is no match."""
        found = re.match(pattern, self.rest)
        if not found:
            return ""
        self.rest = self.rest[found.end() :].lstrip(" \t\r")
        return found[0].strip() or found[0]

    def _expect(self, pattern: str, problem: str) -> str:
        found = self._take(pattern)
        if not found:
            self.refuse(problem)
        return found

    def members(self, in_list: bool) -> Json:
        """Parse fields up to the end or to a `]`, and return the schema of their object."""
        properties: Json = {}
        required = []
        self._take(r"\s+")
        while True:
            name = self._expect(_FIELD_NAME, "a name was expected")
            self._check_name(name, properties)
            if not self._take(r"\?"):
                required.append(name)
            properties[name] = self._member_schema(in_list)
            has_separator = self._take(r"[,\n]\s*")
            is_at_the_end = not self.rest or self.rest.startswith("]")
            if is_at_the_end or not has_separator:
                return {"type": "object", "properties": properties, "required": required}

    def _member_schema(self, in_list: bool) -> Json:
        """Parse what follows a name. The description may come before or after the type."""
        description = self._description()
        schema = _SCHEMAS_OF_KINDS["text"]
        if self._take(":"):
            schema = self._kind(in_list)
        description = description or self._description()
        if description:
            return {**schema, "description": description}
        return schema

    def _check_name(self, name: str, earlier: Json) -> None:
        if name.casefold() in map(str.casefold, earlier):
            self._fail(f"`{name}` comes twice.")
        start, _, last = name.rpartition(" ")
        if start and last in _KINDS_THAT_END_NO_NAME:
            self._fail(f"a colon is missing in `{name}`.")

    def _description(self) -> str:
        if not self.rest.startswith("("):
            return ""
        found = self._expect(_FIELD_DESCRIPTION, "a `)` is missing")
        return " ".join(found[1:-1].split())

    def _kind(self, in_list: bool) -> Json:
        if self._take(r"\["):
            if in_list:
                self.refuse("a table cannot hold a list in a list")
            return {"type": "array", "items": self._items()}
        words = [self._expect(_CHOICE_OR_KIND, "a type was expected")]
        while self._take(r"\|"):
            words.append(self._expect(_CHOICE_OR_KIND, "a choice was expected"))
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
        if self._is_at_a_sole_type():
            items = self._kind(in_list=True)
        else:
            items = self.members(in_list=True)
        self._expect(r"\]", "a `]` was expected")
        return items

    def _is_at_a_sole_type(self) -> bool:
        found = re.match(_SOLE_LIST_ENTRY, self.rest)
        if not found:
            return False
        entry = found[1].strip()
        return "|" in entry or bool(_kind_named(entry))


def _kind_named(word: str) -> str:
    kind = _OTHER_NAMES_OF_KINDS.get(word.lower(), word.lower())
    return kind if kind in _SCHEMAS_OF_KINDS else ""
