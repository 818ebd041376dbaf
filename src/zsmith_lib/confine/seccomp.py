"""A seccomp filter for what Landlock leaves open: sockets, files' attributes and terminals."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Iterable

from .sockets import AF_INET, AF_INET6

# The audit number of each architecture, and its numbers for socket, socketpair and ioctl.
_SYSTEM_CALLS = {"x86_64": (0xC000003E, 41, 53, 16), "aarch64": (0xC00000B7, 198, 199, 29)}
# The numbers of sendto, sendmsg and sendmmsg, each with the place of its flags.
_SENDING_CALLS = {"x86_64": {44: 3, 46: 2, 307: 3}, "aarch64": {206: 3, 211: 2, 269: 3}}
_MSG_FASTOPEN = 0x20000000  # connects, and Landlock does not see that
_IO_URING_SETUP = 425
_X32_CALLS = 0x40000000  # the first number of that ABI
# TIOCSTI, which types into a terminal, and FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR, as in `chattr`.
_REFUSED_REQUESTS = (0x5412, 0x40086602, 0x401C5820)
# The calls that set or remove extended attributes, through which a mode can be changed too.
_EXTENDED_ATTRIBUTE_CALLS = {
    "x86_64": (188, 189, 190, 197, 198, 199, 463, 466, 469),
    "aarch64": (5, 6, 7, 14, 15, 16, 463, 466, 469),
}

_AF_UNIX = 1
_AF_NETLINK = 16
_NETLINK_ROUTE = 0  # by which programs list the machine's addresses
_TCP_PROTOCOLS = (0, 6)
_SOCK_STREAM = 1
_SOCK_SEQPACKET = 5
_SOCK_TYPE_MASK = 0xF

_BPF_LOAD = 0x20
_BPF_AND = 0x54
_BPF_IF_EQUAL = 0x15
_BPF_IF_AT_LEAST = 0x35
_BPF_IF_ANY_BIT = 0x45
_BPF_RETURN = 0x06

# Offsets in the kernel's `seccomp_data`.
_SECCOMP_CALL_OFFSET = 0
_SECCOMP_ARCHITECTURE_OFFSET = 4
_SECCOMP_ARGUMENTS_OFFSET = 16
_SECCOMP_ARGUMENT_BYTES = 8

_SECCOMP_RET_ALLOW = 0x7FFF0000
_SECCOMP_RET_USER_NOTIF = 0x7FC00000
_SECCOMP_RET_ERRNO = 0x00050000

# An operation, how many to skip if it holds, how many if not, and its operand.
Instruction = tuple[int, int, int, int]
_PASS_CALL: Instruction = (_BPF_RETURN, 0, 0, _SECCOMP_RET_ALLOW)
_FAIL_CALL: Instruction = (_BPF_RETURN, 0, 0, _SECCOMP_RET_ERRNO | errno.EACCES)
# Programs that copy files go on without extended attributes where a disk has none.
_FAIL_AS_UNSUPPORTED: Instruction = (_BPF_RETURN, 0, 0, _SECCOMP_RET_ERRNO | errno.EOPNOTSUPP)
_ASK_SUPERVISOR: Instruction = (_BPF_RETURN, 0, 0, _SECCOMP_RET_USER_NOTIF)


def check_architecture() -> None:
    """Raise OSError unless the numbers of this machine's system calls are known."""
    if os.uname().machine not in _SYSTEM_CALLS or struct.calcsize("P") != 8:
        raise OSError(0, "the system call filter is only for x86-64 and ARM64")


def seccomp_program(network: str, local_sockets: bool, supervised: Iterable[int]) -> bytes:
    """Return the filter as BPF code.

    Args:
        network: Which network sockets are allowed: "all", "tcp" or "none".
        local_sockets: Whether Unix sockets are allowed.
        supervised: The numbers of the calls that go to the supervisor.
    """
    machine = os.uname().machine
    architecture, socket_call, pair_call, ioctl_call = _SYSTEM_CALLS[machine]
    local_verdict = _PASS_CALL if local_sockets else _FAIL_CALL
    by_family = [_argument(0), *_when(_AF_UNIX, local_verdict), *_other_families(network)]
    by_type = [
        _argument(1),
        (_BPF_AND, 0, 0, _SOCK_TYPE_MASK),
        *_when(_SOCK_STREAM, _PASS_CALL),
        *_when(_SOCK_SEQPACKET, _PASS_CALL),
        local_verdict,  # a pair of datagram sockets could still send to any path
    ]
    by_request = [_argument(1), *_when_any(_REFUSED_REQUESTS, _FAIL_CALL), _PASS_CALL]
    program = [
        # Another architecture or ABI has other numbers for the same calls.
        (_BPF_LOAD, 0, 0, _SECCOMP_ARCHITECTURE_OFFSET),
        (_BPF_IF_EQUAL, 1, 0, architecture),
        _FAIL_CALL,
        (_BPF_LOAD, 0, 0, _SECCOMP_CALL_OFFSET),
        (_BPF_IF_AT_LEAST, 0, 1, _X32_CALLS),
        _FAIL_CALL,
        *_when(_IO_URING_SETUP, _FAIL_CALL),  # it opens sockets past any filter
        *_when(socket_call, *by_family),
        *_when(pair_call, *by_type),
        *_when(ioctl_call, *by_request),
        *_when_any(supervised, _ASK_SUPERVISOR),
    ]
    if network == "tcp":
        program += _without_fast_open(machine)
    program += _when_any(_EXTENDED_ATTRIBUTE_CALLS[machine], _FAIL_AS_UNSUPPORTED)
    program.append(_PASS_CALL)
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)


def _other_families(network: str) -> list[Instruction]:
    """Return the instructions that judge a new socket, with its family loaded."""
    if network == "all":
        return [_PASS_CALL]
    if network != "tcp":
        return [_FAIL_CALL]
    by_protocol = [_argument(2), *_when_any(_TCP_PROTOCOLS, _PASS_CALL), _FAIL_CALL]
    only_tcp = [
        _argument(1),
        (_BPF_AND, 0, 0, _SOCK_TYPE_MASK),
        *_when(_SOCK_STREAM, *by_protocol),
        _FAIL_CALL,
    ]
    only_routes = [_argument(2), *_when(_NETLINK_ROUTE, _PASS_CALL), _FAIL_CALL]
    return [
        *_when(AF_INET, *only_tcp),
        *_when(AF_INET6, *only_tcp),
        *_when(_AF_NETLINK, *only_routes),
        _FAIL_CALL,
    ]


def _without_fast_open(machine: str) -> list[Instruction]:
    """Return the instructions that refuse to send with MSG_FASTOPEN."""
    by_flags = [(_BPF_IF_ANY_BIT, 0, 1, _MSG_FASTOPEN), _FAIL_CALL, _PASS_CALL]
    instructions = []
    for call, place in _SENDING_CALLS[machine].items():
        instructions += _when(call, _argument(place), *by_flags)
    return instructions


def _argument(index: int) -> Instruction:
    """Return the instruction that loads one argument of the system call."""
    return (_BPF_LOAD, 0, 0, _SECCOMP_ARGUMENTS_OFFSET + _SECCOMP_ARGUMENT_BYTES * index)


def _when(value: int, *then: Instruction) -> list[Instruction]:
    """Return instructions that skip `then` unless the loaded word equals `value`."""
    return [(_BPF_IF_EQUAL, 0, len(then), value), *then]


def _when_any(values: Iterable[int], verdict: Instruction) -> list[Instruction]:
    """Return instructions that give a verdict if the loaded word is one of `values`."""
    instructions = []
    for value in values:
        instructions += _when(value, verdict)
    return instructions
