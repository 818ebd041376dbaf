import ast
import inspect
import re
import sys

import pytest

import zsmith
from support import ROOT, python, write
from zsmith_build.flatten import BuildError, flatten
from zsmith_build.package import distribution, library


def test_the_module_is_what_the_sources_give_and_builds_repeat():
    assert (ROOT / "zsmith.py").read_text(encoding="utf-8") == library()
    assert distribution(library()) == distribution(library())


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"core/a.py": "x = 1", "core/b.py": "def x(): ..."}, "x comes from both"),
        ({"core/a.py": "import json", "core/b.py": "json = 1"}, "json comes from both"),
        ({"core/a.py": "from .b import y\nx = 1", "core/b.py": "from .a import x\ny = 1"}, "cycle"),
        ({"core/a.py": "x = 1", "core/b.py": "from .a import x as y"}, "without `as`"),
        ({"core/a.py": "x = 1", "core/b.py": "def f():\n from .a import x"}, "at the top"),
        ({"agent/a.py": "x = 1", "core/b.py": "from ..agent.a import x"}, "upward"),
    ],
)
def test_flattening_refuses_what_would_change_meaning(work, files, message):
    for name, text in {**files, "__init__.py": "__all__ = []"}.items():
        write(work / name, text)
    with pytest.raises(BuildError, match=message):
        flatten(work)


def test_import_does_nothing(home):
    code = "import sys, threading, zsmith; print(threading.active_count(), *sys.modules)"
    count, *modules = python("-S", "-c", code).stdout.split()
    heavy = {
        "ssl",
        "socket",
        "subprocess",
        "ctypes",
        "asyncio",
        "xml",
        "http",
        "inspect",
        "dataclasses",
        "hashlib",
    }
    assert count == "1" and not heavy.intersection(modules) and not home.exists()


@pytest.mark.skipif(sys.version_info < (3, 10), reason="needs sys.stdlib_module_names")
def test_only_the_standard_library_is_imported():
    for path in [ROOT / "zsmith.py", ROOT / "zsinstall", *ROOT.glob("src/zsmith_[cb]*/**/*.py")]:
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        names = [
            alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
        ]
        names += [
            node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level
        ]
        assert {name.split(".")[0] for name in names} <= {
            *sys.stdlib_module_names,
            "zsmith",
            "zsmith_cli",
        }


def signature(name, function):
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature(plain)}"


def public_api():
    for name in zsmith.__all__:
        thing = getattr(zsmith, name)
        if inspect.isfunction(thing):
            yield signature(name, thing)
            continue
        members = getattr(thing, "_fields", None) or getattr(thing, "__members__", None)
        yield f"{name}: {' '.join(members or [base.__name__ for base in thing.__bases__])}"
        own = {key for cls in thing.__mro__ if cls.__module__ == "zsmith" for key in vars(cls)}
        for key in sorted(own) if not hasattr(thing, "__members__") else ():
            if re.match("[a-z]|__init__", key) and inspect.isroutine(getattr(thing, key)):
                yield signature(f"{name}.{key}", getattr(thing, key))


def test_the_public_api_is_pinned():
    assert list(public_api()) == (ROOT / "tests/shipping/public_api.txt").read_text().splitlines()
