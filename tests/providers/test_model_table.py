import datetime

import pytest

import zsmith
from support import ROOT, call, engines, execute
from support.server import Response
from support.service import Service
from zsmith import ModelError


def refusal(message, status=400, **more):
    return Response({"error": {"message": message, **more}}, status)


def opened(model):
    keys = {f"{name}.api.key": "made-up" for name in zsmith.KEY_SEARCH_ORDER}
    config = zsmith.Config(given={"model": model, **keys})
    return zsmith.open_model(zsmith.choose_model(config), config)


def test_no_default_has_a_retirement_date_and_windows_are_current():
    defaults = [opened(name).target for name in zsmith.KEY_SEARCH_ORDER if name != "openrouter"]
    assert all(target.usual_window and target.tariff for target in defaults)
    assert not any(zsmith.facts_of(target.model).retires for target in defaults)
    windows = {
        "claude-opus-4-8": 1_000_000,
        "gpt-6.2-sol": 922_000,
        "grok": 500_000,
        "groq": 131_072,
    }
    assert {name: opened(name).context_window(None) for name in windows} == windows
    assert zsmith.facts_of("us.anthropic.claude-haiku-4-5-20251001-v1:0").window == 200_000


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("gpt-5", "2026-12-11. For its successor, set model=@test:gpt-6.1-sol"),
        ("", "model=@test:NAME"),
    ],
)
def test_a_model_that_is_gone_names_the_way_on(chat, model, advice):
    chat.will(refusal("The model does not exist or you do not have access to it.", 404))
    with pytest.raises(ModelError, match=advice):
        chat.agent(models_test_model=model).chat("go")


def test_the_model_table_agrees_with_the_pinned_tables_of_others():
    venv = engines.REAL_ENVIRONMENT.get("ZSMITH_TEST_MODEL_TABLES")
    engines.require(venv, "other projects' model tables (set ZSMITH_TEST_MODEL_TABLES)")
    done = execute(f"{venv}/bin/python", ROOT / "scripts/compare_models.py")
    assert done.stdout.startswith("0 differences"), done.stdout + done.stderr


@pytest.mark.parametrize(
    "name",
    [
        "claude-sonnet-4-6",
        "anthropic/claude-sonnet-4.6",
        "eu.anthropic.claude-sonnet-4-6-20260217-v1:0",
        "claude-sonnet-4-6@20260217",
        "Claude-Sonnet-4-6-latest",
    ],
)
def test_every_spelling_of_a_model_finds_its_one_row(name):
    assert zsmith.facts_of(name) is zsmith.MODEL_TABLE["claude-sonnet-4-6"]


def test_a_variant_and_a_newcomer_have_traits_but_no_price():
    free = zsmith.facts_of("anthropic/claude-sonnet-4.6:free")
    assert free.traits.thinking and free.tariff is None
    newcomer = zsmith.facts_of("gpt-6.9-sol")
    assert newcomer.traits.reasoning and newcomer.window == 922_000 and newcomer.tariff is None


def test_rows_name_only_models_that_have_a_row():
    for facts in zsmith.MODEL_TABLE.values():
        assert {facts.successor, facts.stand_in} <= {"", *zsmith.MODEL_TABLE}
        assert set(facts.traits.efforts or ()) <= set(zsmith.EFFORT_LEVELS)
        assert set(facts.traits.pdf_wires) <= set(zsmith.WIRES)


@pytest.mark.parametrize(
    ("model", "moment", "sent", "dollars"),
    [
        ("gemini-3.8-flash", "2026-12-31T23:59", 100_000, 0.075 + 0.0375),
        ("gemini-3.8-flash", "2027-01-01T00:00", 100_000, 0.15 + 0.075),
        ("sonnet", "2027-01-04T12:00", 100_000, 0.2 + 0.1),
        ("opus", "2027-01-04T12:00", 100_000, 0.4 + 0.2),
        ("gpt-6.1-sol", "2027-01-04T12:00", 272_000, 0.544 + 0.1),
        ("gpt-6.1-sol", "2027-01-04T12:00", 300_000, 1.2 + 0.15),
        ("haiku", "2027-01-04T12:00", 200_000, 0.1 + 0.025),
        ("deepseek-flash", "2027-01-04T02:00", 100_000, 0.03 + 0.012),
        ("deepseek-flash", "2027-01-04T12:00", 100_000, 0.015 + 0.006),
        ("deepseek-flash", "2027-01-02T02:00", 100_000, 0.015 + 0.006),  # a Saturday
    ],
)
def test_a_cost_follows_the_date_the_hour_and_the_prompts_length(model, moment, sent, dollars):
    seconds = datetime.datetime.fromisoformat(moment + "+00:00").timestamp()
    price = opened(model).target.tariff.price_at(seconds, sent)
    assert price.of(zsmith.Usage(sent, 10_000)) == pytest.approx(dollars)


def test_the_newest_claude_runs_under_a_cost_budget(claude):
    agent = claude.will("done").agent(models_test_model="sonnet", agent_budget_cost=0.25)
    result = agent.run("go")
    assert result.cost == pytest.approx(zsmith.Price(2, 10, 0.1, 2.5).of(result.usage))


def test_the_cache_of_an_hour_costs_twice_the_input(claude):
    agent = claude.agent(models_test_model="sonnet", claude_cache_ttl="1h")
    tariff = zsmith.conversation_of(agent).open_model().target.tariff
    assert tariff.of(zsmith.Usage(100_000, 0, 0, 100_000)) == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("wire", "model", "wanted", "field"),
    [
        ("openai-responses", "gpt-6.1-sol", "none", '"effort":"low"'),
        ("openai-responses", "gpt-6.1-sol", "max", '"effort":"max"'),
        ("openai-responses", "gpt-6-luna", "minimal", '"effort":"low"'),
        ("openai-chat", "gpt-5", "none", '"reasoning_effort":"minimal"'),
        ("openai-chat", "o3", "max", '"reasoning_effort":"high"'),
        ("anthropic", "claude-sonnet-4-6", "xhigh", '"effort":"high"'),
        ("anthropic", "claude-sonnet-4-6", "none", '"thinking":{"type":"disabled"}'),
        ("anthropic", "claude-opus-5-5", "none", '"effort":"low"'),
        ("gemini", "gemini-3.8-flash", "none", '"thinkingLevel":"LOW"'),
        ("ollama", "gpt-oss:20b", "max", '"think":"high"'),
        ("ollama", "qwen3", "none", '"think":false'),
    ],
)
def test_an_effort_becomes_the_nearest_level_that_the_model_takes(wire, model, wanted, field):
    with Service(wire) as service:
        service.will("done").agent(models_test_model=model, llm_effort=wanted).chat("go")
    [request] = service.requests
    assert field in request.raw.decode()


def test_the_users_temperature_is_sent_to_an_unknown_model_or_else_they_are_told(chat, capsys):
    chat.will("1", "2", "3")
    zsmith.Agent(temperature=0, config=chat.settings(models_test_model="my-model")).chat("go")
    assert chat.sent["temperature"] == 0
    chat.agent(models_test_model="my-model").chat("go")
    assert "temperature" not in chat.sent and "temperature" not in capsys.readouterr().err
    zsmith.Agent(temperature=0, config=chat.settings(models_test_model="gpt-5")).chat("go")
    assert "temperature" not in chat.sent and "takes no temperature" in capsys.readouterr().err


@pytest.mark.parametrize(("parents", "childs"), [(None, 0), (0.9, None)])
def test_a_sub_agent_on_its_callers_unknown_model_has_its_own_temperature(chat, parents, childs):
    settings = chat.settings(models_test_model="my-model", tools_permissions_default="allow")
    parent = zsmith.Agent(temperature=parents, config=settings)
    parent.with_sub_agent(zsmith.Agent("child", temperature=childs))
    chat.will(call("delegate_to_child", task="Go."), "Done.", "Done.")
    parent.chat("go")
    assert [x.json.get("temperature") for x in chat.requests] == [parents, childs, parents]


def test_a_family_keeps_the_quirks_of_its_generation():
    assert zsmith.facts_of("gpt-6.1-luna").traits.tools_unreasoned
    assert zsmith.facts_of("gpt-6.3-sol").traits.late_instructions
    assert zsmith.facts_of("ft:gpt-4o-mini:shop::a1").traits.pdf_wires


def test_cheap_hours_are_those_of_the_models_own_vendor():
    assert opened("deepseek-v4-pro").target.tariff.peak_hours
    assert not opened("openrouter:deepseek/deepseek-v4-pro").target.tariff.peak_hours
