"""The docs cannot drift: their keys, links and code are checked."""

import re

import pytest

from support import ROOT, python, write
from support.replies import reply
from zsmith import BUILT_IN_TOOLS, GUARDED_SETTINGS, SETTINGS, Agent, SandboxTools, Usage

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = [
    pytest.param(code, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"(?s)```python\n(.*?)```", page.read_text()))
]


def test_every_key_is_listed_with_its_default_and_its_guard():
    listed = {}
    for row in (ROOT / "docs/configuration.md").read_text().split("|-|-|-|\n")[1].splitlines():
        keys, default, meaning = row.split("|")[1:4]
        for key in re.findall("`(.+?)`", keys):
            listed[key] = (default.strip(" `"), "**Guarded**" in meaning)
    assert listed == {key: (default, key in GUARDED_SETTINGS) for key, default in SETTINGS.items()}


def test_every_built_in_tool_is_listed():
    page = (ROOT / "docs/tools.md").read_text()
    assert [
        name
        for name in [*BUILT_IN_TOOLS, *(x.value for x in SandboxTools)]
        if f"| `{name}` |" not in page
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("code", BLOCKS)
def test_the_code_runs(code, chat, work):
    chat.answer = lambda _: reply(chat.wire, '[{"name": "Oslo", "people": 700000}]')
    done = python(
        write(work / "snippet.py", code), *["hello"] * (".main()" in code), env=chat.environment()
    )
    assert done.returncode == 0, done.stderr


def test_the_provider_in_the_docs_streams_counts_and_meets_a_budget():
    section = (ROOT / "docs/providers.md").read_text().split("## A provider of your own")[1]
    code = re.search(r"(?s)```python\n(.*?)```", section)
    names = {}
    exec(code[1], names)
    stream = Agent(model=names["Shouter"]()).stream("one two three")
    assert [event.text for event in stream if event.kind == "text"] == ["ONE ", "TWO ", "THREE "]
    assert (stream.result.text, stream.result.usage) == ("ONE TWO THREE", Usage(3, 3))
    agent = Agent(model=names["Shouter"](), config={"agent.budget.tokens": 10})
    agent.with_listener(lambda event: event.kind == "model_call" and agent.steer("and so on"))
    result = agent.run("one two three")
    assert (result.stop_reason, result.usage) == ("budget", Usage(6, 6))


def test_the_architecture_names_files_that_exist():
    page = (ROOT / "docs/architecture.md").read_text()
    for path in re.findall(r"\b(?:[a-z_]+/)+[a-z_0-9]+\.py", page):
        assert (ROOT / "src/zsmith_lib" / path).exists() or (ROOT / path).exists(), path
