"""The least that does the job on Chat Completions: no checks, no retries, no streaming."""

import http.client
import json

from common import PROMPT, SCHEMA, SYSTEM, URL, finish, lookup

host, _, path = URL.removeprefix("http://").partition("/")
connection = http.client.HTTPConnection(host)
function = {"name": "lookup", "description": "Look a key up.", "parameters": SCHEMA}
messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": PROMPT}]
request = {
    "model": "gpt-4o",
    "messages": messages,
    "tools": [{"type": "function", "function": function}],
}
while True:
    connection.request(
        "POST",
        f"/{path}/chat/completions",
        json.dumps(request).encode(),
        {"Content-Type": "application/json"},
    )
    message = json.loads(connection.getresponse().read())["choices"][0]["message"]
    messages.append(message)
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        result = lookup(**json.loads(call["function"]["arguments"]))
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
finish(message["content"])
