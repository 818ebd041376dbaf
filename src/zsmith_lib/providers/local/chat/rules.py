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


def all_of(*parts: Form | str) -> Form:
    """Return the form of these parts, one after another. A string stands for itself."""
    return "all", tuple(("text", part) if isinstance(part, str) else part for part in parts)


def any_of(options: Iterable[Form | str]) -> Form:
    """Return the form of one of these options. A string stands for itself."""
    forms = (("text", option) if isinstance(option, str) else option for option in options)
    return "any", tuple(forms)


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
    return "".join(
        character if character.isalnum() and character.isascii() else f"\\U{ord(character):08x}"
        for character in text
    )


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
            for character in dict.fromkeys(mark):
                if overlap := _overlap(mark[:seen] + character, mark):
                    steps[character] = overlap
            others: Form = ("class", "^" + _escaped_characters("\0" + "".join(steps)))
            onward = (
                all_of(character, self.up_to(mark, overlap)) for character, overlap in steps.items()
            )
            return any_of([all_of(others, self.up_to(mark)), *onward])

        return self.once((mark, seen), make)

    def gbnf(self, root: Form) -> str:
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
    return " ".join(parts) if kind == "all" else f"({' | '.join(parts)})"


class Follower:
    """Where in a form some text has led. It is false once the text has left the form."""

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
        while places and all(place and place[0][0] == "text" for place in places):
            first = {literal[0] for (_, literal), _ in places}
            if len(first) > 1 or len(text) == _LONGEST_FIXED_TEXT:
                break
            text += first.pop()
            places = self._after(places, text[-1])
        return text, places == [()]

    def _after(self, places: list[_Remainder], character: str) -> list[_Remainder]:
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
                needs_character = form[0] == "class" or (form[0] == "text" and form[1])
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
            most_later = most - 1 if most else most
            later = ("repeat", body, max(least - 1, 0), most_later)
            again: list[_Remainder] = [] if most == 0 else [(body, (later, rest))]
            return again if least else [*again, rest]
        for part in reversed(body):
            rest = (part, rest)
        return [rest]
