"""The loop that anyone would write for a chat completions server: ask, run the calls, repeat."""

import json
import urllib.error

from local_bench import SYSTEM, completion


class PlainLoop:
    """One conversation. `functions` are as the API lists them, and `perform` runs a call."""

    def __init__(self, url, functions, perform, **sampling):
        self._url = url
        self._perform = perform
        tools = [{"type": "function", "function": function} for function in functions]
        self._request = {"tools": tools, "parallel_tool_calls": True, **sampling}
        self.messages = [{"role": "system", "content": SYSTEM}]
        self.turns = 0

    def run(self, prompt, most_turns):
        """Return the answer, or None if there is none in so many turns."""
        self.messages.append({"role": "user", "content": prompt})
        for _ in range(most_turns):
            self.turns += 1
            try:
                reply = completion(self._url, {**self._request, "messages": self.messages})
            except urllib.error.HTTPError:  # it cannot read the model's output, or has no room
                return None
            message = reply["choices"][0]["message"]
            self.messages.append(message)
            if not message.get("tool_calls"):
                return message["content"]
            for call in message["tool_calls"]:
                result = self._result(call["function"])
                self.messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": result}
                )
        return None

    def _result(self, function):
        try:
            value = self._perform(function["name"], json.loads(function["arguments"]))
        except Exception as error:
            return f"Error: {error}"
        return value if isinstance(value, str) else json.dumps(value)
