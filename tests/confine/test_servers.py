"""Servers, the network for one command, and /tmp."""

import http.client
import os
import re
import socket
import sys

import pytest

import zsmith
from support import User, call, eventually, execute, results, scripted, write
from support.sandbox import shell
from support.server import Response, free_port

PYTHON = sys.executable
SERVE = PYTHON + " -u -m http.server {} --bind {}"
FETCH = "curl -sS -A test http://{}/page"
serving = pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"], indirect=True)


@pytest.fixture
def session(mechanism, work):
    """Makes calls in one conversation. Every question is answered with yes."""
    write(work / "page", "served")
    agent, _ = scripted(tools_permissions_default="allow")

    def run(line=None, tool="shell", **arguments):
        arguments = {"command": line, **arguments} if line else arguments
        model = zsmith.ScriptedModel([call(tool, **arguments), "done"])
        agent.with_model(model).chat("go")
        return results(model)[0]["content"]

    with agent.with_coding_tools().with_user(User(*["yes"] * 9)):
        yield run


def start(session, port, host="127.0.0.1", **arguments):
    return session(SERVE.format(port, host), interactive=True, timeout_secs=60, **arguments)


def fetched(port, host="127.0.0.1"):
    connection = http.client.HTTPConnection(host, port, timeout=60)
    try:
        connection.request("GET", "/page", headers={"User-Agent": "test"})
        return connection.getresponse().read()
    except OSError:
        return None
    finally:
        connection.close()


def own_address():
    """One of this machine that is not the loopback's."""
    found = re.search(r"\d+(\.\d+){3}", execute("hostname", "-I").stdout)
    return found[0] if found else pytest.skip("this machine has only a loopback")


def attempt(session, work, code):
    return session(f"{PYTHON} {write(work / 'try.py', f'import socket{os.linesep}{code}')}")


@serving
@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_a_server_is_reached_by_commands_and_the_user_on_the_loopback_alone(session, host):
    port = free_port()
    assert f"[It listens on localhost:{port}.]" in start(session, port, host)
    assert session(FETCH.format(f"localhost:{port}")) == "served"
    assert session(FETCH.format(f"localhost:{port}"), network=True) == "served"
    assert "reaches no server" in session(FETCH.format(f"localhost:{port}"), read_only=True)
    assert fetched(port) == b"served" and fetched(port, own_address()) is None
    session(tool="write_stdin", session_id="proc-1", stop=True)
    eventually(lambda: fetched(port) is None)


@serving
def test_a_server_that_has_the_network_is_reached_by_commands_that_lack_it(session):
    port = free_port()
    start(session, port, network=True)
    assert session(FETCH.format(f"localhost:{port}")) == "served"


@serving
def test_the_users_services_stay_out_of_reach(session, work, server):
    start(session, free_port())
    with socket.socket(type=socket.SOCK_DGRAM) as datagrams:
        datagrams.bind(("127.0.0.1", server.port))
        address = f"('127.0.0.1', {server.port})"
        for code in (
            f"socket.socket().connect({address})",
            f"socket.socket().connect(('0.0.0.0', {server.port}))",
            f"socket.socket().connect(('{own_address()}', {server.port}))",
            f"socket.socket(socket.AF_INET6).connect(('::ffff:127.0.0.1', {server.port}))",
            f"socket.socket(proto=262).connect({address})",  # Multipath TCP
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {address})",
            f"socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, {address})",
            f"own = socket.create_server(('127.0.0.2', {server.port}))\n"
            f"socket.socket().connect({address})",
        ):
            assert "Error" in attempt(session, work, code), code
        attempt(session, work, f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})")
        pytest.raises(BlockingIOError, datagrams.recv, 1, socket.MSG_DONTWAIT)
    assert server.connections == 0
    assert "set network" in session(FETCH.format(f"127.0.0.1:{server.port}"))


@serving
def test_a_test_can_bind_a_port_and_another_conversation_cannot_reach_it(session, work):
    code = """import asyncio
async def main():
    async def greet(_, writer): writer.write(b"hi"); writer.close()
    server = await asyncio.start_server(greet, "127.0.0.1", 0)
    calls = [asyncio.open_connection(*server.sockets[0].getsockname()) for _ in range(50)]
    print({await reader.read() for reader, _ in await asyncio.gather(*calls)})
asyncio.run(main())"""
    assert attempt(session, work, code) == "{b'hi'}"
    port = free_port()
    start(session, port)
    assert "Exit code" in shell(FETCH.format(f"localhost:{port}"))


@serving
def test_a_socket_that_listens_unbound_is_on_the_loopback_too(session, work):
    code = "s = socket.socket(); s.listen(); print(s.getsockname()[1], flush=True); input()"
    script = write(work / "s.py", f"import socket; {code}")
    port = int(session(f"{PYTHON} {script}", interactive=True, timeout_secs=60).split()[0])
    with socket.socket() as outside, socket.socket() as inside:
        assert outside.connect_ex((own_address(), port)) and not inside.connect_ex(
            ("127.0.0.1", port)
        )


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
def test_a_port_that_the_user_has_is_left_to_them(session, server):
    server.answer = lambda _: Response("the user's")
    told = start(session, server.port)
    assert fetched(int(re.search(r"they use localhost:(\d+)", told)[1])) == b"served"
    assert fetched(server.port) == b"the user's"
    assert session(FETCH.format(f"localhost:{server.port}")) == "served"


@pytest.mark.parametrize("mechanism", ["landlock of Linux 6.2"], indirect=True)
def test_where_no_server_can_run_the_model_is_told(session):
    assert "Not even a server of your own" in session(SERVE.format(free_port(), "127.0.0.1"))


def test_the_network_takes_an_approval_and_keeps_the_files_confined(mechanism, server, tmp_path):
    server.answer = lambda _: Response("a package")
    line = FETCH.format(f"127.0.0.1:{server.port}") + "; touch ../x $npm_config_cache"
    user = User("no", "yes")
    assert "declined" in shell(line, user, network=True, read_only=True) and not server.requests
    told = shell(line, user, network=True)
    assert "a package" in told and told.count("cannot touch") == 1
    assert not (tmp_path / "x").exists() and all(request.explicit for request in user.seen)


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
def test_tmp_is_private_and_lasts_from_one_command_to_the_next(session, tmp_path, work):
    name = f"/tmp/{os.urandom(8).hex()}"
    write(tmp_path / "the users", "secret")
    assert session(f"cd /tmp && echo kept > {name}") == "(no output)"
    assert session(f"cat {name}", read_only=True) == "kept" and not os.path.exists(name)
    assert "secret" not in session(f"cat '{tmp_path}/the users'")
    top = "/".join(work.parts[1:3])
    session(f"mv /{top} /tmp/moved; mv $TMPDIR/{work.parts[2]} $TMPDIR/moved")
    assert session("cat page; ls /tmp | grep -c moved").startswith("served0")


def test_a_timeout_is_only_a_timeout_and_other_agents_names_are_taken(mechanism):
    stopped = "Error: It was stopped after 0.2 s. Raise timeout_secs, or set interactive."
    assert shell("sleep 9", timeout_secs=0.2) == shell("sleep 9", timeout_ms=200) == stopped
    for arguments in {"timeout": 120000}, {"timeout": 30}, {"timeout_secs": 1200}:
        assert shell("sleep 0.1; echo ok", description="Wait", **arguments) == "ok"


@pytest.mark.parametrize("mechanism", ["landlock"], indirect=True)
def test_where_tmp_cannot_be_private_the_model_is_told_what_to_use(mechanism):
    assert shell(f"echo x > /tmp/{os.urandom(8).hex()}").endswith("[Use $TMPDIR, and not /tmp.]")


@serving
def test_the_server_of_an_unconfined_command_is_the_users(session):
    port = free_port()
    start(session, free_port())
    start(session, port, unconfined=True)
    assert fetched(port) == b"served" and "Exit code" in session(FETCH.format(f"localhost:{port}"))


@serving
def test_the_network_does_not_bring_the_desktops_abstract_sockets(mechanism, work):
    if zsmith.landlock_version() < 6:
        pytest.skip("needs Linux 6.12")
    name = f"\0zsmith-test-{os.urandom(8).hex()}"
    code = f"import socket; socket.socket(socket.AF_UNIX).connect({name!r})"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name), listener.listen()
        line = f"{PYTHON} {write(work / 'try.py', code)}"
        assert "PermissionError" in shell(line, User("yes"), network=True)
