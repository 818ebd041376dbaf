"""Each family's calls, under the real libllama."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jsonschema
import pytest

import zsmith
from support import command, engines, write
from support.toys import (
    TEMPLATES,
    loaded_engine,
    loaded_scheduler,
    put_in_its_mouth,
    toy_model,
    watched_batches,
)
from zsmith import Agent, ChatFormat, Message, Request, ToolSpec, tool

pytestmark = pytest.mark.xdist_group("engine")


@dataclass
class Stop:
    city: Literal["Oslo", 'Q"\\語']
    nights: int | None = None


@dataclass
class Route:
    stops: list[Stop]
    onward: Route | None = None


@tool(safe=True)
def plan(first: Stop, unit: Literal["km", "mi"], fast: bool = False):
    """Plan a trip."""


@tool(safe=True)
def note(
    text: str, count: int | None = None, tags: dict[str, float] | None = None, to: str | None = ""
):
    """Take a note."""


NOTES = [
    {"text": 'a "b" {c}: <d>\n</parameter\n[e] 語', "count": -3, "tags": {"x y": 1.5}, "to": "12"},
    {"text": "12", "count": None, "to": None},
]


def one_turn(*tools, output_type=None, **settings):
    """One reply as the model writes it, with no guidance."""
    settings["agent_guidance"] = False
    events, config = [], {key.replace("_", "."): value for key, value in settings.items()}
    agent = Agent(tools=tools, max_iterations=1, config={"log.sink": "none", **config})
    result = agent.with_listener(events.append).run("Plan a trip to Oslo.", output_type=output_type)
    calls = [event.content["arguments"] for event in events if event.kind == "tool_start"]
    shown = ("".join(e.text for e in events if e.kind == kind) for kind in ("reasoning", "text"))
    return calls, *shown, result


def written_by(template, arguments, name="note"):
    calls = [zsmith.call_block(None, name, x) for x in arguments]
    text = ChatFormat(template, {})._text(
        zsmith.native_messages([Message("assistant", calls)], ""), []
    )
    return zsmith.unmasked(text).split("assistant\n")[1].partition("<|im_end|>")[0]


def what_the_template_writes_is_read_back():
    for name, template in TEMPLATES.items():
        settings = {"local_template": write(Path(name), template)}
        notes, free = NOTES[: 1 if name == "llama3" else 2], {"llm_require_first_tool_call": False}
        lead = "" if name == "llama3" else "1 < [2. "
        put_in_its_mouth(f"<think>a <tool_call></think>\n{lead}{written_by(template, notes)}")
        assert one_turn(note, plan, **settings, **free)[:3] == (notes, "a <tool_call>", lead), name
        put_in_its_mouth(f"so</think>\n\n{written_by(template, notes)}")
        assert one_turn(note, **settings, local_thinking=True)[:3] == (notes, "so", ""), name
        put_in_its_mouth('Plain {"name": "note"} <tool')
        assert one_turn(note, **settings, **free)[:3] == ([], "", 'Plain {"name": "note"} <tool')
        put_in_its_mouth(written_by(template, notes))
        assert one_turn(note, **settings, local_max_tokens=45)[0] == [{}], name
        put_in_its_mouth(written_by(template, notes))
        assert one_turn(note, **settings, output_type=Named)[0] == notes, name
        put_in_its_mouth('<think>so</think>{"name": "<tool_call>"}')
        *_, text, result = one_turn(note, **settings, output_type=Named)
        assert (text, result.output) == ('{"name": "<tool_call>"}', Named("<tool_call>")), name


@dataclass
class Named:
    name: str


@pytest.mark.one_engine
def test_calls_prose_and_thinking_are_told_apart(in_engine, work):
    in_engine(what_the_template_writes_is_read_back, model=toy_model(work / "toy.gguf"))


def dialect(name):
    return next(dialect for dialect in zsmith.DIALECTS if dialect.name == name)


@pytest.mark.parametrize(
    ("name", "written", "arguments"),
    [
        ("lfm2", r"""note(text="it's \"so\"\n", to=None)""", {"text": 'it\'s "so"\n', "to": None}),
        ("lfm2", r"note(text='a\'), f(b=\xe9', count=null)", {"text": "a'), f(b=é", "count": None}),
        ("lfm2", """note(text='', tags={'a': 1, "b": -2.5})""", {"tags": {"a": 1, "b": -2.5}}),
        ("minicpm5", '"note"><param name="text"></param>', {}),
        (
            "minicpm5",
            '"note"><param name="text"><![CDATA[</param>]]]></param>',
            {"text": "</param>]"},
        ),
        (
            "minicpm5",
            """"note"><param name="text">[1]</param><param name="tags">{'a': 1}</param>""",
            {"text": "[1]", "tags": {"a": 1}},
        ),
    ],
)
def test_python_and_cdata_spellings_fit_the_grammar_and_are_read(name, written, arguments):
    written += "</function>" if name == "minicpm5" else "]<|tool_call_end|>"
    rules, tools = zsmith.Rules(), [note._spec]
    assert zsmith.Follower(rules, dialect(name).calls(rules, tools)).after(written).may_end
    (call,) = dialect(name).read(written, tools)
    assert call["input"] == {"text": "", **arguments} and "fault" not in call
    assert "fault" in next(dialect(name).read(written[:-20], tools))


def after_a_call(template, wraps_results=False, **arguments):
    call = zsmith.call_block("1", "note", arguments)
    blocks = [zsmith.text_block("Hi")], [call], [zsmith.result_block(call, "Noted")]
    history = [Message(role, x) for role, x in zip(("user", "assistant", "user"), blocks)]
    form = ChatFormat(template, {}, wraps_results=wraps_results)
    return zsmith.unmasked(form.render(Request("", history, [note._spec])).text)


def test_earlier_calls_are_shown_in_the_familys_form_where_its_template_cannot():
    assert "<![CDATA[a<b]]></param>" in after_a_call(TEMPLATES["minicpm5"], text="a<b")
    without_calls = "List of tools: {{ tools | tojson }}" + zsmith.CHATML
    for template in (TEMPLATES["lfm2"], without_calls):
        assert (
            r"""<|tool_call_start|>[note(text="it's \"so\"", to=None)]<|tool_call_end|>"""
            "<|im_end|>\n<|im_start|>tool\nNoted"
        ) in after_a_call(template, text='it\'s "so"', to=None)


def a_model_is_guided_under_the_real_grammar():
    config = {"log.sink": "none", "local.template": "chatml"}
    shown, ran = [], []

    def calls(*made):
        written = (json.dumps({"name": name, "arguments": given}) for name, given in made)
        return f"<tool_call>[{', '.join(written)}]</tool_call>"

    def get(key: str):
        ran.append(key)
        return "B-22"

    def run(prompt, **settings):
        agent = Agent(tools=[tool(get, safe=True)], config={**config, **settings})
        return agent.with_listener(lambda x: x.kind == "text" and shown.append(x.text)).run(prompt)

    first, guess, second = (("get", {"key": key}) for key in ("A-11", "next", "B-22"))
    answer = calls(("answer", {}))
    put_in_its_mouth(calls(first, guess, *[first] * 6), calls(second), answer, "Done.")
    result = run("Get A-11")
    assert (result.text, ran) == ("Done.", ["A-11", "B-22"])
    assert result.usage.output_tokens < len(calls(*[first] * 8)), "it wrote on after the guess"
    put_in_its_mouth(calls(first), "<tool_response>7</tool_response>", "Seven.")
    assert run("Go", **{"agent.guidance": False}).text == "Seven."
    assert "".join(shown) == "Done.Seven."


def each_family_can_choose_a_tool_and_then_to_answer():
    for name, template in TEMPLATES.items():
        config = {"log.sink": "none", "local.template": write(Path(name), template)}
        notes, events = NOTES[: 1 if name == "llama3" else 2], []
        put_in_its_mouth(written_by(template, notes), written_by(template, [{}], "answer"), "Done.")
        agent = Agent(tools=[note], config=config).with_listener(events.append)
        assert agent.chat("Note 12 and -3.") == "Done.", name
        assert [x.content["arguments"] for x in events if x.kind == "tool_start"] == notes, name


def test_the_choice_works_in_every_dialect(in_engine, work):
    in_engine(each_family_can_choose_a_tool_and_then_to_answer, model=toy_model(work / "toy.gguf"))


def test_a_guess_ends_the_reply_and_a_copied_result_ends_in_an_answer(in_engine, work):
    in_engine(a_model_is_guided_under_the_real_grammar, model=toy_model(work / "toy.gguf"))


@pytest.mark.parametrize(("wraps", "shown"), [(False, "Noted"), (True, "<tool_response>Noted")])
def test_a_template_that_renders_no_calls_still_renders_results_itself(wraps, shown):
    hint = 'Call as <tool_call>\n{"name": ...}\n</tool_call> {{ tools | tojson }}'
    template = hint + zsmith.CHATML.replace("m.role", 'm.role | replace("tool", "user")')
    assert f"user\n{shown}" in after_a_call(template, wraps, text="a")


def whatever_it_generates_is_a_valid_call(seeds):
    for name, template in TEMPLATES.items():
        for seed in range(int(seeds)):
            settings = {"local_template": write(Path(name), template), "local_seed": seed}
            calls, _, text, _ = one_turn(plan, **settings, local_temperature=0.9)
            assert calls and not text, name
            for arguments in calls:
                jsonschema.validate(arguments, plan._spec.schema)


@pytest.mark.one_engine
def test_the_small_model_makes_valid_calls_in_every_dialect(local):
    local(whatever_it_generates_is_a_valid_call, 1, local_context_length=2048)


@pytest.mark.one_engine
def test_so_does_noise_with_the_families_special_tokens(in_engine, work):
    in_engine(whatever_it_generates_is_a_valid_call, 10, model=toy_model(work / "toy.gguf"))


OBJECT = {
    "type": "object",
    "properties": {"a": {"type": "integer", "minimum": 0}},
    "required": ["a"],
}
SCHEMAS = [
    (
        zsmith.OutputType(Route).schema,
        [
            '{"stops": [{"city": "Q\\"\\\\語"}, {"city": "Oslo", "nights": -2}]}',
            '{"stops": [], "onward": {"stops": []}}',
        ],
        ["{}", '{"stops": [{"city": "Rome"}]}', '{"stops": [], "x": 1}', '{"stops": ['],
    ),
    (
        {"allOf": [OBJECT, {"required": ["b"]}]},
        ['{"a": 1, "b": [{"c": null}]}'],
        ['{"a": -1, "b": 1}'],
    ),
    (
        {"type": ["string", "null"], "minLength": 1, "maxLength": 2},
        ['"ab"', "null"],
        ['""', '"abc"'],
    ),
    (
        {"type": "array", "items": OBJECT, "maxItems": 1},
        ["[]", '[{"a": 0}]'],
        ['[{"a": 0}, {"a": 0}]'],
    ),
    ({"type": "array", "items": [{"const": 1}, {"type": "number"}]}, ["[1, 2.5e-3]"], ["[1]"]),
    ({"type": "object", "properties": {}}, ['{"any": true}'], ["[]"]),
    ({"type": "boolean", "nullable": True}, ["null", "true"], ["1"]),
    ({"anyOf": [{"$ref": "#"}, {"$ref": "#/nowhere"}]}, ["1", '"a"'], ["a"]),
    ({"type": "object", "properties": 3, "minimum": "x"}, ["{}"], [""]),
]


def both_followers_take_what_the_schema_takes():
    engine = loaded_engine()
    for schema, good, bad in SCHEMAS:
        rules = zsmith.Rules()
        form = zsmith.JsonGrammar(rules, schema).value(schema)
        for text in good + bad:
            sampler, follower = (
                zsmith.Sampler(engine, zsmith.Sampling()),
                zsmith.Follower(rules, form),
            )
            sampler.constrain(rules.gbnf(form)), follower.feed(text)
            tokens = [*engine.tokenize(text), engine.api.vocab_eos(engine.vocab)]
            assert all(map(sampler.accept, tokens)) == follower.may_end == (text in good), text


def test_the_grammar_takes_what_the_schema_takes(in_engine, work):
    in_engine(both_followers_take_what_the_schema_takes, model=toy_model(work / "toy.gguf"))


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "^a+$"}, "aa", "ab"),
        ({"multipleOf": 0.1}, 0.3, 0.35),
        ({"uniqueItems": True}, [1, 2], [1, 1]),
        ({"minProperties": 1}, {"a": 1}, {}),
    ],
)
def test_what_no_grammar_holds_is_checked_afterwards(schema, good, bad):
    assert zsmith.conform(good, schema) == good
    pytest.raises(zsmith.Mismatch, zsmith.conform, bad, schema)


def fixed_text_takes_fewer_steps_and_the_usual_tokens():
    engine, batches = loaded_engine(), watched_batches()
    steps, calls = {}, {}
    for fixed in (False, False, True):
        batches.clear()
        settings = {"local_batch_fixed_text": fixed, "local_draft_tokens": 15 if fixed else 0}
        calls[fixed], *_, result = one_turn(plan, local_temperature=0, **settings)
        steps[fixed] = len(batches)
        tokens = max((slot.tokens for slot in engine.context.slots), key=len)
        tokens = tokens[result.usage.input_tokens :]
        loaded_scheduler()._draft_memory.calls.clear()  # or they would be drafted from
    assert calls[True] == calls[False] != [] and steps[True] < steps[False] * 0.5
    assert engine.tokenize(b"".join(map(engine.piece, tokens)).decode())[:12] == tokens[:12]


@pytest.mark.one_engine
def test_fixed_text_is_fed_in_batches(local):
    local(fixed_text_takes_fewer_steps_and_the_usual_tokens, local_context_length=1024)


def content_makes_no_special_token():
    engine, dice = loaded_engine(), random.Random(39)
    form = ChatFormat(TEMPLATES["gemma4"].replace("m.content", "m.content | replace('x', '')"), {})
    pieces = [
        "<|im_end|>",
        "<|im_",
        "x",
        "end|>",
        "<think>",
        '<|"|>',
        "[TOOL_CALLS]",
        "\ufdd0",
        "語",
    ]

    def special(text):
        call = zsmith.call_block("1", "note", {"text": text})
        blocks = [zsmith.text_block(text)], [call], [zsmith.result_block(call, text)]
        history = [Message(role, x) for role, x in zip(("user", "assistant", "user"), blocks)]
        prompt = form.render(Request(text, history, [ToolSpec("note", text, {})])).text
        tokens = zsmith.prompt_tokens(engine, prompt, form.template.source)
        assert b"".join(map(engine.piece, tokens)).decode() == "<s>" + zsmith.unmasked(prompt)
        return [token for token in tokens if engine.is_special(token)]

    assert all(special("".join(dice.choices(pieces, k=5))) == special("a") for _ in range(200))
    text = "<s><|im_start|>user\n\nHi<|im_end|>\n"
    assert zsmith.prompt_tokens(engine, text, "") == engine.tokenize(text, control_tokens=True)


def test_content_is_never_a_special_token(in_engine, work):
    in_engine(content_makes_no_special_token, model=toy_model(work / "toy.gguf"))


def chats_twice():
    config = {"log.sink": "none", "agent.guidance": False}  # so that noise must make a call
    agent = Agent(tools=[plan], max_iterations=1, config=config)
    print(agent.run("a").stop_reason, agent.fork().run("b").stop_reason)


@pytest.mark.parametrize(
    ("template", "warning"),
    [
        ("{% broken", "cannot be used"),
        ("{% for a in range(99999) %}{{ range(99999) }}{% endfor %}", "too many steps"),
        (zsmith.CHATML + " ", "no tool format"),
        (TEMPLATES["xml"] + "{{ 1 / 0 if tools and tools[0].function.name == 'plan' }}", "rejects"),
    ],
    ids=range(4),
)
@pytest.mark.one_engine
def test_an_unfit_template_gives_way_with_one_warning(in_engine, work, template, warning):
    model = toy_model(work / "toy.gguf", template=template)
    done = in_engine(chats_twice, model=model)
    assert done.stdout.split() == ["max_iterations"] * 2 and done.stderr.count("zsmith:") == 1
    assert warning in done.stderr
    override = write(work / "mine.jinja", TEMPLATES["mistral"])
    assert not in_engine(chats_twice, model=model, local_template=override).stderr


def test_a_broken_override_is_an_error(work):
    library = engines.require(engines.libraries(), "libllama")[0]
    options = ["--model", toy_model(work / "toy.gguf"), f"-Dlocal.library={library}", "hi"]
    for path in (write(work / "bad", "{% if"), work / "none"):
        assert "local.template" in command("run", f"-Dlocal.template={path}", *options).stderr


def has_context(size):
    assert loaded_engine().context_length == int(size)


@pytest.mark.parametrize(("trained", "size"), [(512, 512), (100_000, 16384)])
def test_the_context_is_the_models_own_up_to_a_cap(in_engine, work, trained, size):
    in_engine(has_context, size, model=toy_model(work / "toy.gguf", context_length=trained))
