"""The part of Jinja that chat templates use. A GGUF's template is a stranger's program."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .....base.errors import MALFORMED, described_error
from .expressions import Expression, ExpressionReader, Variables
from .filters import template_functions
from .lexer import template_tokens
from .values import STEP_COST, UNDEFINED, Fuel, TemplateError, TemplateObject

# Adds to the output, and may return "break" or "continue".
Statement = Callable[[Variables, Fuel, list[str]], Any]
RENDERING_EFFORT = 400_000_000  # the fuel for one prompt
_LONGEST_TEMPLATE = 200_000
_TEMPLATE_TOKEN_COST = STEP_COST // 5


class ChatTemplate:
    """A template that is read once and rendered often. Either step may raise TemplateError."""

    def __init__(self, source: str) -> None:
        if len(source) > _LONGEST_TEMPLATE:
            raise TemplateError(f"it is longer than {_LONGEST_TEMPLATE:,} characters")
        self.source = source
        with _as_template_error():
            reader = _StatementReader(list(template_tokens(source)))
            self._body, _ = reader.block()

    def render(self, variables: Mapping[str, Any], effort: int = RENDERING_EFFORT) -> str:
        """Return the template's text for these variables, with `effort` as its fuel."""
        fuel = Fuel(effort)
        names = {**template_functions(fuel), **variables}
        with _as_template_error():
            return _captured(self._body, names, fuel)


@contextlib.contextmanager
def _as_template_error() -> Iterator[None]:
    try:
        yield
    except (ArithmeticError, *MALFORMED) as error:
        raise TemplateError(f"{described_error(error):.200}") from None


def _captured(body: Statement, names: Variables, fuel: Fuel) -> str:
    """Run a statement, and return what it writes."""
    output: list[str] = []
    body(names, fuel, output)
    return "".join(output)


def _assign(targets: list[str], value: Any, names: Variables) -> None:
    """Give a value to one name, or unpack it into several."""
    if len(targets) <= 1:
        values = [value]
    elif len(value) == len(targets):
        values = value
    else:
        raise TemplateError(f"{len(value)} values do not fit {len(targets)} names")
    names.update(zip(targets, values))


def _text_statement(text: str) -> Statement:
    return lambda names, fuel, output: output.append(fuel.made(text))


def _output_statement(value: Expression) -> Statement:
    """Return a statement that writes an expression's value."""

    def write(names: Variables, fuel: Fuel, output: list[str]) -> None:
        text = fuel.text(value(names, fuel))
        output.append(fuel.made(text))

    return write


class _StatementReader(ExpressionReader):
    """Reads statements, with one method for each tag."""

    _nested = 0  # the tokens of the blocks within the current one, which pay for themselves

    def block(self, *endings: str) -> tuple[Statement, str]:
        """Read statements up to one of the tags in `endings`, of which only the name is taken.

        Returns them as one statement, and that name.
        """
        statements = []
        start = self.place
        ending = ""
        outer = self._nested
        self._nested = 0
        while not ending and self.peek()[0] != "end":
            kind, text = self.peek()
            self.place += 1
            if kind == "text":
                if text:
                    statements.append(_text_statement(text))
            elif text == "{{":
                statements.append(_output_statement(self.expression()))
                self.need("}}")
            else:
                ending = self.take(*endings)
                if not ending:
                    statements.append(self._statement())
        if endings and not ending:
            raise TemplateError(f"{endings[-1]} is missing")
        own_tokens = self.place - start - self._nested
        cost = STEP_COST + own_tokens * _TEMPLATE_TOKEN_COST
        self._nested = outer + self.place - start

        def run(names: Variables, fuel: Fuel, output: list[str]) -> Any:
            fuel.spend(cost)
            for statement in statements:
                if jump := statement(names, fuel, output):
                    return jump
            return None

        return run, ending

    def _body(self, ending: str) -> Statement:
        """Read the end of the current tag, the statements after it, and the tag `ending`."""
        self.need("%}")
        body, _ = self.block(ending)
        self.need("%}")
        return body

    def _statement(self) -> Statement:
        name = self.name()
        if name in ("break", "continue"):
            self.need("%}")
            return lambda *_: name
        if name == "generation":
            return self._body("endgeneration")
        readers = {
            "if": self._if,
            "for": self._for,
            "set": self._set,
            "macro": self._macro,
            "filter": self._filter,
        }
        if name not in readers:
            raise TemplateError(f"the tag {name:.40} is not supported there")
        return readers[name]()

    def _if(self) -> Statement:
        test = self.expression()
        self.need("%}")
        then, ending = self.block("elif", "else", "endif")
        other = self._if() if ending == "elif" else self._else(ending, "endif")

        def run(names: Variables, fuel: Fuel, output: list[str]) -> Any:
            branch = then if test(names, fuel) else other
            return branch(names, fuel, output)

        return run

    def _else(self, ending: str, last: str) -> Statement:
        """Read an `else` branch up to the tag `last`. Without one, return an empty statement."""
        if ending == "else":
            return self._body(last)
        self.need("%}")
        return lambda *_: None

    def _targets(self) -> list[str]:
        if self.take("("):
            return self.several(")", self.name)
        targets = [self.name()]
        if self.take(","):
            targets += self._targets()
        return targets

    def _for(self) -> Statement:
        targets = self._targets()
        self.need("in")
        source = self.either()
        start = self.place
        test = self.expression() if self.take("if") else None
        cost = STEP_COST * (1 + self.place - start)
        self.need("%}")
        body, ending = self.block("else", "endfor")
        if_empty = self._else(ending, "endfor")

        def inside(item: Any, names: Variables, fuel: Fuel) -> Variables:
            fuel.spend(cost + len(names))
            inner = dict(names)
            _assign(targets, item, inner)
            return inner

        def run(names: Variables, fuel: Fuel, output: list[str]) -> Any:
            given = source(names, fuel)
            fuel.spend(len(given) * STEP_COST)
            if test:
                items = [item for item in given if test(inside(item, names, fuel), fuel)]
            else:
                items = list(given)
            if not items:
                return if_empty(dict(names), fuel, output)
            for index, item in enumerate(items):
                inner = inside(item, names, fuel)
                inner["loop"] = _loop_state(items, index)
                if body(inner, fuel, output) == "break":
                    break
            return None

        return run

    def _set(self) -> Statement:
        targets = self._targets()
        field = self.name() if self.take(".") else ""
        if self.take("="):
            value = self.expression()
            self.need("%}")
        else:
            value = self._filtered_body("endset")

        def run(names: Variables, fuel: Fuel, _output: list[str]) -> None:
            if field:
                names[targets[0]].fields[field] = value(names, fuel)
            else:
                _assign(targets, value(names, fuel), names)

        return run

    def _filtered_body(self, ending: str) -> Expression:
        """Read filters and then a body, into an expression for the body's filtered text."""

        def body_text(names: Variables, fuel: Fuel) -> str:
            return _captured(body, fuel.made(dict(names)), fuel)

        value = self.filtered(body_text)
        body = self._body(ending)
        return value

    def _filter(self) -> Statement:
        self._tokens.insert(self.place, ("word", "|"))  # the tag's first filter has none
        value = self._filtered_body("endfilter")
        return _output_statement(value)

    def _macro(self) -> Statement:
        name = self.name()
        start = self.place
        self.need("(")
        defaults = dict(self.several(")", self._parameter))
        cost = (self.place - start) * _TEMPLATE_TOKEN_COST
        body = self._body("endmacro")

        def define(names: Variables, fuel: Fuel, _output: list[str]) -> None:
            def macro(*given: Any, **named: Any) -> str:
                inner = dict(names)
                known = {**dict(zip(defaults, given)), **named}
                fuel.spend(cost + len(inner))
                for key, default in defaults.items():
                    if key in known:
                        inner[key] = known[key]
                    elif default:
                        inner[key] = default(inner, fuel)
                    else:
                        inner[key] = UNDEFINED
                return _captured(body, inner, fuel)

            names[name] = macro

        return define

    def _parameter(self) -> tuple[str, Expression | None]:
        """Read a macro's parameter, and its default if it has one."""
        name = self.name()
        default = self.expression() if self.take("=") else None
        return name, default


def _loop_state(items: list[Any], index: int) -> TemplateObject:
    left = len(items) - index
    return TemplateObject(
        {
            "index": index + 1,
            "index0": index,
            "revindex": left,
            "revindex0": left - 1,
            "length": len(items),
            "first": index == 0,
            "last": left == 1,
            "previtem": items[index - 1] if index > 0 else UNDEFINED,
            "nextitem": items[index + 1] if left > 1 else UNDEFINED,
        }
    )
