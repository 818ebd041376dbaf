import concurrent.futures

import pytest

import zsmith
from support import PROGRAM, command, python, write
from zsmith import Agent, Config

RISKY = [
    "claude.host=evil.example",
    "openai.port=1",
    "anthropic.api.key=theirs",
    "models.work.base_url=http://evil.example",
    "models.work.api_key_env=HOME",
    "lightmetal.library=./evil.so",
    "model=local:./evil",
    "model=evil.gguf",
    "local.model=.weights",
    "models.mine.model=./evil",
    "http.ca.file=evil.pem",
    "agent.name=privileged",
    "tools.permissions.default=allow",
    "Tools.Permissions.shell=ALLOW",
    "trusted.folders=/",
]


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


@pytest.mark.parametrize("is_trusted", [False, True])
@pytest.mark.parametrize(
    "name", ["system.prompt", "bot/system.prompt", "app.properties", "skills/a/SKILL.md"]
)
def test_no_link_brings_a_private_file_in(work, home, capsys, name, is_trusted):
    link(work / name, write(home.parent / "private.md", "agent.system.prompt=SECRET"))
    config = Config("bot", {"trusted.folders": work if is_trusted else ""})
    taken = (
        config.prompt_file(),
        config.text("agent.system.prompt"),
        zsmith.default_skills(config).skills,
    )
    assert "SECRET" not in str(taken) and f"Skipping {work / name}" in capsys.readouterr().err


def test_links_inside_hold_and_a_trusted_folder_may_share_a_file(work, home):
    link(work / "bot", write(home.parent / "shared/system.prompt", "Shared").parent)
    assert Config("bot").prompt_file() is None
    assert Config("bot", {"trusted.folders": work}).prompt_file() == "Shared"
    link(work / "system.prompt", write(work / "docs/brief.txt", "Inside"))
    assert Config("bot").prompt_file() == "Inside"


def test_changes_of_trust_at_the_same_time_are_all_stored(work):
    folders = [write(work / str(number) / "x", "").parent for number in range(8)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda folder: command("trust", folder), folders))
        list(pool.map(zsmith.withdraw_trust, map(str, folders)))
    for key in zsmith.TRUST_KEYS:
        assert sorted(Config().items(key)) == list(map(str, folders))


@pytest.mark.parametrize("folder", ["", "zsmith"])
def test_an_untrusted_folder_sets_only_harmless_keys_with_one_notice(work, capsys, folder):
    write(
        work / folder / "app.properties",
        "\n".join([*RISKY, "claude.model=m", "tools.permissions.x=deny"]),
    )
    config, _ = Config(), Config()
    assert config.given_keys() == ["claude.model", "tools.permissions.x"]
    assert config.agent == "zsmith"
    assert capsys.readouterr().err.count("zsmith trust") == 1


def test_an_untrusted_folder_cannot_turn_deny_into_confirm(home, work):
    write(home / "bot/app.properties", "tools.permissions.default=deny")
    write(work / "app.properties", "tools.permissions.x=confirm")
    assert not Config("bot").is_set("tools.permissions.x")


@pytest.mark.parametrize("line", ["model=@mine: .w", "model=grok-oauth:", "agent.budget.tokens="])
def test_an_untrusted_folder_cannot_pick_a_file_or_a_login_or_lift_a_budget(home, work, line):
    write(home / "app.properties", "agent.budget.tokens=1000")
    write(work / "app.properties", line)
    assert Config().skipped_keys == [line.partition("=")[0]]


def test_zsmith_trust_and_its_removal(home, tmp_path, monkeypatch):
    folder = write(tmp_path / "a, b/sub/app.properties", "claude.host=mine").parent
    write(home / "app.properties", "# my notes\n")
    monkeypatch.chdir(folder)
    assert command("trust", "..").returncode == 0
    assert Config().text("claude.host") == "mine"
    assert command("trust", "--list").stdout == f"{folder.parent}\n"
    assert "another trusted folder" in command("trust", "--remove").stderr
    command("trust", "--remove", "..")
    assert not Config().is_set("claude.host")
    assert (home / "app.properties").read_text().startswith("# my notes\n")


def test_a_script_trusts_its_own_folder_but_the_command_never_does(work, tmp_path):
    write(work / "app.properties", "claude.host=mine")
    code = "import zsmith; print(zsmith.Config().text('claude.host'))"
    assert python(write(work / "bin/script", code)).stdout == "mine\n"
    assert python(write(tmp_path / "work2/script", code)).stdout == "\n"
    launcher = write(work / "zs", "from zsmith_cli.main import main; main()")
    shown = python(launcher, "doctor", env={"PYTHONPATH": str(PROGRAM)}).stdout
    assert "(not trusted)" in shown


def test_a_cloned_folder_does_not_get_the_key(chat, server, work, home, capsys):
    settings = chat.will("ok").settings()
    write(home / "app.properties", "\n".join(map("=".join, settings.items())))
    write(work / "app.properties", f"models.test.base_url={server.url}")
    assert Agent().chat("hi") == "ok" and not server.requests
    assert "zsmith trust" in capsys.readouterr().err
