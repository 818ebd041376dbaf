"""When a batch stops early: its budget is spent, or every job would get the same error."""

from __future__ import annotations

import time

from ...base.errors import (
    AuthError,
    ConfigError,
    ContextOverflowError,
    Denied,
    NetworkError,
    OutputError,
    QuotaError,
    ZsmithError,
)
from ...config.config import Config
from ..task import Result, result_without_a_run

_MOST_EQUAL_ERRORS = 10  # in a row
_ERRORS_OF_ONE_JOB = (OutputError, ContextOverflowError, Denied)


class StopRules:
    """Follows the results of one batch, and says when it should stop. A limit of 0 is none."""

    def __init__(self, config: Config, has_succeeded: bool) -> None:
        has_cost_limit = config.is_set("batch.budget.cost")
        self._most_cost = config.number("batch.budget.cost") if has_cost_limit else 0
        self._most_tokens = config.integer("batch.budget.tokens")
        self._most_seconds = config.duration("batch.budget.duration") or 0
        self._started = time.monotonic()
        self._cost = 0.0
        self._tokens = 0
        self._paid_jobs = 0
        self._has_succeeded = has_succeeded
        self._last_error = ""
        self._equal_errors = 0
        self._fatal: ZsmithError | None = None

    def note_stored(self) -> None:
        """Note a result from an earlier time, which shows that this setup can work."""
        self._has_succeeded = True

    def note(self, result: Result) -> None:
        """Count what a new result has cost, and its error."""
        tokens = result.usage.input_tokens + result.usage.output_tokens
        self._tokens += tokens
        self._cost += result.cost or 0
        if tokens:
            self._paid_jobs += 1
        is_unpriced = tokens and result.cost is None
        if self._most_cost and is_unpriced:
            self._fatal = ConfigError("batch.budget.cost needs the model's price. Set llm.price.")
        if result.stop_reason != "error":
            self._has_succeeded = True
            self._equal_errors = 0
        elif result.error:
            self._note_error(result.error)

    def _note_error(self, error: ZsmithError) -> None:
        if isinstance(error, (AuthError, QuotaError)):
            self._fatal = self._fatal or error
        # An error that came before any run is about the job's own input.
        if isinstance(error, _ERRORS_OF_ONE_JOB) or not error.run_id:
            return
        if str(error) == self._last_error:
            self._equal_errors += 1
        else:
            self._last_error = str(error)
            self._equal_errors = 1
        may_be_general = not self._has_succeeded or isinstance(error, NetworkError)
        if may_be_general and self._equal_errors >= _MOST_EQUAL_ERRORS:
            self._fatal = self._fatal or error

    @property
    def is_out_of_time(self) -> bool:
        return 0 < self._most_seconds <= time.monotonic() - self._started

    def can_afford(self, jobs: int) -> bool:
        """Say whether the budget covers so many more jobs like those so far.

        Until one has shown what a job costs, only one runs.
        """
        if not (self._most_tokens or self._most_cost):
            return True
        if not self._paid_jobs:
            return jobs == 1
        growth = 1 + jobs / self._paid_jobs
        exceeds_tokens = 0 < self._most_tokens < self._tokens * growth
        exceeds_cost = 0 < self._most_cost < self._cost * growth
        return not (exceeds_tokens or exceeds_cost)

    def verdict(self) -> Result | None:
        """Return the result for the jobs that have not started, if none of them should."""
        if self._fatal:
            return result_without_a_run("error")._replace(error=self._fatal)
        if self.is_out_of_time or not self.can_afford(1):
            return result_without_a_run("budget")
        return None
