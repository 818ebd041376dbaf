"""Telling a service's errors apart, so that only what can succeed is tried again."""

from __future__ import annotations

import contextlib
import math
import re
import time
from collections.abc import Callable
from typing import Any

from ..base.errors import AuthError, ContextOverflowError, ModelError, QuotaError
from ..base.jsondata import Json, dump_json
from ..base.text import one_line, well_formed
from .target import Target

_OUT_OF_QUOTA = (
    # OpenAI and Anthropic, as a code or a type
    "insufficient_quota|billing_hard_limit_reached|credit_balance_exhausted|usage_limit_reached"
    "|_spend_limit_exceeded|organization_usage_limit_exceeded|enforced_spend_limit_reached"
    "|credit balance is too low"  # Anthropic, under status 400
    '|"quotaId":"[^"]*PerDay'  # Gemini
)
_CONTEXT_OVERFLOW = (
    "prompt is too long"  # Anthropic
    "|input is too long"  # Bedrock
    "|context_length_exceeded"  # OpenAI
    "|maximum context length"  # DeepSeek, OpenRouter, vLLM
    "|reduce the length of the messages"  # Groq
    "|maximum prompt length"  # xAI
    "|input token count"  # Gemini
    "|exceeded max context length"  # Ollama's cloud
    "|exceed_context_size_error"  # llama-server
    "|context size has been exceeded|trying to keep the first"  # LM Studio
    "|exceeded model token limit"  # Kimi
    "|longer than the model.s context length|`inputs` tokens \\+"  # Together, TGI
    "|range of input length should be"  # DashScope
    "|prompt (too long|exceeds max length)|model_context_window_exceeded"  # z.ai
    "|context window exceeds limit"  # MiniMax
    "|prompt token count of \\d+ exceeds"  # GitHub Copilot
    "|exceeds? (the )?(model.s |available |maximum )*context|context.?window.?exceeded"  # gateways
    "|too large for model with"  # Mistral
)
# By the words before it: most messages give the request's size too, and Anthropic's gives it first.
_NAMED_WINDOW = (
    r'(?:tokens > |(?:context|prompt) length (?:is |of |\()|tokens allowed \(|"n_ctx":'
    r"|token limit: |should be \[1, |\+ \d+ > |must be <= |exceeds the limit of |model with )"
    r"(\d{3,8})\b"
)
# What an error that no pattern knows may still say of a request's size.
_SPEAKS_OF_SIZE = r"token|length|too (long|large|big)|exceed|limit|size|no details|长|超"
_MODEL_IS_GONE = (
    r"model.{0,80}(not.found|not exist|deprecated|retired|decommissioned|no longer)"
    r"|(unknown|invalid|unsupported) model"
)
# Gemini and xAI answer a bad key with status 400.
_BAD_KEY = "API_KEY_INVALID|api key not valid|api key expired|incorrect api key|invalid.api.key"
_GEMINI_RETRY_DELAY = r'"retryDelay":"([\d.]+)s"'
_CHECK_THE_MODEL = "Check the model's name and the endpoint's path."
_LONGEST_SERVICE_MESSAGE = 600
# The status that an error inside a stream stands for.
_STATUS_BY_TYPE = {
    "overloaded_error": 529,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "slow_down": 503,
    "too_many_requests": 429,
    "no_capacity": 429,
    "RESOURCE_EXHAUSTED": 429,
    "UNAVAILABLE": 503,
    "timeout_error": 504,
    "authentication_error": 401,
    "permission_error": 403,
    "billing_error": 402,
    "invalid_request_error": 400,
}


def service_error(
    target: Target, status: int, payload: Any, header: Callable[[str], str]
) -> ModelError:
    """Return the typed error for a failed reply. `payload` is its JSON, or else its text."""
    if status < 300:
        status = _implied_status(_error_object(payload))
    whole = payload if isinstance(payload, str) else dump_json(payload)
    kind, advice = _diagnosis(target, status, whole)
    host = target.issuer.split()[1]
    label = "reported" if status == 200 else f"answered {status}"
    made = kind(
        well_formed(f"{host} {label} for {target.model}: {error_text(payload)} {advice}"),
        status=status,
        retryable=kind is ModelError and _may_pass(status, header("x-should-retry")),
        retry_after=_retry_delay(header, whole),
    )
    if isinstance(made, ContextOverflowError):
        made.limit = named_window(whole)
    return made


def named_window(complaint: str) -> int:
    """Return the context window that an error names, or 0."""
    named = re.search(_NAMED_WINDOW, complaint)
    return int(named[1]) if named else 0


def possible_overflow(error: ModelError, complaint: str) -> ModelError:
    """Return an error to the largest request so far as an overflow, if its words allow that."""
    is_unexplained = type(error) is ModelError and error.status in (400, 422)
    if not (is_unexplained and re.search(_SPEAKS_OF_SIZE, complaint, re.IGNORECASE)):
        return error
    overflow = ContextOverflowError(f"{error} It may also be too long.", status=error.status)
    overflow._is_guess = True
    return overflow


def _may_pass(status: int, should_retry: str) -> bool:
    """Say whether a failure may be a passing one. The service's own word outranks the status."""
    if should_retry in ("true", "false"):
        return should_retry == "true"
    return status in (408, 409, 429) or status >= 500


def _error_object(payload: Any) -> Json:
    """Return the object that describes the error, however the service has wrapped it."""
    if isinstance(payload, list) and payload:  # Gemini wraps some errors in a list
        payload = payload[0]
    if not isinstance(payload, dict):
        return {"message": payload}
    error = payload.get("error") or payload
    return error if isinstance(error, dict) else {**payload, "message": error}


def error_text(payload: Any) -> str:
    """Return what the service said, on one line and with a full stop."""
    error = _error_object(payload)
    text = error.get("message") or error.get("detail") or payload or "no details"
    metadata = error.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter, quoting its upstream
        text = f"{text} ({metadata['raw']})"
    return one_line(str(text), _LONGEST_SERVICE_MESSAGE).rstrip(".") + "."


def _implied_status(error: Json) -> int:
    """Return the status that an error inside a reply stands for, or 200 if it is unknown."""
    code = error.get("status_code") or error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    for word in (code, error.get("type"), error.get("status")):
        if str(word) in _STATUS_BY_TYPE:
            return _STATUS_BY_TYPE[str(word)]
    return 503 if "overloaded" in str(error.get("message")).lower() else 200


def _diagnosis(target: Target, status: int, whole: str) -> tuple[type[ModelError], str]:
    """Return the error's class and the advice for it. `whole` is all of the payload as text."""

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, whole, re.IGNORECASE))

    if status == 402 or says(_OUT_OF_QUOTA):
        return QuotaError, "Add credit or raise the account's limit, or choose another model."
    if status == 413 or (status != 429 and says(_CONTEXT_OVERFLOW)):
        return ContextOverflowError, "Send less, or choose a larger model."
    if status == 401 or (status < 500 and says(_BAD_KEY)):
        return AuthError, target.key_advice
    if status == 403:
        return AuthError, f"{target.key_advice} The account may also lack access to this model."
    is_gone = status == 410 or (status < 500 and says(_MODEL_IS_GONE))
    if is_gone and target.advice_if_gone:
        return ModelError, target.advice_if_gone
    if status == 404:
        pull = f" `ollama pull {target.model}` fetches it." if target.wire == "ollama" else ""
        return ModelError, f"{_CHECK_THE_MODEL}{pull} {target.advice_if_gone}".strip()
    if status == 429 or status >= 500:
        return ModelError, "Try again later, or raise http.retry.attempts."
    if target.wire == "openai-chat" and says("/v1/responses"):
        return ModelError, f"Set model=openai-responses:{target.model}."
    return ModelError, "Check the model's settings; log.request=true shows what was sent."


def _retry_delay(header: Callable[[str], str], whole: str) -> float | None:
    """Return the seconds that the service asks us to wait, if it names any."""
    gemini = re.search(_GEMINI_RETRY_DELAY, whole)
    sources = (
        (header("retry-after-ms"), 1e-3),
        (header("retry-after"), 1),
        (gemini and gemini[1], 1),
    )
    for text, unit in sources:
        with contextlib.suppress(ValueError):
            if text and 0 <= float(text) < math.inf:
                return float(text) * unit
    if not header("retry-after"):
        return None
    from email.utils import mktime_tz, parsedate_tz

    date = parsedate_tz(header("retry-after"))
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, mktime_tz(date) - time.time()) if date else None
    return None
