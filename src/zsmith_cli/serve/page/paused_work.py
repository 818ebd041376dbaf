"""What the tools of a paused conversation have open, such as a browser or a running command."""

from __future__ import annotations

import threading

from zsmith import Conversation, Resources

_KEPT_SECONDS = 900


class PausedWork:
    """Keeps the resources of each paused conversation for a while, until its next run.

    Each run has a new fork of the agent, so a pause would otherwise close all that is open.
    """

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Resources, threading.Timer]] = {}

    def keep(self, session: str, conversation: Conversation) -> None:
        """Take over the resources of a conversation that is about to be closed."""
        timer = threading.Timer(_KEPT_SECONDS, self.drop, [session])
        timer.daemon = True
        self._kept[session] = conversation.resources, timer
        conversation.resources = Resources()
        timer.start()

    def take(self, session: str) -> Resources:
        """Return what is kept for a session, or else new resources."""
        kept = self._kept.pop(session, None)
        if not kept:
            return Resources()
        resources, timer = kept
        timer.cancel()
        return resources

    def drop(self, session: str) -> None:
        self.take(session).close()

    def close(self) -> None:
        for session in list(self._kept):
            self.drop(session)
