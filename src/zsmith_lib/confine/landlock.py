"""Confinement by Landlock and seccomp, which are in the kernel and need nothing installed."""

from __future__ import annotations

import contextlib
import functools
import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ..base.files import is_inside
from ..system.process import Launch
from .attributes import AttributeChanges
from .keeper import Keeper
from .policy import Policy
from .seccomp import check_architecture, seccomp_program
from .sockets import SocketCalls
from .supervisor import CallHandler, CallSupervisor

# System calls, which have the same numbers on every architecture.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_LANDLOCK_VERSION = 1
_RULE_PATH_BENEATH = 1
_RULESET_LAYOUT = "=QQQ"  # the rights to files and to ports that it restricts, and its scopes

# For prctl.
_SET_NO_NEW_PRIVILEGES = 38

# For the seccomp call.
_SECCOMP_CALL = {"x86_64": 317, "aarch64": 277}
_SECCOMP_SET_FILTER = 1
_WITH_LISTENER = 1 << 3 | 1 << 5  # and once the listener has a call, no signal interrupts it
_BPF_INSTRUCTION_BYTES = 8

# For capset.
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1

# Landlock's access rights.
_MAY_EXECUTE = 1 << 0
_MAY_WRITE = 1 << 1
_MAY_READ = 1 << 2
_MAY_LIST = 1 << 3
_MAY_MAKE_DEVICES = 1 << 6 | 1 << 11
_MAY_MOVE = 1 << 13
_MAY_TRUNCATE = 1 << 14
_MAY_CONNECT = 1 << 16
_FIRST_THIRTEEN_RIGHTS = (1 << 13) - 1
_RIGHTS_OF_FILES = _MAY_EXECUTE | _MAY_WRITE | _MAY_READ | _MAY_TRUNCATE | _MAY_CONNECT

_MAY_BIND_AND_CONNECT_TCP = 0b11

_SCOPE_ABSTRACT_SOCKETS = 1
_SCOPE_SIGNALS = 2

# The first version of Landlock that has each of these.
_WITH_TRUNCATION = 3
LANDLOCK_WITH_PORTS = 4
_WITH_SCOPES = 6
LANDLOCK_WITH_SOCKET_PATHS = 9

_HARMLESS_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "shm")


def under_landlock(launch: Launch, policy: Policy) -> Launch:
    """Return a launch that restricts itself before it starts. Raises OSError if it could not."""
    version = landlock_version()
    if version < _WITH_TRUNCATION:  # before that, any file could be emptied
        raise OSError(0, "it needs Linux 6.2 or newer with Landlock switched on")
    check_architecture()
    guards_sockets = version >= LANDLOCK_WITH_SOCKET_PATHS and not policy.display
    handled = _FIRST_THIRTEEN_RIGHTS | _MAY_MOVE | _MAY_TRUNCATE
    if guards_sockets:
        handled |= _MAY_CONNECT
    network = "none"
    handled_ports = 0
    if policy.network:
        network = "all"
    elif policy.own_servers:
        network = "tcp"
        handled_ports = _MAY_BIND_AND_CONNECT_TCP  # refused on every port: the supervisor does both
    ruleset = struct.pack(
        _RULESET_LAYOUT, handled, handled_ports, _landlock_scopes(version, policy)
    )
    devices = (f"/dev/{name}" for name in _HARMLESS_DEVICES)
    _refuse_holes(policy)
    with_devices = policy.plus("hide", ["/dev"]).plus("write", devices)
    rules = list(_landlock_rules(with_devices, handled))
    handlers = AttributeChanges(policy).handlers
    if policy.own_servers:
        handlers.update(SocketCalls(policy.own_servers, policy.network).handlers)
    allows_unix_sockets = guards_sockets or policy.display
    program = seccomp_program(network, allows_unix_sockets, handlers)
    return launch._replace(prepare=_SelfRestriction(ruleset, rules, program, handlers, policy))


def _landlock_scopes(version: int, policy: Policy) -> int:
    """Return the kinds of contact that are limited to the processes in the sandbox."""
    if version < _WITH_SCOPES:
        return 0
    if policy.display:
        return _SCOPE_SIGNALS
    return _SCOPE_SIGNALS | _SCOPE_ABSTRACT_SOCKETS


def abstract_socket_guard() -> Callable[[], None] | None:
    """Return a function that cuts its process off from others' abstract sockets, if Landlock can.

    Those belong to a network and not to a folder, and the desktop's X server listens on one.
    """
    import ctypes

    if landlock_version() < _WITH_SCOPES:
        return None
    ruleset = struct.pack(_RULESET_LAYOUT, 0, 0, _SCOPE_ABSTRACT_SOCKETS)
    system_call = _libc().syscall
    prctl = _libc().prctl
    zero = ctypes.c_ulong(0)

    def guard() -> None:
        made = system_call(_CREATE_RULESET, ruleset, ctypes.c_ulong(len(ruleset)), zero)
        prctl(_SET_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero)
        if system_call(_RESTRICT_SELF, made, zero) < 0:
            raise OSError(0, "the kernel refused")

    return guard


def _refuse_holes(policy: Policy) -> None:
    """Raise OSError if the policy hides something inside a writable folder.

    Around a hidden file, Landlock could grant only what is there now, and no new file.
    """
    for hole, access in policy.in_order():
        is_hole = access == "hide" and os.path.lexists(hole)
        if is_hole and policy.access_to(os.path.dirname(hole)) == "write":
            advice = "Move it out of there, or install bubblewrap"
            raise OSError(0, f"Landlock cannot hide {hole} inside a writable folder. {advice}")


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def landlock_version() -> int:
    """Return the version of the kernel's Landlock, or a negative number if it has none."""
    return int(_libc().syscall(_CREATE_RULESET, None, 0, _ASK_LANDLOCK_VERSION))


def _landlock_rules(policy: Policy, handled: int) -> Iterator[tuple[str, int]]:
    """Yield each path to grant, with its rights.

    Landlock only grants, and a grant covers all below it: "read" inside "write" is lost.
    """
    rights = {"read": _MAY_EXECUTE | _MAY_READ, "write": handled & ~_MAY_MAKE_DEVICES}
    hidden = [path for path, access in policy.in_order() if access == "hide"]
    hidden = list(filter(os.path.lexists, hidden))
    yield "/", _MAY_LIST
    for place, access in [("/", "read"), *policy.in_order()]:
        if access == "hide":
            continue
        for path in _all_but(place, hidden):
            applicable = handled if os.path.isdir(path) else _RIGHTS_OF_FILES
            yield path, rights[access] & applicable


def _all_but(path: str, holes: Sequence[str]) -> Iterator[str]:
    """Yield the fewest paths that cover `path` without the holes in it."""
    holes = [hole for hole in holes if is_inside(hole, path)]
    if not holes:
        yield path
    elif path not in holes:
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                if not entry.is_symlink():
                    yield from _all_but(entry.path, holes)


class _SelfRestriction:
    """Confines the process that calls it.

    It runs between fork and exec, so all that could take a lock is done beforehand.
    """

    def __init__(
        self,
        ruleset: bytes,
        rules: list[tuple[str, int]],
        program: bytes,
        handlers: Mapping[int, CallHandler],
        policy: Policy,
    ) -> None:
        import ctypes

        libc = _libc()
        self._ruleset = ruleset
        self._rules = rules
        self._syscall = libc.syscall
        self._prctl = libc.prctl
        self._capset = libc.capset
        self._word = ctypes.c_ulong
        self._keeper = Keeper(
            lambda option, value: self._call(self._prctl, option, value, 0, 0, 0),
            CallSupervisor(handlers).serve,
            [policy.own_servers.descriptor] if policy.own_servers else [],
        )
        self._program = ctypes.create_string_buffer(program)  # kept, since the filter points to it
        instructions = len(program) // _BPF_INSTRUCTION_BYTES
        self._filter = struct.pack("HP", instructions, ctypes.addressof(self._program))

    def __call__(self) -> None:
        if os.geteuid() == 0:  # for the keeper too, since it acts on the command's behalf
            self._drop_capabilities()
        self._keeper()  # before the rest, so that it is beyond the command's reach
        ruleset = self._call(self._syscall, _CREATE_RULESET, self._ruleset, len(self._ruleset), 0)
        for path, rights in self._rules:
            with contextlib.suppress(OSError):  # what is gone, or beyond our reach, stays closed
                place = os.open(path, getattr(os, "O_PATH", 0) | os.O_NOFOLLOW)
                with contextlib.suppress(OSError):
                    rule = struct.pack("=Qi", rights, place)
                    self._call(self._syscall, _ADD_RULE, ruleset, _RULE_PATH_BENEATH, rule, 0)
                os.close(place)
        self._call(self._prctl, _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        self._call(self._syscall, _RESTRICT_SELF, ruleset, 0)
        self._install_filter()

    def _install_filter(self) -> None:
        """Install the seccomp filter, and give its listener to the keeper."""
        try:
            listener = self._set_filter(_WITH_LISTENER)
        except OSError:  # a sandbox around us has the only one. Then no attribute can be changed
            self._set_filter(0)
        else:
            self._keeper.hand_over(listener)

    def _set_filter(self, flags: int) -> int:
        seccomp = _SECCOMP_CALL[os.uname().machine]
        return self._call(self._syscall, seccomp, _SECCOMP_SET_FILTER, flags, self._filter)

    def _drop_capabilities(self) -> None:
        """Drop all but CAP_DAC_OVERRIDE, which root needs for a tree that another user owns."""
        header = struct.pack("=Ii", _CAPABILITY_VERSION_3, 0)
        # Effective, permitted and inheritable: the low words, and then the high ones.
        kept = struct.pack("=6I", _CAP_DAC_OVERRIDE, _CAP_DAC_OVERRIDE, 0, 0, 0, 0)
        if self._capset(header, kept) < 0:  # it does not have even that one
            self._call(self._capset, header, bytes(len(kept)))

    def _call(self, function: Any, *arguments: int | bytes) -> int:
        """Call a C function with integers as whole machine words. Raises OSError if it fails."""
        words = [self._word(value) if isinstance(value, int) else value for value in arguments]
        result = int(function(*words))
        if result < 0:
            raise OSError(0, "the kernel refused")
        return result
