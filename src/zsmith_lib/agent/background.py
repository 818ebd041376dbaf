"""The synchronous loop on a thread of its own, for `arun` and `stream`."""

from __future__ import annotations

import contextlib
import contextvars
import queue
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator
from typing import TYPE_CHECKING, Any, Generic

from ..base.cancel import CancelToken
from ..core.events import Event
from .conversation import Control
from .task import Output, Result

if TYPE_CHECKING:
    import asyncio

# How long a cancelled run may take to end before its caller goes on without it.
_WIND_DOWN_SECONDS = 1.0


Starter = Callable[[Control], Result]


def _start_thread(
    start: Starter, control: Control, deliver: Callable[[Any], object]
) -> threading.Thread:
    """Start a run on a new thread. `deliver` gets its result, or the exception that ended it."""

    def work() -> None:
        try:
            deliver(start(control))
        except BaseException as error:
            deliver(error)

    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=(work,), name="zsmith-run", daemon=True)
    thread.start()
    return thread


async def _items_awaited(
    start: Starter, cancel: CancelToken, with_events: bool
) -> AsyncGenerator[Event | Result, None]:
    """Yield a run's events, if they are wanted, and then its result. Leaving early cancels it."""
    import asyncio

    loop = asyncio.get_running_loop()
    inbox: asyncio.Queue[Any] = asyncio.Queue()
    ended = loop.create_future()

    def deliver(item: object) -> None:
        with contextlib.suppress(RuntimeError):  # the loop was closed under a cancelled run
            loop.call_soon_threadsafe(inbox.put_nowait, item)
            if not isinstance(item, Event):
                loop.call_soon_threadsafe(ended.set_result, None)

    listener = deliver if with_events else None
    control = Control(cancel, listener, loop)
    _start_thread(start, control, deliver)
    try:
        while isinstance(item := await inbox.get(), Event):
            yield item
    except BaseException:
        control.cancel.cancel()
        await asyncio.wait([ended], timeout=_WIND_DOWN_SECONDS)
        raise
    yield _result_of(item)


def _result_of(outcome: Result | BaseException) -> Result:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


async def run_awaited(start: Starter) -> Result:
    """Return a run's result, without blocking the caller's event loop."""
    items = _items_awaited(start, CancelToken(), with_events=False)
    (result,) = [item async for item in items]  # without events, the result is the only item
    assert isinstance(result, Result)
    return result


def _items_polled(
    starts: list[Starter], cancel: CancelToken
) -> Generator[Event | Result, None, None]:
    """Yield a run's events and then its result. Leaving early cancels the run.

    It takes the run out of `starts`, and yields nothing if that was already taken.
    """
    if not starts:
        return
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    control = Control(cancel, inbox.put)
    thread = _start_thread(starts.pop(), control, inbox.put)
    try:
        while isinstance(item := inbox.get(), Event):
            yield item
    except BaseException:
        control.cancel.cancel()
        thread.join(_WIND_DOWN_SECONDS)
        raise
    yield _result_of(item)


class EventStream(Generic[Output]):
    """A run's events as they happen, for `for` and `async for`. Leaving early cancels the run.

    The run starts with the iteration, and can be iterated only once.

    Attributes:
        result: The run's `Result` once the events are exhausted, and None until then.
    """

    def __init__(self, start: Starter) -> None:
        self.result: Result[Output] | None = None
        self._starts = [start]  # a stream runs once
        self._cancel = CancelToken()
        self._items = _items_polled(self._starts, self._cancel)

    def __iter__(self) -> Generator[Event, None, None]:
        # Not `self`: a `break` must cancel the run even while a variable holds the stream.
        with contextlib.closing(self._items):
            while event := next(self, None):
                yield event

    def __next__(self) -> Event:
        item = next(self._items)
        if isinstance(item, Event):
            return item
        self.result = item
        raise StopIteration

    async def __aiter__(self) -> AsyncIterator[Event]:
        if not self._starts:
            return
        items = _items_awaited(self._starts.pop(), self._cancel, with_events=True)
        try:
            async for item in items:
                if isinstance(item, Event):
                    yield item
                else:
                    self.result = item
        finally:
            await items.aclose()

    def close(self) -> None:
        """Cancel the run, or keep it from starting."""
        self._cancel.cancel()
        self._starts.clear()
        with contextlib.suppress(ValueError):  # another thread is waiting for the next event
            self._items.close()
