"""News: what the model is told beside a prompt, in notes such as "[The user has chosen ...]".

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
    news = []
    for message in history:
        if message.role == "user":
            news += _news_texts(message)
    return "".join(news)


def deeds_in(prompt: Message) -> str:
    """Return the news of what the user had done before a prompt, such as an undo."""
    situation = (NEWS_START + _MODE, NEWS_START + _DATE, NEWS_START + _GIT)
    return "".join(f"{text}\n" for text in _news_texts(prompt) if not text.startswith(situation))


def _news_texts(message: Message) -> list[str]:
    return [block["text"] for block in message.blocks("text") if _is_news(block["text"])]


def mode_news(told: str, mode: str, is_small: bool) -> str:
    """Tell the mode if it has changed. A small model hears only of planning, and of its end."""
    concerns_a_small_model = mode == "plan" or NEWS_START + _MODE in told
    if is_small and not concerns_a_small_model:
        return ""
    return _unless_told(told, _MODE, f"{mode}. {MODE_REMARKS[mode]}")


def date_news(told: str) -> str:
    return _unless_told(told, _DATE, time.strftime("%Y-%m-%d."))


def git_news(told: str, read_state: Callable[[], str]) -> str:
    """Tell git's state, unless that has been done."""
    if NEWS_START + _GIT in told:
        return ""
    state = read_state()
    return as_news(_GIT + state) if state else ""


def _unless_told(told: str, topic: str, fact: str) -> str:
    """Return a fact as news, or "" if the latest news on its topic says the same."""
    news = as_news(topic + fact)
    last = told.rfind(NEWS_START + topic)
    if last >= 0 and told.startswith(news.rstrip(), last):
        return ""
    return news
