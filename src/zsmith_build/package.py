"""The artefacts: the same bytes as a module, a zip application and a wheel."""

from __future__ import annotations

import base64
import functools
import hashlib
import io
import py_compile
import tempfile
import zipfile
from pathlib import Path

from .flatten import flatten, version_of

ROOT = Path(__file__).resolve().parents[2]
SUMMARY = "An AI agent harness in one file, with no dependencies"
_UNIX = 3  # as the system that made a zip's entry
_COMMAND_ENDINGS = (".py", ".html", ".css", ".js", ".svg")  # the last are the page's
UNSTAMPED_URL = 'RELEASE_URL = ""'


def library() -> str:
    return flatten(ROOT / "src" / "zsmith_lib")


def command_files() -> dict[str, bytes]:
    source = ROOT / "src"
    everything = (source / "zsmith_cli").rglob("*")
    paths = sorted(path for path in everything if path.suffix in _COMMAND_ENDINGS)
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}


def application(module: str) -> bytes:
    """Make zsmith.pyz: the module with its bytecode, the command, and a launcher.

    The command's files are one entry, with NULs between their names and texts. `zsinstall` and
    the launcher both read that layout.
    """
    bundle = b"\0".join(name.encode() + b"\0" + text for name, text in command_files().items())
    sources = {"zsmith.py": module.encode(), "command.bundle": bundle}
    build = hashlib.sha256(repr(sources).encode()).hexdigest()[:16]
    launcher = Path(__file__).with_name("launcher.py").read_text(encoding="utf-8")
    launcher = launcher.replace('BUILD = ""', f'BUILD = "{build}"', 1)
    files = {**sources, "zsmith.pyc": bytecode(module), "__main__.py": launcher.encode()}
    return zipped(files, b"#!/usr/bin/env python3\n")


@functools.cache
def bytecode(module: str) -> bytes:
    """Compile the module for this Python. Another version skips the file, and reads the source.

    Its hash is not checked on import, since nothing in a zip changes.
    """
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "zsmith.py")
        source.write_bytes(module.encode())
        compiled = source.with_suffix(".pyc")
        py_compile.compile(
            str(source),
            str(compiled),
            "zsmith.pyz/zsmith.py",  # the name in tracebacks
            doraise=True,
            optimize=0,
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )
        return compiled.read_bytes()


def zipped(files: dict[str, bytes], prefix: bytes = b"") -> bytes:
    """Make a zip with fixed dates and modes, so that one source always gives one archive."""
    buffer = io.BytesIO()
    buffer.write(prefix)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.create_system = _UNIX
            entry.external_attr = 0o100644 << 16
            # Bytecode is read at each import, and inflating it would take longer than loading it.
            is_bytecode = name.endswith(".pyc")
            entry.compress_type = zipfile.ZIP_STORED if is_bytecode else zipfile.ZIP_DEFLATED
            archive.writestr(entry, data)
    return buffer.getvalue()


def metadata(version: str) -> bytes:
    fields = [
        "Metadata-Version: 2.1",
        "Name: zsmith",
        f"Version: {version}",
        f"Summary: {SUMMARY}",
        "Requires-Python: >=3.9",
        "Provides-Extra: local",
        'Requires-Dist: llama-cpp-python; extra == "local"',
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join(fields).encode() + b"\n\n" + (ROOT / "README.md").read_bytes()


def wheel(module: str) -> tuple[str, bytes]:
    version = version_of(module)
    info = f"zsmith-{version}.dist-info"
    files = {"zsmith.py": module.encode(), **command_files()}
    # Type checkers read no installed single module, but they do read a package of stubs.
    files["zsmith-stubs/__init__.pyi"] = files["zsmith.py"]
    files[f"{info}/METADATA"] = metadata(version)
    files[f"{info}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: zsbuild\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    files[f"{info}/entry_points.txt"] = b"[console_scripts]\nzsmith = zsmith_cli.main:main\n"
    record = [f"{name},sha256={_record_hash(data)},{len(data)}" for name, data in files.items()]
    files[f"{info}/RECORD"] = "\n".join([*record, f"{info}/RECORD,,\n"]).encode()
    return f"zsmith-{version}-py3-none-any.whl", zipped(files)


def _record_hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def distribution(module: str, url: str = "") -> dict[str, bytes]:
    """Make every file of a release. `url` is where it will be published, for its installer."""
    installer = (ROOT / "zsinstall").read_text(encoding="utf-8")
    wheel_name, wheel_data = wheel(module)
    files = {
        "zsmith.py": module.encode(),
        "zsmith.pyz": application(module),
        wheel_name: wheel_data,
        "zsinstall": installer.replace(UNSTAMPED_URL, f"RELEASE_URL = {url!r}", 1).encode(),
    }
    sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
    return {**files, "SHA256SUMS": sums.encode()}
