"""One reply. The model writes freely until it opens a call; from there a grammar holds it."""

from __future__ import annotations

import codecs
import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence

from ....base.records import Record
from ....core.messages import Usage, text_block
from ....core.model import Constraints, Reply, Request
from ..chat.dialects import GENERIC_DIALECT, cut_call_block
from ..chat.format import Rendered
from ..chat.grammar import JsonGrammar
from ..chat.reading import ReplyText
from ..chat.rules import Follower, Form, Rules, all_of, any_of, repeated
from .drafting import DraftedToken, Drafter, DraftMemory, Evidence, Guess
from .engine import Engine
from .fixed_text import NO_FIXED_TOKENS, FixedTokens, fixed_tokens, tokens_in_place
from .sampler import Sampler, Sampling
from .weighing import WeighedToken, weighed_choice

# A text that starts with neither white space nor `<`, `[` or `{`, which could open a call.
_PROSE_ONLY = all_of(("class", "^<\\x5b{\\x00-\\x20"), repeated(("class", "^\\x00")))
_LEAST_DRAFT_CHANCE = 0.1
_SHORTEST_TRUSTED_MATCH = 3  # tokens; the grammar's likely token beats a shorter one
_ECHO_BYTES = 20  # how far into a reply an echoed result can start
_UNRANKED_LOGPROB = -20.0  # of a token that was not among the likeliest


class ReplyPlan(Record):
    """Everything that decides how one reply is written."""

    request: Request
    rendered: Rendered
    prompt: list[int]
    opening: int  # how many of the prompt's tokens are the system prompt and the tools
    thinking_marks: tuple[str, str]
    sampling: Sampling
    most_tokens: int
    most_drafted: int  # in one batch
    batches_fixed_text: bool
    is_repeatable: bool  # the user has set a seed, so nothing that was timed or learnt may count
    is_last: bool  # the conversation ends with this reply, unless that has a call
    can_think: bool  # the template knows thoughts, or the user wants them
    option_tokens: Sequence[int] = ()  # with them nothing is written, and they are only weighed

    @property
    def starts_in_thought(self) -> bool:
        """Whether the template has opened a thought at the prompt's end."""
        opening_mark, _ = self.thinking_marks
        return self.rendered.text.rstrip().endswith(opening_mark)

    @property
    def starts_after_thought(self) -> bool:
        """Whether the template has closed a thought at the prompt's end."""
        _, closing_mark = self.thinking_marks
        return self.rendered.text.rstrip().endswith(closing_mark)


class Generation:
    """A reply in the making, on the engine's thread.

    `tokens` is the prompt and what has been written. The scheduler has them evaluated, with as
    much of `draft` as pays, and calls `advance` with the logits, until there is a `reply`.
    """

    def __init__(
        self,
        engine: Engine,
        plan: ReplyPlan,
        memory: DraftMemory,
        show: Callable[[str, str], object],
    ) -> None:
        request = plan.request
        self.tokens = list(plan.prompt)
        self.written = b""
        self.reply: Reply | None = None
        self._engine = engine
        self._plan = plan
        self._sampler = Sampler(engine, plan.sampling)
        self._characters = codecs.getincrementaldecoder("utf-8")("replace")

        self._dialect = plan.rendered.dialect
        self._constraints = request.constraints or Constraints()
        allowed = [spec for spec in request.tools if spec.name in self._constraints.tools]
        self._tools = allowed or request.tools
        self._calls_judged = 0
        self._may_call = bool(request.tools) and request.tool_choice != "none"
        self._must_call = self._may_call and request.tool_choice == "any"
        must_not_call = bool(request.tools) and not self._may_call

        is_thinking = plan.starts_in_thought
        is_thought_decided = is_thinking or plan.starts_after_thought
        self._may_think = plan.can_think and not is_thought_decided
        dialect = self._dialect if self._may_call else None
        self._text = ReplyText(plan.thinking_marks, dialect, is_thinking, show)

        self._rules = Rules()
        self._follower: Follower | None = None  # from when the grammar starts
        self._is_weighed = bool(request.wants_logprobs or self._constraints.admits)
        self._logprobs: list[tuple[str, float]] = []  # of what was written under the grammar

        self._drafter = Drafter(memory, plan.prompt, engine.piece)
        self._likely: int | None = None  # the next token, as the grammar's fixed text suggests
        self._guessed: Guess | None = None
        self._guessed_at = 0  # the count of tokens before that guess

        # Such a reply is held to a grammar from its start, or from the end of its thought.
        self._needs_opening = bool(request.output_schema) or self._must_call or must_not_call
        thought_may_come_first = is_thinking or self._may_think
        if self._needs_opening and not thought_may_come_first:
            self._constrain(self._opening())  # its fixed start joins the prompt's batch
            self._take_fixed_text()

    @property
    def _tokens_left(self) -> int:
        return self._plan.most_tokens - (len(self.tokens) - len(self._plan.prompt))

    def advance(self, draft: Sequence[int], rows: Mapping[int, int]) -> None:
        """Sample one token, and go on for as long as the draft has foreseen what is written.

        `rows` maps a count of drafted tokens to the batch's row with the logits that follow them.
        """
        if self._plan.option_tokens:
            self._weigh_options(rows[0])
            return
        start = len(self.tokens)
        taken: list[int] = []
        while not self.reply:
            is_foreseen = len(taken) in rows and taken == draft[: len(taken)]
            if not is_foreseen:
                return
            self._sample(rows[len(taken)])
            taken = self.tokens[start:]

    def _weigh_options(self, row: int) -> None:
        """End with no text, and with each option's probability as the first token."""
        all_logits = self._engine.context.logits(row)
        logits = [all_logits[token] for token in self._plan.option_tokens]
        weights = [math.exp(logit - max(logits)) for logit in logits]
        probabilities = [weight / sum(weights) for weight in weights]
        self.reply = Reply([], usage=self._usage(untaken=0), probabilities=probabilities)

    def _sample(self, row: int) -> None:
        """Choose the token that follows a row of the batch, and take it or end the reply."""
        guess = self._next_guess() if self._plan.most_drafted else None
        token, logprob = self._next_token(row)
        if guess:  # also where nothing was drafted, so that learning costs no batch
            self._drafter.memory.learn(guess.evidence, guess.token == token)
        if token is None:
            self._finish("end_turn", untaken=1)
        elif self._engine.ends_reply(token):
            self._drafter.extend(token)
            self._finish("end_turn", untaken=1)
        elif self._echoes_a_result(token):
            self.reply = Reply([], "end_turn", self._usage(untaken=1))
        else:
            self._take(token, logprob)
            self._take_fixed_text()

    def _echoes_a_result(self, token: int) -> bool:
        """Say whether the reply starts with `<tool_response>`, as if it were a tool's result.

        None of it has been shown, since so far it looked like the start of a call.
        """
        start = self.written[:_ECHO_BYTES] + self._engine.piece(token)
        return self._may_call and start.lstrip().startswith(b"<tool_r")

    def _next_token(self, row: int) -> tuple[int | None, float]:
        """Return the token to take, or None to end the reply, and its logprob if it was weighed."""
        token = None
        if self._follower is None:
            token = self._sampler.propose(row)
            self._constrain_at(self._piece_text(token))  # this may start the grammar
        if self._follower and self._is_weighed:
            if weighed := self._weighed_token(row):
                self._sampler.accept(weighed.token)
                return weighed
            token = None
        if token is None:
            token = self._sampler.propose(row)
        if self._sampler.accept(token):
            return token, _UNRANKED_LOGPROB
        # A family may end its calls with a token that llama.cpp does not count as an end.
        if self._follower and self._follower.may_end:
            return None, _UNRANKED_LOGPROB
        return self._sampler.best_allowed(row, token), _UNRANKED_LOGPROB

    def _weighed_token(self, row: int) -> WeighedToken | None:
        """Choose the likeliest token that both the grammar and the request's constraints admit."""
        admits = self._constraints.admits
        answer = "".join(text for text, _ in self._logprobs)
        unfinished = self._unfinished_character()

        def admits_token(token: int) -> bool:
            if not admits:
                return True
            piece = unfinished + self._engine.piece(token)
            return admits(answer, piece.decode(errors="surrogateescape"))

        with contextlib.closing(self._sampler.ranked(row)) as ranked:
            best = weighed_choice(ranked, self._allowed_spelling, admits_token, self._engine.piece)
        if best:
            return best
        # Past a token that is not admitted nothing would hold the string, so it ends here.
        for quote in tokens_in_place(self._engine, b"\n", '"'):
            if self._sampler.allows(quote):
                return WeighedToken(quote, _UNRANKED_LOGPROB)
        return None

    def _allowed_spelling(self, token: int) -> int | None:
        """Return the token if the grammar allows it, or one that lacks only its line break."""
        if self._sampler.allows(token):
            return token
        piece = self._piece_text(token)
        if not piece.endswith("\n"):
            return None
        bare = tokens_in_place(self._engine, b"\n", piece.rstrip())
        if len(bare) == 1 and self._sampler.allows(bare[0]):
            return bare[0]
        return None

    def _unfinished_character(self) -> bytes:
        """Return the last bytes that were written, if they are only a part of a character."""
        return self._characters.getstate()[0]

    def _piece_text(self, token: int) -> str:
        return self._engine.piece(token).decode(errors="ignore")

    def _constrain_at(self, piece: str) -> None:
        """Start the grammar if this token calls for one, so that the token is checked too."""
        if self._needs_opening:
            if not self._belongs_to_thought(piece):
                self._constrain(self._opening())
        elif opening := self._text.opening_in(piece):
            trigger, lead = opening
            calls = self._dialect.calls(self._rules, self._tools)
            if self._dialect is GENERIC_DIALECT:  # its way to say that no tool fits
                calls = any_of([calls, self._dialect.closing])
            self._constrain(all_of(lead, self._dialect.triggers[trigger], calls))

    def _belongs_to_thought(self, piece: str) -> bool:
        """Say whether a piece lies within a thought, or within the mark that opens one."""
        if self._text.part == "thinking":
            return True
        if self._text.part != "start" or not self._may_think:
            return False
        start = self._text.held + piece
        opening_mark, _ = self._plan.thinking_marks
        return len(start) > 2 and opening_mark.startswith(start)

    def _opening(self) -> Form:
        """Return the grammar of a reply that must be calls, an output or prose from its start."""
        request = self._plan.request
        rules = self._rules
        options = []
        as_calls = None
        space = repeated(("class", " \\n"), 0, 3) if self.written else all_of()
        if self._may_call:
            triggers = [trigger + rest for trigger, rest in self._dialect.triggers.items()]
            calls = all_of(any_of(triggers), self._dialect.calls(rules, self._tools))
            options.append(calls)
            as_calls = Follower(rules, all_of(space, calls))
        if request.output_schema and not self._must_call:
            options.append(JsonGrammar(rules, request.output_schema).value(request.output_schema))
        self._text.decide_by(as_calls)
        return all_of(space, any_of(options or [_PROSE_ONLY]))

    def _constrain(self, form: Form) -> None:
        self._sampler.constrain(self._rules.gbnf(form))
        self._follower = Follower(self._rules, form)

    def _take(self, token: int, logprob: float = 0.0) -> None:
        """Add a token to the reply. The sampler's grammar has already accepted it."""
        piece = self._engine.piece(token)
        self.tokens.append(token)
        self.written += piece
        self._drafter.extend(token)
        text = self._characters.decode(piece)
        if self._follower:
            self._follower.feed(text)
            if self._is_weighed:
                self._logprobs.append((text, logprob))
        self._text.feed(text)

    def _take_fixed_text(self) -> None:
        """Take what the grammar fixes, and end the reply if nothing more can follow."""
        if self._unfinished_character():
            fixed = NO_FIXED_TOKENS
        else:
            fixed = self._fixed_tokens(self._follower, self.written)
        self._likely = fixed.likely
        for token in fixed.sure:
            if not self._tokens_left or not self._sampler.accept(token):
                self._likely = None
                break
            self._take(token)
        must_end = self._follower and self._follower.must_end
        if must_end or self._has_last_wanted_call():  # the next prompt evaluates the last tokens
            self._finish("end_turn")
        elif not self._tokens_left:
            self._finish("max_tokens")

    def _has_last_wanted_call(self) -> bool:
        """Say whether a call has just been completed, after which the asker wants no other."""
        ends_after = self._constraints.ends_after
        if not ends_after:
            return False
        read = self._dialect.read(self._text.calls, self._tools)
        calls = [call for call in read if "fault" not in call]
        is_new = len(calls) > self._calls_judged
        self._calls_judged = len(calls)
        return is_new and ends_after(calls)

    def _fixed_tokens(self, follower: Follower | None, written: bytes) -> FixedTokens:
        if follower and self._plan.batches_fixed_text:
            return fixed_tokens(self._engine, follower, written)
        return NO_FIXED_TOKENS

    def draft(self) -> list[DraftedToken]:
        """Guess how the reply goes on. Each guess is followed by what the grammar then fixes."""
        if self._plan.option_tokens:
            return []
        most = min(self._plan.most_drafted, self._tokens_left - 1)
        follower = self._follower
        written = self.written
        likely = self._likely
        draft: list[DraftedToken] = []
        chance = 1.0
        while len(draft) < most:
            if draft:
                guess = self._guess([each.token for each in draft], follower, likely)
            else:
                guess = self._next_guess()
            if not guess or self._engine.ends_reply(guess.token):
                break
            chance *= self._drafter.memory.chance(guess.evidence)
            if chance < _LEAST_DRAFT_CHANCE:
                break
            written += self._engine.piece(guess.token)
            if follower:
                follower = follower.after(self._piece_text(guess.token))
            sure, likely = self._fixed_tokens(follower, written)
            fixed_text = b"".join(map(self._engine.piece, sure))
            written += fixed_text
            if follower:
                follower = follower.after(fixed_text.decode(errors="ignore"))
            if follower and follower.must_end:
                break
            draft.append(DraftedToken(guess.token, chance))
            draft += (DraftedToken(token, chance, is_fixed=True) for token in sure)
        return draft[:most]

    def _next_guess(self) -> Guess | None:
        """Guess the next token. The guess is cached, since drafting and learning both need it."""
        if self._guessed_at != len(self.tokens):
            self._guessed = self._guess([], self._follower, self._likely)
            self._guessed_at = len(self.tokens)
        return self._guessed

    def _guess(
        self, drafted: list[int], follower: Follower | None, likely: int | None
    ) -> Guess | None:
        """Prefer a long match in earlier text, then the grammar's likely token, then any match."""
        allows = functools.partial(self._grammar_allows, follower) if follower else None
        guess = self._drafter.guess(drafted, allows)
        if likely is None:
            return guess
        if guess and guess.evidence.match_length >= _SHORTEST_TRUSTED_MATCH:
            return guess
        return Guess(likely, Evidence(0, is_disputed=False, is_under_grammar=True))

    def _grammar_allows(self, follower: Follower, token: int) -> bool:
        if self._engine.ends_reply(token):
            return follower.may_end
        return bool(follower.after(self._piece_text(token)))

    def _usage(self, untaken: int) -> Usage:
        """Count the tokens. `untaken` is a last one that was sampled and is no part of the text."""
        written = len(self.tokens) - len(self._plan.prompt)
        return Usage(input_tokens=len(self._plan.prompt), output_tokens=written + untaken)

    def _finish(self, stop: str, untaken: int = 0) -> None:
        """Make the reply from the thought, the prose and the calls that were written."""
        text = self._text
        calls_text = text.finish()
        content = []
        if thought := text.thinking.strip():
            content.append({"type": "thinking", "thinking": thought})
        if text.prose.strip():
            content.append(text_block(text.prose))
        calls = list(self._dialect.read(calls_text, self._plan.request.tools))
        has_unread_call = calls_text and not calls
        if has_unread_call and stop == "max_tokens":
            calls = [cut_call_block("")]
        if self._follower is not None:
            self._drafter.remember_call()
        self.reply = Reply(content + calls, stop, self._usage(untaken), logprobs=self._logprobs)

    def close(self) -> None:
        self._sampler.close()
