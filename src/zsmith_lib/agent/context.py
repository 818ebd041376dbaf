"""Keeping a conversation inside the model's context window."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..base.errors import AuthError, ContextOverflowError, ModelError, QuotaError
from ..base.jsondata import Json, dump_json
from ..config.properties import split_list
from ..core.messages import BYTES_PER_TOKEN, Message, Usage, estimated_tokens, text_block, text_of
from ..core.scope import RunScope
from ..skills.offer import SkillOffer
from .history import History, blocks_in_messages
from .results import shortened
from .summary import SUMMARY_MARK, summarize

# As shares of the window.
_COMPACT_AT = 0.65
_PRUNE_AT = 0.70
_SUMMARY_REQUEST = 0.5
# As shares of the free room: what the system prompt, the tools and the task leave of the window.
_WORTH_SHRINKING = 0.6
_KEPT_TAIL = 0.25
_LONGEST_NOTES = 0.125

# After an overflow: the share of the request that is taken to fit where the error names no limit,
# and the least size that the request is taken to have had, as a multiple of the window.
_GUESSED_WINDOW_SHARE = 0.8
_LEAST_OVERFLOW = 1.1

# In bytes.
_SMALLEST_SUMMARY_REQUEST = 400
_LOWEST_NOTES_LIMIT = 100
_HIGHEST_NOTES_LIMIT = 12_000

# A result is left whole while it is small, or only a little over its share of the room.
_SMALL_RESULT_TOKENS = 150
_RESULT_SHARE_SLACK = 1.2
_SHORTEST_FITTED_CHARACTERS = 100
_ASSUMED_WINDOW = 32_000  # for a summary that is asked for while the window is unknown
_PRUNED_NOTE = "(Other messages were dropped without a summary.)"
_SKILLS_NOTE = "The text of these skills is gone. Call load_skill again before you follow one: "


class ContextKeeper:
    """Shrinks one run's history. `task` holds the prompts that must survive word for word."""

    def __init__(
        self, history: History, prefix: object, task: list[Message], scope: RunScope
    ) -> None:
        self._task = task
        self._history = history
        self._meter = history.meter
        self._scope = scope
        self._prefix_tokens = estimated_tokens(dump_json(prefix))
        self._may_summarize = scope.config.flag("context.compact")
        known = scope.model.context_window(scope)
        self._declared = known or scope.config.integer("llm.context.window")

    @property
    def _window(self) -> int:
        """The smaller of the declared window and the learnt one, or 0 while both are unknown."""
        sizes = (self._declared, self._scope.model.learnt_window, self._meter.guessed_window)
        known = [size for size in sizes if size]
        return int(min(known, default=0))

    def _count(self) -> float:
        """Return the tokens that the next request will have."""
        return self._meter.count(self._history.messages, self._prefix_tokens)

    def _size(self, messages: Sequence[Message]) -> float:
        return self._meter.scale * sum(estimated_tokens(message.content) for message in messages)

    def _free(self, window: int) -> float:
        """Return the tokens that the system prompt, the tools and the task leave of a window."""
        return window - self._prefix_tokens * self._meter.scale - self._size(self._task)

    def fill(self) -> Json:
        """Return how full the window is, as fields of an event."""
        return {"context_tokens": round(self._count()), "context_window": self._window}

    def note_usage(self, usage: Usage) -> None:
        self._meter.anchor(usage.input_tokens)

    def make_room(self) -> None:
        """Shrink the history if the next request would come close to the window."""
        count = self._count()
        window = self._window
        threshold = _COMPACT_AT if self._may_summarize else _PRUNE_AT
        if not window or count < window * threshold:
            return
        # Beside a large task, that share alone would be reached again on every turn.
        room_left = window - count
        if room_left <= self._free(window) * (1 - _WORTH_SHRINKING):
            self._shrink(window, may_prune=count >= window * _PRUNE_AT)

    def recover_from(self, error: ContextOverflowError) -> bool:
        """Learn the limit, shrink, and say whether the request is worth sending again."""
        model = self._scope.model
        count = self._count()
        too_large = min(count, self._window or count)  # the least size that is known not to fit
        window = error.limit or int(too_large * _GUESSED_WINDOW_SHARE)
        self._meter.anchor(max(count, window * _LEAST_OVERFLOW))
        has_shrunk = self._shrink(window, may_prune=True)
        if error._is_guess:  # it holds for this conversation, and not for all on the model
            self._meter.guessed_window = window if has_shrunk else 0
        elif has_shrunk or error.limit:  # a size that did not help would mislead later runs
            model.learnt_window = window
        return has_shrunk

    def compact(self, keep: int) -> bool:
        """Sum up all but the last `keep` prompts and what followed them."""
        messages = self._history.messages
        starts = user_prompt_indexes(messages)
        kept = min(keep, len(starts))
        cut = starts[-kept] if kept else len(messages)
        self._may_summarize = True
        return self._shrink(self._window or _ASSUMED_WINDOW, may_prune=False, cut=cut)

    def _shrink(self, window: int, may_prune: bool, cut: int | None = None) -> bool:
        """Replace the messages before `cut` by notes, and say whether the history has changed.

        Without a `cut`, as many of the newest messages stay as fit their share of the room.
        Unless `may_prune`, nothing is dropped without a summary.
        """
        messages = self._history.messages
        started = time.monotonic()
        tokens_before = self._count()
        room = self._free(window) * _KEPT_TAIL
        if room <= 0:  # the task can never fit, so the history is not given up for it
            return False
        if cut is None:
            cut = self._first_kept(messages, room)

        task, older = self._task_and_others(messages[:cut])
        earlier_summary = ""
        if older and _is_summary(older[0]):
            earlier_summary = older.pop(0).text.removeprefix(SUMMARY_MARK).strip()
        notes, _, earlier_skills = earlier_summary.partition(_SKILLS_NOTE)
        method = "elide"  # with no older messages, only the newest results can be shortened
        if older:
            notes, method = self._notes_for(older, notes.strip(), window)
        notes = _with_skills_note(notes, split_list(earlier_skills) + _loaded_skills(older))

        tail = self._with_fitting_results(messages[cut:], room)
        if method == "prune" and not may_prune:
            return False
        if not older and tail == messages[cut:]:
            return False

        kept = task + tail
        if notes:
            kept.insert(0, Message("user", [text_block(f"{SUMMARY_MARK}\n{notes}")]))
        self._history.replace(kept)
        meta = {
            "method": method,
            "window": window,
            "messages_dropped": len(older),
            "tokens_before": round(tokens_before),
            "tokens_after": round(self._count()),
            "duration": time.monotonic() - started,
        }
        self._scope.emit("compaction", meta, {"text": notes})
        return True

    def _task_and_others(self, messages: list[Message]) -> tuple[list[Message], list[Message]]:
        """Split messages into the task's prompts and all others."""
        # By their content, which stays the same object when the history rebuilds its messages.
        in_task = {id(message.content) for message in self._task}
        task = []
        others = []
        for message in messages:
            if id(message.content) in in_task:
                task.append(message)
            else:
                others.append(message)
        return task, others

    def _first_kept(self, messages: list[Message], room: float) -> int:
        """Return the index from which the newest messages fit `room`.

        The newest exchange always stays, and no cut falls between a call and its result.
        """
        cut = len(messages)
        for index in reversed(range(len(messages))):
            room -= self._size([messages[index]])
            keeps_any = cut < len(messages)
            if room < 0 and keeps_any:
                break
            if not messages[index].blocks("tool_result"):
                cut = index
        return cut

    def _notes_for(self, older: list[Message], notes: str, window: int) -> tuple[str, str]:
        """Return the notes that stand for `older`, and how they were made: "summary" or "prune"."""
        if self._may_summarize:
            try:
                return self._summary_of(older, notes, window), "summary"
            except ModelError as error:
                # The next request would fail too, so pruning would lose messages for nothing.
                if error.retryable or isinstance(error, (AuthError, QuotaError)):
                    raise
                self._scope.notice(
                    "not_summarized", f"Older messages could not be summed up. {error}"
                )
        earlier_notes = notes.removesuffix(_PRUNED_NOTE).strip()
        return f"{earlier_notes}\n{_PRUNED_NOTE}".strip(), "prune"

    def _summary_of(self, older: list[Message], notes: str, window: int) -> str:
        """Have the model merge `older` into the notes, in requests that fit the window."""
        bytes_per_token = BYTES_PER_TOKEN / self._meter.scale
        room = int(window * _SUMMARY_REQUEST * bytes_per_token)
        room = max(room, _SMALLEST_SUMMARY_REQUEST)
        longest = int(self._free(window) * _LONGEST_NOTES * bytes_per_token)
        longest = min(max(longest, _LOWEST_NOTES_LIMIT), _HIGHEST_NOTES_LIMIT)
        if self._task:  # its first prompt tells the model what matters
            older = [self._task[0], *older]
        return summarize(older, notes, longest, room, self._scope)

    def _with_fitting_results(self, tail: list[Message], room: float) -> list[Message]:
        """Cut the middle out of the newest results, if they alone are too large for `room`."""
        if not tail:
            return tail
        *earlier, newest = tail
        results = newest.blocks("tool_result")
        if not results or self._size([newest]) <= room:
            return tail
        share = room / self._meter.scale / len(results)
        fitted = [self._fitted(result, share) for result in results]
        if fitted == results:
            return tail
        after_results = newest.content[len(results) :]
        return [*earlier, Message("user", fitted + after_results)]

    def _fitted(self, result: Json, tokens: float) -> Json:
        """Return a tool result that is shortened to about this many tokens."""
        size = estimated_tokens(result["content"])
        if size <= max(tokens * _RESULT_SHARE_SLACK, _SMALL_RESULT_TOKENS):
            return result
        text = text_of(result["content"])
        if not isinstance(result["content"], str):
            text += "\n[Its images did not fit the context window.]"
        text_tokens = max(estimated_tokens(text), 1)
        limit = max(_SHORTEST_FITTED_CHARACTERS, int(len(text) * tokens / text_tokens))
        content = shortened(text, limit, "to fit the context window", self._scope)
        return {**result, "content": content}


def _loaded_skills(messages: Sequence[Message]) -> list[str]:
    """List the names of the skills that the model has loaded in these messages."""
    names = []
    for call in blocks_in_messages(messages, "tool_use"):
        if call["name"] == SkillOffer.name and "name" in call["input"]:
            names.append(str(call["input"]["name"]))
    return names


def _with_skills_note(notes: str, skills: list[str]) -> str:
    """Return the notes with a last line that names each skill whose text has been dropped."""
    distinct = dict.fromkeys(skills)
    names = ", ".join(distinct)
    if not names:
        return notes
    return f"{notes.strip()}\n{_SKILLS_NOTE}{names}"


def is_user_prompt(message: Message) -> bool:
    """Say whether the user wrote a message. Summaries and tool results have that role too."""
    if message.role != "user" or _is_summary(message):
        return False
    return not message.blocks("tool_result")


def user_prompt_indexes(messages: Sequence[Message]) -> list[int]:
    return [index for index, message in enumerate(messages) if is_user_prompt(message)]


def _is_summary(message: Message) -> bool:
    return message.role == "user" and message.text.startswith(SUMMARY_MARK)
