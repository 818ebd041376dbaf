"""How a forged tool works in the user's real folder, which it can only read.

The tool's process starts with the code below. A name at the top of the folder that does not exist
there is looked for in the scratch folder instead. So a tool can save `out.csv` as any script does,
while `.`, `data.csv` and `*.md` are the user's own, and a change to one of those fails.
"""

OVERLAY_BOOTSTRAP = """
import builtins, errno, io, os, sys

own_module = sys.modules["__main__"]  # kept, since the tool's own takes its place
scratch = sys.argv.pop(1)
folder = os.getcwd()
outputs = os.environ["FORGE_PRODUCTS"], os.environ["FORGE_ARTIFACTS"]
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
    start = scratch if whole.startswith(scratch + os.sep) else folder
    if not whole.startswith(start + os.sep) or not os.fspath(path):
        return path
    inner = whole[len(start) + 1:]
    top = inner.split(os.sep)[0]
    place = folder if exists(folder, top) and not exists(scratch, top) else scratch
    return path if place == start else os.path.join(place, inner)

def is_top(path):
    is_named = path is None or isinstance(path, (str, os.PathLike))
    return is_named and folder != scratch and os.path.abspath(path or ".") == folder

class Listing:
    def __init__(self, entries):
        self.entries = iter(entries)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self.entries)

    def __enter__(self):
        return self

    def close(self, *exception):
        pass

    __exit__ = close

def scandir(path=None, plain=os.scandir):
    if not is_top(path):
        return plain(placed(path))
    return Listing({x.name: x for x in [*plain(path), *plain(scratch)]}.values())

def listdir(path=None, plain=os.listdir):
    return [entry.name for entry in scandir(path)] if is_top(path) else plain(placed(path))

def moving(plain):
    def move(source, target, **options):
        try:
            plain(source, target, **options)
        except OSError as error:
            is_ours = os.path.abspath(source).startswith((scratch, *outputs))
            if error.errno != errno.EXDEV or not is_ours:
                raise
            import shutil

            (shutil.copytree if os.path.isdir(source) else shutil.copy2)(source, target)
            (shutil.rmtree if os.path.isdir(source) else os.unlink)(source)

    return move

class Redirected:  # no function, which pathlib would turn into a method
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

os.supports_fd.update([scandir, listdir] if os.scandir in os.supports_fd else [])
os.scandir, os.listdir = scandir, listdir
redirect(os, "scandir listdir", ())
os.rename, os.replace = moving(os.rename), moving(os.replace)
redirect(builtins, "open")
redirect(io, "open")
redirect(os, "open stat lstat access mkdir rmdir chmod utime remove unlink")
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
