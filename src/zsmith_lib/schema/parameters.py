"""A function's parameters, under whatever partials and decorators it has."""

from __future__ import annotations

import functools
import types
from typing import Any

from ..base.errors import ConfigError
from .members import NO_DEFAULT, Member

# Flags of a code object.
_TAKES_KEYWORDS = 0x08
_IS_COROUTINE = 0x80


def _layers(function: Any) -> list[Any]:
    """Return a callable and all that it wraps, from the outside in."""
    if isinstance(function, functools.partial):
        return [function, *_layers(function.func)]
    if hasattr(function, "__wrapped__"):
        return [function, *_layers(function.__wrapped__)]
    return [function]


def innermost_function(function: Any) -> Any:
    """Return the function that carries a callable's docstring and annotations."""
    function = _layers(function)[-1]
    is_instance = callable(function) and not hasattr(function, "__name__")
    return function.__call__ if is_instance else function


def is_async(function: Any) -> bool:
    """Say whether a function, or any wrapper around it, is an `async def`."""
    for layer in [*_layers(function), innermost_function(function)]:
        code = getattr(layer, "__code__", None)
        if isinstance(code, types.CodeType) and code.co_flags & _IS_COROUTINE:
            return True
    return False


def parameters_of(function: Any) -> tuple[list[Member], bool]:
    """Return the parameters that a model may set, and whether it may add keywords of its own."""
    # What a partial has fixed is the script's decision, not the model's.
    partials = [layer for layer in _layers(function) if isinstance(layer, functools.partial)]
    fixed: set[str] = set()
    for partial in partials:
        fixed.update(partial.keywords)
    fixes_only_keywords = partials == [function] and not function.args
    bare = function.func if fixes_only_keywords else function
    try:
        members, is_open = _plain_parameters(bare) or _inspected_parameters(function)
    except (ValueError, NameError) as error:
        raise ConfigError(f"its parameters cannot be read ({error}). Give it a schema") from None
    free = [member for member in members if member.name not in fixed]
    return free, is_open and not fixed


def _plain_parameters(function: Any) -> tuple[list[Member], bool] | None:
    """Read the parameters off an ordinary function or method. Return None for anything else.

    This spares importing `inspect`, which slows every start.
    """
    is_bound = isinstance(function, types.MethodType)
    plain = function.__func__ if is_bound else function
    if not isinstance(plain, types.FunctionType):
        return None
    code = plain.__code__
    if vars(plain) or code.co_posonlyargcount:  # an attribute may stand for another signature
        return None
    positional = code.co_varnames[: code.co_argcount]
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if is_bound and positional:
        names = names[1:]  # without `self`
    # The defaults belong to the last of the positional parameters.
    defaults = dict(zip(reversed(positional), reversed(plain.__defaults__ or ())))
    defaults.update(plain.__kwdefaults__ or {})
    hints = plain.__annotations__
    members = [
        _parameter(name, hints.get(name, NO_DEFAULT), defaults.get(name, NO_DEFAULT))
        for name in names
    ]
    return members, bool(code.co_flags & _TAKES_KEYWORDS)


def _inspected_parameters(function: Any) -> tuple[list[Member], bool]:
    """Read the parameters of any callable, and whether it takes other keywords too."""
    import inspect

    members = []
    is_open = False
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise ConfigError("its parameters must be usable as keywords. Wrap it in a function")
        if parameter.kind is parameter.VAR_KEYWORD:
            is_open = True
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            hint = NO_DEFAULT if parameter.annotation is parameter.empty else parameter.annotation
            default = NO_DEFAULT if parameter.default is parameter.empty else parameter.default
            members.append(_parameter(parameter.name, hint, default))
    return members, is_open


def _parameter(name: str, hint: Any, default: Any) -> Member:
    """Describe a parameter. One without a hint has the type of its default, if that is plain."""
    if hint is NO_DEFAULT:
        hint = type(default) if type(default) in (str, int, float, bool) else Any
    return Member(name, hint, default)
