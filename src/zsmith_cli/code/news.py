"""What the model is told beside a prompt.

None of it goes into the system prompt, where a change would void the provider's cache.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

from zsmith import Message, typed_text

NEWS_START = "[The user has "
MODE_REMARKS = {
    "plan": "You can only read. Find out what the task needs, and end with a plan to accept: "
    "the steps, the files, and how you will check the result.",
    "manual": "They approve each edit, and each command that is not read_only.",
    "auto-review": "A reviewer checks each edit, and each command that is not read_only.",
    "workspace": "Whatever stays in the sandbox runs unasked.",
    "always-approve": "Your calls run unasked.",
}
_MODE = "chosen the mode "
_DATE = "sent this on "
_GIT = "this state in git, which you are told only once:\n"


def as_news(what_the_user_has: str) -> str:
    return f"{NEWS_START}{what_the_user_has}]\n"


def _is_news(text: str) -> bool:
    return text.startswith(NEWS_START)


def asked_in(message: Message) -> str:
    """Return what the user has typed. A command's output or a file has no say in the task."""
    return typed_text(block for block in message.content if not _is_news(block.get("text", "")))


def news_in(history: Sequence[Message]) -> str:
    """Return all the news that the model still has."""
    prompts = (message for message in history if message.role == "user")
    texts = (block["text"] for message in prompts for block in message.blocks("text"))
    return "".join(filter(_is_news, texts))


def deeds_in(prompt: Message) -> str:
    """Return the news of what the user had done before a prompt, such as an undo."""
    situation = tuple(NEWS_START + topic for topic in (_MODE, _DATE, _GIT))
    texts = (block["text"] for block in prompt.blocks("text"))
    return "".join(
        f"{text}\n" for text in texts if _is_news(text) and not text.startswith(situation)
    )


def mode_news(told: str, mode: str, is_small: bool) -> str:
    """Tell the mode if it has changed. A small model hears only of planning, and of its end."""
    if is_small and mode != "plan" and NEWS_START + _MODE not in told:
        return ""
    return _unless_told(told, _MODE, f"{mode}. {MODE_REMARKS[mode]}")


def date_news(told: str) -> str:
    return _unless_told(told, _DATE, time.strftime("%Y-%m-%d."))


def git_news(told: str, read_state: Callable[[], str]) -> str:
    state = "" if NEWS_START + _GIT in told else read_state()
    return as_news(_GIT + state) if state else ""


def _unless_told(told: str, topic: str, fact: str) -> str:
    news = as_news(topic + fact)
    last = told.rfind(NEWS_START + topic)
    return "" if last >= 0 and told.startswith(news.rstrip(), last) else news
