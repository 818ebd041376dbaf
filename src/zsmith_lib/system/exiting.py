"""Letting a script's process end sooner, where nothing can be lost by that."""

from __future__ import annotations

import gc
import io
import itertools
import sys


def skip_last_collections() -> None:
    """Spare Python the search for cycles as it exits, unless something waits to be finalised.

    That search takes a tenth of a short run. But it is what closes a file that a script has left
    open, so a plain `gc.freeze()` would lose all that is still in the file's buffer.
    """
    gc.collect(1)  # the young garbage, such as a closed socket, is quick to find
    if _anything_awaits_finalising():
        return
    # A frozen list that holds itself keeps the modules alive. Python then empties each of them,
    # which frees what their globals hold, such as an extension's open handle.
    keeper: list[object] = [module for name, module in sys.modules.items() if name != __name__]
    keeper.append(keeper)
    gc.freeze()


def _anything_awaits_finalising() -> bool:
    """Say whether an object has a `__del__`, apart from the standard streams."""
    objects = gc.get_objects()
    kinds = list(map(type, objects))  # a loop over all objects would cost what is to be saved
    finalised = {kind for kind in set(kinds) if hasattr(kind, "__del__")}
    waiting = itertools.compress(objects, map(finalised.__contains__, kinds))
    return not _standard_streams().issuperset(map(id, waiting))


def _standard_streams() -> set[int]:
    """Return the ids of the three standard streams and of their layers. Python flushes those."""
    layers: list[object] = []
    for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
        if isinstance(stream, io.TextIOWrapper):
            layers += [stream, stream.buffer, getattr(stream.buffer, "raw", None)]
    return set(map(id, layers))
