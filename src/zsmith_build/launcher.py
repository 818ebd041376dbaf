"""The `__main__.py` of zsmith.pyz. A zip keeps no bytecode, so this runs an unpacked copy."""

import os
import sys

BUILD = ""  # the build puts the archive's checksum here


def unpack(folder: str) -> None:
    read = globals()["__loader__"].get_data
    parts = [b"zsmith.py", read("zsmith.py"), *read("command.bundle").split(b"\0")]
    for name, text in zip(parts[::2], parts[1::2]):
        path = os.path.join(folder, name.decode())
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(text)


def program_folder() -> str:
    """In the cache; where that cannot be written, a folder for this start alone."""
    home = os.path.abspath(os.path.expanduser(os.environ.get("ZSMITH_HOME") or "~/.zsmith"))
    folder = os.path.join(home, "cache", f"program-{BUILD}")
    if os.path.isdir(folder):
        return folder
    import atexit
    import shutil
    import tempfile

    try:
        for path in (home, os.path.dirname(folder)):
            os.makedirs(path, 0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as staging:
            unpack(os.path.join(staging, "whole"))
            os.rename(os.path.join(staging, "whole"), folder)
    except OSError:  # also when another start was quicker
        if not os.path.isdir(folder):
            folder = tempfile.mkdtemp(prefix="zsmith-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            unpack(folder)
    return folder


if __name__ == "__main__":
    sys.path[0] = program_folder()
    from zsmith_cli.main import main

    sys.exit(main())
