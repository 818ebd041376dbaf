"""Keeping a model's weights in memory once, and not twice.

llama.cpp maps the file, and copies most weights out: to a GPU, or into the layout that a CPU's
kernels want. The mapped pages would stay resident beside their copy.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from .layout import STRUCT_WORD_BYTES

_DO_NOT_NEED = 4  # madvise's MADV_DONTNEED. A page that is still used comes back from the cache
_RELEASE_STEP = 0.1  # of a load


@contextlib.contextmanager
def releasing_pages(params: Any, callback_word: int, paths: Sequence[str]) -> Iterator[None]:
    """Have a load with these parameters give the file's pages back as it goes, on Linux."""
    import ctypes

    released_at = -1.0

    @ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_float, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def on_progress(progress: float, _user_data: object) -> bool:
        nonlocal released_at
        if progress >= min(released_at + _RELEASE_STEP, 1):
            released_at = progress
            _release_pages(paths)
        return True

    if sys.platform == "linux" and callback_word:
        field = ctypes.c_void_p.from_buffer(params, STRUCT_WORD_BYTES * callback_word)
        field.value = ctypes.cast(on_progress, ctypes.c_void_p).value
    yield


def _release_pages(paths: Sequence[str]) -> None:
    """Tell the kernel that this process no longer needs its mapped pages of these files."""
    import ctypes

    endings = tuple(b" %s\n" % os.fsencode(os.path.realpath(path)) for path in paths)
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for line in maps:
            # 7f2c40000000-7f2c48000000 r--s 00000000 08:01 1234    /models/a.gguf
            span, permissions = line.split()[:2]
            if line.endswith(endings) and permissions == b"r--s":  # it has no changes to lose
                start, end = (int(address, 16) for address in span.split(b"-"))
                size = ctypes.c_size_t(end - start)
                ctypes.CDLL(None).madvise(ctypes.c_void_p(start), size, _DO_NOT_NEED)
