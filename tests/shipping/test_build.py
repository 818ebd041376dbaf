import ast
import sys
import zipfile

import pytest

from support import PYZ, ROOT, python, write
from zsmith_build.flatten import BuildError, flatten
from zsmith_build.package import distribution, library


def test_the_module_is_what_the_sources_give_and_builds_repeat():
    assert (ROOT / "zsmith.py").read_text(encoding="utf-8") == library()
    assert distribution(library()) == distribution(library.__wrapped__())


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


def test_the_pyz_is_imported_from_its_bytecode_and_else_from_its_source(work):
    code = "import zsmith; print(zsmith.__file__.rpartition('/')[2], zsmith.Agent('a').name)"
    assert python("-c", code, env={"PYTHONPATH": str(PYZ)}).stdout == "zsmith.pyc a\n"
    with zipfile.ZipFile(PYZ) as ours, zipfile.ZipFile(work / "other.pyz", "w") as other:
        other.writestr("zsmith.py", ours.read("zsmith.py"))
        other.writestr("zsmith.pyc", b"\0\0" + ours.read("zsmith.pyc")[2:])  # another Python's
    assert python("-c", code, env={"PYTHONPATH": "other.pyz"}).stdout == "zsmith.py a\n"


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
