"""The filters, tests and functions that chat templates use, as Hugging Face defines them."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable
from typing import Any, NoReturn

from .values import UNDEFINED, Fuel, TemplateError, TemplateObject

_PLAIN_TESTS: dict[str, Callable[..., bool]] = {
    "defined": lambda x: x is not UNDEFINED,
    "undefined": lambda x: x is UNDEFINED,
    "none": lambda x: x is None,
    "true": lambda x: x is True,
    "false": lambda x: x is False,
    "boolean": lambda x: isinstance(x, bool),
    "integer": lambda x: type(x) is int,
    "float": lambda x: isinstance(x, float),
    "number": lambda x: isinstance(x, (int, float)),
    "string": lambda x: isinstance(x, str),
    "mapping": lambda x: isinstance(x, dict),
    "iterable": lambda x: hasattr(x, "__iter__"),
    "sequence": lambda x: hasattr(x, "__len__"),
    "even": lambda x: x / 2 == x // 2,
    "odd": lambda x: x / 2 != x // 2,
    "sameas": lambda x, other: x is other,
}
_COMPARING_TESTS = dict(equalto="==", eq="==", ne="!=", lt="<", le="<=", gt=">", ge=">=")
_PLAIN_FILTERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("length", "count"), len),
    "safe": lambda x: x,
    "abs": abs,
    "first": lambda x: next(iter(x), UNDEFINED),
    "last": lambda x: next(reversed(x or ()), UNDEFINED),
}
_TEXT_FILTERS = dict(trim="strip", lower="lower", upper="upper", title="title")
_TEXT_FILTERS.update(capitalize="capitalize", replace="replace")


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
    return default_value if value is UNDEFINED or (boolean and not value) else value


def _at_path(fuel: Fuel, value: Any, path: Any) -> Any:
    if path is None:
        return value
    steps = fuel.made(path.split(".")) if isinstance(path, str) else [path]
    return functools.reduce(fuel.item, steps, value)


def _listed(fuel: Fuel, values: Any) -> list[Any]:
    fuel.spend(len(values) * 100)
    return list(values)


def _selected(fuel: Fuel, name: str, values: Any, arguments: list[Any]) -> list[Any]:
    path = arguments.pop(0) if name.endswith("attr") else None

    def holds(item: Any) -> bool:
        value = _at_path(fuel, item, path)
        return bool(apply_test(fuel, arguments[0], value, *arguments[1:]) if arguments else value)

    return [x for x in _listed(fuel, values or ()) if holds(x) == name.startswith("select")]


def _mapped(fuel: Fuel, values: Any, *arguments: Any, **keywords: Any) -> list[Any]:
    items = _listed(fuel, values or ())
    if arguments:
        return [apply_filter(fuel, arguments[0], x, *arguments[1:], **keywords) for x in items]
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
        return value.lower() if isinstance(value, str) and not case_sensitive else value

    return sorted(_listed(fuel, values), key=key, reverse=reverse)


def _unique_values(fuel: Fuel, values: Any) -> list[Any]:
    first: dict[Any, Any] = {}
    for value in fuel.weigh(_listed(fuel, values)):
        first.setdefault(value.lower() if isinstance(value, str) else value, value)
    return list(first.values())


def _joined(fuel: Fuel, values: Any, d: str = "", attribute: Any = None) -> Any:
    texts = [fuel.text(_at_path(fuel, value, attribute)) for value in _listed(fuel, values)]
    return fuel.call_method(fuel.text(d), "join", texts)


def _as_json(fuel: Fuel, value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    has_usual_indent = layout.get("indent") in (None, *range(9))
    if len(fuel.text(layout.get("separators"))) > 20 or not has_usual_indent:
        raise TemplateError("tojson has too wide a layout")
    layout = {name: layout.get(name) for name in ("indent", "separators", "sort_keys")}
    return json.dumps(fuel.weigh(value), ensure_ascii=ensure_ascii, **layout)


def _indented(
    fuel: Fuel, text: str, width: int = 4, first: bool = False, blank: bool = False
) -> str:
    margin = fuel.calculate("*", " ", width)
    lines = enumerate(fuel.call_method(text + "\n", "splitlines"))
    return "\n".join(fuel.made(margin + x) if (x or blank if i else first) else x for i, x in lines)


def _as_number(kind: type, fuel: Fuel, value: Any, default: Any = 0) -> Any:
    try:
        return kind(float(fuel.made(value)))
    except (TypeError, ValueError):
        return kind(default)


_PAID_FILTERS: dict[str, Callable[..., Any]] = {
    "string": Fuel.text,
    "list": _listed,
    "items": lambda _, x: [] if x is UNDEFINED else list(x.items()),
    "reverse": lambda _, x: x[::-1],
    "map": _mapped,
    "sort": _sorted_values,
    "dictsort": lambda fuel, x, case_sensitive=False: _sorted_values(
        fuel, list(x.items()), False, case_sensitive, 0
    ),
    "min": lambda fuel, x: _sorted_values(fuel, x)[0],
    "max": lambda fuel, x: _sorted_values(fuel, x, True)[0],
    "sum": lambda fuel, x, attribute=None: sum(_mapped(fuel, x, attribute=attribute)),
    "unique": _unique_values,
    "join": _joined,
    "tojson": _as_json,
    "from_json": lambda fuel, x: fuel.weigh(json.loads(fuel.made(x))),
    "indent": _indented,
    "int": functools.partial(_as_number, int),
    "float": functools.partial(_as_number, float),
}


def template_functions(fuel: Fuel) -> dict[str, Any]:
    def raise_exception(message: Any) -> NoReturn:
        raise TemplateError(f"it says: {fuel.text(message):.200}")

    def strftime_now(pattern: str) -> str:
        if len(pattern) > 100 or any(map(str.isdigit, pattern)):  # a width could be anything
            raise TemplateError("the date's format is not supported")
        return time.strftime(pattern)

    return {
        "range": lambda *bounds: _listed(fuel, range(*bounds)),
        "namespace": lambda given=(), **fields: TemplateObject(dict(fuel.weigh(given), **fields)),
        "dict": lambda **fields: fields,
        "raise_exception": raise_exception,
        "strftime_now": strftime_now,
    }
