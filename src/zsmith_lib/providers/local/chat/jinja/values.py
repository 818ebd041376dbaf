"""The values of a chat template, which are plain data, and the fuel that work on them costs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

STEP_COST = 50
_CHARACTER_COST = 4
_ITEM_COST = 50
_MOST_INTEGER_BITS = 256
# The only methods that exist. A template never reaches a Python attribute.
_TEMPLATE_METHODS: dict[type, str] = {
    str: "startswith endswith strip lstrip rstrip split rsplit splitlines lower upper title "
    "capitalize replace find count join isdigit",
    dict: "items keys values get",
    list: "append pop",
}
_TEMPLATE_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, container: item in container,
    "not in": lambda item, container: item not in container,
}


class TemplateError(Exception):
    """A template cannot be read or rendered. The message calls the template "it"."""


class _Undefined:
    def __len__(self) -> int:
        return 0

    def __iter__(self) -> Any:
        return iter(())

    def __str__(self) -> str:
        return ""


UNDEFINED = _Undefined()


class TemplateObject:
    """A namespace, or a loop's state."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields


class Fuel:
    """A budget that each step and character draws on, so no template hangs or fills the memory."""

    def __init__(self, amount: int) -> None:
        self._left = amount

    def spend(self, amount: float) -> None:
        self._left -= int(max(amount, 0))
        if self._left < 0:
            raise TemplateError("it takes too many steps or makes too much text")

    def made(self, value: Any) -> Any:
        """Pay for a new value by its length, and return it."""
        if isinstance(value, str):
            self.spend(len(value) * _CHARACTER_COST)
        elif isinstance(value, (list, tuple, dict)):
            self.spend(len(value) * _ITEM_COST)
        elif isinstance(value, int) and value.bit_length() > _MOST_INTEGER_BITS:
            raise TemplateError("a number is too large")
        return value

    def weigh(self, value: Any, depth: int = 1) -> Any:
        """Pay for a value and all that it holds, and return it.

        A list can hold another twice, and so on, so a value that was cheap to make may be huge.
        """
        if isinstance(value, (list, tuple, dict)):
            self.spend(STEP_COST * (len(value) + 1) * depth)
            items = (*value, *value.values()) if isinstance(value, dict) else value
            for item in items:
                self.weigh(item, depth + 1)
        elif isinstance(value, str):
            self.made(value)
        return value

    def scan(self, text: Any, other: Any) -> None:
        """Pay for searching a text or a collection for `other`."""
        if isinstance(text, str):
            passes = 1.0
            if isinstance(other, str):
                passes += len(other) / 16
            self.spend(len(text) * passes / 8)
        elif isinstance(text, dict):
            self.weigh(list(text))
        else:
            self.weigh(text)

    def text(self, value: Any) -> str:
        """Return a value as a template prints it."""
        if callable(value) or isinstance(value, TemplateObject):
            return ""
        return value if isinstance(value, str) else str(self.weigh(value))

    def compare(self, symbol: str, left: Any, right: Any) -> Any:
        """Pay for a comparison such as `==` or `in`, and return its result."""
        if symbol.endswith("in"):
            self.scan(right, left)
            self.scan(left, "")
        elif type(left) is type(right):
            self.scan(left, left)
            self.scan(left, "")
        return COMPARISONS[symbol](left, right)

    def calculate(self, symbol: str, left: Any, right: Any) -> Any:
        """Pay for an arithmetic operator or for `~`, and return its result."""
        if symbol == "~":
            return self.made(self.text(left) + self.text(right))
        if symbol == "%" and isinstance(left, str):
            raise TemplateError("formatting with % is not supported")
        if symbol == "*":
            for sequence, times in ((left, right), (right, left)):
                if isinstance(sequence, (str, list, tuple)):
                    self.spend(len(sequence) * times * _ITEM_COST)
        return self.made(_TEMPLATE_ARITHMETIC[symbol](left, right))

    def call_method(self, owner: Any, name: str, *arguments: Any, **keywords: Any) -> Any:
        """Pay for a method of a string, a list or a dict before calling it, and for its result."""
        if isinstance(owner, str):
            self.scan(owner, arguments[0] if arguments else "")
            if "split" in name:
                self.spend(len(owner) * _ITEM_COST / 8)
        if name == "replace":
            self.spend(owner.count(arguments[0]) * len(arguments[1]) * _CHARACTER_COST)
        elif name == "join":
            self.spend(len(owner) * len(self.weigh(arguments[0])) * _CHARACTER_COST)
        elif name in ("get", "startswith", "endswith"):
            self.weigh(arguments[0])
        result = getattr(owner, name)(*arguments, **keywords)
        if name in ("get", "pop"):
            return result
        if isinstance(owner, dict):  # its keys, values or items
            result = list(result)
        return self.made(result)

    def attribute(self, owner: Any, name: str) -> Any:
        """Look up `owner.name`. As in Jinja, `a.b` prefers a method and `a["b"]` an item."""
        if name in _TEMPLATE_METHODS.get(type(owner), "").split():
            return lambda *given, **named: self.call_method(owner, name, *given, **named)
        if isinstance(owner, str) and name == "format":
            return lambda *given: self._formatted(owner, given)
        return self.item(owner, name)

    def _formatted(self, pattern: str, values: tuple[Any, ...]) -> Any:
        *parts, last = pattern.split("{}")
        texts = (self.made(part + self.text(values[index])) for index, part in enumerate(parts))
        return self.made("".join(texts) + last)

    def item(self, owner: Any, key: Any) -> Any:
        """Look up `owner[key]`. What is missing is UNDEFINED."""
        if owner is UNDEFINED:
            raise TemplateError(f"it reads {self.text(key):.40} of something undefined")
        container = owner.fields if isinstance(owner, TemplateObject) else owner
        try:
            found = container[self.weigh(key)]
        except (LookupError, TypeError):
            return UNDEFINED
        return self.made(found) if isinstance(key, slice) else found
