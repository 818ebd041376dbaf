"""Our Jinja beside jinja2, set up as Hugging Face does. ZSMITH_TEST_TEMPLATES may name a folder
of real templates, such as llama.cpp's models/templates."""

import json
import random
import re
import time
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
import pytest

import zsmith
from support import ROOT, engines, python
from support.toys import TEMPLATES
from zsmith import ChatFormat, ChatTemplate, Message, Request, TemplateError, ToolSpec

FOLDER = engines.REAL_ENVIRONMENT.get("ZSMITH_TEST_TEMPLATES")
REAL = sorted(Path(FOLDER).glob("*.jinja")) if FOLDER else []
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
TEXT = {"type": "string", "description": "A text."}
SCHEMA = {"type": "object", "properties": {"text": TEXT}, "required": ["text"]}
SCHEMA["properties"]["sizes"] = {"type": "array", "items": {"type": "integer"}, "description": "S."}
SCHEMA["properties"]["unit"] = {**TEXT, "enum": ["c", "f"]}


class Generation(jinja2.ext.Extension):
    tags = frozenset({"generation"})

    def parse(self, parser):
        next(parser.stream)
        return parser.parse_statements(["name:endgeneration"], drop_needle=True)


def by_jinja2(source, variables):
    def fail(message):
        raise jinja2.TemplateError(message)

    extensions = [Generation, jinja2.ext.loopcontrols]
    env = jinja2.sandbox.SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=extensions
    )
    env.filters["tojson"] = lambda x, ensure_ascii=False, **more: json.dumps(
        x, ensure_ascii=ensure_ascii, **more
    )
    env.filters["from_json"] = json.loads
    env.globals.update(raise_exception=fail, strftime_now=time.strftime)
    return env.from_string(source).render(variables)


def conversation(calls):
    arguments = {"text": 'a "b" 語\n', "sizes": [1, 2]}
    made = [zsmith.call_block(f"id{number}", "look", arguments) for number in range(calls)]
    thought = {"type": "thinking", "thinking": "Hmm."}
    said = ["Question?", [thought, *made], [zsmith.result_block(x, "Found.") for x in made]]
    said += ["Answer.", "More?"]
    blocks = ([zsmith.text_block(x)] if isinstance(x, str) else x for x in said)
    history = [Message(("user", "assistant")[i % 2], x, "me") for i, x in enumerate(blocks)]
    return Request("Be brief.", history, [ToolSpec("look", "Looks.", SCHEMA)])


def rendered_alike(source):
    """How many conversations both render. What jinja2 rejects need not work."""
    count = 0
    for calls, length, thinks in [(1, 1, True), (1, 3, False), (2, 3, True), (2, 5, False)]:
        request = conversation(calls)
        messages = zsmith.native_messages(request.messages[:length], "me")
        tools = [{"type": "function", "function": x} for x in zsmith.template_tools(request)]
        given = {**TOKENS, "messages": [{"role": "system", "content": "Be brief."}, *messages]}
        given.update(tools=tools, add_generation_prompt=True, enable_thinking=thinks)
        try:
            expected = by_jinja2(source, json.loads(json.dumps(given)))
        except (jinja2.TemplateError, TypeError):
            continue
        if "&#34;" in expected:  # a template that uses `safe` makes jinja2 escape HTML
            continue
        assert ChatTemplate(source).render(given) == expected
        count += 1
    return count


@pytest.mark.parametrize("name", TEMPLATES)
def test_our_templates_render_alike_and_show_their_dialect(name):
    assert rendered_alike(TEMPLATES[name]) == 4
    assert ChatFormat(TEMPLATES[name], TOKENS).dialect.name == name


@pytest.mark.parametrize("path", REAL or [None], ids=lambda path: path and path.stem)
def test_real_templates_render_alike_and_their_calls_fit_the_grammar(path):
    if not path or not rendered_alike(source := path.read_text()):
        pytest.skip("needs ZSMITH_TEST_TEMPLATES, and a template that jinja2 renders with tools")
    request = conversation(2)
    try:
        form = ChatFormat(source, TOKENS)
        text, dialect = form.render(request._replace(messages=request.messages[:3]))
    except TemplateError as error:
        pytest.skip(f"it renders alike, but not our conversation: {error}")
    if form.dialect:
        text, rules = zsmith.unmasked(text).partition("Question?")[2], zsmith.Rules()
        trigger, rest = next(iter(dialect.triggers.items()))
        calls = zsmith.all_of(trigger, rest, dialect.calls(rules, request.tools))
        follower, written = zsmith.Follower(rules, calls), ""
        for character in text[text.index(trigger) :]:
            if follower and not follower.may_end:
                follower.feed(character)
                written += character
        assert follower, written
        call = next(dialect.read(written, request.tools))
        assert call["input"] == request.messages[1].content[1]["input"]


SNIPPETS = Path(__file__).with_name("snippets.jinja").read_text(encoding="utf-8")  # one a line


@pytest.mark.parametrize("source", SNIPPETS.strip().split("\n"), ids=range(14))
def test_the_language(source):
    given = {"x": {"n": 3, "s": " a 語 ", "l": [1, 2, 3], "d": [{"k": "B"}, {"k": "a"}]}}
    assert ChatTemplate(source).render(given) == by_jinja2(source, given)


def test_white_space_is_trimmed_alike():
    dice = random.Random(8)
    for _ in range(1500):
        tags = ["{%A set a = 1 B%}", "{#A c B#}", "{{A 1 C}}"]
        source = "".join(
            piece.replace("A", dice.choice(["", "-", "+"]))
            .replace("B", dice.choice(["", "-", "+"]))
            .replace("C", dice.choice(["", "-"]))
            for piece in dice.choices([*tags, " ", "\t", "\n", "\r\n", "x"], k=8)
        )
        assert ChatTemplate(source).render({}) == by_jinja2(source, {}), repr(source)


def test_damaged_templates_give_only_template_errors():
    dice, given = (
        random.Random(9),
        {"messages": zsmith.native_messages(conversation(1).messages, "")},
    )
    sources, rendered = [*TEMPLATES.values(), SNIPPETS], 0
    for _ in range(1500):
        source = dice.choice(sources)
        cut, other = dice.randrange(len(source)), dice.randrange(len(source))
        damaged = (
            source[:cut] + source[other:][: dice.randrange(9)] + source[cut + dice.randrange(9) :]
        )
        try:
            rendered += isinstance(ChatTemplate(damaged).render({**given, "x": {}}, 10**7), str)
        except TemplateError:
            continue
    assert 50 < rendered < 1400


def test_no_python_object_is_in_reach():
    names = [
        "''.__class__",
        "x.__class__",
        "range.__globals__",
        "x['__class__']",
        "'{0.real}'.format(1)",
    ]
    names += [
        "namespace().fields",
        "x.clear",
        "x.get.__closure__",
        "[x] | map(attribute='keys') | join",
    ]
    text = ChatTemplate("".join("{{ " + name + " }}" for name in names)).render({"x": {}})
    assert text == "{0.real}"


GROW = "{% set n = namespace(v=START) %}{% for i in range(99) %}{% set n.v = STEP %}{% endfor %}"
HOSTILE = [
    "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    "{% macro f() %}{{ f() }}{{ f() }}{% endmacro %}{{ f() }}",
    *("{{ range(99999999999) }}", "{{ 'a' * 99999999999 }}", "{{ '%999999999999d' % 1 }}"),
    *("{{ " + "(" * 9999, "{{ [1] | tojson(indent=99999999999) }}", "{% include 'x' %}"),
    *("{{ ('a' * 99999).replace('a', 'a' * 99999) }}", "{{ range(99999) | join('a' * 99999) }}"),
    *("{{ 'a' | indent(99999999999) }}", "{{ strftime_now('%999999999Y') }}", "{{ 9 ** 9 ** 9 }}"),
    *(
        GROW.replace("START", x).replace("STEP", y)
        for x, y in [("9", "n.v * n.v"), ("'a'", "n.v ~ n.v")]
    ),
    *(
        GROW.replace("START", "1").replace("STEP", "(n.v, n.v)") + "{{ " + use + " }}"
        for use in (
            "n.v",
            "n.v | tojson",
            "{n.v: 1}",
            "n.v in {}",
            "n.v == n.v",
            "{}[n.v]",
            "dict([n.v])",
        )
    ),
    GROW.replace("START", "1").replace("STEP", "(n.v, n.v)") + "{{ namespace([n.v]) }}",
]


def test_a_hostile_template_can_neither_hang_nor_fill_the_memory():
    code = """import json, resource, sys, zsmith
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
for source in json.load(sys.stdin):
    try:
        print("rendered", source, zsmith.ChatTemplate(source).render({}, 40_000_000)[:9])
    except zsmith.TemplateError:
        print("refused", flush=True)"""
    done = python("-c", code, input=json.dumps(HOSTILE), cwd=ROOT)
    assert done.stdout.splitlines() == ["refused"] * len(HOSTILE), done.stderr


def test_a_template_without_tools_or_a_system_role_gets_the_generic_form():
    source = """{% for m in messages %}{% if (m.role == "user") != loop.index is odd %}
{{ raise_exception("take turns") }}{% endif %}({{ m.content }}){% endfor %}"""
    text, dialect = ChatFormat(source, TOKENS).render(conversation(2))
    assert dialect.name == "generic" and text.startswith("(Be brief.\n\nYou can call these tools")
    assert (
        '(<tool_call>[{"name": "look"' in text
        and len(re.findall(r"<tool_response>look\(.*?\): Found", text)) == 2
    )


def test_a_template_that_wants_a_thought_on_each_reply_gets_an_empty_one():
    form = zsmith.ChatFormat(
        "{% for m in messages %}{% if m.role == 'assistant' and m.reasoning_content is undefined %}"
        "{{ raise_exception('no thought') }}{% endif %}({{ m.content }}){% endfor %}",
        {},
    )
    turns = [("user", "a"), ("assistant", "b"), ("user", "c")]
    messages = [zsmith.Message(role, [zsmith.text_block(text)]) for role, text in turns]
    assert form.render(zsmith.Request("", messages)).text == "(a)(b)(c)"


@pytest.mark.parametrize(
    ("cities", "shown"), [(["Oslo"], ["7"]), (["Oslo", "Bern"], ["size(Oslo): 7", "size(Bern): 7"])]
)
def test_the_results_of_several_calls_each_name_their_call(cities, shown):
    calls = [zsmith.call_block(None, "size", {"city": city}) for city in cities]
    results = [zsmith.result_block(call, "7") for call in calls]
    messages = [zsmith.Message("assistant", calls), zsmith.Message("user", results)]
    turns = zsmith.native_messages(messages, "")
    assert [turn["content"] for turn in turns if turn["role"] == "tool"] == shown
