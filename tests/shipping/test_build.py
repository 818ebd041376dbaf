import ast
import copy
import inspect
import re
import sys
import zipfile

import pytest

import zsmith
from support import PYZ, ROOT, python, write
from zsmith_build.flatten import BuildError, flatten
from zsmith_build.package import distribution, library
from zsmith_build.privacy import private_uses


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
        ({"core/a.py": "x = 1", "base/b.py": "from ..core.a import x"}, "upward"),
        ({"agent/a.py": "x = 1", "core/b.py": "from ..agent.a import x"}, "upward"),
    ],
)
def test_flattening_refuses_what_would_change_meaning(work, files, message):
    for name, text in {**files, "__init__.py": "__all__ = []"}.items():
        write(work / name, text)
    with pytest.raises(BuildError, match=message):
        flatten(work)


def test_each_package_says_what_it_holds():
    for path in ROOT.glob("src/**/__init__.py"):
        assert ast.get_docstring(ast.parse(path.read_bytes())), path


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("def f(agent): return agent._conversation", "_conversation"),
        ("class Mine(Agent):\n def f(self): return self._definition", "_definition"),
        ("class Mine(Agent):\n def _starter(self): ...", "_starter"),
        ("from zsmith import _unbound", "_unbound"),
        ("import zsmith; zsmith._unbound([])", "_unbound"),
        ("class Mine:\n def f(self): return self._definition, self.row._replace()", None),
    ],
)
def test_the_check_finds_a_private_name_of_the_library_in_the_command(work, code, name):
    write(work / "command/file.py", code)
    found = private_uses(library(), work / "command")
    assert [use.rpartition(" ")[2] for use in found] == ([name] if name else [])


def test_the_pyz_is_imported_from_its_bytecode_and_else_from_its_source(work):
    code = "import zsmith; print(zsmith.__file__.rpartition('/')[2], zsmith.Agent('a').name)"
    assert python("-c", code, env={"PYTHONPATH": str(PYZ)}).stdout == "zsmith.pyc a\n"
    with zipfile.ZipFile(PYZ) as ours, zipfile.ZipFile(work / "other.pyz", "w") as other:
        other.writestr("zsmith.py", ours.read("zsmith.py"))
        other.writestr("zsmith.pyc", b"\0\0" + ours.read("zsmith.pyc")[2:])  # another Python's
    assert python("-c", code, env={"PYTHONPATH": "other.pyz"}).stdout == "zsmith.py a\n"


class Point(zsmith.Record):
    x: int
    y: int = 2


def test_a_record_behaves_as_a_named_tuple():
    point = Point(1)
    assert point == (1, 2) == Point(y=2, x=1) and point._replace(y=3)._asdict() == dict(x=1, y=3)
    assert repr(copy.deepcopy(point)) == "Point(x=1, y=2)"
    pytest.raises(AttributeError, setattr, point, "x", 5)
    pytest.raises(TypeError, Point)
    pytest.raises(TypeError, point._replace, z=1)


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
        tree = ast.parse(path.read_bytes())
        tree.body = [x for x in tree.body if not ast.unparse(x).startswith("if TYPE_CHECKING:")]
        nodes = list(ast.walk(tree))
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
            member = getattr(thing, key, None)
            if re.match("[a-z]|__init__", key) and inspect.isroutine(member) and callable(member):
                yield signature(f"{name}.{key}", getattr(thing, key))


def test_help_explains_every_public_parameter():
    unexplained = []
    for line in public_api():
        name, _, members = line.partition(": ")
        owner, _, method = name.partition("(")[0].partition(".")
        thing = getattr(zsmith, owner)
        if members:
            names, text = getattr(thing, "_fields", ()), thing.__doc__
        else:
            function = getattr(thing, method) if method else thing
            names = inspect.signature(function).parameters.keys() - {"self"}
            text = inspect.getdoc(function) or ""
            if method == "__init__":
                text += "".join(cls.__doc__ or "" for cls in thing.__mro__)
        unexplained += [f"{name}: {x}" for x in names if not re.search(rf"(?m)^ +\**{x}: ", text)]
    assert unexplained == []


def test_the_public_api_is_pinned():
    assert list(public_api()) == (ROOT / "tests/shipping/public_api.txt").read_text().splitlines()
