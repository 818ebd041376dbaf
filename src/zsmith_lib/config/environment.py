"""The environment that a child process gets: one that the user names, or one that a model does."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from .config import Config

_SECRET_VARIABLE = (
    r".*_API_KEY|HF_TOKEN|AWS_BEARER_TOKEN_BEDROCK|ANTHROPIC_AUTH_TOKEN|AZURE_OPENAI_AD_TOKEN"
    r"|ZSMITH_.*(TOKEN|HEADERS.*)"
)
# Nobody is there to page, edit or type a password. An editor that fails stops an interactive
# rebase, where one that succeeded would let it run unedited.
_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "false",
    "GIT_SEQUENCE_EDITOR": "false",
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",  # or a script that is stopped takes its output with it
}
# What a model's command gets, as shell patterns. `confine.environment` adds to them.
_ALLOWED_VARIABLES = """
PATH HOME USER LOGNAME SHELL TZ LANG LANGUAGE LC_* TERM TERMINFO COLORTERM NO_COLOR CI
TMPDIR TMP TEMP XDG_*_HOME XDG_*_DIRS SOURCE_DATE_EPOCH OMP_NUM_THREADS CUDA_VISIBLE_DEVICES
HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR *_CA_BUNDLE
NODE_EXTRA_CA_CERTS PIP_CERT NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO GIT_SSL_CAINFO
GIT_AUTHOR_* GIT_COMMITTER_* GIT_EXEC_PATH EMAIL
CC CXX AR LD CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH
PKG_CONFIG_PATH CMAKE_PREFIX_PATH CUDA_HOME SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET
NIX_CC NIX_BINTOOLS NIX_CFLAGS_COMPILE NIX_LDFLAGS NIX_*_WRAPPER_* LOCALE_ARCHIVE
VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_ROOT PYENV_VERSION PYTHONPATH PYTHONHOME
PYTHONUTF8 PYTHONIOENCODING PYTHONHASHSEED PYTHONDONTWRITEBYTECODE PIP_INDEX_URL UV_CACHE_DIR
NODE_ENV NODE_PATH NODE_OPTIONS NVM_DIR VOLTA_HOME PNPM_HOME NPM_CONFIG_REGISTRY
PLAYWRIGHT_BROWSERS_PATH CARGO_HOME CARGO_TARGET_DIR RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS
RUST_BACKTRACE GOROOT GOPATH GOCACHE GOMODCACHE GOFLAGS GOPROXY GOTOOLCHAIN CGO_ENABLED
JAVA_HOME MAVEN_HOME GRADLE_USER_HOME ANDROID_HOME DOTNET_ROOT GEM_HOME GEM_PATH RBENV_ROOT
RBENV_VERSION ASDF_DIR ASDF_DATA_DIR
SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT USERPROFILE USERNAME APPDATA LOCALAPPDATA
PROGRAMDATA PROGRAMFILES* PROCESSOR_ARCHITECTURE NUMBER_OF_PROCESSORS
"""
DISPLAY_VARIABLES = (
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
)
LOGIN_IN_URL = r"://[^/\s]*@"


def child_environment(config: Config | None = None) -> dict[str, str]:
    """Return what a program of the user's choosing gets: our environment without a model's key."""
    # A profile may name any variable as the one that holds its key.
    key_holders = {value for name, value in os.environ.items() if name.endswith("_API_KEY_ENV")}
    if config:
        for key in config.given_keys():
            if key.endswith(".api_key_env"):
                key_holders.add(config.text(key))
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in key_holders and not re.fullmatch(_SECRET_VARIABLE, name)
    }
    return {**kept, **_UNATTENDED}


def allowed_environment(config: Config, also: Sequence[str] = ()) -> dict[str, str]:
    """Return what a program of the model's choosing gets: only the variables that are allowed.

    One whose value has a login, such as a proxy's URL, passes only if the user has named it.
    """
    usual = _names_pattern([*_ALLOWED_VARIABLES.split(), *_UNATTENDED, *also])
    named = _names_pattern(config.items("confine.environment"))
    allowed = {}
    for name, value in child_environment(config).items():
        is_usual = usual.fullmatch(name) and not re.search(LOGIN_IN_URL, value)
        if is_usual or named.fullmatch(name):
            allowed[name] = value
    return allowed


def _names_pattern(names: Sequence[str]) -> re.Pattern[str]:
    """Compile names, in which `*` stands for anything. Their case does not matter."""
    return re.compile("|".join(re.escape(name).replace(r"\*", ".*") for name in names), re.I)
