"""Every exception that zsmith raises. Each message ends in what to do next."""

from __future__ import annotations

from typing import Any

# What reading data of the wrong shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class ZsmithError(Exception):
    """The base of every error that zsmith raises.

    Attributes:
        run_id: The run that it ended, or "" if there was none.
        usage: The `Usage` of that run until then, or None.
        cost: The US dollars for that usage, or None if they are not known.
        text: What the model had answered by then, such as an answer that does not fit its type.
    """

    run_id = ""
    text = ""
    usage: Any = None
    cost: float | None = None


class ConfigError(ZsmithError):
    """A setting, a file or an agent's definition is wrong."""


class RunInProgressError(ConfigError):
    """A session was closed during a run, which still holds it. `close(wait=True)` waits for it."""


class RealCallForbidden(ConfigError):
    """A test has ruled out real models. It passes through tools, so that the test fails."""


class ToolError(ZsmithError):
    """Raised by a tool to fail with exactly this message, which the model then reads."""


class Denied(ToolError):
    """A tool call was not permitted."""


class NetworkError(ZsmithError):
    """A server could not be reached, went silent or hung up.

    Args:
        message: What went wrong, and what to do next.
        retryable: Whether the same request may succeed if it is sent again.
    """

    def __init__(self, message: str, *, retryable: bool = True) -> None:
        super().__init__(message)
        self.retryable = retryable


class ModelError(ZsmithError):
    """The model or its service failed.

    Args:
        message: What went wrong, and what to do next.
        status: The HTTP status, where there was one.
        retryable: Whether the same request may succeed if it is sent again.
        retry_after: How many seconds the service asked to wait before that, if it said so.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retryable = retryable
        self.retry_after = retry_after


class AuthError(ModelError):
    """The key or login is missing, wrong or expired.

    Args:
        message, status, retryable, retry_after: As for `ModelError`.
    """


class QuotaError(ModelError):
    """The account has run out of credit or quota; waiting a moment will not help.

    Args:
        message, status, retryable, retry_after: As for `ModelError`.
    """


class ContextOverflowError(ModelError):
    """The conversation does not fit the model's context window, even when shortened.

    Args:
        message, status, retryable, retry_after: As for `ModelError`.

    Attributes:
        limit: The window in tokens, where the error named it. Otherwise 0.
    """

    limit = 0
    _is_guess = False  # only the request's size speaks for an overflow


class RefusalError(ModelError):
    """The model or its provider's filter declined. It is reported in `Result.error`.

    Args:
        message, status, retryable, retry_after: As for `ModelError`.
    """


class OutputError(ModelError):
    """The model did not answer with the `output_type`, even when it was corrected.

    Args:
        message, status, retryable, retry_after: As for `ModelError`.
    """


class Cancelled(BaseException):
    """Ends a cancelled run. It derives from `BaseException`, so `except Exception` misses it."""


def described_error(error: BaseException) -> str:
    """Return an error's message, after the name of its class unless it is one of ours."""
    message = str(error)
    if isinstance(error, ZsmithError):
        return message
    class_name = type(error).__name__
    return f"{class_name}: {message}" if message else class_name


def reason_of(error: BaseException) -> str:
    """Return the cause alone, without an OSError's number and path."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
