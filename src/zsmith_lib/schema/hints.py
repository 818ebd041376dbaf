"""Evaluating postponed annotations alike on every supported Python."""

from __future__ import annotations

import re
import sys
import types
import typing
from typing import Any

from ..base.errors import ConfigError
from ..base.jsondata import Json


class AnyOf:
    """A union. `typing.Union` would refuse a member that is annotated with a dict."""

    def __class_getitem__(cls, members: tuple[Any, ...]) -> types.GenericAlias:
        return types.GenericAlias(cls, members)


def evaluate_hint(hint: Any, names: Json) -> Any:
    """Return the type that a hint stands for, if it is a string. Strings inside that type stay."""
    while isinstance(hint, (str, typing.ForwardRef)):
        source = hint if isinstance(hint, str) else hint.__forward_arg__
        # An inherited key of a TypedDict says in which module it was written.
        module_name = getattr(hint, "__forward_module__", None)
        if module_name and sys.modules.get(module_name):
            names = {**names, **vars(sys.modules[module_name])}
        try:
            code = _with_unions_spelt_out(source) if "|" in source else source.strip()
            hint = eval(code, {**names, "__union__": AnyOf})
        except Exception as error:
            raise ConfigError(
                f"cannot evaluate the annotation {source!r} ({error}). "
                "Import or define its names when the program runs, not only for a type checker"
            ) from None
    return hint


def _with_unions_spelt_out(source: str) -> types.CodeType:
    """Compile a hint with each `|` as an AnyOf.

    Python 3.9 can parse `int | None` but not evaluate it.
    """
    import ast

    class Unions(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            self.generic_visit(node)
            if not isinstance(node.op, ast.BitOr):
                return node
            members = ast.Tuple([node.left, node.right], ast.Load())
            return ast.Subscript(ast.Name("__union__", ast.Load()), members, ast.Load())

    tree = Unions().visit(ast.parse(source.strip(), mode="eval"))
    code: types.CodeType = compile(ast.fix_missing_locations(tree), "<annotation>", "eval")
    return code


def module_names(owner: Any) -> Json:
    """Return the globals that a function's or a class's annotations were written among."""
    function_globals = getattr(owner, "__globals__", None)
    if function_globals:
        return dict(function_globals)
    module = sys.modules.get(getattr(owner, "__module__", ""))
    return dict(getattr(module, "__dict__", {}))


def local_types(owner: Any) -> Json:
    """Return the types among the locals of the still-running function that defined `owner`.

    A postponed annotation is only text, so nothing else leads to a class defined beside it.
    """
    # "Shop.open.<locals>.City" was defined by a function whose code is named "open".
    *enclosing, _own_name = getattr(owner, "__qualname__", "").split(".<locals>.")
    wanted = {name.rpartition(".")[2] for name in enclosing}
    found: Json = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame and wanted:
        if frame.f_code.co_name in wanted and frame.f_globals.get("__name__") == owner.__module__:
            visible = {
                name: value for name, value in frame.f_locals.items() if _may_be_in_hint(value)
            }
            found = {**visible, **found}  # the inner function's names win
        frame = frame.f_back
    return found


def hinted_names(owner: Any, known: Json) -> Json:
    """Return the names in `known` that `owner`'s postponed annotations use, at any depth.

    A function that is pickled by value loses them, so they must be sent along.
    """
    found: Json = {}
    waiting = [owner]
    while waiting:
        hints = getattr(waiting.pop(), "__annotations__", "")
        for word in re.findall(r"\w+", str(hints)):
            if word in found or word not in known:
                continue
            value = known[word]
            if _may_be_in_hint(value):
                found[word] = value
            if isinstance(value, type):
                waiting.append(value)
    return found


class _ModuleByName(str):
    """A module's name, which is unpickled as that module."""

    def __reduce__(self) -> tuple[Any, ...]:
        import importlib

        return importlib.import_module, (str(self),)


def portable_name(value: Any) -> Any:
    """Return a value as it is, but a stand-in for a module, which pickle does not take."""
    return _ModuleByName(value.__name__) if isinstance(value, types.ModuleType) else value


def _may_be_in_hint(value: Any) -> bool:
    """Say whether a value is something that an annotation could name."""
    if _is_from_typing(value) or isinstance(value, (type, types.ModuleType)):
        return True
    return hasattr(value, "__args__")  # an alias, such as `list[int]`


def _is_from_typing(value: Any) -> bool:
    return type(value).__module__ in ("typing", "typing_extensions")


def special_form_name(form: Any) -> str:
    """Return the name of a special form, such as "Literal", or "" for anything else.

    The name is the same in `typing` and in `typing_extensions`, while the objects may differ.
    """
    return str(getattr(form, "_name", "")) if _is_from_typing(form) else ""


def first_class(hint: Any) -> Any:
    """Return the first class inside a hint, such as `City` in `dict[str, list[City]]`."""
    for argument in typing.get_args(hint):
        if argument not in (str, int, float, bool, type(None), Ellipsis):
            return first_class(argument)
    return hint
