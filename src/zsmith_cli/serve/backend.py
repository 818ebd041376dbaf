"""What answers a request: a fork of the served agent, or its bare model."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Annotated, Any

from zsmith import (
    CONSOLE,
    Agent,
    CancelToken,
    ConfigError,
    ContextOverflowError,
    Control,
    Conversation,
    Denied,
    Event,
    Message,
    ModelError,
    NetworkError,
    OutputType,
    Reply,
    Request,
    Result,
    Task,
    ZsmithError,
    ask_of,
    check_decisions,
    conversation_of,
    dump_json,
    schema_instruction,
    session_path,
    text_block,
)

from .exchange import Refusal

# The HTTP status of each error. The first class that fits counts, and any other error gets 500.
STATUSES = {ContextOverflowError: 400, Denied: 403, ModelError: 502, NetworkError: 502}
SESSION_PREFIX = "http-"  # so that no client can name a session of the script's own
PARAGRAPH_BREAK = "\n\n"


class Backend:
    """Answers the routes for programs, each request with its own fork of the agent."""

    def __init__(self, agent: Agent, is_bare_model: bool) -> None:
        self._agent = agent
        self.is_bare_model = is_bare_model
        conversation = conversation_of(agent)
        self.config = conversation.config
        self.name = conversation.open_model().name if is_bare_model else agent.name
        self._turns: weakref.WeakValueDictionary[str, threading.Lock]
        self._turns = weakref.WeakValueDictionary()
        self._lock = threading.Lock()

    def chat(self, session: str, prompt: str | dict[str, bool], cancel: CancelToken) -> Result:
        """Answer a prompt, or resume with decisions, in a stored session. Its requests take turns.

        The conversation is read from disk for each request, so no idle one takes memory.
        """
        try:
            for name in (session, SESSION_PREFIX + session):
                session_path(self.config, name)
        except ConfigError as error:
            raise Refusal(400, str(error)) from None
        with self._lock:
            turn = self._turns.setdefault(session, threading.Lock())
        with cancel.holding(turn), as_refusals(), self._agent.fork() as agent:
            try:
                agent.with_session(SESSION_PREFIX + session)
            except ConfigError as error:
                CONSOLE.warn(str(error))
                raise Refusal(409, "This session is in use elsewhere, or cannot be read.") from None
            return _finished(_answered(conversation_of(agent), prompt, Control(cancel)))

    def complete(
        self, request: Request, cancel: CancelToken, show: Callable[[str], object]
    ) -> Reply:
        """Answer a conversation that the client has sent whole, and keeps.

        `show` gets each piece of the text as it comes.
        """
        said: list[str] = []

        def say(piece: str) -> None:
            said.append(piece)
            show(piece)

        def is_mid_paragraph() -> bool:
            return bool(said) and said[-1] != PARAGRAPH_BREAK

        def listen(event: Event) -> None:
            if event.depth:
                return
            if event.kind == "text":
                say(event.text)
            elif event.kind == "turn_start" and is_mid_paragraph():
                say(PARAGRAPH_BREAK)

        control = Control(cancel, listen)
        with as_refusals(), self._agent.fork() as agent:
            conversation = conversation_of(agent)
            if self.is_bare_model:
                with conversation.scope(control) as scope:
                    return ask_of(scope.model, _with_stated_schema(request), scope)
            result = _finished(_continued(conversation, request, control))
        stop = result.stop_reason if result.stop_reason in ("end_turn", "refusal") else "max_tokens"
        if conversation.definition.final and stop == "end_turn":  # its result was not streamed
            say(PARAGRAPH_BREAK + result.text if is_mid_paragraph() else result.text)
        text = "".join(said).rstrip("\n")
        if request.output_schema and stop == "end_turn":
            text = dump_json(result.output)
        elif result.doubts:
            remark = PARAGRAPH_BREAK + "\n".join(result.doubt_lines())
            show(remark)
            text += remark
        return Reply([text_block(text)], stop, result.usage)


def _answered(
    conversation: Conversation, prompt: str | dict[str, bool], control: Control
) -> Result:
    """Answer a prompt, or resume with decisions on the held calls."""
    if isinstance(prompt, str):
        return conversation.ask(prompt, control)
    try:
        check_decisions(prompt, conversation.history.held_calls)
    except ConfigError as error:
        raise Refusal(409, str(error)) from None
    return conversation.resume(prompt, control)


def _with_stated_schema(request: Request) -> Request:
    """Put the answer's schema into the system prompt too, since not every model takes one."""
    if not request.output_schema:
        return request
    instruction = schema_instruction(request.output_schema)
    return request._replace(system=f"{request.system}\n\n{instruction}".strip())


def _continued(conversation: Conversation, request: Request, control: Control) -> Result:
    """Answer the last message of a conversation that the client has kept."""
    *history, last = request.messages
    results = last.blocks("tool_result")
    if results:
        history.append(Message("user", results))
    conversation.history.replace(history)
    prompt = last.content[len(results) :]  # the results come first
    if not last.text:
        prompt.append(text_block("Go on."))
    definition = conversation.definition
    sections = {**definition.sections, "client": lambda _: request.system}
    output = None
    if request.output_schema:
        output = OutputType(Annotated[Any, request.output_schema])
        prompt.append(text_block(output.instruction()))
    task = Task(definition._replace(sections=sections, defers=False), prompt, output=output)
    return conversation.run(task, control)


def _finished(result: Result) -> Result:
    """Return the result, unless its run was cancelled."""
    if result.stop_reason == "cancelled":
        raise Refusal(503, "The request was cancelled.")
    return result


@contextlib.contextmanager
def as_refusals() -> Iterator[None]:
    """Log an error of the library, and raise it as a Refusal with the status that fits."""
    try:
        yield
    except ZsmithError as error:
        CONSOLE.warn(str(error))
        raise Refusal(_status_of(error), str(error)) from None


def _status_of(error: ZsmithError) -> int:
    for kind, status in STATUSES.items():
        if isinstance(error, kind):
            return status
    return 500
