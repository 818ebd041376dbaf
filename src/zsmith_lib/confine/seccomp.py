"""A seccomp filter for what Landlock leaves open: sockets, and typing into a terminal."""

from __future__ import annotations

import errno
import os
import struct

# The audit number of each architecture, and its numbers for socket, socketpair and ioctl.
_SYSTEM_CALLS = {"x86_64": (0xC000003E, 41, 53, 16), "aarch64": (0xC00000B7, 198, 199, 29)}
_IO_URING_SETUP, _X32_CALLS, _TIOCSTI = 425, 0x40000000, 0x5412
_AF_UNIX, _SOCK_STREAM, _SOCK_SEQPACKET = 1, 1, 5
_BPF_LOAD, _BPF_AND, _BPF_IF_EQUAL, _BPF_IF_AT_LEAST, _BPF_RETURN = 0x20, 0x54, 0x15, 0x35, 0x06

# An operation, how many to skip if it holds, how many if not, and its operand.
Instruction = tuple[int, int, int, int]
_PASS_CALL: Instruction = (_BPF_RETURN, 0, 0, 0x7FFF0000)
_FAIL_CALL: Instruction = (_BPF_RETURN, 0, 0, 0x00050000 | errno.EACCES)


def seccomp_program(network: bool, local_sockets: bool) -> bytes:
    if os.uname().machine not in _SYSTEM_CALLS or struct.calcsize("P") != 8:
        raise OSError(0, "the system call filter is only for x86-64 and ARM64")
    architecture, socket_call, pair_call, ioctl_call = _SYSTEM_CALLS[os.uname().machine]
    verdicts = {True: _PASS_CALL, False: _FAIL_CALL}
    by_family = [_argument(0), *_when(_AF_UNIX, verdicts[local_sockets]), verdicts[network]]
    # A pair of datagram sockets could still send to any path.
    by_type = [_argument(1), (_BPF_AND, 0, 0, 0xF), *_when(_SOCK_STREAM, _PASS_CALL)]
    by_type += [*_when(_SOCK_SEQPACKET, _PASS_CALL), verdicts[local_sockets]]
    program = [
        *[(_BPF_LOAD, 0, 0, 4), (_BPF_IF_EQUAL, 1, 0, architecture), _FAIL_CALL],
        *[(_BPF_LOAD, 0, 0, 0), (_BPF_IF_AT_LEAST, 0, 1, _X32_CALLS), _FAIL_CALL],
        *_when(_IO_URING_SETUP, _FAIL_CALL),  # it opens sockets past any filter
        *_when(socket_call, *by_family),
        *_when(pair_call, *by_type),
        *_when(ioctl_call, _argument(1), *_when(_TIOCSTI, _FAIL_CALL), _PASS_CALL),
        _PASS_CALL,
    ]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)


def _argument(index: int) -> Instruction:
    return (_BPF_LOAD, 0, 0, 16 + 8 * index)


def _when(value: int, *then: Instruction) -> list[Instruction]:
    return [(_BPF_IF_EQUAL, 0, len(then), value), *then]
