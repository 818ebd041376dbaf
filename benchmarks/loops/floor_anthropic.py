"""The least that does the job on Anthropic's API, with its one-field form of caching."""

import http.client
import json

from common import PROMPT, SCHEMA, SYSTEM, URL, finish, lookup

host, _, path = URL.removeprefix("http://").partition("/")
connection = http.client.HTTPConnection(host)
messages = [{"role": "user", "content": PROMPT}]
request = {"model": "claude-sonnet-4-6", "max_tokens": 4096, "system": SYSTEM, "messages": messages}
request["tools"] = [{"name": "lookup", "description": "Look a key up.", "input_schema": SCHEMA}]
request["cache_control"] = {"type": "ephemeral"}
while True:
    connection.request(
        "POST",
        f"/{path}/messages",
        json.dumps(request).encode(),
        {"Content-Type": "application/json"},
    )
    blocks = json.loads(connection.getresponse().read())["content"]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    if not calls:
        break
    results = [
        {"type": "tool_result", "tool_use_id": x["id"], "content": lookup(**x["input"])}
        for x in calls
    ]
    messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
finish(blocks[0]["text"])
