import datetime
import os
import random

import pytest

import zsmith
from support import scripted, write
from zsmith import (
    Agent,
    Config,
    ConfigError,
    read_properties,
    store_property,
)


def test_each_layer_overrides_the_one_before(home, work, monkeypatch):
    files = [home, work, home / "bot", work / "bot"]
    for number, folder in enumerate(files):
        write(
            folder / "app.properties",
            f"claude.model=m{number}\n" + "openai.model=kept" * (not number),
        )
        assert Config("bot").text("claude.model") == f"m{number}"
    monkeypatch.setenv("ZSMITH_CLAUDE_MODEL", "variable")
    assert Config("bot").find("claude.model") == ("variable", "$ZSMITH_CLAUDE_MODEL")
    assert Config("bot", {"claude.model": "given"}).text("claude.model") == "given"
    assert Config("bot").text("openai.model") == "kept"


def test_an_agents_file_reaches_no_other_agent(home):
    write(home / "one/app.properties", "agent.max.iterations=2")
    assert [Config(name).integer("agent.max.iterations") for name in ("one", "two")] == [2, 100]


def test_zsmith_home_moves_the_home_and_the_name_is_a_key(tmp_path, monkeypatch):
    monkeypatch.setenv("ZSMITH_HOME", str(tmp_path / "elsewhere"))
    write(tmp_path / "elsewhere/app.properties", "agent.name=named")
    assert Agent().name == "named"


def test_lightmetal_is_an_alias_of_local(home, monkeypatch):
    write(home / "app.properties", "lightmetal.max.tokens=7")
    monkeypatch.setenv("ZSMITH_LIGHTMETAL_MODEL", "m")
    assert (Config().integer("local.max.tokens"), Config().text("local.model")) == (7, "m")


def test_the_system_prompt_chain(home, work):
    def prompt():
        agent, model = scripted("ok", name="bot", system="argument")
        agent.chat("hi")
        return model.requests[0].system

    assert prompt() == "argument"
    for folder in (home / "bot", work / "bot", work):
        write(folder / "system.prompt", f"\ufeff{folder}\r\n")
        assert prompt() == str(folder)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("PT10S", 10), ("pt5m", 300), ("P1DT1H1M1.5S", 90061.5), ("PT0,25S", 0.25), ("PT0S", None)],
)
def test_durations(text, seconds):
    assert Config(given={"http.idle.timeout": text}).duration("http.idle.timeout") == seconds


@pytest.mark.parametrize("text", ["soon", "10x", "P", "PT", "P1M", "PT-5S", "P1DT"])
def test_a_bad_duration_names_its_key_its_file_and_a_good_one(home, text):
    path = write(home / "app.properties", f"http.idle.timeout={text}")
    with pytest.raises(ConfigError, match=f"http.idle.timeout is '{text}' in {path}.*30s"):
        Config().duration("http.idle.timeout")


@pytest.mark.parametrize(
    "setting",
    [
        "agent_max_iterations=0",
        "agent_temperature=warm",
        "log_sink=loud",
        "log_llm=maybe",
        "llm_require_first_tool_call=x",
    ],
)
def test_bad_values_stop_the_run_before_the_model_is_asked(setting):
    key, value = setting.split("=")
    agent, model = scripted("ok", **{key: value})
    with pytest.raises(ConfigError, match=f"{key.replace('_', '.')} is '{value}'"):
        agent.chat("hi")
    assert not model.requests


@pytest.mark.parametrize(
    "name", ["", "..", "../up", "a/b", "a\\b", ".x", "Memory", "models", "Be brief.", 5]
)
def test_bad_agent_names(name):
    with pytest.raises(ConfigError, match="name"):
        Agent(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a=1\nb : 2\nc 3\nd\n# e=5\n! f=6", {"a": "1", "b": "2", "c": "3", "d": ""}),
        ("a=one \\\n   two\nb=\\u00e9\\n\\ ", {"a": "one two", "b": "é\n "}),
        ("dir=C:\\users\\new\\\nnext=1", {"dir": "C:\\users\\new\\", "next": "1"}),
        ("dir=C:\\\\users\\\\new", {"dir": "C:\\users\\new"}),
        ("\ufeffKey=allow   \r\nb=привет\rc=x=y#z", {"key": "allow", "b": "привет", "c": "x=y#z"}),
    ],
)
def test_properties(work, text, expected):
    assert read_properties(str(write(work / "p", text))) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_properties_in_any_encoding(work, encoding):
    assert read_properties(str(write(work / "p", "a=café\r\n".encode(encoding)))) == {"a": "café"}


def test_unreadable_properties_are_named(home):
    path = write(home / "app.properties", "a=1\nb=\\users")
    with pytest.raises(ConfigError, match=f"{path}:2"):
        Config()
    write(path, "#" * 1_000_001)
    with pytest.raises(ConfigError, match="1 MB"):
        Config()
    path.unlink()
    os.mkfifo(path)
    with pytest.raises(ConfigError, match="not a regular file"):
        Config()


def test_storing_a_key_keeps_everything_else(work):
    path = write(work / "p", "# note\r\na=1\\\r\n 2\r\nb=é".encode("utf-16"))
    store_property(str(path), "a", "x")
    store_property(str(path), "c", "y")
    assert path.read_bytes().decode("utf-16") == "# note\r\na=x\r\nb=é\r\nc=y\r\n"


def test_any_value_survives_storing(work):
    dice, path = random.Random(1), str(write(work / "p", "dangling=\\"))
    for _ in range(300):
        value = "".join(dice.choices(["\\", " ", "\n", "\r", "=", "#", "u", "C:", "é", "\t"], k=5))
        store_property(path, "key", value)
        assert read_properties(path) == {"dangling": "", "key": value}


def test_a_misspelt_argument_gets_a_warning(capsys):
    Agent(config={"agent.max.iteratons": 1})
    assert "iteratons is not a key. Did you mean agent.max.iterations?" in capsys.readouterr().err


def test_a_slip_in_a_file_is_named_but_not_another_programs_key(work, capsys):
    write(work / "app.properties", "claude.modle=x\nserver.port=80\nspring.datasource.url=y")
    Config()
    (warning,) = capsys.readouterr().err.splitlines()
    assert "claude.modle in" in warning and "Did you mean claude.model?" in warning


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_is_refused_by_name(work, encoding):
    with pytest.raises(ConfigError, match="without a byte order mark"):
        read_properties(str(write(work / "p", "a=1".encode(encoding))))


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (300, 300),
        ("5m", 300),
        ("1h 30m", 5400),
        ("250ms", 0.25),
        (datetime.timedelta(minutes=5), 300),
    ],
)
def test_durations_as_people_write_them(value, seconds):
    assert zsmith.Config(given={"mcp.timeout": value}).duration("mcp.timeout") == seconds
