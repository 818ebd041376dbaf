"""The filters, tests and functions that chat templates use, as Hugging Face defines them."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .values import UNDEFINED, Fuel, TemplateError, TemplateObject

_LISTED_ITEM_COST = 100
_WIDEST_JSON_INDENT = 8
_LONGEST_JSON_SEPARATORS = 20
_LONGEST_DATE_FORMAT = 100
_PLAIN_TESTS: dict[str, Callable[..., bool]] = {
    "defined": lambda value: value is not UNDEFINED,
    "undefined": lambda value: value is UNDEFINED,
    "none": lambda value: value is None,
    "true": lambda value: value is True,
    "false": lambda value: value is False,
    "boolean": lambda value: isinstance(value, bool),
    "integer": lambda value: type(value) is int,
    "float": lambda value: isinstance(value, float),
    "number": lambda value: isinstance(value, (int, float)),
    "string": lambda value: isinstance(value, str),
    "mapping": lambda value: isinstance(value, dict),
    "iterable": lambda value: hasattr(value, "__iter__"),
    "sequence": lambda value: hasattr(value, "__len__"),
    "even": lambda value: value / 2 == value // 2,
    "odd": lambda value: value / 2 != value // 2,
    "sameas": lambda value, other: value is other,
}
_COMPARING_TESTS = dict(equalto="==", eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=")
_PLAIN_FILTERS: dict[str, Callable[..., Any]] = {
    "length": len,
    "count": len,
    "safe": lambda value: value,
    "abs": abs,
    "first": lambda values: next(iter(values), UNDEFINED),
    "last": lambda values: next(reversed(values or ()), UNDEFINED),
}
# Each filter, and the method of `str` that does its work.
_TEXT_FILTERS = {
    "trim": "strip",
    "lower": "lower",
    "upper": "upper",
    "title": "title",
    "capitalize": "capitalize",
    "replace": "replace",
}


def apply_test(fuel: Fuel, name: str, value: Any, *arguments: Any) -> Any:
    if name in _PLAIN_TESTS:
        return _PLAIN_TESTS[name](value, *arguments)
    return fuel.compare(_COMPARING_TESTS.get(name, name), value, *arguments)


def apply_filter(fuel: Fuel, name: str, value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if name in _PLAIN_FILTERS:
        return _PLAIN_FILTERS[name](value)
    if name in _TEXT_FILTERS:
        return fuel.call_method(fuel.text(value), _TEXT_FILTERS[name], *arguments)
    if name in ("default", "d"):
        return _or_default(value, *arguments, **keywords)
    if name in ("select", "reject", "selectattr", "rejectattr"):
        return _selected(fuel, name, value, list(arguments))
    if name not in _PAID_FILTERS:
        raise TemplateError(f"the filter {name:.40} is not supported")
    return fuel.made(_PAID_FILTERS[name](fuel, value, *arguments, **keywords))


def _or_default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """Apply `default`. With `boolean`, any false value gives way to the default too."""
    if value is UNDEFINED:
        return default_value
    if boolean and not value:
        return default_value
    return value


def _at_path(fuel: Fuel, value: Any, path: Any) -> Any:
    """Return what a dotted path or an index leads to. A path of None leads to the value itself."""
    if path is None:
        return value
    steps = fuel.made(path.split(".")) if isinstance(path, str) else [path]
    return functools.reduce(fuel.item, steps, value)


def _listed(fuel: Fuel, values: Any) -> list[Any]:
    fuel.spend(len(values) * _LISTED_ITEM_COST)
    return list(values)


def _selected(fuel: Fuel, name: str, values: Any, arguments: list[Any]) -> list[Any]:
    """Apply `select`, `reject`, `selectattr` or `rejectattr`, whichever `name` is."""
    path = arguments.pop(0) if name.endswith("attr") else None

    def holds(item: Any) -> bool:
        value = _at_path(fuel, item, path)
        if not arguments:
            return bool(value)
        return bool(apply_test(fuel, arguments[0], value, *arguments[1:]))

    wanted = name.startswith("select")
    return [item for item in _listed(fuel, values or ()) if holds(item) == wanted]


def _mapped(fuel: Fuel, values: Any, *arguments: Any, **keywords: Any) -> list[Any]:
    """Apply `map`, with a filter's name and arguments, or else with `attribute`."""
    items = _listed(fuel, values or ())
    if arguments:
        name, *rest = arguments
        return [apply_filter(fuel, name, item, *rest, **keywords) for item in items]
    found = (_at_path(fuel, item, keywords["attribute"]) for item in items)
    return [_or_default(value, keywords.get("default", UNDEFINED)) for value in found]


def _sorted_values(
    fuel: Fuel,
    values: Any,
    reverse: bool = False,
    case_sensitive: bool = False,
    attribute: Any = None,
) -> list[Any]:
    def key(item: Any) -> Any:
        value = fuel.weigh(_at_path(fuel, item, attribute))
        if isinstance(value, str) and not case_sensitive:
            return value.lower()
        return value

    return sorted(_listed(fuel, values), key=key, reverse=reverse)


def _unique_values(fuel: Fuel, values: Any) -> list[Any]:
    first: dict[Any, Any] = {}
    for value in fuel.weigh(_listed(fuel, values)):
        key = value.lower() if isinstance(value, str) else value
        first.setdefault(key, value)
    return list(first.values())


def _joined(fuel: Fuel, values: Any, d: str = "", attribute: Any = None) -> Any:
    """Apply `join`. Templates may pass the separator by Jinja's name for it, `d`."""
    texts = [fuel.text(_at_path(fuel, value, attribute)) for value in _listed(fuel, values)]
    return fuel.call_method(fuel.text(d), "join", texts)


def _as_json(fuel: Fuel, value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    has_usual_indent = layout.get("indent") in (None, *range(_WIDEST_JSON_INDENT + 1))
    separators = fuel.text(layout.get("separators"))
    if len(separators) > _LONGEST_JSON_SEPARATORS or not has_usual_indent:
        raise TemplateError("tojson has too wide a layout")
    layout = {name: layout.get(name) for name in ("indent", "separators", "sort_keys")}
    return json.dumps(fuel.weigh(value), ensure_ascii=ensure_ascii, **layout)


def _indented(
    fuel: Fuel, text: str, width: int = 4, first: bool = False, blank: bool = False
) -> str:
    margin = fuel.calculate("*", " ", width)
    lines = []
    for index, line in enumerate(fuel.call_method(text + "\n", "splitlines")):
        is_indented = bool(line) or blank
        if index == 0:
            is_indented = first
        lines.append(fuel.made(margin + line) if is_indented else line)
    return "\n".join(lines)


def _as_number(kind: type, fuel: Fuel, value: Any, default: Any = 0) -> Any:
    try:
        return kind(float(fuel.made(value)))
    except (TypeError, ValueError):
        return kind(default)


def _sorted_pairs(fuel: Fuel, mapping: Any, case_sensitive: bool = False) -> list[Any]:
    return _sorted_values(fuel, list(mapping.items()), case_sensitive=case_sensitive, attribute=0)


_PAID_FILTERS: dict[str, Callable[..., Any]] = {
    "string": Fuel.text,
    "list": _listed,
    "items": lambda _, mapping: [] if mapping is UNDEFINED else list(mapping.items()),
    "reverse": lambda _, values: values[::-1],
    "map": _mapped,
    "sort": _sorted_values,
    "dictsort": _sorted_pairs,
    "min": lambda fuel, values: _sorted_values(fuel, values)[0],
    "max": lambda fuel, values: _sorted_values(fuel, values, reverse=True)[0],
    "sum": lambda fuel, values, attribute=None: sum(_mapped(fuel, values, attribute=attribute)),
    "unique": _unique_values,
    "join": _joined,
    "tojson": _as_json,
    "from_json": lambda fuel, text: fuel.weigh(json.loads(fuel.made(text))),
    "indent": _indented,
    "int": functools.partial(_as_number, int),
    "float": functools.partial(_as_number, float),
}


def template_functions(fuel: Fuel) -> dict[str, Any]:
    """Return the global functions of one rendering, which spend its fuel."""

    def raise_exception(message: Any) -> NoReturn:
        raise TemplateError(f"it says: {fuel.text(message):.200}")

    def strftime_now(pattern: str) -> str:
        # A digit is a width, which could be anything.
        if len(pattern) > _LONGEST_DATE_FORMAT or any(map(str.isdigit, pattern)):
            raise TemplateError("the date's format is not supported")
        return time.strftime(pattern)

    return {
        "range": lambda *bounds: _listed(fuel, range(*bounds)),
        "namespace": lambda given=(), **fields: TemplateObject(dict(fuel.weigh(given), **fields)),
        "dict": lambda **fields: fields,
        "raise_exception": raise_exception,
        "strftime_now": strftime_now,
    }
