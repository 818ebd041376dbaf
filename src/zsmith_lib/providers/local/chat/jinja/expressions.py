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
_TEMPLATE_CONSTANTS = {
    "true": True,
    "True": True,
    "false": False,
    "False": False,
    "none": None,
    "None": None,
}
_BINARY_LEVELS = (("+", "-"), ("~",), ("*", "/", "//", "%"))
# Words that continue the expression, and so are not the argument of a test before them.
_AFTER_A_TEST = ("and", "or", "else", "if", "is", "in", "not")


def _combined(work: Callable[..., Any], *parts: Expression) -> Expression:
    """Return an expression that calls `work` with the fuel and the parts' values."""
    return lambda names, fuel: work(fuel, *(part(names, fuel) for part in parts))


def _fixed(value: Any) -> Expression:
    return lambda names, fuel: value


def _call_value(_fuel: Fuel, callee: Any, /, *given: Any, **named: Any) -> Any:
    return callee(*given, **named)


def _negated(operand: Expression) -> Expression:
    return _combined(lambda _, value: not value, operand)


class ExpressionReader:
    """Reads tokens with one method for each level of precedence, the loosest first."""

    def __init__(self, tokens: list[TemplateToken]) -> None:
        self._tokens = [*tokens, ("end", "the end"), ("end", "the end")]
        self.place = 0

    def peek(self, ahead: int = 0) -> TemplateToken:
        return self._tokens[self.place + ahead]

    def take(self, *words: str) -> str:
        """Consume and return the next word if it is one of these, else return ""."""
        kind, word = self.peek()
        if kind != "word" or word not in words:
            return ""
        self.place += 1
        return str(word)

    def need(self, word: str) -> None:
        """Consume this word, or raise TemplateError."""
        if not self.take(word):
            raise TemplateError(f"it has {self.peek()[1]!r:.40} where {word} should be")

    def name(self) -> str:
        """Consume and return an identifier, or raise TemplateError."""
        kind, word = self.peek()
        if kind != "word" or not word.isidentifier():
            raise TemplateError(f"it has {word!r:.40} where a name should be")
        return self.take(word)

    def several(self, closing: str, read: Callable[[], Any]) -> list[Any]:
        """Read items that are separated by commas, up to and with `closing`."""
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

        def conditional(names: Variables, fuel: Fuel) -> Any:
            chosen = value if test(names, fuel) else other
            return chosen(names, fuel)

        return conditional

    def either(self) -> Expression:
        """Read `a or b`, or anything that binds more tightly."""
        left = self._both()
        if not self.take("or"):
            return left
        right = self.either()
        return lambda names, fuel: left(names, fuel) or right(names, fuel)

    def _both(self) -> Expression:
        left = self._negation()
        if not self.take("and"):
            return left
        right = self._both()
        return lambda names, fuel: left(names, fuel) and right(names, fuel)

    def _negation(self) -> Expression:
        """Read `not a`, a comparison, or anything that binds more tightly."""
        if self.take("not"):
            return _negated(self._negation())
        left = self._binary(0)
        if self.peek(1) == ("word", "in") and self.take("not"):
            self.need("in")
            symbol = "not in"
        else:
            symbol = self.take(*COMPARISONS)
        if not symbol:
            return left
        return _combined(Fuel.compare, _fixed(symbol), left, self._binary(0))

    def _binary(self, level: int) -> Expression:
        if level == len(_BINARY_LEVELS):
            return self.filtered(self._signed())
        value = self._binary(level + 1)
        while symbol := self.take(*_BINARY_LEVELS[level]):
            value = _combined(Fuel.calculate, _fixed(symbol), value, self._binary(level + 1))
        return value

    def _signed(self) -> Expression:
        """Read a value with its sign, and the calls, subscripts and attributes after it."""
        if self.take("-"):
            return _combined(lambda _, value: -value, self._signed())
        value = self._primary()
        while opening := self.take(".", "[", "("):
            if opening == "(":
                value = self._called(_call_value, value)
            elif opening == "[":
                value = _combined(Fuel.item, value, self._subscript())
            elif self.peek()[0] == "value":  # as in `messages.0`
                value = _combined(Fuel.item, value, self._primary())
            else:
                value = _combined(Fuel.attribute, value, _fixed(self.name()))
        return value

    def filtered(self, value: Expression) -> Expression:
        """Read the filters and tests that follow a value, and apply them to it."""
        while word := self.take("|", "is"):
            is_negated = word == "is" and self.take("not")
            work = apply_filter if word == "|" else apply_test
            name = _fixed(self.name())
            if self.take("("):
                value = self._called(work, name, value)
            elif word == "is" and self._has_bare_argument():
                value = _combined(work, name, value, self._signed())
            else:
                value = _combined(work, name, value)
            if is_negated:
                value = _negated(value)
        return value

    def _has_bare_argument(self) -> bool:
        """Say whether a test's argument follows without parentheses, as in `is equalto 1`."""
        kind, following = self.peek()
        if following in _AFTER_A_TEST:
            return False
        if kind == "word":
            return bool(following.isidentifier())
        return kind == "value"

    def _called(self, work: Callable[..., Any], *leading: Expression) -> Expression:
        """Read a call's arguments. `work` gets them after the fuel and the `leading` values."""
        given = list(leading)
        named = {}
        for name, value in self.several(")", self._argument):
            if name:
                named[name] = value
            else:
                given.append(value)

        def call(names: Variables, fuel: Fuel) -> Any:
            arguments = [value(names, fuel) for value in given]
            keywords = {name: value(names, fuel) for name, value in named.items()}
            return work(fuel, *arguments, **keywords)

        return call

    def _argument(self) -> tuple[str, Expression]:
        """Read one argument. Its name is empty if it is positional."""
        name = self.name() if self.peek(1) == ("word", "=") else ""
        self.take("=")
        return name, self.expression()

    def _subscript(self) -> Expression:
        parts = [self._bound()]
        while self.take(":"):
            parts.append(self._bound())
        self.need("]")
        if len(parts) == 1:
            return parts[0]
        return _combined(lambda _, *bounds: slice(*bounds), *parts)

    def _bound(self) -> Expression:
        """Read an index, or a slice's bound, which is None if it is left out."""
        if self.peek() in (("word", ":"), ("word", "]")):
            return _fixed(None)
        return self.expression()

    def _primary(self) -> Expression:
        """Read a constant, a list, a dict, something in parentheses, or a variable."""
        kind, value = self.peek()
        if kind == "value":
            self.place += 1
            while isinstance(value, str) and self.peek()[0] == "value":
                value += self.peek()[1]
                self.place += 1
            return _fixed(value)
        if self.take("["):
            return _combined(lambda _, *items: list(items), *self.several("]", self.expression))
        if self.take("{"):
            pairs = self.several("}", self._pair)
            return _combined(lambda _, *items: dict(items), *pairs)
        if self.take("("):
            items: list[Expression] = self.several(")", self.expression)
            if len(items) == 1 and self.peek(-2) != ("word", ","):
                return items[0]
            return _combined(lambda _, *values: values, *items)
        name = self.name()
        if name in _TEMPLATE_CONSTANTS:
            return _fixed(_TEMPLATE_CONSTANTS[name])
        return functools.partial(_variable, name)

    def _pair(self) -> Expression:
        key = self.expression()
        self.need(":")
        value = self.expression()
        return _combined(lambda fuel, name, item: (fuel.weigh(name), item), key, value)


def _variable(name: str, names: Variables, _fuel: Fuel) -> Any:
    return names.get(name, UNDEFINED)
