import random
import socket
import ssl
import sys
import threading

import pytest
import trustme

import zsmith
from support import call, eventually
from support.replies import chunk, reply, sse
from support.server import DROP, STALL, Response, Server, free_port
from support.service import KEY, Service
from zsmith import Agent, AuthError, ConfigError, NetworkError, Tools


@pytest.fixture
def secure(tmp_path):
    """A TLS service for a made-up host, whose `ca` is the path of its test authority."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "model.test").configure_cert(context)
    with Service("openai-chat", context) as running:
        running.ca = str(tmp_path / "ca.pem")
        authority.cert_pem.write_to_path(running.ca)
        yield running


@pytest.mark.parametrize("stream", [True, False])
def test_one_connection_serves_every_turn(service, stream):
    agent = service.will(call("current_time"), "one", "two").agent(
        Tools.CURRENT_TIME, llm_stream=stream
    )
    assert [agent.chat("a"), agent.chat("b"), service.connections] == ["one", "two", 1]
    assert service.requests[0].headers["User-Agent"] == f"zsmith/{zsmith.__version__}"


def test_a_connection_that_the_server_closed_costs_no_attempt(chat):
    agent = chat.will("one", "two").agent(http_retry_attempts=1)
    agent.chat("a")
    [idle] = zsmith.conversation_of(agent).opened_model.transport.client._idle
    idle.socket.shutdown(0)  # reads as the server's FIN does
    assert (agent.chat("b"), chat.connections) == ("two", 2)


def test_a_dead_endpoint_is_named(pauses):
    port = free_port()
    config = {
        "llm.provider": "openai",
        "openai.scheme": "http",
        "openai.host": "127.0.0.1",
        "openai.port": port,
    }
    with pytest.raises(
        NetworkError, match=f"connect to http://127.0.0.1:{port}.*server is running"
    ):
        Agent(config=config).chat("hi")
    assert 0.375 <= pauses[0] <= 0.5 and 0.75 <= pauses[1] <= 1 and len(pauses) == 2


@pytest.mark.parametrize(
    "stall", [STALL, Response((": ping\n\n", STALL), content_type="text/event-stream")]
)
def test_the_idle_watchdog(chat, stall):
    agent = chat.will(stall, "later").agent(http_idle_timeout="PT0.3S", http_retry_attempts=1)
    with pytest.raises(NetworkError, match=r"within 0\.3 s.*http\.idle\.timeout"):
        agent.chat("hi")
    assert agent.chat("again") == "later"


def test_the_request_timeout_ends_a_stream_that_only_pings(chat):
    pings = (": ping\n\n", lambda: threading.Event().wait(0.05)) * 200
    chat.will(Response(pings, content_type="text/event-stream"))
    with pytest.raises(NetworkError, match=r"http\.request\.timeout"):
        chat.agent(http_request_timeout="PT0.4S").chat("hi")


def test_cancel_closes_the_socket_and_keeps_the_text_so_far(chat):
    partial = sse(chunk(content="So far"))
    partial.body += (STALL,)
    agent = chat.will(partial, "next").agent()
    shown = []
    agent.with_listener(lambda event: event.kind == "text" and shown.append(event))
    threading.Thread(target=lambda: eventually(lambda: shown) and agent.cancel()).start()
    result = agent.run("hi")
    assert (result.stop_reason, result.text) == ("cancelled", "So far")
    assert chat.hung_up.wait(30) and agent.chat("again") == "next"


def test_cancel_reaches_the_back_off(chat):
    agent = chat.will(Response({}, 429, headers={"retry-after": "100"})).agent()
    agent.with_listener(
        lambda event: event.kind == "notice" and threading.Timer(0.05, agent.cancel).start()
    )
    assert agent.run("hi").stop_reason == "cancelled"


def test_a_dropped_connection_is_tried_again(chat, pauses):
    assert chat.will(DROP, "ok").agent().chat("hi") == "ok"


def test_a_refusal_that_comes_before_the_body_is_sent_is_read(work):
    def refuse(listener):
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 3\r\n\r\nbig")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=refuse, args=[listener]).start()
        config = {
            "models.p.provider": "openai",
            "models.p.base_url": f"http://127.0.0.1:{listener.getsockname()[1]}",
        }
        with pytest.raises(zsmith.ContextOverflowError, match="413"):
            Agent(model="@p:m", config=config).chat("x" * 20_000_000)


def test_a_reply_has_a_size_limit(chat):
    with pytest.raises(zsmith.ModelError, match=r"http\.reply\.max\.bytes"):
        chat.will("x" * 5000).agent(http_reply_max_bytes=1000).chat("hi")


def test_a_key_never_follows_a_redirect_to_another_host(service, server):
    service.will(Response("", 307, headers={"Location": server.url + "/steal"}))
    with pytest.raises(NetworkError, match="not sent on to another host"):
        service.agent().chat("hi")
    assert not server.requests


def test_a_redirect_within_the_host_is_followed(chat):
    assert (
        chat.will(Response("", 308, headers={"Location": "/moved"}), "ok").agent().chat("hi")
        == "ok"
    )
    assert (chat.requests[1].path, chat.requests[1].headers["Authorization"]) == (
        "/moved",
        "Bearer " + KEY,
    )


def test_an_unknown_authority_is_refused_until_it_is_named(secure, monkeypatch):
    with pytest.raises(NetworkError, match=r"certificate.*http\.ca\.file"):
        secure.agent().chat("hi")
    agent = secure.will("one", "two", "three").agent(http_ca_file=secure.ca)
    assert (agent.chat("hi"), agent.chat("hi"), secure.connections) == ("one", "two", 1)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", secure.ca)
    assert secure.agent().chat("hi") == "three"
    with pytest.raises(ConfigError, match="PEM"):
        secure.agent(http_ca_file="missing.pem").chat("hi")


def test_an_empty_trust_store_falls_back_to_the_systems_bundle(secure, monkeypatch, work):
    for name in zsmith.CA_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(work))
    monkeypatch.setenv("SSL_CERT_FILE", str(work / "none"))
    monkeypatch.setattr(zsmith, "_SYSTEM_CA_BUNDLES", ())
    with pytest.raises(NetworkError, match=r"Install Certificates\.command"):
        secure.agent().chat("hi")
    monkeypatch.setenv("SSL_CERT_FILE", str(work / "none either"))
    monkeypatch.setattr(zsmith, "_SYSTEM_CA_BUNDLES", (secure.ca,))
    assert secure.will("ok").agent().chat("hi") == "ok"


@pytest.mark.skipif(sys.version_info < (3, 13), reason="the strict check came with Python 3.13")
def test_a_ca_without_key_identifiers_needs_only_the_strict_check_off(tmp_path, monkeypatch):
    from cryptography import x509

    add = x509.CertificateBuilder.add_extension
    monkeypatch.setattr(
        x509.CertificateBuilder,
        "add_extension",
        lambda self, x, critical: (
            self if isinstance(x, x509.AuthorityKeyIdentifier) else add(self, x, critical)
        ),
    )
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Service("openai-chat", context) as old:
        with pytest.raises(NetworkError, match=r"http\.tls\.strict=false"):
            old.agent(http_ca_file=tmp_path / "ca.pem").chat("hi")
        with pytest.raises(NetworkError, match="certificate"):
            old.agent(http_tls_strict=False).chat("hi")
        assert (
            old.will("ok").agent(http_ca_file=tmp_path / "ca.pem", http_tls_strict=False).chat("hi")
            == "ok"
        )


def behind_proxy(service, url, **more):
    return Agent(
        config={**service.settings(http_retry_attempts=1, **more), "models.test.base_url": url}
    )


def test_https_goes_through_a_connect_proxy_with_its_login(secure, server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{server.port}")
    agent = behind_proxy(secure.will("ok"), "https://model.test/v1", http_ca_file=secure.ca)
    with pytest.raises(NetworkError, match=f"through the proxy {server.url}.*407") as caught:
        agent.chat("hi")
    assert "p%40ss" not in str(caught.value)
    server.tunnel_to = secure.port
    assert agent.chat("hi") == "ok"
    tunnel = server.requests[-1]
    assert (tunnel.path, tunnel.headers["Proxy-Authorization"]) == (
        "model.test:443",
        "Basic bWU6cEBzcw==",
    )
    assert (
        "Authorization" not in tunnel.headers
        and "Proxy-Authorization" not in secure.requests[0].headers
    )


def test_http_goes_through_the_proxy_but_loopback_goes_direct(chat, server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    server.will(reply("openai-chat", "by proxy"))
    assert behind_proxy(chat, "http://model.test/v1").chat("hi") == "by proxy"
    assert (server.requests[0].path, server.requests[0].headers["Host"]) == (
        "http://model.test/v1/chat/completions",
        "model.test",
    )
    assert chat.will("direct").agent().chat("hi") == "direct"


def test_no_proxy_system_settings_and_unusable_proxies(monkeypatch):
    address = zsmith.Address("https", "api.model.test", 443)
    with monkeypatch.context() as system:
        system.setattr("sys.platform", "darwin")
        system.setattr("urllib.request.getproxies", lambda: {"https": "proxy.test:8080"})
        assert zsmith.proxy_for(address).address == ("http", "proxy.test", 8080)
    monkeypatch.setenv("ALL_PROXY", "socks5://me:secret@proxy.test:1080")
    with pytest.raises(ConfigError, match=r"proxy socks5://proxy\.test:1080"):
        zsmith.proxy_for(address)
    monkeypatch.setenv("NO_PROXY", "other,.model.test")
    assert zsmith.proxy_for(address) is None


def test_tls_to_a_plain_server_says_so(chat):
    with Server() as plain, pytest.raises(NetworkError, match="use http, not https"):
        behind_proxy(chat, f"https://127.0.0.1:{plain.port}").chat("hi")


def test_a_gateways_page_is_shown_without_the_key(chat):
    chat.will(Response(f"<html><h1>Blocked by policy</h1> {KEY}</html>", 403, "text/html"))
    with pytest.raises(AuthError, match=r"403.*Blocked by policy \[key\]"):
        chat.agent().chat("hi")


def test_loopback_passes_the_systems_proxy_by(chat, server, monkeypatch):
    monkeypatch.setattr("urllib.request.getproxies", lambda: {"http": server.url})
    with monkeypatch.context() as system:
        system.setattr("sys.platform", "darwin")
        assert zsmith.proxy_for(zsmith.Address("http", "model.test", 80))
        assert chat.will("direct").agent().chat("hi") == "direct" and not server.requests


def test_the_short_way_to_split_a_url_agrees_with_urllib():
    def outcome(split, url):
        try:
            return split(url)
        except ValueError:
            return None

    dice = random.Random(1)
    parts = [*"aA.-_/:@?#% 0é", "//", "80", "65535", "65536", "host", "[::1]"]
    for _ in range(20_000):
        url = dice.choice(["http://", "https://"]) + "".join(dice.choices(parts, k=4))
        assert outcome(zsmith.split_url, url) == outcome(zsmith._split_any_url, url), url
