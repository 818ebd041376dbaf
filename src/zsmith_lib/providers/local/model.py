"""A GGUF model that runs in this process."""

from __future__ import annotations

import contextlib
import functools
import os

from ...core.config import Config
from ...core.console import CONSOLE
from ...core.errors import ConfigError, ContextOverflowError
from ...core.files import absolute_path, read_config_file
from ...core.messages import Message, text_block
from ...core.model import Model, Reply, Request, reported_call
from ...core.scope import RunScope
from .engine import Engine, EngineOptions, default_threads, shared_engine
from .format import CHATML, ChatFormat, Rendered
from .generation import Generation
from .jinja.values import TemplateError
from .library import find_libllama
from .lightmetal import with_lightmetal_defaults
from .prompt import prompt_tokens
from .sampler import Sampler, Sampling
from .states import PromptCache, shared_length
from .store import find_model_file, model_name
from .turns import unmasked

_ROOM_TO_ANSWER = 16


class LocalModel(Model):
    def __init__(self, wanted: str, config: Config) -> None:
        self.config = config = with_lightmetal_defaults(config)
        path = find_model_file(wanted or config.text("local.model"))
        self.name = model_name(path)
        self.max_tokens = config.integer("llm.max.tokens") or config.integer("local.max.tokens")
        self.options = EngineOptions(
            find_libllama(config),
            path,
            config.integer("local.context.length", minimum=64),
            config.integer("local.threads", default_threads()),
            config.integer("local.gpu.layers", minimum=0),
            config.integer("local.batch.size", minimum=32),
        )
        self._origin = "local " + self.name
        self._format: ChatFormat | None = None

    def context_window(self, scope: RunScope) -> int:
        return shared_engine(self.options, scope.cancel).context_length

    def complete(self, request: Request, scope: RunScope) -> Reply:
        meta = {"provider": "local", "model": self.name}
        return reported_call(scope, meta, lambda: self._answer(request, scope))

    def chat_format(self, engine: Engine) -> ChatFormat:
        if self._format:
            return self._format
        variables = {**engine.named_tokens(), "enable_thinking": self.config.flag("local.thinking")}
        named = self.config.text("local.template")
        source = _named_template(named) if named else engine.chat_template()
        try:
            self._format = ChatFormat(source, variables, self._origin)
        except TemplateError as error:
            if named:
                raise ConfigError(f"Cannot use {named}: {error}. Correct local.template.") from None
            self._warn(f"cannot be used ({error if source else 'there is none'})", "ChatML")
            self._format = ChatFormat(CHATML, variables, self._origin)
        return self._format

    def _warn(self, problem: str, remedy: str) -> None:
        CONSOLE.warn_once(f"The chat template of {self.name} {problem}; using {remedy}.")

    def _rendered(self, form: ChatFormat, request: Request) -> Rendered:
        is_expected = form.template.source == CHATML or "SmolLM" in form.template.source
        if request.tools and not form.dialect and not is_expected:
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

    def _answer(self, request: Request, scope: RunScope) -> Reply:
        engine = shared_engine(self.options, scope.cancel)
        form = self.chat_format(engine)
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
        opening = shared_length(prompt[:-1], self._opening(engine, form, request))
        generate = functools.partial(self._generate, engine, rendered, prompt, opening, scope)
        with scope.cancel.holding(engine.lock):
            reply = generate(request)
            spent = reply.usage.output_tokens
            if request.tools and spent != request.max_tokens and _leads_nowhere(reply, request):
                left = request.max_tokens and request.max_tokens - spent
                again = generate(request._replace(tool_choice="none", max_tokens=left))
                spent += again.usage.output_tokens
                reply = again._replace(usage=reply.usage._replace(output_tokens=spent))
        return reply._replace(origin=self._origin)

    def _opening(self, engine: Engine, form: ChatFormat, request: Request) -> list[int]:
        """The prompt for a question that nobody asks. Real ones share its start."""
        other = request._replace(messages=[Message("user", [text_block("\u2bd1")])])
        return prompt_tokens(engine, self._rendered(form, other).text, form.template.source)

    def _generate(
        self,
        engine: Engine,
        rendered: Rendered,
        prompt: list[int],
        opening: int,
        scope: RunScope,
        request: Request,
    ) -> Reply:
        cache = _prompt_cache(engine, self.config.integer("local.cache.max.bytes", minimum=0))
        reused = cache.start_from(prompt, opening, scope.cancel)
        with contextlib.closing(Sampler(engine, self._sampling(request))) as sampler:
            marks, room = self.chat_format(engine).thinking, engine.context_length - len(prompt)
            generation = Generation(sampler, request, rendered, marks, scope)
            reply = generation.run(min(self.max_tokens, request.max_tokens or room, room))
        usage = reply.usage._replace(input_tokens=len(prompt), cache_read_tokens=reused)
        return reply._replace(usage=usage)

    def _sampling(self, request: Request) -> Sampling:
        config = self.config
        has_own = config.is_set("local.temperature")
        seed = config.integer("local.seed", int.from_bytes(os.urandom(3), "little"), minimum=0)
        return Sampling(
            config.number("local.temperature") if has_own else request.temperature or 0.0,
            seed % (2**32 - 1),
            min(config.integer("local.top.k", minimum=0), 2**31 - 1),
            config.number("local.top.p"),
            config.number("local.min.p"),
        )


def _leads_nowhere(reply: Reply, request: Request) -> bool:
    """It is empty, or makes the calls again that have just given the same results twice."""
    if all(block["type"] == "thinking" for block in reply.content):
        return reply.stop == "end_turn"
    turns = [*(message.content for message in request.messages[-4:]), reply.content]
    gists = [
        [(x["name"], x.get("input"), x.get("content")) for x in turn if "name" in x]
        for turn in turns
    ]
    return len(gists) == 5 and all(gists) and gists[:3] == gists[2:]


_prompt_cache = functools.cache(PromptCache)


def _named_template(name: str) -> str:
    source = CHATML if name.lower() == "chatml" else read_config_file(absolute_path(name))
    if source is None:
        raise ConfigError(
            f"There is no file {name}. Set local.template to a Jinja file, or chatml."
        )
    return source
