"""An equation in an Office file, written on one line as in `(x+a)^n`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from .package import local_name, xml_attribute

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_SINGLE_TERM = r"\d+(\.\d+)?|.|\([^()]*\)"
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
        text = _LIST_SEPARATORS[name].join(filter(None, map(equation_text, element)))
        return f"[{text}]" if name == "m" else text
    return _structure_text(element, name) or "".join(map(equation_text, element))


def _structure_text(element: Element, name: str) -> str:
    """Write a fraction, a power, a root or the like. Any other element gives ""."""

    def part(child: str) -> str:
        return equation_text(element.find("{*}" + child))

    def setting(child: str, default: str) -> str:
        found = element.find(f"{{*}}{name}Pr/{{*}}{child}")
        return default if found is None else xml_attribute(found, "val")

    if name == "f":
        bar = " choose " if setting("type", "bar") == "noBar" else "/"
        return _as_one_term(part("num")) + bar + _as_one_term(part("den"))
    if name in ("sSup", "sSub", "sSubSup"):
        base = part("e")
        return (base if base.isalpha() else _as_one_term(base)) + _limits_of(element) + " "
    if name == "sPre":
        return f"{_limits_of(element)} {part('e')}"
    if name == "d":
        inner = setting("sepChr", "|").join(map(equation_text, element.iterfind("{*}e")))
        return setting("begChr", "(") + inner.strip() + setting("endChr", ")")
    if name == "rad":
        return f"{_marked('^', part('deg'))}√({part('e').strip()})"
    if name == "nary":
        return f"{setting('chr', '∫')}{_limits_of(element)} {part('e')}"
    if name == "func":
        return f"{part('fName')} {_as_one_term(part('e'))}"
    if name in ("limLow", "limUpp"):
        return part("e") + _marked("_" if name == "limLow" else "^", part("lim"))
    if name in ("acc", "bar"):
        return _as_one_term(part("e")) + setting("chr", "\u0302" if name == "acc" else "\u0305")
    return ""


def _limits_of(element: Element) -> str:
    below, above = (equation_text(element.find("{*}" + name)) for name in ("sub", "sup"))
    return _marked("_", below) + _marked("^", above)


def _as_one_term(text: str) -> str:
    text = text.strip()
    return text if not text or re.fullmatch(_SINGLE_TERM, text) else f"({text})"


def _marked(mark: str, text: str) -> str:
    return mark + _as_one_term(text) if text.strip() else ""
