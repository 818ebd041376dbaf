"""Jinja's expressions, read into functions of the variables."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .filters import apply_filter, apply_test
from .lexer import TemplateToken
from .values import COMPARISONS, UNDEFINED, Fuel, TemplateError

Variables = dict[str, Any]
Expression = Callable[[Variables, Fuel], Any]
_TEMPLATE_CONSTANTS = {"true": True, "false": False, "none": None}
_BINARY_LEVELS = (("+", "-"), ("~",), ("*", "/", "//", "%"))


def _combined(work: Callable[..., Any], *parts: Expression) -> Expression:
    """`work` gets the fuel and the parts' values."""
    return lambda names, fuel: work(fuel, *(part(names, fuel) for part in parts))


def _fixed(value: Any) -> Expression:
    return lambda names, fuel: value


class ExpressionReader:
    """One method for each level of precedence, the loosest first."""

    def __init__(self, tokens: list[TemplateToken]) -> None:
        self._tokens = [*tokens, ("end", "the end"), ("end", "the end")]
        self.place = 0

    def peek(self, ahead: int = 0) -> TemplateToken:
        return self._tokens[self.place + ahead]

    def take(self, *words: str) -> str:
        """The next word if it is one of these, else nothing."""
        kind, word = self.peek()
        self.place += (is_taken := kind == "word" and word in words)
        return str(word) if is_taken else ""

    def need(self, word: str) -> None:
        if not self.take(word):
            raise TemplateError(f"it has {self.peek()[1]!r:.40} where {word} should be")

    def name(self) -> str:
        kind, word = self.peek()
        if kind != "word" or not word.isidentifier():
            raise TemplateError(f"it has {word!r:.40} where a name should be")
        return self.take(word)

    def several(self, closing: str, read: Callable[[], Any]) -> list[Any]:
        found = []
        while not self.take(closing):
            found.append(read())
            if self.peek() != ("word", closing):
                self.need(",")
        return found

    def expression(self) -> Expression:
        value = self.either()
        if not self.take("if"):
            return value
        test = self.either()
        other = self.expression() if self.take("else") else _fixed(UNDEFINED)
        return lambda names, fuel: (value if test(names, fuel) else other)(names, fuel)

    def either(self) -> Expression:
        left = self._both()
        right = self.either() if self.take("or") else None
        return (lambda names, fuel: left(names, fuel) or right(names, fuel)) if right else left

    def _both(self) -> Expression:
        left = self._negation()
        right = self._both() if self.take("and") else None
        return (lambda names, fuel: left(names, fuel) and right(names, fuel)) if right else left

    def _negation(self) -> Expression:
        if self.take("not"):
            return _combined(lambda _, value: not value, self._negation())
        left = self._binary(0)
        if self.peek(1) == ("word", "in") and self.take("not"):
            return _combined(Fuel.compare, _fixed("not " + self.take("in")), left, self._binary(0))
        symbol = self.take(*COMPARISONS)
        return _combined(Fuel.compare, _fixed(symbol), left, self._binary(0)) if symbol else left

    def _binary(self, level: int) -> Expression:
        if level == len(_BINARY_LEVELS):
            return self.filtered(self._signed())
        value = self._binary(level + 1)
        while symbol := self.take(*_BINARY_LEVELS[level]):
            value = _combined(Fuel.calculate, _fixed(symbol), value, self._binary(level + 1))
        return value

    def _signed(self) -> Expression:
        if self.take("-"):
            return _combined(lambda _, value: -value, self._signed())
        value = self._primary()
        while opening := self.take(".", "[", "("):
            if opening == "(":
                value = self._called(lambda _, f, *given, **named: f(*given, **named), value)
            elif opening == "[":
                value = _combined(Fuel.item, value, self._subscript())
            elif self.peek()[0] == "value":
                value = _combined(Fuel.item, value, self._primary())
            else:
                value = _combined(Fuel.attribute, value, _fixed(self.name()))
        return value

    def filtered(self, value: Expression) -> Expression:
        while word := self.take("|", "is"):
            is_negated = word == "is" and self.take("not")
            work, name = apply_filter if word == "|" else apply_test, _fixed(self.name())
            kind, following = self.peek()
            is_word = kind == "word" and following.isidentifier()
            if self.take("("):
                value = self._called(work, name, value)
            elif word == "is" and (kind == "value" or is_word) and following not in _AFTER_A_TEST:
                value = _combined(work, name, value, self._signed())
            else:
                value = _combined(work, name, value)
            value = _combined(lambda _, holds: not holds, value) if is_negated else value
        return value

    def _called(self, work: Callable[..., Any], *leading: Expression) -> Expression:
        arguments = self.several(")", self._argument)
        given = [*leading, *(value for name, value in arguments if not name)]
        named = {name: value for name, value in arguments if name}
        return lambda names, fuel: work(
            fuel,
            *[value(names, fuel) for value in given],
            **{name: value(names, fuel) for name, value in named.items()},
        )

    def _argument(self) -> tuple[str, Expression]:
        name = self.name() if self.peek(1) == ("word", "=") else ""
        self.take("=")
        return name, self.expression()

    def _subscript(self) -> Expression:
        parts = [self._bound()]
        while self.take(":"):
            parts.append(self._bound())
        self.need("]")
        return _combined(lambda _, *bounds: slice(*bounds), *parts) if parts[1:] else parts[0]

    def _bound(self) -> Expression:
        return _fixed(None) if self.peek() in (("word", ":"), ("word", "]")) else self.expression()

    def _primary(self) -> Expression:
        kind, value = self.peek()
        if kind == "value":
            self.place += 1
            while isinstance(value, str) and self.peek()[0] == "value":
                value, self.place = value + self.peek()[1], self.place + 1
            return _fixed(value)
        if self.take("["):
            return _combined(lambda _, *items: list(items), *self.several("]", self.expression))
        if self.take("{"):
            pairs = self.several("}", self._pair)
            return _combined(lambda _, *items: dict(items), *pairs)
        if self.take("("):
            items = self.several(")", self.expression)
            is_tuple = len(items) != 1 or self.peek(-2) == ("word", ",")
            return _combined(lambda _, *values: values, *items) if is_tuple else items[0]
        name = self.name()
        if name in (name.lower(), name.capitalize()) and name.lower() in _TEMPLATE_CONSTANTS:
            return _fixed(_TEMPLATE_CONSTANTS[name.lower()])
        return functools.partial(_variable, name)

    def _pair(self) -> Expression:
        key = self.expression()
        self.need(":")
        return _combined(lambda fuel, name, x: (fuel.weigh(name), x), key, self.expression())


_AFTER_A_TEST = ("and", "or", "else", "if", "is", "in", "not")


def _variable(name: str, names: Variables, _fuel: Fuel) -> Any:
    return names.get(name, UNDEFINED)
