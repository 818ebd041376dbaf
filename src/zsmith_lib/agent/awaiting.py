"""Running a coroutine for synchronous code."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import TYPE_CHECKING, Any

from ..base.errors import ToolError
from ..core.scope import RunScope

if TYPE_CHECKING:
    import asyncio

# Our own loops, by process id because of forks. They are reused, since clients and pools stay
# bound to the loop that they were first used on.
_TOOL_LOOPS: dict[int, list[asyncio.AbstractEventLoop]] = {}
_CLEAN_UP_SECONDS = 0.9  # for a cancelled tool's `finally`
_TOOL_LOOP_START = threading.Lock()


def await_in_run(awaitable: Any, scope: RunScope) -> Any:
    """Return an awaitable's result, or an async iterator's items as a list.

    It runs on the loop of `arun`'s caller, or else on ours. Cancelling the run reaches it.
    """
    import asyncio
    import concurrent.futures

    ended = threading.Event()

    async def outcome() -> tuple[Any, BaseException | None]:
        try:
            if hasattr(awaitable, "__await__"):
                return await awaitable, None
            return [item async for item in awaitable], None
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # SystemExit would otherwise stop the loop itself
            return None, error
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(outcome(), _loop_for(scope))
    try:
        with scope.cancel.on_cancel(future.cancel):
            value, error = future.result()
    except concurrent.futures.CancelledError:
        scope.cancel.check()
        raise ToolError("The tool's task was cancelled.") from None
    finally:
        with contextlib.suppress(RuntimeError):  # the caller's loop may be closed by now
            future.cancel()
        ended.wait(_CLEAN_UP_SECONDS)
    if error:
        raise error
    return value


def _loop_for(scope: RunScope) -> asyncio.AbstractEventLoop:
    """Return a loop that is free to run a tool, starting one if there is none."""
    import asyncio

    # A run that was started with `run()` from a coroutine blocks that coroutine's loop.
    blocked = {above.blocked_loop for above in scope.lineage()}
    for above in scope.lineage():
        if above.event_loop and above.event_loop not in blocked:
            return above.event_loop
    with _TOOL_LOOP_START:
        loops = _TOOL_LOOPS.setdefault(os.getpid(), [])
        for loop in loops:
            if loop not in blocked:
                return loop
        loop = asyncio.new_event_loop()
        loops.append(loop)
        threading.Thread(target=loop.run_forever, name="zsmith-async", daemon=True).start()
        return loop
