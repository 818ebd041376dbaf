import base64
import concurrent.futures
import json
import random
import signal

import pytest

from support import PNG, call, command, engines, eventually, write
from support.server import Response
from support.serving import Serving

HI = [{"role": "user", "content": "hi"}]
WAIT = b"POST /chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\nwait"
SCHEMA = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}


def status_of(connection):
    return int(connection.recv(65536).split()[1])


def test_conversations_are_separate_and_outlive_the_server(script):
    with Serving("serve", script) as server:
        first = server.ask("/chat", "one 語")
        session = first.getheader("X-Session-Id")
        assert first.text == "one 語" and server.ask("/act", "").text == "go"
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            answers = pool.map(
                lambda n: server.ask("/chat", f"{n % 2}", X_Session_Id=f"s{n % 2}"), range(16)
            )
        assert sorted(x.text for x in answers) == sorted(
            " ".join(c * n) for c in "01" for n in range(1, 9)
        )
    with Serving("serve", script) as server:
        agentcore = {"X_Amzn_Bedrock_AgentCore_Runtime_Session_Id": session}
        invoked = server.ask("/invocations", '{"prompt": "two"}', **agentcore)
        assert json.loads(invoked.text) == {"response": "one 語 two", "status": "success"}
        assert json.loads(server.ask("/invocations", "").text)["status"] == "error"
        assert json.loads(server.ask("/ping").text)["status"] == "Healthy"
        assert "nobody is there" in server.ask("/chat", "risky").text


def test_bad_requests_get_the_right_status_and_it_keeps_serving(script, home):
    with Serving(
        "serve", script, "-Dserve.body.max.bytes=1000", "-Dserve.client.timeout=PT1S"
    ) as server:
        with server.raw(b"HEAD /ping HTTP/1.1\r\nHost: localhost\r\n\r\n") as connection:
            assert status_of(connection) == 200
        answers = {
            400: [server.ask("/chat", body) for body in (" ", b"\xff")],
            403: [server.ask("/chat", "hi", Origin="http://a.example")],
            404: [server.ask("/../x")],
            405: [server.ask("/chat")],
            413: [server.ask("/chat", body) for body in ("x" * 900_000, iter([b"x" * 600] * 2))],
            421: [server.ask("/chat", "hi", Host="a.example")],
            500: [server.ask("/chat", "crash")],
        }
        answers[400] += [server.ask("/chat", "hi", X_Session_Id=x) for x in ("a\tb", "x" * 1001)]
        bodies = ["[", {}, {"messages": 3}, {"messages": []}, {"messages": HI, "tool_choice": "x"}]
        bodies += [{"messages": [{"role": "tool", "tool_call_id": "a", "content": "b"}]}]
        answers[400] += [server.ask("/v1/chat/completions", json.dumps(body)) for body in bodies]
        assert {k: {x.status for x in found} for k, found in answers.items()} == {
            k: {k} for k in answers
        }
        for line in b"Transfer-Encoding : chunked", b"no colon", b"A: b\r\n folded":
            assert status_of(server.raw(b"GET /health HTTP/1.1\r\n%s\r\n\r\n" % line)) == 400
        assert [status_of(server.raw(data)) for data in (b"hello\r\n\r\n", WAIT[:-2])] == [400, 408]
        assert (
            server.raw(b"").recv(9) == b"" and server.ask("/chat", iter([b"o", b"k"])).text == "ok"
        )
    assert {path.parent.name for path in home.rglob("*.jsonl")} == {"sessions"}


def test_damaged_requests_never_fail_the_server(script):
    dice = random.Random(9)
    body = json.dumps(
        {"messages": [*HI, {"role": "user", "content": [{"type": "text", "text": "a"}]}]}
    )
    head = "POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n"
    with Serving("serve", script) as server:
        for _ in range(300):
            data = bytearray((head.format(len(body)) + body).encode())
            data[dice.randrange(len(data))] = dice.choice(b' \r\n:"[{0a\xff')
            with server.raw(data) as connection:
                connection.shutdown(1)
                assert status_of(connection) in (200, 400, 404, 405, 421, 503), data


def test_another_address_needs_a_token(script):
    for host in ("0.0.0.0", "0.0.0.0.", "", "::", "0"):
        assert "serve.token" in command("serve", script, "--host", host).stderr
    options = ["-Dserve.token=made-up", "-Dserve.origins=http://a.example"]
    with Serving("serve", script, *options) as server:
        assert [server.ask("/chat", "hi", **x).status for x in ({}, {"X_Api_Key": "no"})] == [
            401
        ] * 2
        known = {
            "Authorization": "Bearer made-up",
            "Host": "b.example",
            "Origin": "http://a.example",
        }
        answer = server.ask("/chat", "hi", **known)
        assert answer.text == "hi" and answer.getheader("Access-Control-Allow-Origin")
        assert server.ask("/ping").status == 200


def test_it_caps_its_work_and_a_client_that_leaves_cancels_its_run(script, work):
    with Serving("serve", script, "-Dserve.max.requests=1", "-Dserve.max.connections=4") as server:
        with server.raw(WAIT):
            eventually((work / "waiting").exists)
            assert (server.ask("/chat", "hi").status, server.ask("/ping").status) == (503, 200)
        eventually((work / "left").exists)
        eventually(lambda: server.ask("/chat", "hi").text == "hi")
        assert status_of([server.raw(b"") for _ in range(5)][-1]) == 503


def test_sigterm_lets_a_request_finish(script, work):
    with Serving("serve", script) as server:
        connection = server.raw(WAIT)
        eventually((work / "waiting").exists)
        server.process.send_signal(signal.SIGTERM)
        with pytest.raises(ConnectionError):
            eventually(lambda: server.ask("/ping") and False)
        (work / "go").touch()
        assert status_of(connection) == 200 and server.process.wait() == 0


def clients(server):
    options = {"api_key": "made-up", "max_retries": 0}
    openai = pytest.importorskip("openai").OpenAI(base_url=server.url + "/v1", **options)
    return openai, pytest.importorskip("anthropic").Anthropic(base_url=server.url, **options)


def test_the_official_clients_talk_to_an_agent(script, work):
    (work / "go").touch()
    history = [*HI, {"role": "assistant", "content": "x"}, {"role": "user", "content": "wait"}]
    expected, asked = (
        "Wait.\n\nhi wait Done.",
        {"model": "any", "messages": history, "max_tokens": 99},
    )
    with Serving("serve", script, "-Dserve.token=made-up") as server:
        openai, anthropic = clients(server)
        assert [model.id for model in openai.models.list()] == ["echo bot"]
        whole = openai.chat.completions.create(**asked)
        assert whole.choices[0].message.content == expected and whole.usage.total_tokens
        with openai.chat.completions.stream(
            **asked, stream_options={"include_usage": True}
        ) as stream:
            assert stream.get_final_completion().choices[0].message.content == expected
        assert anthropic.messages.create(**asked).content[0].text == expected
        with anthropic.messages.stream(**asked) as stream:
            assert list(stream.text_stream) == ["Wait.", "\n\n", "hi wait Done."]


def both_clients_call_a_tool(server):
    openai, anthropic = clients(server)
    asked = {"model": "any", "max_tokens": 200, "messages": HI}
    tools = [
        {"type": "function", "function": {"name": "lamp", "parameters": SCHEMA, "strict": True}}
    ]
    with openai.chat.completions.stream(**asked, tools=tools, tool_choice="required") as stream:
        message = stream.get_final_completion().choices[0].message
    assert json.loads(message.tool_calls[0].function.arguments).keys() == {"on"}
    results = [{"role": "tool", "tool_call_id": x.id, "content": "lit"} for x in message.tool_calls]
    asked.update(messages=[*HI, message, *results], max_tokens=5)
    assert openai.chat.completions.create(**asked, tools=tools).usage.completion_tokens <= 5
    asked.update(messages=HI, max_tokens=200, tools=[{"name": "lamp", "input_schema": SCHEMA}])
    with anthropic.messages.stream(**asked, tool_choice={"type": "tool", "name": "lamp"}) as stream:
        message = stream.get_final_message()
    assert message.stop_reason == "tool_use" and message.content[-1].input.keys() == {"on"}
    calls = (block for block in message.content if block.type == "tool_use")
    results = [{"type": "tool_result", "tool_use_id": x.id, "content": "lit"} for x in calls]
    turns = [
        {"role": "assistant", "content": message.content},
        {"role": "user", "content": results},
    ]
    assert anthropic.messages.create(**{**asked, "messages": HI + turns, "max_tokens": 5}).usage


@pytest.mark.xdist_group("engine")
def test_a_local_model_is_served_with_tools(gguf):
    library = engines.require(engines.libraries(), "libllama")[0]
    options = [f"-Dlocal.library={library}", "-Dlocal.threads=1", "-Dlocal.temperature=0"]
    with Serving("serve", "--model", f"local:{gguf}", *options) as server:
        both_clients_call_a_tool(server)


def test_any_other_model_too_with_images_and_its_errors(claude):
    lamp, failure = ["On it.", call("lamp", on=True)], Response({"error": "no"}, 400)
    environment = claude.will(lamp, "ok", lamp, "ok", "A dot.", failure).environment()
    with Serving("serve", "--model", "@test", env=environment) as server:
        both_clients_call_a_tool(server)
        url = "data:image/png;base64," + base64.b64encode(PNG).decode()
        content = [{"type": "image_url", "image_url": {"url": url}}]
        body = json.dumps({"messages": [{"role": "user", "content": content}], "stream": True})
        assert '"content":"ot."' in server.ask("/v1/chat/completions", body).text
        assert claude.sent["messages"][0]["content"][0]["type"] == "image"
        assert server.ask("/v1/chat/completions", body).status == 502
        assert server.ask("/v1/chat/completions", body.replace(url, server.url)).status == 400


def test_an_image_in_a_tools_result_reaches_the_model(claude):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(PNG).decode()}
    result = {
        "type": "tool_result",
        "tool_use_id": "c",
        "content": [{"type": "image", "source": source}],
    }
    contents = ["Look", [{"type": "tool_use", "id": "c", "name": "eye", "input": {}}], [result]]
    messages = [{"role": r, "content": c} for r, c in zip(["user", "assistant", "user"], contents)]
    tools = [{"name": "eye", "input_schema": {"type": "object"}}]
    with Serving("serve", "--model", "@test", env=claude.will("A dot.").environment()) as server:
        server.ask("/v1/messages", json.dumps({"messages": messages, "tools": tools}))
    assert claude.sent["messages"][-1]["content"][0]["content"][0]["source"] == source


def test_serve_pauses_when_its_script_asks(chat, work):
    script = "import zsmith\ndef pay(): return 'paid'\nagent = zsmith.Agent(tools=[pay])"
    write(work / "bot.py", script + ".with_deferred_approval()")
    chat.will(call("pay"), "Done.")
    with Serving("serve", "bot.py", env=chat.environment()) as serving:
        paused = serving.ask("/chat", "Pay.", X_Session_Id="auth0|1")
    decisions = json.dumps({x["call_id"]: True for x in json.loads(paused.text)["pending"]})
    with Serving("serve", "bot.py", env=chat.environment()) as serving:
        first, again = (serving.ask("/resume", decisions, X_Session_Id="auth0|1") for _ in "12")
    assert (paused.status, first.text, again.status) == (202, "Done.", 409)
    assert chat.sent["messages"][-1]["content"] == "paid"


ENDINGS = """
import sys
from zsmith import Agent, Reply, ScriptedModel, tool

@tool(safe=True)
def decide(leaves: bool):
    return sys.exit("bad config") if leaves else "Decided."

def reply(request):
    last = request.messages[-1]
    if last.text == "long":
        return Reply([{"type": "text", "text": "Half an"}], "max_tokens")
    return ScriptedModel.call("decide", leaves=last.text == "leave")

agent = Agent(model=ScriptedModel([reply] * 9)).with_final_tool(decide)
"""


def test_a_client_learns_how_a_run_has_ended(work):
    with Serving("serve", write(work / "agent.py", ENDINGS)) as server:
        decided = server.ask("/v1/chat/completions", json.dumps({"messages": HI}))
        assert json.loads(decided.text)["choices"][0]["message"]["content"] == "Decided."
        cut_off = json.loads(server.ask("/invocations", "long").text)
        assert cut_off["status"] == "error" and "cut off" in cut_off["error"]
        assert server.ask("/chat", "leave").status == 500 and "bad config" in server.log()
