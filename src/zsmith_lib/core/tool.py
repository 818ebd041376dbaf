"""Tools: what a model may call."""

from __future__ import annotations

import binascii
import contextlib
import functools
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, overload

from ..base.errors import ConfigError
from ..base.jsondata import Json
from ..base.records import Record
from ..schema.arguments import checked_arguments_schema, describe_function, with_aliases_replaced
from ..schema.conform import conform
from ..schema.docstrings import parse_docstring
from ..schema.hints import hinted_names, local_types, module_names, portable_name
from ..schema.parameters import innermost_function, parameters_of
from ..schema.shape_reader import ShapeReader
from ..schema.shapes import Shape
from .run_context import is_run_context, run_context
from .scope import current_scope

TOOL_NAME = r"[A-Za-z_][A-Za-z0-9_-]{0,63}"  # what every provider accepts
_LONGEST_TOOL_NAME = 64
# Matches characters that a name cannot have, and the start of a name that is empty or begins with
# a digit or "-". With "_" in those places, "2 cities" becomes "_2_cities".
_UNFIT_IN_TOOL_NAME = r"[^A-Za-z0-9_-]+|^(?=[0-9-]|$)"
_TOOL_OPTION_NAMES = ("name", "description", "schema", "safe", "parallel")


def tool_name_for(text: str) -> str:
    """Make any text into a tool's name.

    Providers take only short ASCII names, so a checksum keeps the others apart.
    """
    name = re.sub(_UNFIT_IN_TOOL_NAME, "_", text)
    if text.isascii() and len(name) <= _LONGEST_TOOL_NAME:
        return name
    checksum = f"_{binascii.crc32(text.encode()):08x}"
    return name[: _LONGEST_TOOL_NAME - len(checksum)] + checksum


class ToolSpec(Record):
    """A tool as the model sees it.

    Args:
        name: What the model calls it.
        description: What it does.
        schema: The JSON schema of its arguments.
    """

    name: str
    description: str
    schema: Json


class Tool:
    """The base class of tools. For a tool with state, subclass it, set `name` and write `execute`.

    A plain function needs no class: pass it as it is, or through `tool` to give it options.

    Attributes:
        name: What the model calls it: up to 64 ASCII letters, digits, '_' and '-', starting with
            a letter or '_'.
        description: Tells the model what it does. By default, the docstring of `execute` or else
            that of the class.
        schema: The JSON schema of its arguments. By default, the type hints of `execute` give one.
        safe: Whether it runs without confirmation.
        parallel: Whether its calls may overlap with those of other parallel tools.
        aliases: Maps other names that a model may use for a parameter to its own.
        execute: The method that does the work, sync or async. It gets the arguments as keywords.
    """

    name = ""
    description = ""
    schema: Json | None = None
    safe = False
    parallel = False
    aliases: ClassVar[Mapping[str, str]] = {}
    execute: Callable[..., Any]
    _comes_first = False  # a small model must call it before anything else, for each prompt

    @functools.cached_property
    def _signature(self) -> tuple[ToolSpec, Shape]:
        """Check the tool's definition, and return its spec and the shape of its arguments."""
        for option in _TOOL_OPTION_NAMES:
            if callable(getattr(self, option)):  # `def safe(self): return False` would be true
                owner = type(self).__name__
                raise ConfigError(f"{owner}.{option} is a method. Make it an attribute.")
        if not re.fullmatch(TOOL_NAME, self.name):
            raise ConfigError(
                f"{self.name!r} cannot be a tool's name. Give it a `name` of up to 64 ASCII "
                "letters, digits, '_' and '-', not starting with a digit."
            )
        if not callable(getattr(self, "execute", None)):
            raise ConfigError(f"The tool {self.name} needs an `execute` method.")
        try:
            description, shape = self._read_signature()
        except ConfigError as error:
            raise ConfigError(f"Tool {self.name}, {error}.") from None
        return ToolSpec(self.name, self.description or description, shape.schema), shape

    def _read_signature(self) -> tuple[str, Shape]:
        """Return the description that the docstring gives, and the shape of the arguments."""
        function = innermost_function(self.execute)
        is_callable_object = getattr(function, "__name__", "") == "__call__"
        is_subclass = not isinstance(self, FunctionTool)
        docstring = function.__doc__
        if is_callable_object or is_subclass:  # these may be described by their class instead
            docstring = docstring or self.__doc__
        if self.schema is not None:
            description, _ = parse_docstring(docstring, ())
            return description, Shape(checked_arguments_schema(self.schema))
        reader = _hint_reader(self, function)
        return describe_function(self.execute, docstring, reader, self._context_parameters)

    @property
    def _spec(self) -> ToolSpec:
        spec, _ = self._signature
        return spec

    def _bind(self, arguments: Json) -> Callable[[], Any]:
        """Return the call, ready to run, with checked arguments built as their declared types.

        Those types' own checks may raise.
        """
        _, shape = self._signature
        call = functools.partial(self.execute, **shape.build(arguments))
        names = self._context_parameters
        if not names:
            return call

        def call_with_context() -> Any:
            context = run_context(current_scope())
            return call(**dict.fromkeys(names, context))

        return call_with_context

    @functools.cached_property
    def _context_parameters(self) -> list[str]:
        """The parameters that are annotated `RunContext`."""
        function = innermost_function(self.execute)
        reader = _hint_reader(self, function)
        # Errors are let pass, since a tool with its own schema needs no readable hints.
        try:
            members, _ = parameters_of(self.execute)
        except ConfigError:
            return []
        names = []
        for member in members:
            with contextlib.suppress(ConfigError):
                if is_run_context(reader.evaluate(member.hint, function)):
                    names.append(member.name)
        return names

    def _checked(self, arguments: Json) -> Json:
        """Return the arguments as the schema wants them: `true` for "true". Raises Mismatch."""
        if self.aliases:
            arguments = with_aliases_replaced(arguments, self.aliases)
        _, shape = self._signature
        return dict(conform(arguments, shape.schema))

    def risk(self, arguments: Json) -> str:
        """Return how risky one call is. Override it if that depends on the arguments.

        A "safe" call runs without confirmation, and a "risky" one needs it, unless the settings say
        otherwise. An "explicit" one needs it even where they allow the tool. By default a call is
        "safe" if the attribute `safe` is set, and else "risky".

        Args:
            arguments: The call's arguments, which fit the schema.
        """
        return "safe" if self.safe else "risky"

    def _state_of_targets(self, arguments: Json) -> object:
        """Return what a call would overwrite. An approval lapses if that changes meanwhile."""
        return None

    def is_parallel(self, arguments: Json) -> bool:
        """Say whether one call may overlap with others. By default, `parallel` decides.

        Args:
            arguments: The call's arguments, which fit the schema.
        """
        return self.parallel

    def __getstate__(self) -> Json:
        state = dict(vars(self))
        state.pop("_signature", None)  # it holds closures, which pickle does not take
        return state

    def __repr__(self) -> str:
        return f"<tool {self.name}>"


def _hint_reader(made: Tool, function: Any) -> ShapeReader:
    """Return a reader for a tool's hints, which knows the types defined beside its function."""
    names = getattr(made, "_local_types", None) or local_types(function)
    return ShapeReader(names)


class FunctionTool(Tool):
    """A function as a tool. It is still called like the function."""

    _is_static = False

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ConfigError(
                f"{function!r:.60} is not a tool. Give a function or a Tool; a name goes in "
                "tool(name=...), and a built-in is given like Tools.CALCULATOR."
            )
        named = function.func if isinstance(function, functools.partial) else function
        functools.update_wrapper(self, function, updated=())
        self.execute = function
        self.name = getattr(named, "__name__", type(named).__name__)
        self._local_types = local_types(innermost_function(function))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.execute(*arguments, **keywords)

    def __getstate__(self) -> Json:
        function: Any = innermost_function(self.execute)
        qualified_name = getattr(function, "__qualname__", "")
        module_globals = module_names(function)
        # Its name in its module now stands for a tool, so pickle must look for it in that tool.
        named = module_globals.get(qualified_name)
        if isinstance(named, Tool) and named.execute is function:
            function.__qualname__ = qualified_name + ".execute"
        types = {**hinted_names(function, module_globals), **self._local_types}
        attributes = super().__getstate__()
        state = {name: value for name, value in attributes.items() if not name.startswith("__")}
        state["_local_types"] = {name: portable_name(value) for name, value in types.items()}
        return state

    def __get__(self, instance: object, owner: type | None = None) -> FunctionTool:
        """Bind a decorated method, as a tool of the instance that it is read from."""
        if instance is None or self._is_static:
            return self
        if not hasattr(self.execute, "__get__"):  # it is no function, so there is nothing to bind
            return self
        bound = FunctionTool(self.execute.__get__(instance, owner))
        for option in (*_TOOL_OPTION_NAMES, "_local_types"):
            setattr(bound, option, getattr(self, option))
        return bound


class RootedTool(Tool):
    """A built-in tool that works in one folder."""

    def __init__(self, tree: str) -> None:
        self.tree = tree


if TYPE_CHECKING:
    import typing_extensions

    Parameters = typing_extensions.ParamSpec("Parameters")
    BoundParameters = typing_extensions.ParamSpec("BoundParameters")
    Returned = TypeVar("Returned")

    class TypedTool(Tool, Generic[Parameters, Returned]):
        """A `FunctionTool` as type checkers see it: with its function's signature."""

        def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
            raise NotImplementedError

        @overload
        def __get__(self, instance: None, owner: type) -> TypedTool[Parameters, Returned]: ...

        @overload
        def __get__(
            self: TypedTool[typing_extensions.Concatenate[Any, BoundParameters], Returned],
            instance: object,
            owner: type,
        ) -> TypedTool[BoundParameters, Returned]: ...

        def __get__(self, instance: object, owner: type) -> Any:
            raise NotImplementedError


@overload
def tool(
    fn: Callable[Parameters, Returned],
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Json | None = None,
    safe: bool | None = None,
    parallel: bool | None = None,
) -> TypedTool[Parameters, Returned]: ...


@overload
def tool(
    fn: Tool,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Json | None = None,
    safe: bool | None = None,
    parallel: bool | None = None,
) -> Tool: ...


@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Json | None = None,
    safe: bool | None = None,
    parallel: bool | None = None,
) -> Callable[[Callable[Parameters, Returned]], TypedTool[Parameters, Returned]]: ...


def tool(
    fn: Any = None,
    *,
    name: str | None = None,
    description: str | None = None,
    schema: Json | None = None,
    safe: bool | None = None,
    parallel: bool | None = None,
) -> Any:
    """Make a function, sync or async, into a tool with options, and return that tool.

    It also works as a decorator: `@tool` or `@tool(safe=True)`. The tool can still be called like
    the function.

    Args:
        fn: The function, or a tool, which keeps the options that are not given here. Without it,
            a decorator is returned.
        name: What the model calls it. By default, the function's name.
        description: Tells the model what it does. By default, the function's docstring.
        schema: The JSON schema of its arguments. By default, the type hints give one.
        safe: Whether it runs without confirmation. By default it is not safe.
        parallel: Whether its calls may overlap with those of other parallel tools. By default
            they may not.
    """

    def wrap(function: Callable[..., Any]) -> FunctionTool:
        old = function if isinstance(function, Tool) else Tool()  # a tool keeps its own options
        # Before Python 3.10, a staticmethod cannot be called.
        plain = function.__func__ if isinstance(function, staticmethod) else function
        execute: Any = getattr(old, "execute", plain)
        made = FunctionTool(execute)
        made._local_types = {**made._local_types, **getattr(old, "_local_types", {})}
        made._is_static = plain is not function
        default_name = old.name or made.name
        made.name = name or default_name
        made.description = description or _description_of(old)
        made.schema = old.schema if schema is None else schema
        made.safe = old.safe if safe is None else safe
        made.parallel = old.parallel if parallel is None else parallel
        made.__dict__.update(_own_rules(old))
        return made

    return wrap if fn is None else wrap(fn)


def _description_of(made: Tool) -> str:
    """Return the description that a tool gives the model."""
    if not re.fullmatch(TOOL_NAME, made.name):  # as for a lambda: it can have no spec yet
        return made.description
    return made._spec.description


def _own_rules(made: Tool) -> Json:
    """Return the rules for its calls that a tool overrides, so that a renamed copy keeps them."""
    rules = {}
    for name in ("risk", "is_parallel", "aliases", "_state_of_targets"):
        is_overridden = getattr(type(made), name) is not getattr(Tool, name)
        if is_overridden or name in vars(made):
            rules[name] = getattr(made, name)
    return rules


def same_tool(one: Tool, other: Tool) -> bool:
    """Say whether two tools are the same: adding a function or a built-in twice is no clash."""
    if one is other:
        return True
    return _work_of(one) == _work_of(other) and one._spec == other._spec


def _work_of(made: Tool) -> object:
    """Return a value that is equal for tools which run the same code on the same things."""
    work = made.execute
    if isinstance(made, RootedTool):
        return type(made), made.tree
    if isinstance(work, functools.partial):
        return work.func, work.args, work.keywords
    return work
