"""`./zsbuild` builds zsmith.py and dist/; `test` and `check` first set up their own tools."""

from __future__ import annotations

import argparse
import ast
import os
import subprocess
import sys
from pathlib import Path

from .flatten import BuildError
from .package import ROOT, distribution, library
from .privacy import internal_imports, private_uses
from .reference import public_names, reference_page

LINTED = ["src", "tests", "benchmarks", "examples", "scripts", "zsinstall", "zsbuild"]
COMMAND = ROOT / "src" / "zsmith_cli"
REFERENCE = ROOT / "docs" / "reference.md"
INTERNAL_NAMES = Path(__file__).with_name("internal_names.txt")


def build(folder: Path, url: str = "") -> None:
    files = distribution(library(), url)
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("zsmith-*.whl"):
        old.unlink()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    for name in ("zsmith.pyz", "zsinstall"):
        (folder / name).chmod(0o755)


def build_checkout(url: str = "") -> None:
    build(ROOT / "dist", url)
    module = (ROOT / "dist" / "zsmith.py").read_bytes()
    (ROOT / "zsmith.py").write_bytes(module)
    REFERENCE.write_bytes(reference_page(ast.parse(module)).encode())


def tools_python() -> str:
    """Return the Python of a private environment with the test tools, one for each version."""
    folder = ROOT / ".tools" / "py{}.{}".format(*sys.version_info)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    wanted = ROOT / "tests" / "requirements.txt"
    installed = folder / "requirements.txt"
    if not (python.exists() and installed.exists() and installed.read_text() == wanted.read_text()):
        print(f"Setting up the test tools in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return str(python)


def test(arguments: list[str]) -> None:
    build_checkout()
    subprocess.run([tools_python(), "-m", "pytest", *arguments], cwd=ROOT, check=True)


def check_internal_names(imported: set[str]) -> None:
    """Hold the command to the list of internal names that it may import, which only shrinks."""
    lines = INTERNAL_NAMES.read_text(encoding="utf-8").splitlines()
    allowed = {line for line in lines if not line.startswith("#")}
    if new := imported - allowed:
        raise BuildError(
            f"the command imports more internal names: {', '.join(sorted(new))}. Use a public "
            "name, or a method of an object that it has already"
        )
    if unused := allowed - imported:
        raise BuildError(f"take {', '.join(sorted(unused))} out of {INTERNAL_NAMES.name}")


def check() -> None:
    module = library()
    tree = ast.parse(module)
    for path, text in ((ROOT / "zsmith.py", module), (REFERENCE, reference_page(tree))):
        if path.read_text(encoding="utf-8") != text:
            raise BuildError(f"{path.name} is stale. Run ./zsbuild and commit the result")
    if uses := private_uses(module, COMMAND):
        raise BuildError("the command uses private names of the library:\n" + "\n".join(uses))
    check_internal_names(internal_imports(public_names(tree), COMMAND))
    linted = [name for name in LINTED if (ROOT / name).exists()]
    for command in (
        ["ruff", "check", *linted],
        ["ruff", "format", "--check", *linted],
        ["mypy", "src", "zsmith.py"],
        ["mypy", "--scripts-are-modules", "zsinstall"],
    ):
        subprocess.run([tools_python(), "-m", *command], cwd=ROOT, check=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="zsbuild", description=__doc__, allow_abbrev=False)
    parser.add_argument("command", nargs="?", choices=["build", "test", "check"], default="build")
    parser.add_argument("--url", default="", help="where dist/ will be published")
    parser.add_argument("--out", type=Path, help="write the release here, and nothing else")
    for_pytest = sys.argv[2:] if sys.argv[1:2] == ["test"] else []
    options = parser.parse_args(sys.argv[1 : len(sys.argv) - len(for_pytest)])
    try:
        if options.command == "test":
            test(for_pytest)
        elif options.command == "check":
            check()
        elif options.out:
            build(options.out, options.url)
        else:
            build_checkout(options.url)
    except BuildError as error:
        print(f"zsbuild: {error}.", file=sys.stderr)
        return 1
    except subprocess.CalledProcessError as error:
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0
