"""Every configuration key: its default, and whether a cloned folder may set it."""

from __future__ import annotations

import re

# `*` stands for a tool's, a role's, a header's or a profile's name. Every key is listed here.
OPEN_SETTINGS = {
    "model": "",
    "agent.system.prompt": "You are a helpful assistant.",
    "agent.max.iterations": "100",
    "agent.temperature": "0.1",
    "agent.guidance": "",
    "agent.budget.tokens": "",
    "agent.budget.duration": "",
    "agent.budget.cost": "",
    "tools.errors.raise": "false",
    "documents.max.bytes": "64000000",
    "documents.helper.timeout": "PT2M",
    "documents.query.timeout": "PT10S",
    "documents.embedding.duration": "PT10S",
    "documents.ocr.languages": "",
    "text.encodings": "",
    "images.max.count": "20",
    "images.max.bytes": "5242880",
    "fetch.connect.timeout": "PT10S",
    "fetch.request.timeout": "PT15S",
    "fetch.max.bytes": "2000000",
    "link.connect.timeout": "PT10S",
    "link.request.timeout": "PT10S",
    "tools.file.max.bytes": "16000000",
    "tools.process.timeout": "PT30S",
    "tools.search.timeout": "PT10S",
    "transcripts.enabled": "false",
    "zsmith.memory.injected.per_type": "5",
    "zsmith.memory.injected.max_total": "20",
    "tools.sandbox.ignore": ".git,.hg,.svn,target,build,out,bin,zbo,node_modules,.venv,__pycache__",
    "recording.enabled": "false",
    "context.compact": "true",
    "code.guide": "true",
    "code.skills": "true",
    "code.suggest": "false",
    "code.bell": "true",
    "http.retry.patient": "false",
    "fleet.tools": "",
    "agent.map.parallel": "8",
    "batch.budget.tokens": "",
    "batch.budget.duration": "",
    "batch.budget.cost": "",
    "extract.confidence": "0.85",
    "extract.date.order": "",
    "mcp.timeout": "PT2M",
    "mcp.message.max.bytes": "32000000",
    "mcp.stateless": "false",
    "forge.*.model": "",
    "forge.max.parallel": "16",
    "forge.skip.test": "false",
    "forge.timeout": "PT2M",
    "forge.output.max.bytes": "1000000",
    "llm.provider": "",
    "llm.require.first.tool.call": "true",
    "llm.stream": "true",
    "llm.capabilities": "",
    "llm.max.tokens": "",
    "llm.context.window": "",
    "tools.permissions.default": "",
    "tools.permissions.*": "",
    "tools.result.max.chars": "50000",
    "tools.max.parallel": "128",
    "log.sink": "console",
    "log.request": "false",
    "log.response": "false",
    "log.llm": "false",
    "http.connect.timeout": "PT10S",
    "http.request.timeout": "PT5M",
    "http.idle.timeout": "PT90S",
    "http.retry.attempts": "3",
    "http.reply.max.bytes": "64000000",
    "anthropic.version": "2023-06-01",
    "claude.model": "",
    "claude.max.tokens": "",
    "claude.cache": "",
    "claude.cache.ttl": "",
    "claude.thinking": "",
    "claude.thinking.display": "",
    "claude.effort": "",
    "claude.betas": "",
    "claude.fallback": "",
    "openai.model": "",
    "openai.max.tokens": "",
    "models.*.model": "",
    "models.*.max_tokens": "",
    "models.*.capabilities": "",
    "models.*.context_window": "",
    "models.*.anthropic_cache_control": "",
    "models.*.anthropic_betas": "",
    "models.*.anthropic_context_window_tokens": "",
    "local.model": "",
    "local.max.tokens": "4096",
    "local.context.length": "",
    "local.threads": "",
    "local.gpu.layers": "999",
    "local.seed": "",
    "local.temperature": "",
    "local.top.k": "40",
    "local.top.p": "0.9",
    "local.min.p": "0.05",
    "local.thinking": "false",
    "local.batch.size": "512",
    "local.batch.fixed.text": "true",
    "local.draft.tokens": "15",
    "local.parallel": "8",
}

# These name an endpoint, an account, a command, a library or a place, or lift a guard.
GUARDED_SETTINGS = {
    "agent.name": "zsmith",
    "agent.escalate": "",
    "trusted.folders": "",
    "trusted.withdrawn": "",
    "confine.mode": "auto",
    "confine.network": "false",
    "confine.writable": "",
    "confine.readable": "",
    "confine.hidden": "",
    "confine.environment": "",
    "confine.history.max.bytes": "20000000000",
    "code.undo.max.bytes": "1000000000",
    "tools.auto.approve.paths": "",
    "code.mode": "manual",
    "code.interactive.mode": "",
    "browser.command": "",
    "harness.*.command": "",
    "serve.token": "",
    "serve.origins": "",
    "serve.body.max.bytes": "10000000",
    "serve.max.requests": "64",
    "serve.max.connections": "512",
    "serve.client.timeout": "PT30S",
    "serve.drain.timeout": "PT25S",
    "forge.allow": "",
    "forge.max.tools": "10",
    "forge.tool.age.days": "30",
    "forge.max.workflows": "10",
    "forge.workflow.age.days": "30",
    "http.ca.file": "",
    "http.tls.strict": "true",
    "anthropic.api.key": "",
    "anthropic.auth.header": "x-api-key",
    "anthropic.workspace.id": "",
    "claude.scheme": "",
    "claude.host": "",
    "claude.port": "",
    "claude.path": "",
    "openai.api.key": "",
    "openai.project": "",
    "openai.scheme": "",
    "openai.host": "",
    "openai.port": "",
    "bedrock.region": "",
    "bedrock.api.key": "",
    "bedrock.project.id": "",
    "bedrock.profile": "",
    "azure.resource": "",
    "azure.api.key": "",
    "azure.api.version": "",
    "vertex.project": "",
    "vertex.location": "",
    "vertex.api.key": "",
    "llm.forbid.real": "false",
    "llm.price": "",
    "models.*.price": "",
    "llm.effort": "",
    "llm.headers.*": "",
    "llm.body": "",
    "*.api_key_command": "",
    "search.url": "",
    "hooks.prompt": "",
    "hooks.before_tool": "",
    "hooks.after_tool": "",
    "hooks.timeout": "PT10S",
    "otlp.endpoint": "",
    "otlp.headers": "",
    "fetch.allow.private": "false",
    "sandbox.path": "",
    "documents.patterns": "",
    "documents.embedding.model": "",
    "skills.directories": "",
    "launch.command": "",
    "launch.tool.name": "launch_app",
    "launch.tool.description": "Run the application with these arguments.",
    "ollama.api.key": "",
    "gemini.api.key": "",
    "meta.api.key": "",
    "deepseek.api.key": "",
    "openrouter.api.key": "",
    "grok.api.key": "",
    "groq.api.key": "",
    "models.*.provider": "",
    "models.*.base_url": "",
    "models.*.api_key": "",
    "models.*.api_key_env": "",
    "models.*.api_key_command": "",
    "models.*.effort": "",
    "models.*.headers.*": "",
    "models.*.body": "",
    "local.library": "",
    "local.releases.url": "https://api.github.com/repos/ggml-org/llama.cpp/releases",
    "local.template": "",
    "local.cache.max.bytes": "2000000000",
}

SETTINGS = {**OPEN_SETTINGS, **GUARDED_SETTINGS}
KEY_ALIASES = (("lightmetal.", "local."), ("jfr.", "recording."))
PERMISSION_PREFIX = "tools.permissions."
_KEY_WITH_OWN_NAME = r"^(models|forge|harness)\..+\."
_SECRET_KEY_ENDING = r"(?i)(api[._]key|[._]token|[._]headers([._].+)?)$"
_KEY_OF_HEADER = r"(llm|models\..+?)\.headers\..+"


def permission_key(tool: str) -> str:
    """Name the key that holds a tool's permission. `tools.permissions.default` is for all tools."""
    return PERMISSION_PREFIX + ("tool.default" if tool.lower() == "default" else tool)


def canonical_key(key: str) -> str:
    """Return a key in lower case, and under its own prefix if it has one of `KEY_ALIASES`."""
    key = key.strip().lower()
    for alias, prefix in KEY_ALIASES:
        if key.startswith(alias):
            return prefix + key[len(alias) :]
    return key


def setting_of(key: str) -> str:
    """Return the row that a key belongs to: `models.*.model` for `models.work.model`."""
    if key in SETTINGS:
        return key
    if key.startswith(PERMISSION_PREFIX):
        return PERMISSION_PREFIX + "*"
    if header := re.fullmatch(_KEY_OF_HEADER, key):
        return "llm.headers.*" if header[1] == "llm" else "models.*.headers.*"
    if re.fullmatch(r"[\w-]+\.api_key_command", key):
        return "*.api_key_command"
    return re.sub(_KEY_WITH_OWN_NAME, r"\1.*.", key)


def key_variables(key: str) -> list[str]:
    """Return the environment variables that set a key: `ZSMITH_CLAUDE_MODEL` for `claude.model`."""
    names = [key]
    for alias, prefix in KEY_ALIASES:
        if key.startswith(prefix):
            names.append(alias + key[len(prefix) :])
    return ["ZSMITH_" + re.sub(r"[^A-Z0-9]", "_", name.upper()) for name in names]


def is_secret_key(key: str) -> bool:
    """Say whether a key, or its variable, holds a secret."""
    return bool(re.search(_SECRET_KEY_ENDING, key))


def keys_like(key: str) -> list[str]:
    """Return all keys, with this key's own profile or tool name in place of `*`."""
    parts = key.split(".")
    profile = ".".join(parts[1:-1])
    tool_name = parts[-1]
    keys = []
    for setting in SETTINGS:
        own_name = profile if setting.startswith("models.") else tool_name
        keys.append(setting.replace("*", own_name))
    return keys
