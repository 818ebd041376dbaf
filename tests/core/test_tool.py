from __future__ import annotations

import datetime
import enum
import functools
from dataclasses import InitVar, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Optional,
    TypedDict,
    TypeVar,
    Union,
)

import jsonschema
import pytest
from typing_extensions import NotRequired

from support import use
from zsmith import Agent, ConfigError, Mismatch, Tool, Tools, tool


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Line:
    """One line.

    Attributes:
        item: What is sold.
    """

    item: str
    colour: Colour = Colour.RED
    tags: list[str] = field(default_factory=list)


class Address(TypedDict):
    city: str
    floor: NotRequired[int]


@dataclass
class Tree:
    size: int
    children: list[Tree] = field(default_factory=list)


class Point(NamedTuple):
    x: float
    y: float = 0.0


T = TypeVar("T")


@dataclass
class Page(Generic[T]):
    items: list[T]
    scale: InitVar[int] = 1
    kind: ClassVar[str] = "page"


def bound(made, arguments):
    """The call that the pipeline would make of these arguments."""
    return made._bind(made._checked(arguments))


def closed(required, **properties):
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def typed(hint):
    def echo(x):
        return x

    echo.__annotations__ = {"x": hint}
    return tool(echo)


def test_the_schema_is_the_same_on_every_python():
    def order(
        lines: list[Line],
        to: Address,
        speed: Literal["slow", "fast"],
        note: Annotated[str, "For the driver."],
        stock: dict[str, int] | None = None,
        days: Optional[int] = 3,  # noqa: UP045
        gift=False,
    ):
        """Place an order.

        Args:
            lines (list): What to send,
                in order.
            to: Where to.

        Returns:
            Its number.
        """

    text, number, null = {"type": "string"}, {"type": "integer"}, {"type": "null"}
    line = closed(
        ["item"],
        item={**text, "description": "What is sold."},
        colour={**text, "enum": ["red", "blue"], "default": "red"},
        tags={"type": "array", "items": text},
    )
    assert tool(order)._spec == (
        "order",
        "Place an order.\n\nReturns:\n    Its number.",
        closed(
            ["lines", "to", "speed", "note"],
            lines={"type": "array", "items": line, "description": "What to send, in order."},
            to={**closed(["city"], city=text, floor=number), "description": "Where to."},
            speed={**text, "enum": ["slow", "fast"]},
            note={**text, "description": "For the driver."},
            stock={"anyOf": [{"type": "object", "additionalProperties": number}, null]},
            days={"anyOf": [number, null], "default": 3},
            gift={"type": "boolean", "default": False},
        ),
    )


@pytest.mark.parametrize(
    "docstring",
    [
        "Do it.\n\n:param int x: How\n    many.\n:type x: int",
        "Do it.\n\nParameters\n----------\nx : int\n    How many.",
    ],
)
def test_sphinx_and_numpy_docstrings(docstring):
    def count(x: int): ...

    count.__doc__ = docstring
    spec = tool(count)._spec
    assert (spec.description, spec.schema["properties"]["x"]["description"]) == (
        "Do it.",
        "How many.",
    )


@pytest.mark.parametrize(
    ("hint", "sent", "received"),
    [
        ("int", "3", 3),
        ("int", 3.0, 3),
        ("int", " 007", 7),
        ("float", 2, 2.0),
        ("bool", "false", False),
        ("bool", "True", True),
        ("str", 12, "12"),
        ("str", "[4, 5]", "[4, 5]"),
        ("list[int]", "[4, 5]", [4, 5]),
        ("set[int]", ["1", 1], {1}),
        ("tuple[int, str]", ["1", "a"], (1, "a")),
        ("dict[int, Colour]", '{"1": "red"}', {1: Colour.RED}),
        ("int | str", "3", "3"),
        ("int | None", "3", 3),
        ("Annotated[int, {'minimum': 1}] | list[int] | None", "[3]", [3]),
        ("Colour | None", None, None),
        ("Colour", "RED", Colour.RED),
        ("Literal[1, True]", True, True),
        ("Line | Address", {"city": "Oslo"}, {"city": "Oslo"}),
        ("Line", {"item": "a", "colour": None}, Line("a")),
        ("Tree", {"size": 1, "children": [{"size": "2"}]}, Tree(1, [Tree(2)])),
        ("Point", {"x": 1}, Point(1.0, 0.0)),
        ("datetime.date | Literal['today']", "today", "today"),
        (
            "datetime.date | datetime.datetime",
            "2026-01-02T10:00:00.5",
            datetime.datetime(2026, 1, 2, 10, 0, 0, 500000),
        ),
        (
            "tuple[Page[int], Page[Colour]]",
            [{"items": ["1"], "scale": "2"}, {"items": ["red"]}],
            (Page([1]), Page([Colour.RED])),
        ),
        (Path, "a/b", Path("a/b")),
        (datetime.date, "2026-01-02", datetime.date(2026, 1, 2)),
        (Any, {"a": [1]}, {"a": [1]}),
    ],
)
def test_arguments_arrive_as_their_declared_types(hint, sent, received):
    made = typed(hint)
    jsonschema.Draft202012Validator.check_schema(made._spec.schema)
    value = bound(made, {"x": sent})()
    assert (value, type(value)) == (received, type(received))


@pytest.mark.parametrize(
    ("hint", "arguments", "message"),
    [
        ("bool", {"x": "maybe"}, 'x: expected boolean, got "maybe"'),
        ("int", {"x": 2.5}, "expected integer"),
        ("int", {"x": True}, "expected integer"),
        ("float", {"x": "NaN"}, "expected number"),
        ("int", {"x": None}, "expected integer, got null"),
        ("int", {}, "missing required x"),
        ("int", {"x": 1, "y": 2}, 'unknown field "y"; valid fields: x'),
        ("Colour", {"x": "green"}, r'one of \["red","blue"\]'),
        (
            "list[Line] | None",
            {"x": [{"item": "a"}, {"item": []}]},
            r"x\[1\].item: expected string",
        ),
        ("tuple[int, int]", {"x": [1]}, "at least 2 items"),
        ("Annotated[int, {'minimum': 1}]", {"x": 0}, "at least 1"),
        (datetime.date, {"x": "soon"}, "x: expected a date as YYYY-MM-DD"),
    ],
)
def test_wrong_arguments_say_where_and_why(hint, arguments, message):
    with pytest.raises(Mismatch, match=message):
        bound(typed(hint), arguments)


def test_a_postponed_annotation_finds_a_local_class():
    @dataclass
    class Inner:
        n: int

    @dataclass
    class Outer:
        inner: Inner | None

    def take(x: Outer):
        return x

    assert bound(tool(take), {"x": {"inner": {"n": "1"}}})() == Outer(Inner(1))


def test_tools_stay_callable_as_functions_and_methods():
    class Shop:
        stock = 4

        @tool(safe=True)
        def count(self, extra: int = 0):
            """Count."""
            return self.stock + extra

    assert (Shop().count(1), bound(Shop().count, {"extra": "2"})(), Shop().count.safe) == (
        5,
        6,
        True,
    )
    assert Shop().count._spec.description == Shop.count.__doc__ == "Count."


def test_a_partial_hides_what_it_fixed():
    def read(path: str, root: Path):
        """Read."""

    spec = tool(functools.partial(read, root=Path("/safe")))._spec
    assert (spec.name, spec.description, list(spec.schema["properties"])) == (
        "read",
        "Read.",
        ["path"],
    )


def test_a_partial_stays_hidden_under_a_decorator():
    def query(text: str, user: str): ...

    cached = functools.lru_cache(functools.partial(query, user="guest"))
    with pytest.raises(Mismatch, match="unknown field"):
        bound(tool(cached, name="query"), {"text": "a", "user": "admin"})


def test_pydantic_fields_give_descriptions_bounds_and_defaults():
    field = pytest.importorskip("pydantic").Field

    def find(query: str = field(description="What."), count: int = field(5, ge=1)):
        return query, count

    made = tool(find)
    assert made._spec.schema == closed(
        ["query"],
        query={"type": "string", "description": "What."},
        count={"type": "integer", "minimum": 1},
    )
    assert bound(made, {"query": "a"})() == ("a", 5)


def test_renaming_a_tool_keeps_its_options():
    renamed = tool(tool(lambda: 1, name="one", description="One.", safe=True), name="uno")
    assert (renamed._spec[:2], renamed.safe) == (("uno", "One."), True)


def test_an_explicit_schema_passes_checked_keywords():
    made = tool(
        lambda **given: given, name="any", schema={"properties": {"n": {"type": "integer"}}}
    )
    assert bound(made, {"n": "1", "more": 2})() == {"n": 1, "more": 2}


def test_a_callable_object_is_described_by_its_class():
    class Double:
        """Doubles."""

        def __call__(self, n: int):
            return 2 * n

    assert tool(Double())._spec == ("Double", "Doubles.", closed(["n"], n={"type": "integer"}))


@pytest.mark.parametrize("wrap", [lambda function: function, functools.lru_cache])
def test_parameters_read_alike_with_and_without_inspect(wrap):
    def mixed(a: int, b="x", *rest, c: bool, d=1.5, **more): ...

    schema = tool(wrap(mixed))._spec.schema
    assert [x["type"] for x in schema["properties"].values()] == [
        "integer",
        "string",
        "boolean",
        "number",
    ]
    assert (schema["required"], schema["additionalProperties"]) == (["a", "c"], True)


def test_a_subclass_is_described_by_its_execute():
    class Counter(Tool):
        """Counts."""

        name = "counter"

        def execute(self, step: int):
            return step

    assert Counter()._spec == ("counter", "Counts.", closed(["step"], step={"type": "integer"}))
    with pytest.raises(ConfigError, match=r"Counter\(\)"):
        Agent(tools=[Counter])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (lambda: 1, "'<lambda>' cannot be a tool's name"),
        (typed("Missing"), "Tool echo, x: cannot evaluate the annotation 'Missing'"),
        (typed(complex), "x: complex has no JSON form"),
        ("calculator", "is not a tool"),
        (tool(len, name="calculator", schema={}), "Two different tools are named calculator"),
    ],
)
def test_a_bad_tool_fails_when_it_is_added(bad, message):
    with pytest.raises(ConfigError, match=message):
        Agent().with_tools(Tools.CALCULATOR, Tools.CALCULATOR, bad)


@pytest.mark.parametrize("option", ["safe", "parallel", "name", "description"])
def test_an_option_written_as_a_method_is_refused(option):
    ported = type("Ported", (Tool,), {"name": "x", "execute": print, option: lambda self: False})
    with pytest.raises(ConfigError, match=f"Ported.{option} is a method"):
        Agent(tools=[ported()])


def test_a_safe_tool_can_be_made_to_ask():
    safe = tool(lambda: 1, name="one", safe=True, parallel=True)
    assert (tool(safe, safe=False).safe, tool(safe, safe=False).parallel) == (False, True)


def test_a_static_method_stays_static():
    class Maths:
        @tool
        @staticmethod
        def double(n: int):
            return 2 * n

    assert Maths().double(2) == bound(Maths.double, {"n": "2"})() == 4


def test_a_union_goes_on_after_a_decimal():
    def pay(amount: Decimal | Literal["all"]):
        """Pay."""
        return repr(amount)

    assert use("pay", agent=Agent(tools=[tool(pay, safe=True)]), amount="all") == "'all'"


def test_a_renamed_tool_keeps_its_local_types():
    def make():
        @dataclass
        class Spot:
            x: int

        @tool(safe=True)
        def go(spot: Spot):
            """Go."""
            return spot.x

        return go

    assert use("g", agent=Agent(tools=[tool(make(), name="g")]), spot={"x": 3}) == "3"


Element = TypeVar("Element")
Nested = Union[str, list["Nested"]]


@dataclass
class Sheaf(Generic[Element]):
    items: list[Element]


@dataclass
class Prices(Sheaf[Decimal]):
    currency: str = "EUR"


def test_a_subclass_has_the_type_arguments_of_its_base():
    def add(prices: Prices): ...

    made = bound(tool(add), {"prices": {"items": ["1.10"]}})
    assert made.keywords == {"prices": Prices([Decimal("1.10")])}


def test_an_alias_that_contains_itself_is_a_clear_error():
    def store(value: Nested): ...

    with pytest.raises(ConfigError, match="value: its type alias contains itself"):
        Agent(tools=[store])


def test_text_after_the_arguments_stays_in_the_description():
    def delete(path: str):
        """Delete.

        Args:
            path: Which file.

        warning: this cannot be undone.
        """

    assert tool(delete)._spec.description == "Delete.\n\nwarning: this cannot be undone."


@dataclass
class Labelled(Sheaf[str], Generic[Element]):
    extra: Element


def test_a_base_and_its_subclass_may_use_one_type_variable():
    def add(value: Labelled[int]): ...

    made = bound(tool(add), {"value": {"items": [1], "extra": "2"}})
    assert made.keywords == {"value": Labelled(["1"], 2)}
