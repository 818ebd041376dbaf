"""Serve an agent or your documents as a web page, and over HTTP for programs.

With --model alone, it serves that model itself.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import subprocess
import sys
import time

from zsmith import (
    MALFORMED,
    Config,
    Json,
    Result,
    add_model_option,
    add_settings_option,
    child_environment,
    parse_json,
    settings_of,
)

from ..agents.options import add_address_options
from .backend import Backend
from .completions import ChatCompletion, MessagesCompletion
from .exchange import Exchange, Refusal
from .page.routes import Page
from .script import served_agent
from .server import Routes, Server

AGENTCORE_SESSION = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", nargs="?", help="a file that defines `agent`")
    about = "answer from this folder or file, and offer to make tables of it"
    parser.add_argument("--documents", metavar="PATH", action="append", default=[], help=about)
    parser.add_argument("--open", action="store_true", help="open the page in your browser")
    add_address_options(parser, 8080)
    add_model_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    is_bare_model = not (options.script or options.documents)
    if is_bare_model and not options.model:
        options.parser.error("name a script, documents with --documents, or a model with --model")
    with served_agent(options.script, settings_of(options)) as agent:
        if options.documents:
            agent.with_documents(*options.documents)
        backend = Backend(agent, is_bare_model)
        page = Page(agent, is_bare_model, options.documents)
        every_route = {**routes(backend), **page.routes()}
        config = backend.config
        server = Server(options.host, options.port, every_route, config, page.jobs, page.files)
        with contextlib.closing(page):
            if options.documents:
                page.preparation.start()
            if options.open:
                open_in_browser(server.url, config)
            server.run(f"Serving {backend.name} on {server.url}")
    return 0


def open_in_browser(url: str, config: Config) -> None:
    """Start the browser from a child process, so that it gets neither our keys nor the terminal."""
    # A browser cannot open the address that stands for all interfaces.
    url = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", "-t", url],
        env=child_environment(config),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # our Ctrl-C must not end it
    )


def routes(backend: Backend) -> Routes:
    """Return the routes for programs: our own, AgentCore's, OpenAI's and Anthropic's."""
    started = int(time.time())
    model = {"id": backend.name, "object": "model", "created": started, "owned_by": "zsmith"}

    def chat(exchange: Exchange) -> None:
        send_result(exchange, answer(backend, exchange, exchange.text()))

    def act(exchange: Exchange) -> None:
        prompt = exchange.text().strip() or "go"
        send_result(exchange, answer(backend, exchange, prompt))

    def resume(exchange: Exchange) -> None:
        send_result(exchange, answer(backend, exchange, exchange.json()))

    def ping(exchange: Exchange) -> None:
        exchange.answer({"status": "Healthy", "time_of_last_update": started})

    def chat_completions(exchange: Exchange) -> None:
        ChatCompletion(exchange, backend).serve()

    def messages(exchange: Exchange) -> None:
        MessagesCompletion(exchange, backend).serve()

    def count_tokens(exchange: Exchange) -> None:
        MessagesCompletion(exchange, backend).count_tokens()

    def models(exchange: Exchange) -> None:
        exchange.answer({"object": "list", "data": [model]})

    return {
        "/chat": {"POST": chat},
        "/act": {"POST": act},
        "/resume": {"POST": resume},
        "/invocations": {"POST": lambda exchange: invoke(backend, exchange)},
        "/ping": {"GET": ping},
        "/v1/chat/completions": {"POST": chat_completions},
        "/v1/messages": {"POST": messages},
        "/v1/messages/count_tokens": {"POST": count_tokens},
        "/v1/models": {"GET": models},
        f"/v1/models/{backend.name}": {"GET": lambda exchange: exchange.answer(model)},
    }


def answer(backend: Backend, exchange: Exchange, prompt: str | dict[str, bool]) -> Result:
    """Run the agent, in the session that the request names or else in a new one."""
    if isinstance(prompt, str) and not prompt.strip():
        raise Refusal(400, "The prompt is empty. Send it as the body.")
    named = exchange.header(AGENTCORE_SESSION) or exchange.header("X-Session-Id")
    session = named or os.urandom(16).hex()
    if session.isascii() and session.isprintable():
        exchange.answer_headers["X-Session-Id"] = session
    result = backend.chat(session, prompt, exchange.cancel)
    exchange.answer_headers["X-Stop-Reason"] = result.stop_reason
    return result


def send_result(exchange: Exchange, result: Result) -> None:
    """Answer with the result's text, or with the calls at which its run has paused."""
    if result.stop_reason == "paused":
        exchange.answer({"pending": result.to_dict()["pending"]}, 202)
    else:
        exchange.answer(result.text_with_doubts())


def invoke(backend: Backend, exchange: Exchange) -> None:
    """Answer in AgentCore's form. The prompt is a JSON body's `prompt`, or else the whole body."""
    prompt = exchange.text()
    with contextlib.suppress(*MALFORMED):
        given = parse_json(prompt)["prompt"]
        if isinstance(given, str):
            prompt = given
    result = answer(backend, exchange, prompt)
    body: Json = {"response": result.text, "status": "success"}
    if result.doubts:
        body["doubts"] = list(result.doubts)
    if result.stop_reason == "paused":
        body.update(status="paused", pending=result.to_dict()["pending"])
    elif result.stop_reason != "end_turn":
        body.update(status="error", error=result.stop_warning())
    exchange.answer(body)
