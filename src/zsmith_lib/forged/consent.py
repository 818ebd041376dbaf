"""What a forged tool needs beyond the bare sandbox, and the user's approval of that."""

from __future__ import annotations

import os

from ..base.errors import Denied
from ..base.files import write_atomically
from ..base.text import text_digest
from ..config.home import home_path
from ..core.scope import RunScope
from ..core.user import Approval
from .packages import declared_packages
from .toolbox import ForgedScript

FORGE_GRANTS = ("network", "display", "packages", "unconfined")


def ensure_consent(script: ForgedScript, is_confined: bool, scope: RunScope) -> None:
    """Ask the user for what a script needs, unless that is allowed or approved. Raises Denied.

    An approval is kept under the user's home, for this very code and these very needs.
    """
    packages = declared_packages(script.code)
    allowed = scope.config.items("forge.allow")
    if not set(allowed) <= set(FORGE_GRANTS):
        scope.config.reject("forge.allow", "some of " + ", ".join(FORGE_GRANTS))
    wanted = {
        "network": script.meta.get("network"),
        "display": script.meta.get("display"),
        "packages": packages,
        "unconfined": not is_confined,
    }
    needs = [grant for grant in FORGE_GRANTS if wanted[grant] and grant not in allowed]
    records = [home_path("approvals", text_digest(f"{need}\n{script.code}")) for need in needs]
    if all(map(os.path.exists, records)):
        return
    with scope.with_the_user() as user:
        if all(map(os.path.exists, records)):  # a parallel step has asked meanwhile
            return
        shown = {"code": script.code, "needs": needs}
        if packages:
            shown["packages"] = packages
        answer = user.approve(Approval(scope.config.agent, script.file, shown, explicit=True))
        if answer is None:
            flags = " ".join(f"--allow-{need}" for need in needs)
            raise Denied(
                f"{script.file} needs approval for: {', '.join(needs)}. Nobody is there to give "
                f"it. Run `zsmith forge` in a terminal or with {flags}, or set forge.allow."
            )
        if answer not in (True, "yes", "always", "conversation"):
            raise Denied(f"The user did not approve {script.file}.")
        for record in records:
            write_atomically(record, b"")
