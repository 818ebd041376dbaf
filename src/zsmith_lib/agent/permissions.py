"""Whether a tool call may run: by the settings, else by asking the user."""

from __future__ import annotations

from ..core.config import Config
from ..core.errors import ConfigError, Denied
from ..core.jsondata import Json
from ..core.scope import RunScope
from ..core.settings import PERMISSION_PREFIX
from ..core.tool import Tool
from ..core.user import Approval

_PERMISSION_LEVELS = ("allow", "confirm", "deny")
_LASTING_ANSWERS = {"always": "allow", "never": "deny"}


def permission_for(tool: Tool, config: Config) -> str:
    return (
        config.choice(PERMISSION_PREFIX + tool.name, _PERMISSION_LEVELS)
        or config.choice(PERMISSION_PREFIX + "default", _PERMISSION_LEVELS)
        or ("allow" if tool.safe else "confirm")
    )


def authorize(tool: Tool, arguments: Json, scope: RunScope) -> None:
    """Return if the call may run; else raise Denied."""
    level = permission_for(tool, scope.config)
    if level == "confirm":
        with scope.with_the_user() as user:
            level = permission_for(tool, scope.config)  # "always" may have been said meanwhile
            if level == "confirm":
                answer = user.approve(Approval(scope.config.agent, tool.name, arguments))
                return _follow_answer(answer, tool, scope)
    if level == "deny":
        raise Denied(f"The user's settings do not permit {tool.name}. Do not call it again.")
    return None


def _follow_answer(answer: str | bool | None, tool: Tool, scope: RunScope) -> None:
    key = PERMISSION_PREFIX + tool.name
    if answer is None:
        problem = f"{tool.name} needs confirmation and nobody is there. Set {key}=allow."
        scope.notice("unconfirmed", problem)
        raise Denied(problem)
    if answer in _LASTING_ANSWERS:
        try:
            scope.config.remember(key, _LASTING_ANSWERS[str(answer)])
        except (OSError, ConfigError) as error:
            scope.notice("not_saved", f"{key} holds for now, but could not be saved: {error}")
    if answer not in (True, "yes", "always"):
        raise Denied(f"The user declined this call to {tool.name}.")
