"""A request for a reply, from the thread that asks to its share of each batch."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Sequence

from ....base.records import Record
from ....core.model import Reply
from .costs import MOST_PADDING, BatchCosts
from .drafting import DraftedToken
from .generation import Generation, ReplyPlan
from .slots import LlamaContext, Slot, SlotInput
from .states import PromptCache, shared_length


class WrittenReply(Record):
    reply: Reply
    text: str  # as the model wrote it, with its markup


class ReplyJob:
    """One request for a reply, shared by the asking thread and the engine's.

    The asking thread reads `output`: pairs of a kind and a piece to show, and last a reply or an
    error.
    """

    def __init__(self, plan: ReplyPlan, cache: PromptCache) -> None:
        self.plan = plan
        self.cache = cache
        self.output: queue.SimpleQueue[tuple[str, str] | WrittenReply | Exception]
        self.output = queue.SimpleQueue()
        self.has_ended = threading.Event()
        self.is_withdrawn = False
        self.generation: Generation | None = None  # from when it first gets a slot
        self.reused_tokens = 0
        self.last_turn = 0.0  # when it last had a place in a batch

    @property
    def tokens(self) -> list[int]:
        return self.generation.tokens if self.generation else self.plan.prompt

    def show(self, kind: str, piece: str) -> None:
        self.output.put((kind, piece))


class RunningJob(Record):
    job: ReplyJob
    generation: Generation
    slot: Slot

    @property
    def is_reading_prompt(self) -> bool:
        return len(self.slot.tokens) < len(self.job.plan.prompt)


class BatchShare:
    """What one running job adds to a batch: the tokens that it needs evaluated, then a draft."""

    def __init__(self, running: RunningJob, room: int) -> None:
        self.running = running
        job, generation, slot = running
        start = len(slot.tokens)
        may_go_on = bool(job.plan.request.tools) or not job.plan.is_last
        checkpoints = job.cache.checkpoints(job.plan.prompt, job.plan.opening, may_go_on)
        ahead = [checkpoint for checkpoint in checkpoints if checkpoint > start]
        end = min(len(generation.tokens), start + room, *ahead)
        self.needed = generation.tokens[start:end]
        self.draft: list[DraftedToken] = []
        self.is_complete = end == len(generation.tokens)  # its next token can then be sampled
        self._ends_at_checkpoint = end in checkpoints

    def __len__(self) -> int:
        return len(self.needed) + len(self.draft)

    def _logit_counts(self) -> list[int]:
        """List the counts of drafted tokens after which a token may have to be sampled."""
        if not self.is_complete:
            return []
        real = [drafted for drafted in self.draft if not drafted.is_padding]
        before_guesses = [count for count, drafted in enumerate(real) if not drafted.is_fixed]
        return [*before_guesses, len(real)]

    def slot_input(self) -> SlotInput:
        tokens = self.needed + [drafted.token for drafted in self.draft]
        outputs = [len(self.needed) - 1 + count for count in self._logit_counts()]
        return SlotInput(self.running.slot, tokens, outputs)

    def take_logits(self, first_row: int) -> None:
        """Sample from the evaluated batch, in which this share began at `first_row`."""
        job, generation, slot = self.running
        job.last_turn = time.perf_counter()
        if self._ends_at_checkpoint:
            job.cache.reached(slot, job.plan.opening)
        if not self.is_complete:
            return
        start = len(generation.tokens)
        draft = [drafted.token for drafted in self.draft]
        last_needed = first_row + len(self.needed) - 1
        rows = {count: last_needed + count for count in self._logit_counts()}
        generation.advance(draft, rows)
        if draft:
            # The last token stays to be evaluated, even if it was drafted: its logits are needed.
            slot.rewind(start + shared_length(draft, generation.tokens[start:-1]))


def planned_batch(
    running: Sequence[RunningJob], context: LlamaContext, costs: BatchCosts
) -> list[BatchShare]:
    """Fill one batch: first with replies under way, then with prompts, then with drafts."""
    if any(one.job.plan.is_repeatable for one in running):
        costs = costs.untimed()
    pending = sum(len(one.generation.tokens) - len(one.slot.tokens) for one in running)
    room = min(context.batch_size, costs.first_part(pending))
    replies = [one for one in running if not one.is_reading_prompt]
    if len(replies) > room:
        replies.sort(key=lambda one: one.job.last_turn)
    prompts = [one for one in running if one.is_reading_prompt]
    shares = []
    for one in replies + prompts:
        if not room:
            break
        share = BatchShare(one, room)
        shares.append(share)
        room -= len(share)
    if context.can_rewind:  # or a wrong guess could not be taken back
        _add_drafts(shares, context, costs)
    return shares


def _add_drafts(shares: list[BatchShare], context: LlamaContext, costs: BatchCosts) -> None:
    """Add the likeliest drafted tokens of all replies, as many as the batch's cost allows."""
    complete = [share for share in shares if share.is_complete]
    drafting = [share for share in complete if share.running.job.plan.most_drafted]
    if not drafting:
        return
    offers = []
    for share in drafting:
        for token in share.running.generation.draft():
            offers.append((share, token))
    offers.sort(key=lambda offer: offer[1].chance, reverse=True)  # each draft keeps its order
    padding = DraftedToken(drafting[0].needed[-1], chance=0.0, is_padding=True)
    offers += [(drafting[0], padding)] * MOST_PADDING
    certain = sum(map(len, shares))
    longest = max(len(share.running.generation.tokens) for share in drafting)
    room = min(context.batch_size - certain, context.length - longest)
    del offers[room:]
    count = costs.worth_trying(certain, len(complete), [token for _, token in offers])
    for share, token in offers[:count]:
        share.draft.append(token)
