"""An equation in an Office file, written on one line as in `(x+a)^n`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from .package import local_name, xml_attribute

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_SINGLE_TERM = r"\d+(\.\d+)?|.|\([^()]*\)"  # a number, one character, or something in brackets
_ACCENT_MARKS = {"acc": "\u0302", "bar": "\u0305"}  # unless one is stated: a hat, and a line above
# Between a matrix's rows, the cells of such a row, and the equations of an array.
_LIST_SEPARATORS = {"m": "; ", "mr": ", ", "eqArr": "; "}


def equation_text(element: Element | None) -> str:
    if element is None:
        return ""
    name = local_name(element.tag)
    if name == "t":
        return element.text or ""
    if name == "del":
        return ""
    if name in _LIST_SEPARATORS:
        items = [equation_text(child) for child in element]
        text = _LIST_SEPARATORS[name].join(filter(None, items))
        return f"[{text}]" if name == "m" else text
    return _structure_text(element, name) or "".join(map(equation_text, element))


def _structure_text(element: Element, name: str) -> str:
    """Write a fraction, a power, a root or the like. Any other element gives ""."""

    def part(child: str) -> str:
        return equation_text(element.find("{*}" + child))

    def setting(child: str, default: str) -> str:
        found = element.find(f"{{*}}{name}Pr/{{*}}{child}")
        return default if found is None else xml_attribute(found, "val")

    if name == "f":  # a fraction
        bar = " choose " if setting("type", "bar") == "noBar" else "/"
        return _as_one_term(part("num")) + bar + _as_one_term(part("den"))
    if name in ("sSup", "sSub", "sSubSup"):  # a power, an index or both
        return f"{_as_base(part('e'))}{_limits_of(element)} "
    if name == "sPre":  # the same before the base
        return f"{_limits_of(element)} {part('e')}"
    if name == "d":  # brackets
        inner = setting("sepChr", "|").join(map(equation_text, element.iterfind("{*}e")))
        return setting("begChr", "(") + inner.strip() + setting("endChr", ")")
    if name == "rad":  # a root
        return f"{_marked('^', part('deg'))}√({part('e').strip()})"
    if name == "nary":  # an integral, a sum or a product
        return f"{setting('chr', '∫')}{_limits_of(element)} {part('e')}"
    if name == "func":
        return f"{part('fName')} {_as_one_term(part('e'))}"
    if name in ("limLow", "limUpp"):
        mark = "_" if name == "limLow" else "^"
        return part("e") + _marked(mark, part("lim"))
    if name in _ACCENT_MARKS:
        return _as_one_term(part("e")) + setting("chr", _ACCENT_MARKS[name])
    return ""


def _limits_of(element: Element) -> str:
    """Write what stands below and above an element, as in `_0^n`."""
    below = equation_text(element.find("{*}sub"))
    above = equation_text(element.find("{*}sup"))
    return _marked("_", below) + _marked("^", above)


def _as_base(text: str) -> str:
    """Write the base of a power. A name such as `sin` needs no brackets."""
    return text if text.isalpha() else _as_one_term(text)


def _as_one_term(text: str) -> str:
    """Put a text in brackets, unless it is one term already."""
    text = text.strip()
    if not text or re.fullmatch(_SINGLE_TERM, text):
        return text
    return f"({text})"


def _marked(mark: str, text: str) -> str:
    return mark + _as_one_term(text) if text.strip() else ""
