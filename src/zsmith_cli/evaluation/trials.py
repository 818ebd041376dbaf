"""Running one case once, under one model and system prompt."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from zsmith import (
    NOBODY,
    Agent,
    CancelToken,
    Config,
    ConfigError,
    Event,
    Json,
    Result,
    Usage,
    ZsmithError,
    choose_model,
    conversation_of,
    described_error,
    open_model,
    run_in_a_fork,
    setup_digest,
)

from .cases import Case, check_calls
from .verdicts import problems_of


class Variant:
    """A model and a system prompt under which all cases run: one line of the table of scores.

    Args:
        model: None leaves each agent its own.
        system: Likewise.
        settings: They override those of each agent.
        sources: A digest of the modules that the script imports.
        examples: The path of worked runs for the model to follow.
    """

    def __init__(
        self,
        model: str | None,
        system: str | None,
        settings: Mapping[str, object],
        sources: str,
        examples: str | None,
    ) -> None:
        self.model = model
        self.system = system
        self.settings = settings
        self._sources = sources
        self._examples = examples
        self._shared: dict[Agent, Agent] = {}  # the adapted copy of each of the script's agents
        self._setups: dict[object, str] = {}  # by the agent, or by the function that makes it

    def prepare(self, case: Case) -> None:
        """Open the model of a case's agent. One that is missing would fail every case alike."""
        if isinstance(case.agent, Agent) and case.agent not in self._shared:
            agent = self._adapted(case.agent)
            conversation_of(agent).open_model()
            self._shared[case.agent] = agent

    def inspect(self, cases: list[Case]) -> None:
        """Check some prepared cases against their agents, and note each agent's setup."""
        for source in dict.fromkeys(case.agent for case in cases):
            own_cases = [case for case in cases if case.agent is source]
            with contextlib.ExitStack() as stack:
                try:
                    agent = stack.enter_context(self.agent_for(own_cases[0]))
                    self._setups[source] = setup_digest(
                        conversation_of(agent), with_limits=True, sources=self._sources
                    )
                except (Exception, SystemExit):  # from the script: each of its runs will report it
                    continue
                for case in own_cases:
                    check_calls(case, agent)

    def setup_of(self, case: Case) -> str:
        """Return the digest of an inspected case's setup, or "" if its agent could not be made."""
        return self._setups.get(case.agent, "")

    def model_of(self, case: Case) -> str:
        """Name the model of a prepared case. For an agent not yet made, it is the settings' own."""
        if isinstance(case.agent, Agent):
            return conversation_of(self._shared[case.agent]).open_model().name
        with contextlib.suppress(ZsmithError):  # the function may name a model itself
            config = Config(given=self.settings)
            with contextlib.closing(open_model(choose_model(config), config)) as model:
                return model.name
        return ""

    @contextlib.contextmanager
    def agent_for(self, case: Case) -> Iterator[Agent]:
        """Give the case's agent. Where a function makes it, it is new and is closed afterwards."""
        if isinstance(case.agent, Agent):
            yield self._shared[case.agent]
            return
        made = case.agent()
        if not isinstance(made, Agent):
            raise ConfigError(f"The function that makes the agent returned {made!r:.60}.")
        with made, self._adapted(made) as agent:
            yield agent

    def _adapted(self, original: Agent) -> Agent:
        """Return a fork with this variant's settings, in which no user is asked by default."""
        agent = original.fork()
        conversation = conversation_of(agent)
        definition = conversation.definition
        config = definition.config
        for key, value in {"log.sink": "none", **self.settings}.items():
            config = config.overridden(key, value)
        conversation.definition = definition._replace(config=config, user=definition.user or NOBODY)
        if self.model is not None:
            agent.with_model(self.model)
        if self.system is not None:
            agent.with_system_prompt(self.system)
        if self._examples is not None:
            agent.with_examples(self._examples)
        return agent


class RunTrace:
    """What the events of one run have told, and its conversation."""

    def __init__(self) -> None:
        self.model = ""
        self.turns = 0
        self.seconds = 0.0
        self.usage = Usage()
        self.cost: float | None = None
        self.calls: dict[tuple[str, str], Json] = {}  # with those of its sub-agents
        self.messages: list[Json] = []

    def listen(self, event: Event) -> None:
        meta = event.meta
        if event.kind == "tool_start":
            call = {"tool": meta["tool"], "arguments": event.content["arguments"], "result": ""}
            self.calls[event.run_id, meta["tool_use_id"]] = call
        elif event.kind == "tool_end":
            call = self.calls[event.run_id, meta["tool_use_id"]]
            call.update(result=event.text, outcome=meta["outcome"])
        elif event.kind == "run_start" and not event.depth:
            self.model = meta["model"]
        elif event.kind == "run_end" and not event.depth:
            self.turns = meta["turns"]
            self.seconds = meta["duration"]
            self.usage = meta["usage"]
            self.cost = meta["cost"]


class Trial(NamedTuple):
    """One run of a case under a variant, as a job for a batch."""

    case: Case
    variant: Variant
    run: int
    digest: str  # the key of its stored result
    trace: RunTrace

    def __call__(self, cancel: CancelToken) -> Result:
        case = self.case
        trace = self.trace
        try:
            with self.variant.agent_for(case) as agent:
                prompt = case.fields["prompt"]
                return run_in_a_fork(
                    agent,
                    prompt,
                    case.output_type,
                    cancel,
                    trace.listen,
                    trace.messages,
                )
        except SystemExit as error:  # from the script's function; it must fail only this job
            raise ZsmithError(described_error(error)) from None

    def row(self, result: Result) -> Json:
        """Judge the result, and return all that is reported and stored of it."""
        trace = self.trace
        calls = list(trace.calls.values())
        problems = problems_of(self.case, result, calls)
        return {
            "case": self.case.id,
            "model": self.variant.model or trace.model,
            "system": self.variant.system,
            "run": self.run,
            "passed": not problems,
            "problems": problems,
            "text": result.text,
            "doubts": list(result.doubts),
            "calls": calls,
            "stop_reason": result.stop_reason,
            "turns": trace.turns,
            "usage": trace.usage._asdict(),
            "cost": trace.cost,
            "seconds": round(trace.seconds, 3),
            "digest": self.digest,
            "setup": self.variant.setup_of(self.case),
        }
