"""Flattening `src/zsmith_lib` into `zsmith.py`.

Each part's text is copied unchanged under a banner. Only its imports are touched: relative ones
are dropped, and the standard library's are merged at the top.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import TypeGuard

# Imports run downward only. The folders that are not listed are capabilities.
CAPABILITY_LAYER = 6
LAYERS = {
    "base": 0,
    "schema": 1,
    "system": 1,
    "config": 2,
    "net": 3,
    "core": 4,
    "providers": 5,
    "agent": CAPABILITY_LAYER + 1,
    "__init__.py": CAPABILITY_LAYER + 2,
}


class BuildError(Exception):
    pass


class Part:
    """One source file, taken apart."""

    def __init__(self, root: Path, path: Path) -> None:
        self.name = path.relative_to(root).as_posix()
        self.layer = LAYERS.get(self.name.split("/")[0], CAPABILITY_LAYER)
        self.needs: list[str] = []
        self.imports: set[tuple[str, str]] = set()  # (module, name); no name for `import module`
        self.typing_imports: set[tuple[str, str]] = set()
        self._lines = path.read_text(encoding="utf-8").splitlines()
        # The whole file is marked as not to be formatted, which a part must not undo.
        self._dropped = {number for number, line in enumerate(self._lines) if line == "# fmt: on"}
        tree = ast.parse("\n".join(self._lines), self.name)
        self.docstring = ast.get_docstring(tree) or ""
        self.defines = {name for node in tree.body for name in _defined_names(node)}
        for node in tree.body:
            self._take_apart(node, is_docstring=node is tree.body[0] and bool(self.docstring))
        for inner in ast.walk(tree):
            if _is_relative(inner) and inner.lineno - 1 not in self._dropped:
                raise BuildError(
                    f"{self.name}:{inner.lineno}: a relative import must be at the top"
                )

    def _take_apart(self, node: ast.stmt, is_docstring: bool) -> None:
        if isinstance(node, ast.ImportFrom) and node.level:
            self._check_plain(node)
            folders = self.name.split("/")[: -node.level]
            self.needs.append("/".join([*folders, *str(node.module).split(".")]) + ".py")
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            self.imports |= self._imported(node)
        elif isinstance(node, ast.If) and _is_for_type_checkers_alone(node):
            for inner in node.body:
                self._take_typing_import(inner)
        elif not is_docstring:
            return
        self._dropped.update(range(node.lineno - 1, node.end_lineno or node.lineno))

    def _take_typing_import(self, node: ast.stmt) -> None:
        """Two files of one folder may name each other's types, which puts them in no order."""
        if not _is_relative(node):
            self.typing_imports |= self._imported(node)
            return
        self._check_plain(node)
        if node.level > 1 or "." in str(node.module):
            raise BuildError(f"{self.name}:{node.lineno}: a relative import must be at the top")

    def _imported(self, node: ast.stmt) -> set[tuple[str, str]]:
        assert isinstance(node, (ast.Import, ast.ImportFrom))
        self._check_plain(node)
        if isinstance(node, ast.Import):
            return {(alias.name, "") for alias in node.names}
        return {(str(node.module), alias.name) for alias in node.names}

    def _check_plain(self, node: ast.Import | ast.ImportFrom) -> None:
        names_module = isinstance(node, ast.ImportFrom) and not node.module
        if names_module or any(alias.asname or alias.name == "*" for alias in node.names):
            raise BuildError(
                f"{self.name}:{node.lineno}: write `from .x import name`, without `as`"
            )

    def code(self) -> str:
        return "\n".join(
            line for number, line in enumerate(self._lines) if number not in self._dropped
        ).strip()

    def section(self) -> str:
        about = "".join(f"# {line}".rstrip() + "\n" for line in self.docstring.splitlines())
        section = f"# {'=' * 40} {self.name}\n{about}\n\n{self.code()}"
        return section.rstrip() + "\n"  # a package's own part has only its docstring


def _is_relative(node: ast.AST) -> TypeGuard[ast.ImportFrom]:
    return isinstance(node, ast.ImportFrom) and node.level > 0


def _is_for_type_checkers_alone(node: ast.If) -> bool:
    """Say whether a block holds only imports for type checkers. Any other stays where it is."""
    only_imports = all(isinstance(inner, (ast.Import, ast.ImportFrom)) for inner in node.body)
    return ast.unparse(node.test) == "TYPE_CHECKING" and only_imports and not node.orelse


def _defined_names(node: ast.stmt) -> Iterator[str]:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.If):
        yield from (name for inner in node.body + node.orelse for name in _defined_names(inner))
    elif isinstance(node, (ast.Assign, ast.AnnAssign)):
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            names = (inner for inner in ast.walk(target) if isinstance(inner, ast.Name))
            yield from (name.id for name in names if isinstance(name.ctx, ast.Store))


def _in_order(parts: dict[str, Part]) -> list[Part]:
    """Order the parts layer by layer, each after those that it needs."""
    done: dict[str, Part] = {}

    def visit(part: Part, path: list[str]) -> None:
        if part.name in path:
            raise BuildError("import cycle: " + " -> ".join([*path, part.name]))
        for name in part.needs if part.name not in done else ():
            if name not in parts:
                raise BuildError(f"{part.name} imports {name}, which does not exist")
            if parts[name].layer > part.layer:
                raise BuildError(f"{part.name} imports upward, from {name}")
            visit(parts[name], [*path, part.name])
        done.setdefault(part.name, part)

    for part in sorted(parts.values(), key=lambda part: (part.layer, part.name)):
        visit(part, [])
    return list(done.values())


def _check_clashes(parts: list[Part]) -> None:
    owners: dict[str, str] = {}
    for part in parts:
        imported = part.imports | part.typing_imports
        bound = {name or module.split(".")[0]: module.split(".")[0] for module, name in imported}
        for name, owner in [*bound.items(), *((name, part.name) for name in part.defines)]:
            # `typing.Callable` and `collections.abc.Callable` would be a clash too.
            if owners.setdefault(name, owner) != owner:
                raise BuildError(f"{name} comes from both {owners[name]} and {owner}")


def _import_lines(imports: set[tuple[str, str]]) -> list[str]:
    lines = sorted(f"import {module}" for module, name in imports if not name)
    for module in sorted({module for module, name in imports if name} - {"__future__"}):
        names = sorted(name for source, name in imports if source == module and name)
        lines.append(f"from {module} import {', '.join(names)}")
    return lines


def flatten(root: Path) -> str:
    found = (Part(root, path) for path in root.rglob("*.py") if path.stat().st_size)
    *parts, facade = _in_order({part.name: part for part in found})
    _check_clashes([*parts, facade])
    imports = {item for part in parts for item in part.imports}
    for_typing = _import_lines({item for part in parts for item in part.typing_imports} - imports)
    head = [
        f'"""{facade.docstring}\n"""',
        "from __future__ import annotations",
        "\n".join(_import_lines(imports)),
        "\n    ".join(["if TYPE_CHECKING:", *for_typing]) if for_typing else "",
        facade.code(),
    ]
    sections = ["\n\n".join(filter(None, head)) + "\n", *(part.section() for part in parts)]
    return "\n\n".join(sections)


def version_of(module: str) -> str:
    return str(re.findall(r'^__version__ = "(.+)"', module, re.MULTILINE)[0])
