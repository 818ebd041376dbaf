"""Confinement by bubblewrap: a view of the files of its own, and no other process or network."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterator

from ..system.process import Launch
from .landlock import abstract_socket_guard
from .policy import Policy

# Not the user's PATH, which may lead through a folder that confined commands can write to.
_SYSTEM_PROGRAMS = "/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin"
# Of /run, which is full of services' sockets, only these stay.
_KEPT_OF_RUN = ("/etc/resolv.conf", "/run/current-system")
# Runs its arguments, without ignoring the signals that the shell outside and Python ignore.
_WITH_USUAL_SIGNALS = """import os, signal as s, sys
for number in s.SIGINT, s.SIGQUIT, s.SIGPIPE, s.SIGXFSZ: s.signal(number, s.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])"""
_SOCKET_PATH_COLUMN = 7  # in /proc/net/unix


def system_program(name: str) -> str:
    """Return the path of one of the system's own programs. Raises OSError if it is missing."""
    import shutil

    program = shutil.which(name, path=_SYSTEM_PROGRAMS)
    if not program:
        raise OSError(0, f"{name} is not installed")
    return program


def under_bubblewrap(launch: Launch, policy: Policy) -> Launch:
    """Return a launch that runs the same command under bwrap. Raises OSError if it is missing."""
    program = system_program("bwrap")
    options = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--die-with-parent"]
    options += ["--unshare-pid", "--unshare-ipc"]
    if not (policy.network or policy.network_entrance):
        options.append("--unshare-net")
    if os.geteuid() == 0:  # root keeps its access to files, but cannot undo the mounts
        options += ["--cap-drop", "ALL", "--cap-add", "CAP_DAC_OVERRIDE"]
    sockets = list(_bound_sockets())
    mounted = policy if policy.display else _without_sockets(policy, sockets)
    options += _mounts(mounted, launch.folder)
    if launch.folder:
        options += ["--chdir", launch.folder]
    outside = [*policy.network_entrance, program, *options, "--"]
    inside = list(launch.command)
    if launch.on_terminal:  # Ctrl-C is for the command. It would end bwrap, and so everything
        outside = ["/bin/sh", "-c", 'trap "" INT QUIT; exec "$@"', "sh", *outside]
        inside = [sys.executable, "-I", "-S", "-c", _WITH_USUAL_SIGNALS, *inside]

    def renewed(said: str) -> Launch | None:
        """Return a new launch if bwrap ran nothing: it cannot cover a socket that has just gone."""
        if not said.startswith("bwrap:"):
            return None
        for path in sockets:
            if f" {path}: " in said and not os.path.exists(path):
                return under_bubblewrap(launch, policy)
        return None

    confined = launch._replace(command=[*outside, *inside], renewed=renewed)
    is_setuid = os.stat(program).st_mode & stat.S_ISUID  # which the guard would undo
    must_guard_sockets = policy.network and not policy.display
    if must_guard_sockets and not is_setuid:
        return confined._replace(prepare=abstract_socket_guard())
    return confined


def _mounts(policy: Policy, start: str | None) -> Iterator[str]:
    """Yield the bwrap options that mount the policy's places, and the folder to start in."""
    policy = _with_git_folders_pinned(policy)
    places = [(path, access) for path, access in policy.in_order() if os.path.exists(path)]
    places = [(path, access) for path, access in places if _needs_a_mount(path, access, policy)]
    own_tmp = _own_tmp(policy)
    if own_tmp:
        yield from ("--bind", own_tmp, "/tmp")
        places = _within_own_tmp(places, [*policy.links, start or os.sep], own_tmp)
    for path, access in places:
        if access == "write":
            yield from ("--bind", path, path)
        elif access != "hide":
            yield from ("--ro-bind", path, path)
        elif os.path.isdir(path):
            yield from ("--tmpfs", path)
        else:
            yield from ("--ro-bind", os.devnull, path)
    if start and policy.access_to(start) == "hide":
        yield from ("--dir", start)
    for link, target in policy.links.items():
        if policy.access_to(link) == "hide":
            yield from ("--symlink", target, link)
    for path, access in places:  # last, since places inside them needed mount points
        if access == "hide" and os.path.isdir(path):
            yield from ("--remount-ro", path)


def _with_git_folders_pinned(policy: Policy) -> Policy:
    """Make a place of each folder above git's protected files, since a mount cannot be renamed.

    Outside git's folder, that would cost more than it saves.
    """
    places = dict(policy.places)
    for folder in policy.folders_that_must_stay():
        if ".git" in folder.split(os.sep):
            places[folder] = "write"
    return policy._replace(places=places)


def _own_tmp(policy: Policy) -> str:
    """Return the folder that takes the place of /tmp, if all of the real one can be given up."""
    has_link = any(os.path.dirname(link) == "/tmp" for link in policy.links)
    if has_link or policy.places.get("/tmp") != "hide":
        return ""
    return policy.tmp


def _within_own_tmp(
    places: list[tuple[str, str]], other_paths: list[str], own_tmp: str
) -> list[tuple[str, str]]:
    """Give each folder in /tmp that leads to a place a mount of its own.

    A command can write around those, and must not lay a link for the next bwrap to follow.
    """
    mounts = dict(places)
    del mounts["/tmp"]
    for path in [*mounts, *other_paths]:
        if path.startswith("/tmp/"):
            name, _, _ = path.removeprefix("/tmp/").partition("/")
            mounts.setdefault(f"/tmp/{name}", "hide")
            if os.path.islink(os.path.join(own_tmp, name)):
                os.unlink(os.path.join(own_tmp, name))
    return sorted(mounts.items())


def _needs_a_mount(path: str, access: str, policy: Policy) -> bool:
    """Say whether a place needs a mount: if it differs from the folder around it, or is writable.

    The mount keeps a writable one from being moved.
    """
    return access == "write" or access != policy.access_to(os.path.dirname(path))


def _without_sockets(policy: Policy, sockets: list[str]) -> Policy:
    """Return the policy with the sockets and most of /run hidden.

    A socket on a path can be reached from any network namespace, even if it is read-only.
    """
    kept = [path for path in _KEPT_OF_RUN if os.path.realpath(path).startswith("/run/")]
    policy = policy.plus("hide", ["/run"]).plus("read", kept)
    visible = [path for path in sockets if policy.access_to(path) != "hide"]
    return policy.plus("hide", [path for path in visible if not path.startswith("/dev/")])


def _bound_sockets() -> Iterator[str]:
    """Yield the real path of each Unix socket that is bound to a file."""
    with contextlib.suppress(OSError):
        names = _socket_names()
        paths = [name for name in names if name.startswith("/")]
        relative = [name for name in names if not name.startswith("/")]
        for process in os.listdir("/proc"):
            if process.isdigit():  # the table does not say whose folder a name is relative to
                paths += [f"/proc/{process}/cwd/{name}" for name in relative]
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    yield os.path.realpath(path)


def _socket_names() -> set[str]:
    """Return the names in the kernel's table of Unix sockets, except the abstract ones."""
    with open("/proc/net/unix", "rb") as table:
        rows = list(table)[1:]
    names = set()
    for row in rows:
        columns = row.rstrip(b"\n").split(None, _SOCKET_PATH_COLUMN)
        has_name = len(columns) > _SOCKET_PATH_COLUMN
        if has_name and not columns[_SOCKET_PATH_COLUMN].startswith(b"@"):
            names.add(os.fsdecode(columns[_SOCKET_PATH_COLUMN]))
    return names
