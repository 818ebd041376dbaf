"""The artefacts: the same bytes as a module, a zip application and a wheel."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from pathlib import Path

from .flatten import flatten, version_of

ROOT = Path(__file__).resolve().parents[2]
SUMMARY = "An AI agent harness in one file, with no dependencies"
UNSTAMPED_URL = 'RELEASE_URL = ""'


def library() -> str:
    return flatten(ROOT / "src" / "zsmith_lib")


def command_files() -> dict[str, bytes]:
    source = ROOT / "src"
    # The subcommands' entry files are alike, and compress better side by side.
    patterns = ("*.py", "*/command.py", "**/*.py")
    paths = [path for pattern in patterns for path in sorted((source / "zsmith_cli").glob(pattern))]
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}


def application(module: str) -> bytes:
    """The command's files are one entry, as names and texts between NULs.

    A zip compresses each entry by itself, which would make so many small ones a third larger.
    """
    bundle = b"\0".join(name.encode() + b"\0" + text for name, text in command_files().items())
    build = hashlib.sha256(module.encode() + bundle).hexdigest()[:16]
    launcher = Path(__file__).with_name("launcher.py").read_text(encoding="utf-8")
    launcher = launcher.replace('BUILD = ""', f'BUILD = "{build}"', 1)
    files = {"zsmith.py": module.encode(), "command.bundle": bundle}
    return zipped({**files, "__main__.py": launcher.encode()}, b"#!/usr/bin/env python3\n")


def zipped(files: dict[str, bytes], prefix: bytes = b"") -> bytes:
    """Fixed dates and modes, so that one source always gives one archive."""
    buffer = io.BytesIO()
    buffer.write(prefix)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED, 9)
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
    """Every file of a release. `url` is where it will be published, for its installer."""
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
