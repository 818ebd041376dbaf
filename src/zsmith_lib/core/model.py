"""What the loop asks of a model, whatever runs it."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base.errors import MALFORMED, ConfigError, ModelError, RealCallForbidden, described_error
from ..base.jsondata import Json, well_formed_json
from ..base.records import Record
from .messages import Message, Usage, call_block, checked_block, estimated_tokens, text_of
from .prices import Price, Pricing, configured_price
from .scope import RunScope
from .sources import Source
from .tool import ToolSpec

_REPLY_STOPS = ("end_turn", "max_tokens", "refusal", "pause")


SCHEMA_REQUEST = "Give your final answer as JSON alone, in this schema:\n"


class Constraints(Record):
    """What holds a reply while it is written. Only a model that `takes_constraints` gets them.

    Args:
        tools: Only these may be called. The prompt still lists all, so that it stays cached.
        ends_after: Gets the reply's `tool_use` blocks whenever one is complete, and says whether
            the reply should end there. It only saves time, and may be ignored.
        admits: Gets an answer under `output_schema` so far, and a piece, and says whether that may
            follow. The bytes of an unfinished character come as by "surrogateescape". It may be
            ignored too, so the asker checks the answer.
    """

    tools: Sequence[str] = ()
    ends_after: Callable[[list[Json]], bool] | None = None
    admits: Callable[[str, str], bool] | None = None


class Request(NamedTuple):
    """What a model is asked. It may ignore an option that it cannot honour.

    Args:
        system: The system prompt.
        messages: The conversation so far. It starts with the user, and each call in it has its
            result in the next message. Do not change it.
        tools: The tools on offer. Each has a `name`, a `description` and a JSON `schema`.
        tool_choice: "auto", "any" if a tool must be called, or "none" if none may be.
        temperature: The sampling temperature, or None for the model's own.
        output_schema: The JSON schema that an answer must fit, if there is one. The prompt states
            it too, and the harness checks the answer.
        web_search: Whether to use the provider's own search. Set only if the model `can_search`.
        max_tokens: A limit on the reply below the configured one, or 0.
        constraints: What holds the reply while it is written, if the model `takes_constraints`.
        options: A few one-word answers, such as "yes" and "no". A model that knows how likely it is
            to start its reply with each returns that as `probabilities`, and writes nothing. Any
            other answers as usual.
        fixed_messages: How many of the first messages are the same in other conversations, and so
            are worth caching with the system prompt.
        wants_logprobs: Whether to return `logprobs` for an answer under `output_schema`.
    """

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    tool_choice: str = "auto"
    temperature: float | None = None
    output_schema: Json | None = None
    web_search: bool = False
    max_tokens: int = 0
    constraints: Constraints | None = None
    options: Sequence[str] = ()
    fixed_messages: int = 0
    wants_logprobs: bool = False


class Reply(NamedTuple):
    """What a model answers.

    Args:
        content: Its blocks, as `Message` describes them. A `tool_use` block may lack its id, and
            its input may be JSON text.
        stop: "end_turn", also where it calls tools; "max_tokens"; "refusal"; or "pause" if the
            same conversation should be sent again for more.
        usage: The tokens that the provider counted. Without any, the harness estimates them.
        origin: Who wrote it, by default the model's name. It comes back in `Message.origin`.
        refusal: Why the model declined, if it said so.
        sources: The (title, URL) of each page that a web search found.
        continuation: For the built-in wires: fields that make the same request give the rest.
        probabilities: For each of the request's `options`, how likely it is. They add up to 1.
        doubts: What could not be confirmed, each as a sentence. Those of an answer go into
            `Result.doubts`. The calls of a doubted reply need the user's confirmation.
        citations: The passages that an answer rests on, for `Result.sources`.
        logprobs: The answer's text in pieces, each with the logarithm of how likely it was.
    """

    content: list[Json]
    stop: str = "end_turn"
    usage: Usage = Usage()
    origin: str = ""
    refusal: str = ""
    sources: Sequence[tuple[str, str]] = ()
    continuation: Json | None = None
    probabilities: Sequence[float] = ()
    doubts: Sequence[str] = ()
    citations: Sequence[Source] = ()
    logprobs: Sequence[tuple[str, float]] = ()


class Model:
    """A provider. Subclass it, write `complete`, and pass an instance as `Agent(model=...)`.

    The harness does the rest: it counts usage against budgets, sends the `model_call` event,
    streams a reply that was not streamed, and keeps the history inside the context window.
    Parallel conversations share one model, so its methods may be called from several threads.

    Attributes:
        name: Shown in logs, events and errors. By default, the name of the class.
        provider: Shown beside the name in events and recordings.
        takes_images: Whether messages may hold `image` blocks.
        takes_pdfs: Whether it reads the PDF in a text block's `file`. If not, it gets the text, and
            a PDF that has none is refused.
        takes_constraints: Whether it always obeys `Request.tool_choice` and `Constraints.tools`, as
            under a grammar. Such a model is guided, unless `agent.guidance` says otherwise.
        can_search: Whether it honours `Request.web_search`.
        is_real: Whether `llm.forbid.real` forbids calling it.
        price: What its tokens cost, as a `Price`. `llm.price` takes precedence.
        reports_attempts: Whether the harness leaves it to the model to check, stream, count and
            report its replies. Set it in a model that only wraps others, and asks them with
            `ask_of`.
    """

    name = ""
    provider = "custom"
    takes_images = False
    takes_pdfs = False
    takes_constraints = False
    can_search = False
    is_real = False
    price: Price | None = None
    reports_attempts = False
    learnt_window = 0  # the harness sets it after an overflow error

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        cls.name = cls.name or cls.__name__

    def complete(self, request: Request, scope: RunScope) -> Reply:
        """Return the next reply.

        Raise `ContextOverflowError` if the request is too long: the harness then shortens the
        history and asks again. Any other error ends the run, and is best a `ModelError`.

        Args:
            request: The conversation, the tools and the options.
            scope: The run that asks. To stream, call `scope.show("text", piece)`, or
                `scope.show("reasoning", piece)`, as pieces arrive; the reply still holds the whole.
                Call `scope.cancel.check()` while waiting, so that the run can be stopped.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a `complete` method.")

    def context_window(self, scope: RunScope) -> int:
        """Return how many tokens a request may have, or 0 if that is not known.

        Args:
            scope: The run that asks.
        """
        return 0

    def close(self) -> None:
        """Free connections. The model stays usable. No agent closes a model that it was given."""


def ask_of(model: Model, request: Request, scope: RunScope) -> Reply:
    """Get one reply from a model as the harness does: checked, streamed, counted and reported.

    Args:
        model: The model to ask.
        request: What to ask it.
        scope: The run that asks, as `Model.complete` gets it.
    """
    if model.is_real and any(run.config.flag("llm.forbid.real") for run in scope.lineage()):
        raise RealCallForbidden(
            f"{scope.config.agent} would call {model.name}, but llm.forbid.real is set. Give it a "
            "ScriptedModel or a RecordedModel."
        )
    if model.reports_attempts:
        return model.complete(request, scope)

    def attempt() -> Reply:
        streamed_before = len(scope.reply.pieces)
        reply = _checked_reply(model.complete(request, scope), model)
        if len(scope.reply.pieces) == streamed_before:
            scope.show("text", text_of(reply.content))
        if any(reply.usage):
            return reply
        return reply._replace(usage=_estimated_usage(request, reply, scope))

    meta = {"provider": model.provider, "model": model.name}
    return reported_call(scope, meta, attempt, configured_price(scope.config) or model.price)


def _checked_reply(reply: Reply, model: Model) -> Reply:
    """Fill in what a reply may leave out, and refuse one that would spoil the history."""
    try:
        if reply.stop == "tool_use":  # as events and many APIs spell it
            reply = reply._replace(stop="end_turn")
        if reply.stop not in _REPLY_STOPS:
            raise ValueError(f"stop is {reply.stop!r}, and not one of {', '.join(_REPLY_STOPS)}")
        content = [checked_block(_completed_block(block)) for block in reply.content]
        return reply._replace(
            content=well_formed_json(content),
            usage=Usage(*(int(count or 0) for count in reply.usage)),
            origin=reply.origin or model.name,
        )
    except MALFORMED as error:
        raise ModelError(
            f"{model.name} gave a reply that cannot be used ({described_error(error)}). Return "
            'a Reply with a list of blocks, such as Reply([{"type": "text", "text": "Hello"}]).'
        ) from None


def _completed_block(block: Json) -> Json:
    if block["type"] != "tool_use":
        return block
    return {**block, **call_block(block.get("id"), block["name"], block.get("input"))}


def _estimated_usage(request: Request, reply: Reply, scope: RunScope) -> Usage:
    sent = scope.input_estimate.of([request.system, request.tools], request.messages)
    return Usage(round(sent), round(estimated_tokens(reply.content)))


def reported_call(
    scope: RunScope, meta: Json, attempt: Callable[[], Reply], price: Pricing | None
) -> Reply:
    """Make one attempt at a model call, count its tokens and report it, also when it fails.

    An attempt that fails puts the usage that was reported until then into `meta`.
    """
    if not price and scope.budget.limits_cost:
        raise ConfigError(f"agent.budget.cost needs the price of {meta['model']}. Set llm.price.")
    started = time.monotonic()
    meta.setdefault("attempt", 1)
    meta.update(usage=Usage(), cost=0.0, side=scope.is_muted)
    try:
        reply = attempt()
        has_calls = any(block["type"] == "tool_use" for block in reply.content)
        stop = "tool_use" if has_calls and reply.stop == "end_turn" else reply.stop
        cost = price.of(reply.usage) if price else None
        meta.update(usage=reply.usage, cost=cost, stop_reason=stop)
        if not scope.is_muted:
            scope.reply.model = meta["model"]
        return reply
    except BaseException as error:
        meta["error_type"] = type(error).__name__
        if any(meta["usage"]):
            meta["cost"] = price.of(meta["usage"]) if price else None
        raise
    finally:
        scope.budget.spend(meta["usage"], meta["cost"])
        scope.emit("model_call", {**meta, "duration": time.monotonic() - started})
