"""Tool calls against a real llama-server and a real Ollama, on the 135M model."""

import subprocess

import pytest

import zsmith
from support import engines, write
from support.server import free_port
from zsmith import Agent, ContextOverflowError, ModelError, tool

pytestmark = pytest.mark.xdist_group("engine")
# The model's own template knows no tools. Neither server stops it from talking instead of calling
# one, so our templates show it the call a few times over.
EXAMPLES = (
    4
    * """<|im_start|>user
Look it up.<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "lookup", "arguments": {"exact": true}}
</tool_call><|im_end|>
"""
)
JINJA = """{%- if tools %}<|im_start|>system
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools><|im_end|>
EXAMPLES{% endif %}
{%- for message in messages if message.role != "system" %}
{%- if message.role == "tool" %}<|im_start|>user
<tool_response>{{ message.content }}</tool_response><|im_end|>
{% else %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}""".replace("EXAMPLES", EXAMPLES)
GO_TEMPLATE = """{{ if .Tools }}EXAMPLES{{ end }}
{{- range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
""".replace("EXAMPLES", EXAMPLES)


@pytest.fixture(scope="module")
def llama_server(gguf, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("llama-server"), free_port()
    template = write(folder / "tools.jinja", JINJA)
    options = ["-m", gguf, "--port", port, "-c", 2048, "-np", 1, "-t", 1, "--temp", 0, "--jinja"]
    command = [engines.llama_server(), *options, "--chat-template-file", template]
    with engines.serving(command, f"http://127.0.0.1:{port}/health", folder):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="module")
def ollama(gguf, tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    recipe = write(
        folder / "Modelfile", f'FROM {gguf}\nPARAMETER num_thread 1\nTEMPLATE """{GO_TEMPLATE}"""'
    )
    program = engines.ollama()
    with engines.serving(
        [program, "serve"], f"http://{host}", folder, OLLAMA_HOST=host, OLLAMA_NO_CLOUD="1"
    ) as env:
        subprocess.run(
            [program, "create", "smollm", "-f", recipe], env=env, check=True, capture_output=True
        )
        yield f"http://{host}"


def agent_at(url, provider, *tools, **settings):
    profile = {"models.real.provider": provider, "models.real.base_url": url, "llm.max.tokens": 80}
    return Agent(
        model="@real:smollm",
        tools=tools,
        temperature=0,
        max_iterations=2,
        config={**profile, **settings},
    )


def completes_a_call(url, provider, stream):
    seen, events = [], []

    def lookup(exact: bool):
        """Look it up."""
        seen.append(exact)
        zsmith.conversation_of(
            agent
        ).opened_model.close()  # llama-server hangs up after a stream, at times just as we reuse it
        return "It is in Oslo."

    agent = agent_at(
        url, provider, tool(lookup, safe=True), **{"llm.stream": stream, "llm.context.window": 2048}
    )
    try:
        agent.with_listener(events.append).run("Look it up.")
    except ModelError as error:  # a model of this size may have nothing to say of the result
        assert "empty reply" in str(error)
    calls = [event.meta for event in events if event.kind == "model_call"]
    assert seen and type(seen[0]) is bool and {call["status"] for call in calls} == {200}
    assert (
        calls[1]["usage"].input_tokens
        > calls[0]["usage"].input_tokens
        > 0
        < calls[0]["usage"].output_tokens
    )


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-responses"])
def test_llama_server_completes_a_tool_call(llama_server, provider, stream):
    completes_a_call(llama_server, provider, stream)


def test_llama_servers_overflow_is_recognised(llama_server):
    with pytest.raises(ContextOverflowError):
        agent_at(llama_server, "openai").chat("word " * 3000)


@pytest.mark.parametrize("stream", [True, False])
def test_ollama_completes_a_tool_call(ollama, stream):
    completes_a_call(ollama, "ollama", stream)


def test_ollama_holds_typed_output_and_names_a_missing_model(ollama):
    agent = agent_at(ollama, "ollama", **{"llm.context.window": 2048})
    assert type(agent.run("Is snow white?", output_type=bool).output) is bool
    with pytest.raises(ModelError, match="`ollama pull absent`"):
        agent.with_model("@real:absent").chat("hi")
