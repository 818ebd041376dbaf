"""Sending spans to a collector over OTLP/HTTP, from a thread that no run waits for."""

from __future__ import annotations

import atexit
import collections
import contextlib
import re
import threading

from ..base.cancel import CancelToken
from ..base.errors import ConfigError, ZsmithError
from ..base.jsondata import Json, dump_json
from ..base.version import __version__
from ..config.config import Config
from ..core.events import Event
from ..net.http import HttpClient, Timeouts
from ..net.routes import split_url
from ..system.console import CONSOLE
from .spans import SpanMaker, otlp_attributes

_MOST_WAITING_SPANS = 10_000  # past this, the oldest are dropped
_SPANS_PER_REQUEST = 500
_BATCH_SECONDS = 1.0
_FLUSH_AT_EXIT_SECONDS = 1.0
_OTLP_TIMEOUTS = Timeouts("otlp", connect=5, request=10)
_OTLP_HEADER = r"([A-Za-z0-9_-]+) *= *([ -~]*)"


class Collector:
    """One destination. Its thread lives only while there is something to send."""

    def __init__(self, url: str, headers: dict[str, str], config: Config) -> None:
        self._url = url
        self._headers = {"Content-Type": "application/json", **headers}
        self._config = config
        self._waiting: collections.deque[Json] = collections.deque(maxlen=_MOST_WAITING_SPANS)
        self._lock = threading.Lock()
        self._hurry = threading.Event()
        self._thread: threading.Thread | None = None
        atexit.register(self._flush)

    def submit(self, span: Json, is_last: bool) -> None:
        """Queue a span. After a trace's last one, send without waiting for more."""
        with self._lock:
            self._waiting.append(span)
            if not (self._thread and self._thread.is_alive()):  # also after a fork
                self._thread = threading.Thread(target=self._work, name="zsmith-otlp", daemon=True)
                with contextlib.suppress(RuntimeError):  # no thread to be had
                    self._thread.start()
        if is_last:
            self._hurry.set()

    def _work(self) -> None:
        with contextlib.closing(HttpClient(self._config)) as client:
            self._hurry.wait(_BATCH_SECONDS)
            while spans := self._next_batch():
                self._send(client, spans)

    def _next_batch(self) -> list[Json]:
        """Take the next spans to send. If there are none, the thread is given up."""
        with self._lock:
            self._hurry.clear()
            count = min(len(self._waiting), _SPANS_PER_REQUEST)
            spans = [self._waiting.popleft() for _ in range(count)]
            if not spans:
                self._thread = None
            return spans

    def _send(self, client: HttpClient, spans: list[Json]) -> None:
        resource = {"attributes": otlp_attributes({"service.name": self._config.agent})}
        scoped = {"scope": {"name": "zsmith", "version": __version__}, "spans": spans}
        body = dump_json({"resourceSpans": [{"resource": resource, "scopeSpans": [scoped]}]})
        try:
            with client.open(
                "POST", self._url, _OTLP_TIMEOUTS, CancelToken(), self._headers, [body.encode()]
            ) as response:
                response.drain()
            problem = f"it answered {response.status}" if response.status >= 300 else ""
            if response.status == 415:
                problem += ", so it takes only protobuf. Put an OpenTelemetry Collector before it"
        except ZsmithError as error:
            problem = str(error).partition(". ")[0]  # its first sentence
        if problem:
            CONSOLE.warn_once(f"Spans did not reach otlp.endpoint, and were dropped: {problem}.")

    def _flush(self) -> None:
        self._hurry.set()
        thread = self._thread
        if thread and thread.is_alive():
            thread.join(_FLUSH_AT_EXIT_SECONDS)


_COLLECTORS: dict[tuple[str, ...], Collector] = {}


class SpanExporter:
    """A listener that sends the spans of one top-level run to `otlp.endpoint`."""

    def __init__(self, config: Config) -> None:
        url = config.text("otlp.endpoint").rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        try:
            split_url(url)
        except ValueError:
            config.reject("otlp.endpoint", "a collector's URL, such as http://localhost:4318")
        key = (url, config.agent, config.text("otlp.headers"))
        if key not in _COLLECTORS:
            _COLLECTORS[key] = Collector(url, _otlp_headers(config), config)
        self._collector = _COLLECTORS[key]
        self._spans = SpanMaker()

    def __call__(self, event: Event) -> None:
        span = self._spans.span_for(event)
        if span:
            self._collector.submit(span, is_last=not span["parentSpanId"])


def _otlp_headers(config: Config) -> dict[str, str]:
    headers = {}
    for item in config.items("otlp.headers"):
        pair = re.fullmatch(_OTLP_HEADER, item)
        if not pair:  # not quoted: it holds a secret
            raise ConfigError("otlp.headers cannot be read. Write it as name=value,name=value.")
        name, value = pair.groups()
        headers[name] = value
    return headers
