"""How many tokens the next request will have."""

from __future__ import annotations

from ..core.messages import Message, estimated_tokens

_HIGHEST_TOKEN_SCALE = 4.0


class TokenMeter:
    """A request's size: the provider's last count, plus an estimate of what has come since.

    It lasts as long as its conversation, and estimates each message once.
    """

    def __init__(self) -> None:
        self.scale = 1.0  # how much denser than the estimate this conversation has proved
        self.guessed_window = 0  # from an error that only may have been an overflow
        self._history: list[Message] | None = None
        self._counted = 0  # how many messages of that history are in the estimate
        self._estimate = 0.0
        self._correction = 0.0  # what the scaled estimate lacked of the provider's last count

    def count(self, messages: list[Message], prefix_tokens: float) -> float:
        """Return the tokens of a request with these messages.

        A history that has changed, and not just grown, must come as another list.
        """
        if messages is not self._history:
            self._history = messages
            self._counted = 0
            self._estimate = prefix_tokens
            self._correction = 0.0
        added = messages[self._counted :]
        self._counted = len(messages)
        self._estimate += sum(estimated_tokens(message.content) for message in added)
        return self._estimate * self.scale + self._correction

    def anchor(self, tokens: float) -> None:
        """Take `tokens` as the true size of what was last counted."""
        if tokens and self._estimate:
            self.scale = min(max(tokens / self._estimate, 1.0), _HIGHEST_TOKEN_SCALE)
            self._correction = tokens - self._estimate * self.scale
