"""One reply. The model writes freely until it opens a call; from there a grammar holds it."""

from __future__ import annotations

import codecs
import re

from ...core.messages import CALL_WAS_CUT, Usage, call_block, text_block
from ...core.model import Reply, Request
from ...core.scope import RunScope
from .dialects import GENERIC_DIALECT
from .engine import Engine
from .format import Rendered
from .grammar import JsonGrammar
from .reading import ReplyText
from .rules import Follower, Form, Rules, all_of, any_of, repeated
from .sampler import Sampler

_PROSE_ONLY = all_of(("class", "^<\\x5b{\\x00-\\x20"), repeated(("class", "^\\x00")))
# The end of a text, as far as a tokenizer could join it to whatever comes next.
_LAST_WORD = r"(?:[\W_]?[^\W_]+| ?[^\w\s]+\s*|_+|\s+)\Z"


class Generation:
    def __init__(
        self,
        sampler: Sampler,
        request: Request,
        prompt: Rendered,
        marks: tuple[str, str],
        scope: RunScope,
    ) -> None:
        self._engine: Engine = sampler.engine
        self._sampler, self._request, self._scope = sampler, request, scope
        self._dialect, self._marks = prompt.dialect, marks
        self._may_call = bool(request.tools) and request.tool_choice != "none"
        self._is_forced = self._may_call and request.tool_choice == "any"
        is_thinking = prompt.text.rstrip().endswith(marks[0])
        self._may_think = not is_thinking and not prompt.text.rstrip().endswith(marks[1])
        self._text = ReplyText(
            marks, prompt.dialect if self._may_call else None, is_thinking, scope.show
        )
        must_not_call = bool(request.tools) and not self._may_call
        self._needs_opening = bool(request.output_schema) or self._is_forced or must_not_call
        self._batches = scope.config.flag("local.batch.fixed.text")
        self._rules = Rules()
        self._follower: Follower | None = None
        self._written = b""
        self._guess: list[int] = []
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")

    def run(self, limit: int) -> Reply:
        engine, count = self._engine, 0
        while count < limit:
            self._scope.cancel.check()
            token, count = self._next_token(), count + 1
            if token is None or engine.api.vocab_is_eog(engine.vocab, token):
                return self._reply("end_turn", count)
            if self._echoes_a_result(token):
                return Reply([], "end_turn", Usage(output_tokens=count))
            self._take(token)
            fixed, guess = self._take_fixed_text(limit - count)
            count += len(fixed)
            if self._follower and self._follower.must_end:  # the next prompt evaluates these
                return self._reply("end_turn", count)
            self._advance(token, fixed, guess if count < limit and engine.can_rewind else [])
        return self._reply("max_tokens", count)

    def _echoes_a_result(self, token: int) -> bool:
        """Up to this token, `<tool_response>` could have been a call, so none of it was shown."""
        start = self._written[:20] + self._engine.piece(token)
        return self._may_call and start.lstrip().startswith(b"<tool_r")

    def _advance(self, token: int, fixed: list[int], guess: list[int]) -> None:
        """A guess rides along in the batch. If the model then chooses it, that step is free."""
        engine, tokens = self._engine, [token, *fixed, *guess]
        if self._guess == [token]:
            del tokens[0]
        elif self._guess:
            engine.rewind(len(engine.tokens) - 1)
        if len(tokens) == len(guess):  # the logits that would test it are those at hand
            tokens, guess = [], []
        if tokens:
            engine.evaluate(tokens, self._scope.cancel, 1 + len(guess))
        self._guess, self._sampler.place = guess, -1 - len(guess)

    def _next_token(self) -> int | None:
        token = self._sampler.propose()
        if self._follower is None:
            self._constrain_at(self._engine.piece(token).decode(errors="ignore"))
        if self._sampler.accept(token):
            return token
        # A family may end its calls with a token that llama.cpp does not count as an end.
        is_complete = self._follower and self._follower.may_end
        return None if is_complete else self._sampler.best_allowed()

    def _constrain_at(self, piece: str) -> None:
        """The grammar starts at this token, so that whatever that adds is checked too."""
        text = self._text
        if self._needs_opening:
            opened = text.held + piece if text.part == "start" else ""
            opens_thought = (
                self._may_think and len(opened) > 2 and self._marks[0].startswith(opened)
            )
            if text.part != "thinking" and not opens_thought:
                self._constrain(self._opening())
        elif opening := text.opening_in(piece):
            trigger, lead = opening
            calls = self._dialect.calls(self._rules, self._request.tools)
            if self._dialect is GENERIC_DIALECT:  # its way to say that no tool fits
                calls = any_of([calls, self._dialect.closing])
            self._constrain(all_of(lead, self._dialect.triggers[trigger], calls))

    def _opening(self) -> Form:
        request, rules, options, as_calls = self._request, self._rules, [], None
        space = repeated(("class", " \\n"), 0, 3) if self._written else all_of()
        if self._may_call:
            triggers = [trigger + rest for trigger, rest in self._dialect.triggers.items()]
            options.append(all_of(any_of(triggers), self._dialect.calls(rules, request.tools)))
            as_calls = Follower(rules, all_of(space, options[0]))
        if request.output_schema and not self._is_forced:
            options.append(JsonGrammar(rules, request.output_schema).value(request.output_schema))
        self._text.decide_by(as_calls)
        return all_of(space, any_of(options or [_PROSE_ONLY]))

    def _constrain(self, form: Form) -> None:
        self._sampler.constrain(self._rules.gbnf(form))
        self._follower = Follower(self._rules, form)

    def _take(self, token: int) -> None:
        piece = self._engine.piece(token)
        self._written += piece
        text = self._characters.decode(piece)
        if self._follower:
            self._follower.feed(text)
        self._text.feed(text)

    def _take_fixed_text(self, most: int) -> tuple[list[int], list[int]]:
        """The tokens that the grammar leaves no choice about, and the likely one after them."""
        if not (self._batches and self._follower) or self._characters.getstate()[0]:
            return [], []
        tokens, sure = self._fixed_tokens(*self._follower.fixed_text())
        for count, token in enumerate(tokens):
            if count == min(sure, most) or not self._sampler.accept(token):
                return tokens[:count], [token]
            self._take(token)
        return tokens, []

    def _fixed_tokens(self, text: str, is_last: bool) -> tuple[list[int], int]:
        """As the tokenizer gives them at this place, and how many hold whatever comes next."""
        if not text:
            return [], 0
        engine, size = self._engine, len(text.encode())
        before = self._written[-64:].decode(errors="ignore")
        tokens, ends = engine.tokenize(before + text, control_tokens=True), [size]
        while tokens[: -len(ends)] and ends[-1] > 0:
            ends.append(ends[-1] - len(engine.piece(tokens[-len(ends)])))
        if ends[-1] != 0:  # a token spans the start, so the model chose other bounds
            return [], 0
        tokens, ends = tokens[1 - len(ends) :], ends[-2::-1]
        open_end = None if is_last else re.search(_LAST_WORD, text)
        closed = (end for token, end in zip(tokens, ends) if engine.is_special(token))
        sure = max([size - len(open_end[0].encode()) if open_end else size, *closed])
        return tokens, sum(end <= sure for end in ends)

    def _reply(self, stop: str, count: int) -> Reply:
        self._scope.log.write("response", self._written.decode(errors="replace"))
        text, written = self._text, self._text.finish()
        thought = text.thinking.strip()
        content = [{"type": "thinking", "thinking": thought}] if thought else []
        if text.prose.strip():
            content.append(text_block(text.prose))
        calls = list(self._dialect.read(written, self._request.tools))
        if written and not calls and stop == "max_tokens":
            calls = [{**call_block(None, "", {}), "fault": CALL_WAS_CUT}]
        return Reply(content + calls, stop, Usage(output_tokens=count))
