"""A grammar as data: written out as GBNF for llama.cpp, and followed here to see what it fixes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

# ("text", it), ("class", what stands between [ and ]), ("rule", a name), ("all", parts),
# ("any", options) or ("repeat", a part, at least, at most or None).
Form = tuple[Any, ...]
# What is left to match: a form and what follows it, or () at the end.
_Remainder = tuple[Any, ...]
_LONGEST_FIXED_TEXT = 400


def _as_form(part: Form | str) -> Form:
    return ("text", part) if isinstance(part, str) else part


def all_of(*parts: Form | str) -> Form:
    """Return the form of these parts, one after another. A string stands for itself."""
    return "all", tuple(map(_as_form, parts))


def any_of(options: Iterable[Form | str]) -> Form:
    """Return the form of one of these options. A string stands for itself."""
    return "any", tuple(map(_as_form, options))


def repeated(part: Form | str, least: int = 0, most: int | None = None) -> Form:
    return "repeat", all_of(part), least, most


def separated(item: Form, separator: str, least: int = 0, most: int | None = None) -> Form:
    """Return the form of `least` to `most` items, with a separator between each two."""
    if most == 0:
        return all_of()
    most_more = None if most is None else most - 1
    more = repeated(all_of(separator, item), max(least - 1, 0), most_more)
    return repeated(all_of(item, more), min(least, 1), 1)


def _escaped_characters(text: str) -> str:
    """Escape all but ASCII's letters and digits, in a way that both GBNF and `re` read."""
    escaped = []
    for character in text:
        if character.isalnum() and character.isascii():
            escaped.append(character)
        else:
            escaped.append(f"\\U{ord(character):08x}")
    return "".join(escaped)


def _overlap(text: str, mark: str) -> int:
    """Count the characters at the end of the text that start the mark."""
    return max(size for size in range(len(mark) + 1) if text.endswith(mark[:size]))


class Rules:
    """The named forms of one grammar."""

    def __init__(self) -> None:
        self.forms: dict[str, Form] = {}
        self._named: dict[object, Form] = {}

    def add(self, form: Form) -> Form:
        """Name a form that is used more than once, and return a reference to it."""
        name = f"r{len(self.forms)}"
        self.forms[name] = form
        return "rule", name

    def once(self, key: object, make: Any) -> Form:
        """Return the rule for `key`, made on first use. `make` may already refer to it."""
        if key not in self._named:
            rule = self.add(all_of())
            self._named[key] = rule
            self.forms[rule[1]] = make()
        return self._named[key]

    def up_to(self, mark: str, seen: int = 0) -> Form:
        """Return the form of any text up to and with the first `mark`.

        `seen` says how many characters of the mark have just come.
        """
        if seen == len(mark):
            return all_of()

        def make() -> Form:
            steps = {}  # for each character that leaves a part of the mark seen, how much
            for character in mark:
                if overlap := _overlap(mark[:seen] + character, mark):
                    steps[character] = overlap
            others: Form = ("class", "^" + _escaped_characters("\0" + "".join(steps)))
            options = [all_of(others, self.up_to(mark))]
            for character, overlap in steps.items():
                options.append(all_of(character, self.up_to(mark, overlap)))
            return any_of(options)

        return self.once((mark, seen), make)

    def gbnf(self, root: Form) -> str:
        """Write the grammar in llama.cpp's notation, with this form as its root."""
        forms = {"root": root, **self.forms}
        return "".join(f"{name} ::= {_gbnf(form)}\n" for name, form in forms.items())


def _gbnf(form: Form) -> str:
    kind, body = form[:2]
    if kind == "text":
        return f'"{_escaped_characters(body)}"'
    if kind == "class":
        return f"[{body}]"
    if kind == "rule":
        return str(body)
    if kind == "repeat":
        least, most = form[2:]
        if most == 0:
            return '""'
        bounds = f"{least},{most or ''}"
        return f"({_gbnf(body)}){{{bounds}}}"
    parts = list(map(_gbnf, body)) or ['""']
    if kind == "all":
        return " ".join(parts)
    return f"({' | '.join(parts)})"


def _only_next_character(places: list[_Remainder]) -> str:
    """Return the character that every place needs next, or "" if there is a choice."""
    characters = set()
    for place in places:
        if not place:
            return ""
        (kind, body), _ = place
        if kind != "text":
            return ""
        characters.add(body[0])
    return characters.pop() if len(characters) == 1 else ""


class Follower:
    """Follows a text through a form. It is false once the text no longer fits the form."""

    def __init__(self, rules: Rules, form: Form) -> None:
        self._rules = rules
        self._places = self._opened([(form, ())])

    def __bool__(self) -> bool:
        return bool(self._places)

    @property
    def may_end(self) -> bool:
        return () in self._places

    @property
    def must_end(self) -> bool:
        return self._places == [()]

    def feed(self, text: str) -> None:
        for character in text:
            self._places = self._after(self._places, character)

    def after(self, text: str) -> Follower:
        """Return a follower that has also seen this text, and leave this one where it is."""
        other = Follower(self._rules, all_of())
        other._places = self._places
        other.feed(text)
        return other

    def fixed_text(self) -> tuple[str, bool]:
        """Return what must come next, and whether nothing can come after that."""
        text = ""
        places = self._places
        while len(text) < _LONGEST_FIXED_TEXT:
            character = _only_next_character(places)
            if not character:
                break
            text += character
            places = self._after(places, character)
        return text, places == [()]

    def _after(self, places: list[_Remainder], character: str) -> list[_Remainder]:
        """Return the places that one more character leads to."""
        moved: list[_Remainder] = []
        for (kind, body), rest in filter(None, places):
            if kind == "text" and body[0] == character:
                moved.append((("text", body[1:]), rest))
            elif kind == "class" and re.match(f"[{body}]", character):
                moved.append(rest)
        return self._opened(moved)

    def _opened(self, waiting: list[_Remainder]) -> list[_Remainder]:
        """Unfold each place as far as its next character.

        Ambiguous forms meet again, and count once.
        """
        places: list[_Remainder] = []
        while waiting:
            place = waiting.pop()
            if place:
                form, rest = place
                kind = form[0]
                is_text_left = kind == "text" and form[1]
                needs_character = is_text_left or kind == "class"
                if not needs_character:
                    waiting += self._unfolded(form, rest)
                    continue
            if place not in places:
                places.append(place)
        return places

    def _unfolded(self, form: Form, rest: _Remainder) -> list[_Remainder]:
        """Return the places that one step into a form can lead to."""
        kind, body = form[:2]
        if kind == "rule":
            return [(self._rules.forms[body], rest)]
        if kind == "any":
            return [(option, rest) for option in body]
        if kind == "repeat":
            least, most = form[2:]
            places: list[_Remainder] = []
            if most != 0:  # it may come once more
                most_later = None if most is None else most - 1
                later = ("repeat", body, max(least - 1, 0), most_later)
                places.append((body, (later, rest)))
            if not least:  # it may end here
                places.append(rest)
            return places
        for part in reversed(body):
            rest = (part, rest)
        return [rest]
