"""The numbers that Word puts before clauses and list items. A file has only the rules for them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...base.records import Record
from .package import child_value, xml_attribute

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_ROMAN_NUMERALS = {
    "M": 1000,
    "CM": 900,
    "D": 500,
    "CD": 400,
    "C": 100,
    "XC": 90,
    "L": 50,
    "XL": 40,
    "X": 10,
    "IX": 9,
    "V": 5,
    "IV": 4,
    "I": 1,
}
_LARGEST_IN_LETTERS = 3999
_LETTERS_IN_LISTS = 26


def counter_text(number: int, form: str) -> str:
    """Write a number in a form such as "lowerRoman". One that is not known gives digits."""
    form = form.lower()
    if form == "none":
        return ""
    if form == "decimalzero":
        return f"{number:02}"
    if not 0 < number <= _LARGEST_IN_LETTERS:
        return str(number)
    if form.endswith("letter"):  # after Z come AA and BB
        rounds, letter = divmod(number - 1, _LETTERS_IN_LISTS)
        text = chr(ord("A") + letter) * (rounds + 1)
    elif form.endswith("roman"):
        text = ""
        for numeral, value in _ROMAN_NUMERALS.items():
            times, number = divmod(number, value)
            text += numeral * times
    else:
        return str(number)
    return text.lower() if form.startswith("lower") else text


class _ListLevel(Record):
    """How the items at one depth of a list are numbered."""

    start: int = 1
    form: str = "bullet"
    template: str = ""  # such as "%1.%2"
    style: str = ""
    is_legal: bool = False  # the levels above it are written in digits too
    restarts: bool = True  # after an item of a level above it


def _list_levels(elements: Iterable[Element]) -> dict[int, _ListLevel]:
    """Return a list's levels by their depth. A later one overrides an earlier one."""
    levels = {}
    for element in elements:
        level = _ListLevel(
            start=int(child_value(element, "start") or 0),
            form=xml_attribute(element.find(".//{*}numFmt"), "val") or "decimal",
            template=child_value(element, "lvlText"),
            style=child_value(element, "pStyle"),
            is_legal=element.find("{*}isLgl") is not None,
            restarts=child_value(element, "lvlRestart") != "0",
        )
        depth = int(xml_attribute(element, "ilvl") or 0)
        levels[depth] = level
    return levels


class ListCounters:
    """Counts a document's numbered paragraphs. Lists of one definition share their counts."""

    def __init__(self, roots: Iterable[Element]) -> None:
        # Each is keyed by a list's number, and then by depth.
        self._levels: dict[str, dict[int, _ListLevel]] = {}
        self._counts: dict[str, dict[int, int]] = {}
        self._restarts: dict[tuple[str, int], int] = {}  # each holds when its level is first used
        for root in roots:
            self._read_lists(root)

    def _read_lists(self, root: Element) -> None:
        definitions = {}
        by_style = {}
        for definition in root.iterfind("{*}abstractNum"):
            definitions[xml_attribute(definition, "abstractNumId")] = definition
            if style := child_value(definition, "styleLink"):
                by_style[style] = definition
        counts: dict[Element, dict[int, int]] = {}
        for entry in root.iterfind("{*}num"):
            own = definitions.get(child_value(entry, "abstractNumId"))
            if own is None:
                continue
            definition = by_style.get(child_value(own, "numStyleLink"), own)
            number = xml_attribute(entry, "numId")
            levels = [*definition.iterfind("{*}lvl"), *entry.iterfind("{*}lvlOverride/{*}lvl")]
            self._levels[number] = _list_levels(levels)
            self._counts[number] = counts.setdefault(definition, {})
            for override in entry.iterfind("{*}lvlOverride"):
                if start := child_value(override, "startOverride"):
                    depth = int(xml_attribute(override, "ilvl"))
                    self._restarts[number, depth] = int(start)

    def depth_of_style(self, number: str, style: str) -> int:
        """Return the depth that a list ties to a paragraph style, or else 0."""
        for depth, level in self._levels.get(number, {}).items():
            if style and level.style == style:
                return depth
        return 0

    def next_label(self, number: str, depth: int) -> str:
        """Count an item of a list, and return what stands before it, such as "4.2" or "-"."""
        levels = self._levels.get(number, {})
        level = levels.get(depth, _ListLevel())
        counts = self._counts.get(number, {})
        for other_depth, other in levels.items():
            if other_depth < depth:
                counts.setdefault(other_depth, other.start)
            elif other_depth > depth and other.restarts:
                counts.pop(other_depth, None)
        following = counts[depth] + 1 if depth in counts else level.start
        counts[depth] = self._restarts.pop((number, depth), following)
        if level.form == "bullet":
            return "-"

        def counter(found: re.Match[str]) -> str:
            its_depth = int(found[1]) - 1
            form = "decimal" if level.is_legal else levels.get(its_depth, level).form
            return counter_text(counts.get(its_depth, 1), form)

        return re.sub(r"%([1-9])", counter, level.template).strip()
