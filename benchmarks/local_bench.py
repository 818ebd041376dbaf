"""What the local benchmarks share: zsmith and llama-server on one GGUF, with equal threads."""

import argparse
import contextlib
import importlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from measure import ROOT, heading, installed

sys.path.insert(0, str(ROOT))
import zsmith

LOOPS = ROOT / "benchmarks" / "loops"
RELEASE = "7f60833"
CONTEXT = 4096
SYSTEM = "You are a helpful assistant."
# SmolLM3's template renders no calls, and llama-server learns a model's format from those.
ASSISTANT_TEXT = '{{- content.lstrip("\\n") + "<|im_end|>\\n" -}}'
ASSISTANT_TEXT_AND_CALLS = (
    '{{- content.lstrip("\\n") -}}{%- for call in message.tool_calls or [] -%}'
    """{{- ("" if loop.first else "\\n") + '<tool_call>\\n{"name": "' + call.function.name -}}"""
    """{{- '", "arguments": ' + call.function.arguments | tojson + "}\\n</tool_call>" -}}"""
    '{%- endfor -%}{{- "<|im_end|>\\n" -}}'
)


def weather(city: str, days: int = 1):
    """Get the weather forecast for a city."""


TOOLS = [zsmith.calculator_tool._spec, zsmith.tool(weather)._spec]


class Bench:
    def __init__(self, options):
        self.options = options
        self._models = {}
        self.settings = {
            "model": options.model,
            "local.library": options.library,
            "local.threads": options.threads,
            "local.context.length": CONTEXT,
            "log.sink": "none",
        }

    def model(self, **settings):
        """As an agent does, it keeps the model that it has opened."""
        key = tuple(settings.items())
        if key not in self._models:
            config = zsmith.Config(given={**self.settings, **settings})
            self._models[key] = zsmith.open_model(zsmith.choose_model(config), config)
        return self._models[key]

    def scheduler(self):
        return zsmith.shared_scheduler(self.model().options, zsmith.CancelToken())

    def template(self):
        """The file of a template with which llama-server can read the model's calls."""
        own = self.scheduler().engine.chat_template()
        if "tools" not in own:
            return LOOPS / "smollm_tools.jinja"
        path = Path.home() / "template.jinja"
        path.write_text(own.replace(ASSISTANT_TEXT, ASSISTANT_TEXT_AND_CALLS))
        return path

    def ours(self, request, **settings):
        """The calls of one reply to a request in OpenAI's form, without running them."""
        settings["local.max.tokens"] = request["max_tokens"]
        if request["temperature"]:
            settings["local.seed"] = request["seed"]
        model = self.model(**settings)
        tools = [zsmith.ToolSpec(*tool["function"].values()) for tool in request["tools"]]
        question = [zsmith.Message("user", [zsmith.text_block(request["messages"][1]["content"])])]
        choice = "any" if request["tool_choice"] == "required" else "auto"
        asked = zsmith.Request(SYSTEM, question, tools, choice, request["temperature"])
        calls = reply_of(model, asked).content
        return [(x["name"], None if "fault" in x else x["input"]) for x in calls if "name" in x]

    @contextlib.contextmanager
    def server(self, *more, slots=1):
        """Yields a function that posts a request, once the model is loaded."""
        with self.server_url(*more, slots=slots) as url:

            def post(request):
                with contextlib.suppress(urllib.error.HTTPError):  # it cannot read its own output
                    return completion(url, request)["choices"][0]["message"]
                return {}

            yield post

    @contextlib.contextmanager
    def server_url(self, *more, slots=1, context=CONTEXT):
        """Start llama-server, and yield its base URL once the model is loaded."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = self.options
        command = [options.programs / "llama-server", "-m", options.model, "--port", port, *more]
        command += ["-np", slots, "-t", options.threads, "-c", context]
        command += ["--jinja", "--chat-template-file", self.template()]
        command += ["--chat-template-kwargs", '{"enable_thinking": false}']
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(list(map(str, command)), **quiet) as process:
            try:
                while not answers(f"http://127.0.0.1:{port}/health"):
                    assert process.poll() is None, "llama-server did not start"
                    time.sleep(0.02)
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                process.terminate()

    def job(self, **fields):
        """What with_llama_cpp_python.py reads."""
        given = {"model": str(self.options.model), "threads": self.options.threads}
        return json.dumps({**given, "context": CONTEXT, **fields})


def released_zsmith():
    """Import zsmith 0.2, as another module."""
    source = subprocess.check_output(["git", "show", f"{RELEASE}:zsmith.py"], cwd=ROOT)
    (Path.home() / "zsmith_release.py").write_bytes(source)
    sys.path.append(os.fspath(Path.home()))
    return importlib.import_module("zsmith_release")


def reply_of(model, request):
    with zsmith.Conversation(zsmith.Definition(model.config, model=model)).scope() as scope:
        return model.complete(request, scope)


def completion(url, request):
    body = json.dumps(request).encode()
    with urllib.request.urlopen(f"{url}/chat/completions", body) as response:
        return json.load(response)


def answers(url):
    with contextlib.suppress(OSError):
        return urllib.request.urlopen(url).status == 200
    return False


def request_for(question, tools=TOOLS, seed=1, temperature=0.0):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    functions = zsmith.template_tools(zsmith.Request("", [], tools))
    offered = [
        {"type": "function", "function": json.loads(zsmith.unmasked(zsmith.dump_json(x)))}
        for x in functions
    ]
    sampling = dict(seed=seed, temperature=temperature, max_tokens=400)
    return dict(messages=messages, tools=offered, tool_choice="required", **sampling)


def served_calls(post, request):
    return parsed(post(request).get("tool_calls") or [])


def parsed(calls):
    blocks = (
        zsmith.call_block("", x["function"]["name"], x["function"]["arguments"]) for x in calls
    )
    return [(block["name"], None if "fault" in block else block["input"]) for block in blocks]


def bench_parser(about):
    """A parser with the options that a Bench needs."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    places = {"model": "a GGUF", "library": "libllama", "programs": "llama-server's folder"}
    for name, what in places.items():
        parser.add_argument(f"--{name}", type=lambda x: Path(x).resolve(), required=True, help=what)
    parser.add_argument("--threads", type=int, default=zsmith.default_threads())
    return parser


@contextlib.contextmanager
def empty_home():
    """Go on without the user's keys, settings and caches."""
    with installed() as (_, environment):
        os.environ.clear()
        os.environ.update(environment)
        yield


class Journal:
    """Results as JSON Lines, so that a long run goes on where it was stopped."""

    def __init__(self, path):
        self._path = Path(path)
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.rows = {(row["harness"], row["id"]): row for row in map(json.loads, lines)}

    def add(self, row):
        self.rows[row["harness"], row["id"]] = row
        with self._path.open("a") as file:
            file.write(json.dumps(row, default=repr) + "\n")


def run_cases(about, cases, **more_options):
    """Run the cases that the command line names, in an empty home. Each gets a Bench."""
    parser = bench_parser(about)
    parser.add_argument("cases", nargs="+", choices=list(cases))
    parser.add_argument("--python", help="one that has llama-cpp-python, to compare with that too")
    for name, what in more_options.items():
        parser.add_argument(f"--{name}", help=what)
    options = parser.parse_args()
    with empty_home():
        heading("Case", "zsmith", "Peer", "Ratio")
        for case in options.cases:
            cases[case](Bench(options))
