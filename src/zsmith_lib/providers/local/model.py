"""A GGUF model that runs in this process."""

from __future__ import annotations

import os

from ...base.errors import ConfigError, ContextOverflowError
from ...base.files import absolute_path, read_config_file
from ...config.config import Config
from ...core.messages import Message, text_block
from ...core.model import Model, Reply, Request
from ...core.prices import FREE
from ...core.scope import RunScope
from ...system.console import CONSOLE
from .chat.format import CHATML, ChatFormat, Rendered
from .chat.jinja.values import TemplateError
from .chat.turns import unmasked, with_schema_in_the_system_prompt
from .engine.engine import Engine
from .engine.generation import ReplyPlan
from .engine.machine import default_threads
from .engine.options import EngineOptions
from .engine.prompt import prompt_tokens
from .engine.sampler import Sampling
from .engine.scheduler import Scheduler, shared_scheduler
from .engine.states import shared_length
from .find.library import find_libllama
from .find.lightmetal import with_lightmetal_defaults
from .find.store import find_local_model

_ROOM_TO_ANSWER = 16  # tokens
_RANDOM_LLAMA_SEED = 2**32 - 1  # asks llama.cpp to choose a seed itself
_LARGEST_TOP_K = 2**31 - 1
_DUMMY_QUESTION = "\u2bd1"  # a character that no real question is likely to start with
_MOST_SLOTS = 64  # the limit of older builds of llama.cpp


class LocalModel(Model):
    provider = "local"
    takes_constraints = True
    is_real = True
    price = FREE

    def __init__(self, wanted: str, config: Config) -> None:
        config = with_lightmetal_defaults(config)
        self.config = config
        found = find_local_model(wanted or config.text("local.model"))
        self.name = found.name
        self.max_tokens = config.integer("llm.max.tokens") or config.integer("local.max.tokens")
        self.options = EngineOptions(
            library=find_libllama(config),
            model=found.path,
            context_length=config.integer("local.context.length", minimum=64),
            threads=config.integer("local.threads", default_threads()),
            gpu_layers=config.integer("local.gpu.layers", minimum=0),
            batch_size=config.integer("local.batch.size", minimum=32),
            slots=config.integer("local.parallel"),
        )
        if self.options.slots > _MOST_SLOTS:
            config.reject("local.parallel", f"a whole number from 1 to {_MOST_SLOTS}")
        self._origin = "local " + self.name
        self._formats: dict[bool, ChatFormat] = {}  # by whether the model thinks

    def context_window(self, scope: RunScope) -> int:
        return shared_scheduler(self.options, scope.cancel).engine.context_length

    def chat_format(self, engine: Engine, may_think: bool = True) -> ChatFormat:
        thinks = may_think and self.config.flag("local.thinking")
        if thinks not in self._formats:
            self._formats[thinks] = self._new_format(engine, thinks)
        return self._formats[thinks]

    def _new_format(self, engine: Engine, thinks: bool) -> ChatFormat:
        variables = {**engine.named_tokens(), "enable_thinking": thinks}
        named = self.config.text("local.template")
        source = _named_template(named) if named else engine.chat_template()
        try:
            wraps_results = not self.config.flag("agent.guidance", default=True)
            return ChatFormat(source, variables, self._origin, wraps_results)
        except TemplateError as error:
            if named:
                raise ConfigError(f"Cannot use {named}: {error}. Correct local.template.") from None
            cause = error if source else "there is none"
            self._warn(f"cannot be used ({cause})", "ChatML")
        return ChatFormat(CHATML, variables, self._origin)

    def _warn(self, problem: str, remedy: str) -> None:
        CONSOLE.warn_once(f"The chat template of {self.name} {problem}; using {remedy}.")

    def _rendered(self, form: ChatFormat, request: Request) -> Rendered:
        """Render a request. Where the template fails, fall back to generic calls, then ChatML."""
        source = form.template.source
        is_meant_for_generic_calls = source == CHATML or "SmolLM" in source
        has_tool_format = form.dialect or is_meant_for_generic_calls
        if request.tools and not has_tool_format:
            self._warn("has no tool format that zsmith knows", "the generic one")
        try:
            return form.render(request)
        except TemplateError as error:
            self._warn(f"rejects this conversation ({error})", "the generic tool format")
        try:
            return form.render(request, natively=False)
        except TemplateError as error:
            self._warn(f"rejects this conversation ({error})", "ChatML")
        return ChatFormat(CHATML, {}).render(request)

    def complete(self, request: Request, scope: RunScope) -> Reply:
        scheduler = shared_scheduler(self.options, scope.cancel)
        plan = self._plan(scheduler.engine, request, scope)
        if tokens := self._option_tokens(scheduler.engine, plan):
            return self._write(scheduler, plan._replace(option_tokens=tokens), scope)
        reply = self._write(scheduler, plan, scope)
        spent = reply.usage.output_tokens
        has_tokens_left = spent != request.max_tokens
        if request.tools and has_tokens_left and _is_empty(reply):
            # It has neither called nor answered, so it is asked again with calls ruled out.
            without_tools = plan._replace(request=request._replace(tool_choice="none"))
            if request.max_tokens:
                left = min(plan.most_tokens, request.max_tokens - spent)
                without_tools = without_tools._replace(most_tokens=left)
            again = self._write(scheduler, without_tools, scope)
            usage = reply.usage._replace(output_tokens=spent + again.usage.output_tokens)
            reply = again._replace(usage=usage)
        return reply._replace(origin=self._origin)

    def _option_tokens(self, engine: Engine, plan: ReplyPlan) -> list[int]:
        """Return the token that starts each option, or none if they cannot tell the options apart.

        A template that opens a thought leaves no place for them either.
        """
        tokens = [engine.tokenize(option)[0] for option in plan.request.options]
        has_duplicates = len(set(tokens)) < len(tokens)
        if has_duplicates or plan.starts_in_thought:
            return []
        return tokens

    def _write(self, scheduler: Scheduler, plan: ReplyPlan, scope: RunScope) -> Reply:
        cache_bytes = self.config.integer("local.cache.max.bytes", minimum=0)
        written = scheduler.write_reply(plan, cache_bytes, scope.show, scope.cancel)
        scope.log.write("response", written.text)
        return written.reply

    def _plan(self, engine: Engine, request: Request, scope: RunScope) -> ReplyPlan:
        request = with_schema_in_the_system_prompt(request)
        form = self.chat_format(engine, may_think=not request.options)
        rendered = self._rendered(form, request)
        if scope.log.wants("request"):
            scope.log.write("request", unmasked(rendered.text))
        prompt = prompt_tokens(engine, rendered.text, form.template.source)
        if len(prompt) + _ROOM_TO_ANSWER > engine.context_length:
            raise ContextOverflowError(
                f"The prompt has {len(prompt):,} tokens, which leaves no room to answer in a "
                f"context of {engine.context_length:,}. Send less, or raise "
                "local.context.length."
            )
        room = engine.context_length - len(prompt)
        return ReplyPlan(
            request=request,
            rendered=rendered,
            prompt=prompt,
            opening=shared_length(prompt[:-1], self._dummy_prompt(engine, form, request)),
            thinking_marks=form.thinking,
            sampling=self._sampling(request),
            most_tokens=min(self.max_tokens, request.max_tokens or room, room),
            most_drafted=self.config.integer("local.draft.tokens", minimum=0),
            batches_fixed_text=self.config.flag("local.batch.fixed.text"),
            is_repeatable=self.config.is_set("local.seed"),
            is_last=scope.is_last_run or bool(request.options),
            can_think=form.knows_thoughts or self.config.flag("local.thinking"),
        )

    def _dummy_prompt(self, engine: Engine, form: ChatFormat, request: Request) -> list[int]:
        """Render a dummy question, to find the tokens that this agent's prompts start with."""
        question = Message("user", [text_block(_DUMMY_QUESTION)])
        other = request._replace(messages=[*request.messages[: request.fixed_messages], question])
        rendered = self._rendered(form, other)
        return prompt_tokens(engine, rendered.text, form.template.source)

    def _sampling(self, request: Request) -> Sampling:
        config = self.config
        temperature = request.temperature or 0.0
        if config.is_set("local.temperature"):
            temperature = config.number("local.temperature")
        random_seed = int.from_bytes(os.urandom(3), "little")
        seed = config.integer("local.seed", random_seed, minimum=0)
        return Sampling(
            temperature=temperature,
            seed=seed % _RANDOM_LLAMA_SEED,
            top_k=min(config.integer("local.top.k", minimum=0), _LARGEST_TOP_K),
            top_p=config.number("local.top.p"),
            min_p=config.number("local.min.p"),
        )


def _is_empty(reply: Reply) -> bool:
    """Say whether the model has ended its turn with neither text nor a call."""
    has_only_thoughts = all(block["type"] == "thinking" for block in reply.content)
    return has_only_thoughts and reply.stop == "end_turn"


def _named_template(name: str) -> str:
    """Return the source of the template that local.template names."""
    if name.lower() == "chatml":
        return CHATML
    source = read_config_file(absolute_path(name))
    if source is None:
        raise ConfigError(
            f"There is no file {name}. Set local.template to a Jinja file, or chatml."
        )
    return source
