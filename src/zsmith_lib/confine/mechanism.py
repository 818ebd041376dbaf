"""Which sandbox works on this machine, and starting a program in it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable

from ..base.cancel import CancelToken
from ..base.errors import ConfigError
from ..base.files import small_text, write_atomically
from ..base.text import one_line
from ..config.config import Config
from ..system.process import Launch, run_process
from .bubblewrap import under_bubblewrap
from .landlock import LANDLOCK_WITH_PORTS, landlock_version, under_landlock
from .policy import Policy
from .ports import OwnServers
from .seatbelt import under_seatbelt

# In the order of preference, each with its platform.
SANDBOX_MECHANISMS = {
    "bubblewrap": ("linux", under_bubblewrap),
    "landlock": ("linux", under_landlock),
    "seatbelt": ("darwin", under_seatbelt),
}
_SANDBOX_TRIAL_SECONDS = 30
_PROBE_SCRIPT = "(echo >forbidden); cat hidden/secret; echo allowed | cat >writable/made"
_SERVER_PROBE = """import socket
server = socket.create_server(("127.0.0.1", 0))
socket.socket().connect(server.getsockname())"""
# The variable that names each cache, and its usual folder. A relative one lies in ~/.cache.
_BUILD_CACHES = {"GOCACHE": "go-build", "UV_CACHE_DIR": "uv"}
_DOWNLOAD_CACHES = {
    "npm_config_cache": "~/.npm",
    "PIP_CACHE_DIR": "pip",
    "BUN_INSTALL_CACHE_DIR": "~/.bun/install/cache",
}
# Without a network, these programs would try for minutes before they say so.
_WITHOUT_RETRIES = {"npm_config_fetch_retries": "0", "PIP_RETRIES": "0", "CARGO_NET_RETRY": "0"}


def sandbox_mechanism(config: Config) -> str:
    """Return the name of the mechanism to use: empty if none works, or `confine.mode` is off."""
    mode = config.choice("confine.mode", ("auto", "off", *SANDBOX_MECHANISMS))
    if mode == "off":
        return ""
    if mode == "auto":
        for name in SANDBOX_MECHANISMS:
            if not mechanism_problem(name):
                return name
        return ""
    problem = mechanism_problem(mode)
    if problem:
        raise ConfigError(f"confine.mode is {mode}, but {problem}. Set it to auto.")
    return mode


@functools.cache
def mechanism_problem(name: str) -> str:
    """Return why a mechanism does not work here, or an empty text if it does.

    No sandbox is believed until it has been tried: containers and distributions switch them off in
    many ways, and a profile may not mean on this system what it meant on another.
    """
    import tempfile

    platform, confine = SANDBOX_MECHANISMS[name]
    if sys.platform != platform:
        return f"that works only on {platform}"
    try:
        with tempfile.TemporaryDirectory(prefix="zsmith-") as folder:
            return _probe(confine, os.path.realpath(folder))
    except OSError as error:
        return str(error.strerror)


def _probe(confine: Callable[[Launch, Policy], Launch], folder: str) -> str:
    """Run a command that does an allowed thing and two forbidden ones, and say what went wrong."""
    writable = os.path.join(folder, "writable")
    hidden = os.path.join(folder, "hidden")
    os.mkdir(writable)
    write_atomically(os.path.join(hidden, "secret"), b"leaked")
    policy = Policy({folder: "read", writable: "write", hidden: "hide"})
    launch = Launch(["/bin/sh", "-c", _PROBE_SCRIPT], {"PATH": os.defpath}, folder)
    output = run_process(confine(launch, policy), _SANDBOX_TRIAL_SECONDS, CancelToken()).output
    if os.path.exists(os.path.join(folder, "forbidden")):
        return "it lets a command write where it must not"
    if "leaked" in output:
        return "it lets a command read what is hidden"
    if small_text(writable, "made") != "allowed":
        return f"it fails here: {one_line(output, 200)}"
    return ""


def landlock_can_serve() -> bool:
    """Say whether a command can run a server and reach it. A container may forbid what it takes."""
    return landlock_version() >= LANDLOCK_WITH_PORTS and _has_served_under_landlock()


@functools.cache
def _has_served_under_landlock() -> bool:
    launch = Launch([sys.executable, "-I", "-S", "-c", _SERVER_PROBE], {}, "/")
    with contextlib.suppress(OSError), contextlib.closing(OwnServers()) as own_servers:
        launch = under_landlock(launch, Policy({}, own_servers=own_servers))
        return run_process(launch, _SANDBOX_TRIAL_SECONDS, CancelToken()).code == 0
    return False


def confined(launch: Launch, policy: Policy, mechanism: str, scratch: str) -> Launch:
    """Return a launch of the same program in the sandbox. `scratch` is its temporary folder."""
    environment = {**launch.environment, **_private_caches(policy, scratch)}
    if not policy.network:
        environment.update(_WITHOUT_RETRIES)
    environment["TMPDIR"] = scratch
    environment.setdefault("XDG_RUNTIME_DIR", scratch)  # or pnpm would put its locks into /tmp
    launch = launch._replace(environment=environment)
    _, confine = SANDBOX_MECHANISMS[mechanism]
    return confine(launch, policy.plus("write", [scratch]))


def _private_caches(policy: Policy, scratch: str) -> dict[str, str]:
    """Return variables that move the caches which cannot be written into `scratch`.

    Go and uv refuse to work without a cache that they can write, and npm refuses to download.
    """
    home = os.path.realpath(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    caches = dict(_BUILD_CACHES)
    if policy.network:
        caches.update(_DOWNLOAD_CACHES)
    moved = {}
    for variable, folder in caches.items():
        usual = os.environ.get(variable) or os.path.join(home, os.path.expanduser(folder))
        if policy.access_to(os.path.realpath(usual)) != "write":
            moved[variable] = os.path.join(scratch, variable.lower())
    return moved
