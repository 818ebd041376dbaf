"""Who lets a command have the network, or the agent fetch a page."""

import sys

import pytest

import zsmith
from support import call, engines, write
from support.coding import settled, told
from support.server import Response
from zsmith_cli.code.allowed import network_kinds_of


@pytest.fixture
def get(server, work):
    """Makes a call that downloads from the test's server."""
    server.answer = lambda _: Response("a package")
    request = f"'{server.url}', headers={{'User-Agent': 'test'}}"
    fetch = f"import urllib.request as u; print(u.urlopen(u.Request({request})).read())"
    write(work / "pip", f"#!{sys.executable}\n{fetch}").chmod(0o755)
    return lambda line, **more: call("shell", command=line, network=True, **more)


def test_the_network_is_allowed_once_or_for_a_kind_of_command(chat, screen, code, get):
    chat.will(get("./pip a", reason="To install."), get("./pip b 2>&1 | tail -1"))
    chat.will(get("./pip c"), get("./pip && ls"), get("./pip", unconfined=True), "Over.")
    screen.zsmith("code", "--mode", "workspace", "go").expect("The model says: To")
    screen.expect("[p] always ./pip with the network").send("y").expect("./pip b").send("p")
    screen.expect("./pip && ls").expect("Allow?")
    assert "[p]" not in screen.screen()
    screen.send("n").expect("past the sandbox").send("n")
    settled(screen, "Over.")
    assert ["a package" in text for text in told(chat)] == [True, True, True, False, False]

    chat.will(get("./pip d"), call("shell", command="./pip"), "Over.")
    code("-p", "go")
    assert "a package" in told(chat)[0] and "nobody is there" in told(chat)[1]


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        (["--mode", "workspace"], False),
        (["--mode", "auto-review"], False),
        (["--mode", "always-approve"], False),
        (["--mode", "workspace", "-Dconfine.network=true"], True),
    ],
)
def test_which_modes_give_it_unasked(chat, code, get, options, runs):
    chat.will(get("./pip"), "Over.")
    code("-p", "go", *options)
    assert ("a package" in told(chat)[0]) == runs


def test_only_package_managers_can_be_allowed_the_network_for_good():
    assert network_kinds_of("cd web && npm ci | tail") == ["npm ci with the network"]
    assert network_kinds_of(".venv/bin/python -m pip install x") != []
    for line in "curl a.example", "git push", "./install.sh", "npm ci && make", "npx x", "pipe":
        assert network_kinds_of(line) == []


def test_a_page_is_fetched_with_approval_which_can_last_for_its_host(chat, screen, server):
    server.answer = lambda _: Response("<h1>The manual</h1>", content_type="text/html")
    chat.will(*[call("fetch_url", url=server.url)] * 2, "Over.")
    screen.zsmith("code", "--mode", "workspace", "-Dfetch.allow.private=true", "go")
    screen.expect("[p] always pages of 127.0.0.1")
    assert not server.requests
    settled(screen.send("p"), "Over.")
    assert ["The manual" in text for text in told(chat)] == [True, True]


def test_the_first_start_under_landlock_names_its_limits_and_bubblewrap(chat, code):
    engines.require(not zsmith.mechanism_problem("landlock"), "a working landlock")
    chat.will("One.", "Two.")
    first, second = (code("-p", "go", "-Dconfine.mode=landlock").stderr for _ in range(2))
    assert "cannot write to /tmp" in first and "bubblewrap" in first and "Landlock" not in second
