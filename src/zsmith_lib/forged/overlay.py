"""How a forged tool works in the user's real folder, which it can only read.

The tool's process starts with the code below. A name at the top of the folder that does not exist
there is looked for in the scratch folder instead. So a tool can save `out.csv` as any script does,
while `.`, `data.csv` and `*.md` are the user's own, and a change to one of those fails.
"""

OVERLAY_BOOTSTRAP = """
import builtins, errno, io, os, sys

# The arguments are the scratch folder, the tool's file, and the tool's own.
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
    # Return where a path really is: in the user's folder, or in the scratch folder.
    if not isinstance(path, (str, os.PathLike)):
        return path
    whole = os.path.abspath(os.fsdecode(path))
    start = scratch if whole.startswith(scratch + os.sep) else folder
    if not whole.startswith(start + os.sep) or not os.fspath(path):
        return path
    inner = whole[len(start) + 1:]
    top = inner.split(os.sep)[0]
    is_users = exists(folder, top) and not exists(scratch, top)
    place = folder if is_users else scratch
    return path if place == start else os.path.join(place, inner)

def is_top(path):
    # Say whether a path is the user's folder, whose listing shows the scratch folder's names too.
    is_named = path is None or isinstance(path, (str, os.PathLike))
    if not is_named or folder == scratch:
        return False
    return os.path.abspath(path or ".") == folder

class Listing:  # what os.scandir returns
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
    entries = [*plain(path), *plain(scratch)]
    by_name = {entry.name: entry for entry in entries}
    return Listing(by_name.values())

def listdir(path=None, plain=os.listdir):
    if not is_top(path):
        return plain(placed(path))
    return [entry.name for entry in scandir(path)]

def moving(plain):
    # Let a rename move the tool's own files between mounts too.
    def move(source, target, **options):
        try:
            plain(source, target, **options)
        except OSError as error:
            is_ours = os.path.abspath(source).startswith((scratch, *outputs))
            if error.errno != errno.EXDEV or not is_ours:
                raise
            import shutil

            if os.path.isdir(source):
                shutil.copytree(source, target)
                shutil.rmtree(source)
            else:
                shutil.copy2(source, target)
                os.unlink(source)

    return move

class Redirected:  # no function, which pathlib would turn into a method
    def __init__(self, function, positions):
        self.function = function
        self.positions = positions  # of the arguments that are paths

    def __call__(self, *arguments, **options):
        for name, value in options.items():
            if name.endswith("dir_fd") and value is not None:  # the path starts somewhere else
                return self.function(*arguments, **options)
        arguments = list(arguments)
        for position in self.positions:
            if position < len(arguments):
                arguments[position] = placed(arguments[position])
        for name in ("file", "path"):
            if name in options:
                options[name] = placed(options[name])
        return self.function(*arguments, **options)

def redirect(module, names, positions=(0,)):
    for name in names.split():
        if not hasattr(module, name):
            continue
        function = getattr(module, name)
        setattr(module, name, Redirected(function, positions))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if function in able:
                able.add(getattr(module, name))

if os.scandir in os.supports_fd:
    os.supports_fd.update([scandir, listdir])
os.scandir = scandir
os.listdir = listdir
redirect(os, "scandir listdir", ())
os.rename = moving(os.rename)
os.replace = moving(os.replace)
redirect(builtins, "open")
redirect(io, "open")
redirect(os, "open stat lstat access mkdir rmdir chmod utime remove unlink")
redirect(os, "chdir mkfifo truncate listxattr getxattr setxattr")
redirect(os, "rename replace link", (0, 1))
redirect(os, "symlink", (1,))
del sys.argv[0]
with open(sys.argv[0], "rb") as file:
    source = file.read()
if b"sqlite3" in source:  # it opens its files past Python
    import sqlite3

    plain_connect = sqlite3.connect

    def connect(database, *arguments, **options):
        if database != ":memory:" and not options.get("uri"):
            database = placed(database)
        return plain_connect(database, *arguments, **options)

    sqlite3.connect = connect
main = sys.modules["__main__"] = type(sys)("__main__")
main.__file__ = sys.argv[0]
exec(compile(source, sys.argv[0], "exec"), vars(main))
"""
