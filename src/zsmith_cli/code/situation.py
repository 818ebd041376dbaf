"""Finding out the mode, the date and git's state, for the news that goes with a prompt."""

from __future__ import annotations

from typing import TYPE_CHECKING

from zsmith import (
    CancelToken,
    Control,
    ShellTool,
    ToolError,
    elide,
    git_folders,
    is_guided,
    permission_for,
)

from .news import date_news, git_news, mode_news, news_in

if TYPE_CHECKING:
    from .coder import Coder

GIT_STATE = "exec 2>/dev/null; git status --short --branch | head -n 20; git log --oneline -5; true"
GIT_STATE_SECONDS = 5
GIT_STATE_CHARS = 1200


class Situation:
    """Gathers a coder's news. Once git has been too slow, it is not asked again."""

    def __init__(self, coder: Coder) -> None:
        self._coder = coder
        self._is_git_slow = False

    def news(self, cancel: CancelToken) -> str:
        """Return what the model does not know yet. A small one hears only of the mode."""
        coder = self._coder
        told = news_in(coder.history)
        is_small = is_guided(coder.conversation.open_model(), coder.config)
        news = mode_news(told, coder.mode, is_small)
        if is_small:
            return news
        return news + date_news(told) + git_news(told, lambda: self._git_state(cancel))

    def _git_state(self, cancel: CancelToken) -> str:
        """Ask git in the sandbox: a repository's own settings can name programs for it to run."""
        coder = self._coder
        may_run = permission_for(coder.shell, "safe", coder.config) == "allow"
        if not may_run or not coder.sandbox:
            return ""
        if self._is_git_slow or not git_folders(coder.tree):
            return ""
        try:
            with coder.conversation.scope(Control(cancel)):
                state = ShellTool(coder.tree).execute(GIT_STATE, GIT_STATE_SECONDS, read_only=True)
        except ToolError:
            self._is_git_slow = True
            return ""
        if not state.startswith("## "):  # the branch's line, which comes unless git has failed
            return ""
        return elide(state, GIT_STATE_CHARS, "")
