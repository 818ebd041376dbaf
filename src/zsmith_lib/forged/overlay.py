"""How a forged tool works in the user's real folder, which it can only read.

The tool's process starts with the code below. A name at the top of the folder that does not exist
there is looked for in the scratch folder instead. So a tool can save `out.csv` as any script does,
while `.`, `data.csv` and `*.md` are the user's own, and a change to one of those fails.
"""

OVERLAY_BOOTSTRAP = """
import builtins, io, os, sys

own_module = sys.modules["__main__"]  # kept, since the tool's own takes its place
scratch = sys.argv.pop(1)
folder = os.getcwd()
lstat = os.lstat

def exists(*parts):
    try:
        return bool(lstat(os.path.join(*parts)))
    except OSError:
        return False

def placed(path):
    if not isinstance(path, (str, os.PathLike)):
        return path
    whole = os.path.abspath(os.fsdecode(path))
    if not whole.startswith(folder + os.sep) or not os.fspath(path):
        return path
    inner = whole[len(folder) + 1:]
    top = inner.split(os.sep)[0]
    if exists(folder, top) and not exists(scratch, top):
        return path
    return os.path.join(scratch, inner)

class Redirected:
    def __init__(self, function, positions):
        self.function = function
        self.positions = positions

    def __call__(self, *arguments, **options):
        if not any(options[name] is not None for name in options if name.endswith("dir_fd")):
            arguments = [placed(x) if i in self.positions else x for i, x in enumerate(arguments)]
            options.update({x: placed(options[x]) for x in ("file", "path") if x in options})
        return self.function(*arguments, **options)

def redirect(module, names, positions=(0,)):
    for name in filter(lambda name: hasattr(module, name), names.split()):
        function = getattr(module, name)
        setattr(module, name, Redirected(function, positions))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in able:
                able.add(getattr(module, name))

redirect(builtins, "open")
redirect(io, "open")
redirect(os, "open stat lstat access mkdir rmdir listdir scandir chmod utime remove unlink")
redirect(os, "chdir mkfifo truncate listxattr getxattr setxattr")
redirect(os, "rename replace link", (0, 1))
redirect(os, "symlink", (1,))
del sys.argv[0]
with open(sys.argv[0], "rb") as file:
    source = file.read()
if b"sqlite3" in source:
    import sqlite3
    connect = sqlite3.connect
    sqlite3.connect = lambda database, *arguments, **options: connect(
        database if database == ":memory:" or options.get("uri") else placed(database),
        *arguments,
        **options,
    )
main = sys.modules["__main__"] = type(sys)("__main__")
main.__file__ = sys.argv[0]
exec(compile(source, sys.argv[0], "exec"), vars(main))
"""
