"""A GGUF model that runs in this process."""

from __future__ import annotations

import codecs
import contextlib
import os

from ...core.config import Config
from ...core.errors import ContextOverflowError
from ...core.messages import Usage, text_block
from ...core.model import Model, Reply, Request, reported_call
from ...core.scope import RunScope
from ..wires.think import hold_back
from .engine import Engine, EngineOptions, default_threads, shared_engine
from .generic import CALL_TRIGGER, calls_expression, generic_turns, read_calls
from .grammar import Grammar, gbnf_text
from .library import find_libllama
from .prompt import prompt_tokens
from .sampler import Sampler
from .store import find_model_file, model_name

_TRIGGER_BYTES = CALL_TRIGGER.encode()
_PROSE_ONLY = r"root ::= [^<\x00-\x20] [^\x00]*"
_ROOM_TO_ANSWER = 16


class LocalModel(Model):
    def __init__(self, wanted: str, config: Config) -> None:
        path = find_model_file(wanted)
        self.name = model_name(path)
        self.max_tokens = config.integer("llm.max.tokens") or config.integer("local.max.tokens")
        self.seed = config.integer("local.seed", default=-1, minimum=0)
        self.options = EngineOptions(
            find_libllama(config),
            path,
            config.integer("local.context.length", minimum=64),
            config.integer("local.threads", default_threads()),
            config.integer("local.gpu.layers", minimum=0),
        )

    def context_window(self, scope: RunScope) -> int:
        return shared_engine(self.options, scope.cancel).context_length

    def complete(self, request: Request, scope: RunScope) -> Reply:
        meta = {"provider": "local", "model": self.name}
        return reported_call(scope, meta, lambda: self._answer(request, scope))

    def _answer(self, request: Request, scope: RunScope) -> Reply:
        engine = shared_engine(self.options, scope.cancel)
        turns = generic_turns(request)
        if scope.log.wants("request"):
            scope.log.write("request", "\n".join(f"[{role}]\n{text}" for role, text in turns))
        prompt = prompt_tokens(engine, turns)
        if len(prompt) + _ROOM_TO_ANSWER > engine.context_length:
            raise ContextOverflowError(
                f"The prompt has {len(prompt):,} tokens, which leaves no room to answer in a "
                f"context of {engine.context_length:,}. Send less, or raise "
                "local.context.length."
            )
        with scope.cancel.holding(engine.lock):
            reply = self._generate(engine, prompt, request, scope)
            if not reply.content and request.tools:  # it opened a call and then named no tool
                again = self._generate(engine, prompt, request._replace(tool_choice="none"), scope)
                spent = reply.usage.output_tokens + again.usage.output_tokens
                reply = again._replace(usage=reply.usage._replace(output_tokens=spent))
        return reply._replace(origin="local " + self.name)

    def _generate(
        self, engine: Engine, prompt: list[int], request: Request, scope: RunScope
    ) -> Reply:
        reused = engine.start_from(prompt, scope.cancel)
        seed = self.seed if self.seed >= 0 else int.from_bytes(os.urandom(3), "little")
        sampler = Sampler(engine, request.temperature or 0.0, seed % 2**32)
        with contextlib.closing(sampler):
            generation = _Generation(engine, sampler, request, scope)
            reply = generation.run(min(self.max_tokens, engine.context_length - len(prompt)))
        return reply._replace(
            usage=reply.usage._replace(input_tokens=len(prompt), cache_read_tokens=reused)
        )


class _Generation:
    """One reply. The model writes freely until it opens a call; from there a grammar holds it."""

    def __init__(self, engine: Engine, sampler: Sampler, request: Request, scope: RunScope) -> None:
        self._engine = engine
        self._sampler = sampler
        self._request = request
        self._scope = scope
        self._may_call = bool(request.tools) and request.tool_choice != "none"
        self._constrained = False
        self._written = b""
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")
        self._unshown = ""
        self._calling = False

    def run(self, limit: int) -> Reply:
        self._constrain_opening()
        engine, count = self._engine, 0
        while count < limit:
            self._scope.cancel.check()
            token = self._next_token()
            count += 1
            if engine.api.vocab_is_eog(engine.vocab, token):
                return self._reply("end_turn", count)
            self._take(engine.piece(token))
            engine.evaluate([token])
        return self._reply("max_tokens", count)

    def _constrain_opening(self) -> None:
        request, grammar, openings = self._request, Grammar(), []
        forced = self._may_call and request.tool_choice == "any"
        if request.output_schema and not forced:
            openings.append(grammar.value(request.output_schema, request.output_schema))
        if self._may_call and (forced or openings):
            calls = calls_expression(grammar, request.tools, may_be_empty=False)
            openings.append(f"{gbnf_text(CALL_TRIGGER)} {calls}")
        if openings:
            self._sampler.constrain(grammar.text(" | ".join(openings)))
        elif request.tools and not self._may_call:
            self._sampler.constrain(_PROSE_ONLY)
        self._constrained = bool(openings)

    def _next_token(self) -> int:
        token = self._sampler.propose()
        if self._may_call and not self._constrained:
            tail, piece = self._written[1 - len(_TRIGGER_BYTES) :], self._engine.piece(token)
            end = (tail + piece).find(_TRIGGER_BYTES) + len(_TRIGGER_BYTES)
            if end >= len(_TRIGGER_BYTES):
                # The grammar starts at this token, so that whatever it adds is checked too.
                lead = piece[: end - len(tail)].decode(errors="ignore")
                grammar = Grammar()
                calls = calls_expression(grammar, self._request.tools, may_be_empty=True)
                self._sampler.constrain(grammar.text(f"{gbnf_text(lead)} {calls}"))
                self._constrained = True
        return self._sampler.settle(token)

    def _take(self, piece: bytes) -> None:
        self._written += piece
        if self._calling:
            return
        text = self._unshown + self._characters.decode(piece)
        if self._may_call and not self._is_typed_answer():
            text, trigger, _ = text.partition(CALL_TRIGGER)
            self._calling = bool(trigger)
            text, self._unshown = (text, "") if trigger else hold_back(text, CALL_TRIGGER)
        self._scope.show("text", text)

    def _is_typed_answer(self) -> bool:
        """The trigger may stand inside a JSON answer's strings, and opens no call there."""
        return bool(self._request.output_schema) and not self._written.startswith(b"<")

    def _reply(self, stop: str, count: int) -> Reply:
        self._scope.show("text", self._unshown)
        # Not final: the limit may have cut the last character in two.
        text = codecs.getincrementaldecoder("utf-8")("replace").decode(self._written)
        self._scope.log.write("response", text)
        prose, _, calls = text.partition(CALL_TRIGGER) if self._calling else (text, "", "")
        content = [text_block(prose)] if prose.strip() else []
        content += read_calls(calls) if self._calling else []
        return Reply(content, stop, Usage(output_tokens=count))
