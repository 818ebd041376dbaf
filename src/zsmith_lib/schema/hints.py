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
    """Return the type that a hint stands for, one level deep; nested strings wait their turn."""
    while isinstance(hint, (str, typing.ForwardRef)):
        source = hint if isinstance(hint, str) else hint.__forward_arg__
        home = sys.modules.get(getattr(hint, "__forward_module__", None) or "")
        if home:  # an inherited key of a TypedDict
            names = {**names, **vars(home)}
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
    module = sys.modules.get(getattr(owner, "__module__", ""))
    return dict(getattr(owner, "__globals__", None) or getattr(module, "__dict__", {}))


def local_types(owner: Any) -> Json:
    """Return the types among the locals of the still-running function that defined `owner`.

    A postponed annotation is only text, so nothing else leads to a class defined beside it.
    """
    enclosing = getattr(owner, "__qualname__", "").split(".<locals>.")[:-1]
    wanted = {name.rpartition(".")[2] for name in enclosing}
    found: Json = {}
    frame: types.FrameType | None = sys._getframe(1)
    while frame and wanted:
        if frame.f_code.co_name in wanted and frame.f_globals.get("__name__") == owner.__module__:
            visible = {
                name: value for name, value in frame.f_locals.items() if _may_be_in_hint(value)
            }
            found = {**visible, **found}
        frame = frame.f_back
    return found


def hinted_names(owner: Any, known: Json) -> Json:
    """Return the names in `known` that `owner`'s postponed annotations use, at any depth.

    A function that is sent by value loses them.
    """
    found: Json = {}
    waiting = [owner]
    while waiting:
        hints = getattr(waiting.pop(), "__annotations__", "")
        for word in re.findall(r"\w+", str(hints)):
            if word in known and word not in found and _may_be_in_hint(known[word]):
                found[word] = known[word]
                if isinstance(known[word], type):
                    waiting.append(known[word])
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
    from_typing = type(value).__module__ in ("typing", "typing_extensions")
    return from_typing or isinstance(value, (type, types.ModuleType)) or hasattr(value, "__args__")


def first_class(hint: Any) -> Any:
    """Return the first class inside a hint, such as `City` in `dict[str, list[City]]`."""
    for argument in typing.get_args(hint):
        if argument not in (str, int, float, bool, type(None), Ellipsis):
            return first_class(argument)
    return hint
