"""What a client asks of an answer is honoured, refused or named as unused."""

import json

import pytest

from support.serving import Serving

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def post(serving, route, **fields):
    body = {"model": "m", "messages": [{"role": "user", "content": "go"}], **fields}
    return serving.ask(f"/v1/{route}", json.dumps(body), Content_Type="application/json")


@pytest.mark.parametrize("is_agent", [False, True])
def test_formats_stops_and_the_small_routes(chat, work, is_agent):
    (work / "bot.py").write_text("import zsmith\nagent = zsmith.Agent('bot')")
    served = ["bot.py"] if is_agent else ["--model", "@test"]
    with Serving("serve", *served, env=chat.environment()) as serving:
        chat.will('{"a":1}')
        answer = post(serving, "chat/completions", response_format={"type": "json_object"}, top_k=1)
        assert json.loads(answer.text)["choices"][0]["message"]["content"] == '{"a":1}'
        assert "JSON alone" in str(chat.sent) and answer.headers["X-Unused-Fields"] == "top_k"

        chat.will(*["prose"] * is_agent, '{"n":2}')
        wanted = {"format": {"type": "json_schema", "schema": SCHEMA}}
        answer = post(serving, "messages", output_config=wanted, stream=True)
        assert r"{\"n\":2}" in answer.text and "prose" not in answer.text
        assert chat.sent["response_format"]["json_schema"]["schema"]["required"] == ["n"]

        chat.will("one, two, three")
        answer = json.loads(post(serving, "messages", stop_sequences=[", t"]).text)
        assert (answer["content"][0]["text"], answer["stop_sequence"]) == ("one", ", t")

        assert "n is not supported" in post(serving, "chat/completions", n=2).text
        assert json.loads(post(serving, "messages/count_tokens").text)["input_tokens"] > 0
        [model] = json.loads(serving.ask("/v1/models").text)["data"]
        assert json.loads(serving.ask(f"/v1/models/{model['id']}").text) == model
