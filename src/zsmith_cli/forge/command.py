"""An agent that builds, tests, repairs and reuses its own Python tools, in a sandbox."""

from __future__ import annotations

import argparse
import contextlib
import sys

from zsmith import (
    CONSOLE,
    FORGE_GRANTS,
    PIPED_INPUT,
    SETTINGS,
    Toolbox,
    ZsmithError,
    __version__,
    add_encoding_option,
    add_model_option,
    add_settings_option,
    given_prompt,
    is_terminal,
    key_and_value,
    settings_of,
    stated_encoding,
)

from ..terminal.columns import aligned
from .forge import Forge
from .roles import ROLES, Roles
from .shelf import stored_workflows

LIMITS = {
    "max-tools": "tools to keep",
    "tool-age-days": "days to keep an unused tool",
    "max-workflows": "workflows to keep",
    "workflow-age-days": "days to keep an unused workflow",
}
# What a tool may need, by the one of FORGE_GRANTS that allows it.
NEEDS = {
    "network": "the network",
    "display": "a window",
    "packages": "packages to be installed",
    "unconfined": "to run where no sandbox works",
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", metavar="PROMPT", nargs="*", help="handle this request and exit")
    add("--prompt", dest="named_prompt", metavar="TEXT", help="the same")
    add("--workflow", metavar="FILE", help="replay a workflow")
    add("--set", metavar="NAME=VALUE", type=key_and_value, action="append", help="its parameter")
    add("--list", action="store_true", help="list this folder's tools and workflows")
    add("--silent", action="store_true", help="print only the result")
    add("--skip-test", action="store_true", help="cache tools without testing them")
    for grant in FORGE_GRANTS:
        about = f"do not ask when a tool needs {NEEDS[grant]}"
        add(f"--allow-{grant}", action="store_true", help=about)
    add_model_option(parser)
    add_encoding_option(parser)
    for role in ROLES:
        add(f"--{role}-model", metavar="MODEL", help=f"another model for the {role}")
    for flag, what in LIMITS.items():
        add(f"--{flag}", metavar="N", type=int, help=f"{what} ({SETTINGS[_key_of(flag)]})")
    add("-V", "--version", action="version", version=f"zsmith {__version__}")
    add_settings_option(parser)


def _key_of(flag: str) -> str:
    return "forge." + flag.replace("-", ".")


def roles_for(options: argparse.Namespace) -> Roles:
    """Return the roles, with the command's flags as settings."""
    settings = settings_of(options)
    model_flags = [f"{role}-model" for role in ROLES]
    for flag in [*LIMITS, *model_flags]:
        value = getattr(options, flag.replace("-", "_"))
        if value is not None:
            settings[_key_of(flag)] = value
    if options.skip_test:
        settings["forge.skip.test"] = True
    roles = Roles(settings)
    granted = [grant for grant in FORGE_GRANTS if getattr(options, f"allow_{grant}")]
    roles.config.set("forge.allow", [*roles.config.items("forge.allow"), *granted])
    return roles


def main(options: argparse.Namespace) -> int:
    if options.named_prompt is not None:
        options.prompt.append(options.named_prompt)
    misplaced = options.prompt if options.workflow else options.set
    if misplaced:
        options.parser.error("give either a prompt, or --workflow with any --set")
    roles = roles_for(options)
    if options.list:
        CONSOLE.answer(inventory(roles.config.folder))
        return 0
    forge = Forge(roles, options.silent)
    if options.workflow:
        CONSOLE.answer(forge.replay(options.workflow, dict(options.set or ())))
        return 0
    for role in ROLES:
        roles.model_of(role)  # a missing one fails now
    forge.tidy_up()
    if options.prompt or not is_terminal(sys.stdin):
        answer(forge, given_prompt(options, stated_encoding(roles.config, PIPED_INPUT)))
    else:
        converse(forge)
    return 0


def inventory(folder: str) -> str:
    """List the tools and the workflows, each with what it does, those used last first."""
    toolbox = Toolbox(folder)
    rows = [(f"tools/{script.file}", script.usage) for script in toolbox.scripts()]
    for stored in stored_workflows(toolbox.folder):
        settable = "".join(f" [--set {name}=...]" for name in stored.workflow.parameters)
        rows.append((f"workflows/{stored.name}", stored.workflow.goal + settable))
    if not rows:
        return f"There are no tools or workflows in {folder} yet."
    one_line_rows = [(name, " ".join(about.split())) for name, about in rows]
    return "\n".join(aligned(one_line_rows))


def answer(forge: Forge, request: str) -> None:
    CONSOLE.answer(forge.handle(request))
    forge.tidy_up()


def converse(forge: Forge) -> None:
    """Take requests at a prompt until the user leaves. A failed request does not end it."""
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (it gives input() editing and history)

    CONSOLE.note("What should be done? Ctrl-C stops a request, and `exit` leaves.", "dim")
    while True:
        try:
            request = input("forge> ").strip()
            if request.lower() in ("exit", "quit"):
                return
            if request:
                answer(forge, request)
        except EOFError:
            return
        except KeyboardInterrupt:
            CONSOLE.note("\nStopped.", "warning")
        except (ZsmithError, OSError) as error:
            CONSOLE.note(str(error), "error")
