"""Show which model would answer and why, where each setting comes from, and what is wrong.

Without --test, it contacts no server. The exit code is 1 if something needs fixing.
"""

from __future__ import annotations

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator

import zsmith
from zsmith import (
    CA_VARIABLES,
    CONSOLE,
    NEEDS_POPPLER,
    SETTINGS,
    Config,
    ConfigError,
    Conversation,
    Definition,
    LibraryReport,
    LocalModel,
    RemoteModel,
    ScriptedModel,
    UnreadableDocument,
    ZsmithError,
    add_model_option,
    add_settings_option,
    choose_model,
    did_you_mean,
    embedding_model,
    helper_path,
    home_path,
    installed_languages,
    is_secret_key,
    key_variables,
    keys_like,
    ocr_languages,
    open_model,
    pdf_reader,
    probe_libllama_candidates,
    proxy_for,
    setting_of,
    settings_of,
    split_url,
    tls_context,
)

from .trials import sandbox_trial, tool_call_trial

PROBLEM = "problem: "
PLAIN_VALUE = r"true|false|[\d.]{0,9}"  # which can be no secret
URL_SECRETS = r"""(?x)
      (?: (?<=://) | ^(?!.*://) )   # from where a login would start:
      (?: .*\?.*@.*                 # all, if the @ may as well belong to a query
        | .*(?=@) )                 # or else the user and the password
    | (?<=\?) .+                    # the query
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--agent", metavar="NAME", help="include this agent's own settings")
    about = "also try the sandbox and a tool call, and leave out what a bug report should not have"
    parser.add_argument("--test", action="store_true", help=about)
    add_model_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    config = Config(options.agent, settings_of(options))
    has_problem = False
    sections = dict(SECTIONS)
    if options.test:
        sections["Settings"] = lambda config: settings(config, shows_texts=False)
        sections["Sandbox"] = sandbox_trial
        sections["A tool call"] = lambda _: tool_call_trial(options.agent, settings_of(options))
    for title, section in sections.items():
        lines = list(reported(section, config))
        if any(line.startswith(PROBLEM) for line in lines):
            has_problem = True
        text = "\n".join([title, *lines])
        text = text.replace("\n", "\n  ")  # indents all but the title
        CONSOLE.answer(without_home(text) if options.test else text)
    return 1 if has_problem else 0


def without_home(text: str) -> str:
    home = os.path.expanduser("~")
    return text.replace(home, "~") if len(home) > 1 else text


def reported(section: Callable[[Config], Iterator[str]], config: Config) -> Iterator[str]:
    """Yield a section's lines. An error ends the section, and becomes its last line."""
    try:
        yield from section(config)
    except ZsmithError as error:
        yield PROBLEM + str(error)


def installation(config: Config) -> Iterator[str]:
    yield f"zsmith {zsmith.__version__} at {zsmith.__file__}"
    yield f"Python {platform.python_version()} at {sys.executable}"
    yield f"system: {platform.platform()}"
    yield f"home: {home_path()}, agent: {config.agent}"
    trust = "trusted" if config.trusts_folder else "not trusted"
    yield f"folder: {config.folder} ({trust})"


def model(config: Config) -> Iterator[str]:
    choice = choose_model(config)
    yield f"{choice}, because {choice.reason}"
    if choice.remark:
        yield choice.remark
    opened = open_model(choice, config)
    if isinstance(opened, LocalModel):
        yield f"file: {opened.options.model}"
    elif isinstance(opened, RemoteModel):
        target = opened.target
        address, _, _query = target.url.partition("?")
        yield f"{target.model} over {target.wire} at {address}"
        yield f"key: from {target.key_source}" if target.key() else "key: none is sent"
        yield f"capabilities: {' '.join(target.traits.capabilities()) or 'none known'}"
        proxy = proxy_for(split_url(target.url)[0])
        if proxy:
            yield f"proxy: {proxy.address}"
        else:
            yield "proxy: none, the connection is direct"


def settings(config: Config, shows_texts: bool = True) -> Iterator[str]:
    """Yield each setting that is set, with its origin, and what is wrong with any of them.

    Without `shows_texts`, only the model, numbers and flags are shown with their values.
    """
    keys = set(config.given_keys())
    keys.update(key for key in SETTINGS if config.find(key))
    variables = {name for name in os.environ if name.startswith("ZSMITH_")} - {"ZSMITH_HOME"}
    for key in sorted(keys):
        value, origin = config.find(key) or ("", "")
        variables -= set(key_variables(key))
        if setting_of(key) in SETTINGS:
            is_harmless = key == "model" or re.fullmatch(PLAIN_VALUE, value)
            shown = masked(key, value) if shows_texts or is_harmless else "..."
            yield f"{key}={shown}  ({origin})"
            yield from value_problems(key, config)
        else:  # its value is not shown: it may be a secret under a misspelt name
            yield f"{PROBLEM}{key} in {origin} is not a key.{did_you_mean(key, keys_like(key))}"
    yield from map(described_variable, sorted(variables))
    for key in config.skipped_keys:
        yield f"{PROBLEM}{key} is ignored until you run `zsmith trust` in this folder."
    if not (keys or variables or config.skipped_keys):
        yield "all at their defaults"


def run_settings(config: Config) -> Iterator[str]:
    """Set a run up without starting it, which reads its settings as a real one does."""
    Conversation(Definition(config, model=ScriptedModel([]))).check_settings()
    yield f"up to {config.text('agent.max.iterations')} turns; log: {config.text('log.sink')}"


def value_problems(key: str, config: Config) -> Iterator[str]:
    try:
        read_by_kind(key, config)
    except ConfigError as error:
        yield PROBLEM + str(error)


def read_by_kind(key: str, config: Config) -> None:
    """Read a value as its default's kind, which raises if it is not one."""
    default = SETTINGS[setting_of(key)]
    if default.startswith("PT") or key.endswith(".duration"):
        config.duration(key)
    elif default in ("true", "false"):
        config.flag(key)
    elif default.isdigit():
        config.integer(key, minimum=-1)
    elif key.startswith("tools.permissions."):
        config.choice(key, ("allow", "confirm", "deny"))


def masked(key: str, value: str) -> str:
    """Return a setting's value without its secrets."""
    is_variable_name = key.endswith("_env") and re.fullmatch(r"[A-Z0-9_]+", value)
    is_secret = is_secret_key(key.removesuffix("_env")) and not is_variable_name
    if value and is_secret:
        return f"(hidden, {len(value)} characters)"
    if "://" in value:
        return re.sub(URL_SECRETS, "...", value)
    return value


def described_variable(name: str) -> str:
    """Describe a ZSMITH_ variable that no listed setting has taken. It may be misspelt."""
    known: list[str] = []
    for key in SETTINGS:
        known += key_variables(key.replace("*", "any"))
    patterns = [variable.replace("_ANY", "_.+") for variable in known]
    if any(re.fullmatch(pattern, name) for pattern in patterns):
        return f"${name} is set"
    return f"{PROBLEM}${name} names no key.{did_you_mean(name, known)}"


def certificates(config: Config) -> Iterator[str]:
    import ssl

    context = tls_context(config.text("http.ca.file"), config.flag("http.tls.strict"))
    paths = ssl.get_default_verify_paths()
    count = context.cert_store_stats()["x509_ca"]
    yield f"{count} authorities; {ssl.OPENSSL_VERSION}"
    store = paths.cafile or paths.capath
    yield f"system store: {store or 'none'}"
    for name in CA_VARIABLES:
        if path := os.environ.get(name):
            yield f"${name}: {path}"
    if not count and not paths.capath:
        yield PROBLEM + "no authority is trusted. Install ca-certificates, or set http.ca.file."


def proxies(_config: Config) -> Iterator[str]:
    from urllib.request import getproxies

    kinds = "http", "https", "all", "no"
    found = {kind: url for kind, url in getproxies().items() if kind in kinds}
    for kind, url in sorted(found.items()):
        yield f"{kind}: {re.sub(URL_SECRETS, '...', url)}"
    if not found:
        yield "none"


def libllama(config: Config) -> Iterator[str]:
    reports = probe_libllama_candidates(config)
    if not reports:
        yield "not found; only local models need it (`zsmith engine`)"
        return
    best, *others = reports
    if best.problem:
        yield PROBLEM + str(best.error)
    else:
        yield from described_library(best)
    for other in others:
        verdict = other.problem or " ".join([*other.gpus, *other.vector_kernels])
        yield f"not used: {other.path} ({verdict})"


def described_library(report: LibraryReport) -> Iterator[str]:
    yield report.path
    yield "works, with a GPU" if report.gpus else "works, on the CPU"
    yield f"devices: {', '.join(report.devices)}"
    yield f"back ends: {', '.join(report.backend_files) or 'built in'}"
    yield f"CPU kernels: {' '.join(report.kernels) or 'none'}"
    if report.slowness:
        yield report.slowness
    if report.gpu_problem:
        yield f"Its GPU cannot be used: {report.gpu_problem}. Update the driver."
    elif report.misses_a_gpu:
        yield "This machine seems to have a GPU. `zsmith engine` looks for a library that uses it."


def documents(config: Config) -> Iterator[str]:
    """Say which helpers are there. None is needed, so a missing one is no problem."""
    if pdftotext := helper_path("pdftotext"):
        yield f"PDF: {pdftotext}"
    elif pdf_reader():
        yield f"PDF: pypdf. For columns, tables and scans, install {NEEDS_POPPLER}"
    else:
        yield f"PDF: missing. Install {NEEDS_POPPLER}, or `pip install pypdf`"
    if tesseract := helper_path("tesseract"):
        installed = installed_languages(config)
        try:
            languages = ", ".join(ocr_languages(config, installed))
            yield f"scans and pictures: {tesseract}, in {languages}"
        except UnreadableDocument as error:
            yield f"{PROBLEM}{error}."
    else:
        yield "scans and pictures: missing. Install tesseract (the package tesseract-ocr)"
    libre_office = helper_path("soffice") or "missing. Install LibreOffice"
    yield f".doc, .xls, .ppt, .rtf and OpenDocument: {libre_office}"
    if config.text("documents.embedding.model").lower() == "none":
        yield "search by meaning: switched off by documents.embedding.model"
    else:
        embedding = embedding_model(config) or "missing. Run `zsmith pull --embedding`"
        yield f"search by meaning: {embedding}"


SECTIONS: dict[str, Callable[[Config], Iterator[str]]] = {
    "Installation": installation,
    "Model": model,
    "Settings": settings,
    "Runs": run_settings,
    "Proxies": proxies,
    "Certificates": certificates,
    "libllama": libllama,
    "Documents": documents,
}
