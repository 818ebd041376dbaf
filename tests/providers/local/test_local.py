from __future__ import annotations

import ctypes
import shutil
from dataclasses import dataclass
from typing import Literal

import jsonschema
import pytest

import zsmith
from support import ROOT, command, engines, execute, python, write
from support.toys import loaded_engine, watched_batches
from zsmith import Agent, ConfigError, ContextOverflowError, Tools, tool
from zsmith_cli.pull.safetensors import FILE_TYPES

pytestmark = pytest.mark.xdist_group("engine")


@dataclass
class Stop:
    city: Literal["Oslo", 'Q"\\語']
    nights: int | None = None


def plan(first: Stop, pair: tuple[bool, bool], fast: bool = False):
    """Plan a trip."""


def calls_are_well_formed():
    planner = tool(plan, safe=True)
    for seed, made in enumerate([zsmith.calculator_tool, planner, planner]):
        events = []
        agent = Agent(
            tools=[made],
            temperature=0.9,
            max_iterations=1,
            config={"local.seed": seed, "local.context.length": 2048, "agent.guidance": False},
        )
        agent.with_listener(events.append).run("Tell me a joke.")
        calls = [event.content["arguments"] for event in events if event.kind == "tool_start"]
        assert calls and {e.meta["outcome"] for e in events if e.kind == "tool_end"} == {"success"}
        for arguments in calls:
            jsonschema.validate(arguments, made._spec.schema)
    assert len(zsmith._SCHEDULERS) == 1


def only_new_tokens_are_evaluated():
    events, batches = [], watched_batches()
    config = {"local.max.tokens": 12, "local.draft.tokens": 0}
    agent = Agent(temperature=0, config=config).with_listener(events.append)
    first = agent.run("What is the capital of France?")
    assert "Paris" in first.text == "".join(e.text for e in events if e.kind == "text")
    batches.clear()
    second = agent.run("And of Italy?").usage
    evaluated = [token for (tokens,) in batches for token in tokens]
    assert second.cache_read_tokens >= first.usage.input_tokens
    assert len(evaluated) <= second.input_tokens - second.cache_read_tokens + second.output_tokens
    assert agent.fork().run("What is the capital of France?").text == first.text


def split_characters_and_typed_output():
    assert len(loaded_engine().tokenize("語🐝")) > 2
    stream = Agent().stream("Choose.", output_type=Literal["語🐝<tool_call>"])
    assert "".join(e.text for e in stream if e.kind == "text") == '{"value": "語🐝<tool_call>"}'
    assert stream.result.output == "語🐝<tool_call>"


def a_call_opened_in_prose_is_held_to_the_grammar():
    """The model's own first choices are replaced, since this one is too small to make them."""
    engine, propose, events, opening = loaded_engine(), zsmith.Sampler.propose, [], []
    zsmith.Sampler.propose = lambda self, row: opening.pop(0) if opening else propose(self, row)
    config = {"llm.require.first.tool.call": False, "local.max.tokens": 60, "agent.guidance": False}
    agent = Agent(tools=[Tools.CURRENT_TIME], max_iterations=1, config=config).with_listener(
        events.append
    )
    opening += engine.tokenize('1 < 2. <tool_call>[{"name": "nonsense"')
    agent.run("Time?")
    assert "".join(e.text for e in events if e.kind == "text") == "1 < 2. "
    assert {e.meta["tool"] for e in events if e.kind == "tool_start"} == {"current_time"}
    opening += engine.tokenize("<tool_call>[]")
    result = agent.fork().run("Say hello.")
    assert (
        result.text.strip()
        and "tool_call" not in result.text[:12]
        and result.stop_reason != "max_iterations"
    )


def options_are_weighed_in_one_batch():
    conversation = zsmith.conversation_of(Agent())
    batches = watched_batches()

    def chances(country):
        question = zsmith.Message("user", [zsmith.text_block(f"{country}'s capital, in one word?")])
        request = zsmith.Request("", [question], options=("Paris", "Rome", "Oslo"))
        with conversation.scope() as scope:
            return zsmith.ask_of(scope.model, request, scope)

    france = chances("France")
    batches.clear()
    italy = chances("Italy")
    assert (len(batches), italy.content, italy.usage.output_tokens) == (1, [], 0)
    assert sum(italy.probabilities) == pytest.approx(1)
    assert france.probabilities[0] > 0.5 < italy.probabilities[1]


def a_label_costs_its_own_tokens_in_one_batch():
    agent = Agent(config={"agent.map.parallel": 1, "local.seed": 1, "local.temperature": 0})
    capitals = Literal["Paris", "Rome", "Oslo"]
    agent.map(["The capital of Norway?"], output_type=capitals)
    batches = watched_batches()
    zsmith.Slot.state = lambda _: pytest.fail("a finished row was copied")
    row = "In the end, " * 9 + "what is the capital of France?"
    results = agent.map([row, "And that of Italy?"], output_type=capitals)
    assert all(result.output in ("Paris", "Rome", "Oslo") for result in results)
    (first,), _ = batches
    assert len(first) < len(loaded_engine().tokenize(row)) + 16


def a_refused_token_is_replaced_by_the_best_allowed_one():
    def answers():
        agent = Agent(config={"local.temperature": 0, "local.max.tokens": 16, "local.seed": 1})
        return [agent.fork().run(f"Name a {x}.", output_type=bool).text for x in ("cat", "town")]

    drawn = answers()
    zsmith._MOST_DRAWS = 0  # so the whole vocabulary is masked
    assert answers() == drawn


def the_agent_survives_overflow_and_cancellation():
    agent = Agent(config={"local.max.tokens": 8})
    with pytest.raises(ContextOverflowError, match=r"has 6\d\d tokens.*context of 512"):
        agent.chat("word " * 600)
    stops = [True]
    agent.with_listener(
        lambda event: event.kind == "text" and stops and stops.pop() and agent.cancel()
    )
    assert agent.run("Count to ten.").stop_reason == "cancelled"
    assert agent.chat("Hello")


@pytest.mark.parametrize(
    "check",
    [
        calls_are_well_formed,
        only_new_tokens_are_evaluated,
        split_characters_and_typed_output,
        a_call_opened_in_prose_is_held_to_the_grammar,
        options_are_weighed_in_one_batch,
        a_label_costs_its_own_tokens_in_one_batch,
        a_refused_token_is_replaced_by_the_best_allowed_one,
        the_agent_survives_overflow_and_cancellation,
    ],
)
def test_on_each_engine(local, check):
    local(check)


def compiled(work, source, *options):
    compiler = engines.require(shutil.which("cc"), "a C compiler")
    done = execute(compiler, write(work / "x.c", source), "-o", work / "x", *options)
    assert done.returncode == 0, done.stderr
    return work / "x"


def test_every_offset_that_we_write_to_matches_the_header(library, work):
    header = engines.require(engines.include_folder(library), "llama.h")
    layout = eval(
        python(
            "-c",
            f"from support.engines import loaded; print(loaded('{library}').layout._asdict())",
            env={"PYTHONPATH": f"{ROOT}:{ROOT}/tests"},
        ).stdout
    )
    structs = zsmith.llama_structs()
    words = {
        "llama_model_params, n_gpu_layers": layout["n_gpu_layers"],
        "llama_context_params, n_ctx": layout["n_ctx"],
        "llama_context_params, n_batch": layout["n_batch"],
        "llama_context_params, n_threads": layout["n_threads"],
        "llama_context_params, n_threads_batch": layout["n_threads"] + 1,
        "llama_context_params, n_seq_max": layout["n_seq_max"],
        "llama_model_params, devices": layout["devices"],
        "llama_model_params, progress_callback": layout["progress_callback"],
        "llama_model_quantize_params, nthread": layout["quantize_nthread"],
        "llama_model_quantize_params, ftype": layout["quantize_ftype"],
    }
    facts = [f"offsetof(struct {field}) == {4 * word}" for field, word in words.items()]
    facts.append(f"offsetof(struct llama_context_params, kv_unified) == {layout['kv_unified']}")
    repacking = layout["use_extra_bufts"]
    facts.append(f"offsetof(struct llama_model_params, use_extra_bufts) == {repacking}")
    for ours in (
        structs.batch,
        structs.ggml_init_params,
        structs.token_data,
        structs.token_data_array,
        structs.chain_params,
    ):
        facts += [
            f"offsetof(struct {ours.__name__}, {n}) == {getattr(ours, n).offset}"
            for n, _ in ours._fields_
        ]
        facts.append(f"sizeof(struct {ours.__name__}) == {ctypes.sizeof(ours)}")
    opaque = {
        "model_params": structs.params,
        "context_params": structs.params,
        "model_quantize_params": structs.params,
    }
    facts += [
        f"sizeof(struct llama_{name}) <= {ctypes.sizeof(ours)}" for name, ours in opaque.items()
    ]
    facts += [f"LLAMA_FTYPE_MOSTLY_{name} == {number}" for name, number in FILE_TYPES.items()]
    facts += [f"GGML_TYPE_{name} == {number}" for name, number in zsmith.WEIGHT_TYPES.items()]
    facts += ["GGML_LOG_LEVEL_ERROR == 4"]
    facts += ["GGML_BACKEND_DEVICE_TYPE_CPU == 0", "GGML_BACKEND_DEVICE_TYPE_GPU == 1"]
    if "llama_process" in header.read_text():
        facts.append(f"LLAMA_PROCESS_TYPE_DECODE == {zsmith._PROCESS_TYPE_DECODE}")
    attributes = {"CONTROL": 8, "USER_DEFINED": 16, "RSTRIP": 256}
    facts += [f"LLAMA_TOKEN_ATTR_{name} == {bit}" for name, bit in attributes.items()]
    checks = "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    assert compiled(work, f'#include "{header}"\n{checks}', "-c", f"-I{header.parent}").exists()


def fake_library(body):
    others = (name for name in [*zsmith._LLAMA_FUNCTIONS, "decode"] if f"llama_{name}(" not in body)
    return body + "".join(f"void llama_{name}(void) {{}}" for name in others)


ZEROES = "struct p {int w[40];}; struct p llama_model_default_params(void) {return (struct p){0};}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("void llama_backend_init(void) {}", "no function llama_log_set"),
        ("__attribute__((constructor)) void f(void) {__builtin_trap();}", "loading it crashes"),
        (fake_library(ZEROES), "unknown layout"),
        (None, "cannot be loaded"),
    ],
    ids=["old", "crashing", "foreign", "text"],
)
def test_an_unfit_library_is_an_error_not_a_crash(work, source, message):
    path = compiled(work, source, "-shared", "-fPIC") if source else write(work / "x", "text")
    agent = Agent(model=str(write(work / "m.gguf", "GGUF")), config={"local.library": path})
    with pytest.raises(ConfigError, match=message + ".*local.library"):
        agent.chat("hi")


@pytest.mark.parametrize("size", [30, 100_000, 50_000_000])
def test_a_truncated_model_is_named(library, gguf, work, size):
    with gguf.open("rb") as file:
        path = write(work / "cut.gguf", file.read(size))
    done = command("run", "--model", path, f"-Dlocal.library={library}", "hi")
    assert (
        done.returncode == 1
        and f"Cannot load {path}" in done.stderr
        and "zsmith pull" in done.stderr
    )


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        ("nope", "pulled so far: a-Q4, a-Q8"),
        ("a-q", "fits several"),
        ("./no.gguf", "no file"),
        ("a-Q4", "not a GGUF"),
    ],
)
def test_a_model_that_cannot_be_found(home, wanted, message):
    (
        write(home / "models/a-Q4.gguf", "version https://git-lfs"),
        write(home / "models/a-Q8.gguf", "GGUF"),
    )
    with pytest.raises(ConfigError, match=message):
        Agent(model="local:" + wanted).chat("hi")
    assert zsmith.find_local_model("owner/A-q8").path == str(home / "models/a-Q8.gguf")
