"""Checking what the command uses of the library: no private name, and no new internal one."""

from __future__ import annotations

import ast
import functools
from collections.abc import Collection, Iterator
from pathlib import Path

# A named tuple's public methods, and one of `os`.
_PUBLIC_DESPITE_UNDERSCORE = {"_replace", "_asdict", "_fields", "_exit"}


def _is_private(name: str) -> bool:
    is_special = name.startswith("__") or name in _PUBLIC_DESPITE_UNDERSCORE
    return name.startswith("_") and not is_special


def _is_own_object(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def _members(definition: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> set[str]:
    """List what a class defines, sets on its instances, or inherits from one of `classes`."""
    members = _inherited(definition, classes)
    for node in ast.walk(definition):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            members.add(node.name)
        elif isinstance(node, ast.Attribute) and _is_own_object(node.value):
            members.add(node.attr)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            members.add(node.id)
    return members


def _inherited(definition: ast.ClassDef, classes: dict[str, ast.ClassDef]) -> set[str]:
    bases = [classes[name] for name in map(ast.unparse, definition.bases) if name in classes]
    return {member for base in bases for member in _members(base, classes)}


def _classes_in(tree: ast.AST) -> dict[str, ast.ClassDef]:
    return {node.name: node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}


def private_uses(library: str, command: Path) -> list[str]:
    """List each place where a file of the command uses a private name of the library."""
    classes, members = _classes_and_members(library)
    uses = []
    for path in sorted(command.rglob("*.py")):
        found = set(_library_names(ast.parse(path.read_bytes()), classes, members))
        for line, name in sorted(found):
            if _is_private(name):
                uses.append(f"{path.relative_to(command.parent)}:{line}: {name}")
    return uses


@functools.cache
def _classes_and_members(library: str) -> tuple[dict[str, ast.ClassDef], set[str]]:
    """Return the library's classes by name, and the names of all their members."""
    classes = _classes_in(ast.parse(library))
    members: set[str] = set()
    for definition in classes.values():
        members |= _members(definition, classes)
    return classes, members


def internal_imports(public: Collection[str], command: Path) -> set[str]:
    """Return the names that the command imports from the library, and that are not public."""
    imported: set[str] = set()
    for path in command.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module == "zsmith":
                imported.update(alias.name for alias in node.names)
    return imported - set(public)


def _library_names(
    tree: ast.AST, classes: dict[str, ast.ClassDef], members: set[str]
) -> Iterator[tuple[int, str]]:
    """Yield the line and the name of each import from the library, and of each use of a member."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module == "zsmith":
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.Attribute):
            is_member = node.attr in members and not _is_own_object(node.value)
            if is_member or ast.unparse(node.value) == "zsmith":
                yield node.lineno, node.attr
    for definition in _classes_in(tree).values():
        inherited = _inherited(definition, classes)
        for node in ast.walk(definition):
            if isinstance(node, ast.FunctionDef) and node.name in inherited:
                yield node.lineno, node.name
            if isinstance(node, ast.Attribute) and node.attr in inherited:
                yield node.lineno, node.attr
