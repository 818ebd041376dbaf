"""Whether a tool call may run: by the settings, else by asking the user."""

from __future__ import annotations

from ..base.errors import ConfigError, Denied, ToolError
from ..base.jsondata import Json
from ..config.config import Config
from ..config.settings import PERMISSION_PREFIX, permission_key
from ..core.resources import Resources
from ..core.scope import RunScope
from ..core.tool import Tool
from ..core.user import Approval
from .console_user import CONSOLE_USER
from .pausing import Deferred

_PERMISSION_LEVELS = ("allow", "confirm", "deny")
_WIDER_SANDBOX = "To reach past the sandbox unasked, set confine.writable or confine.network."
CHANGED_WHILE_ASKING = (
    "Not written: the file has changed while the user was being asked. Read it again."
)
_LASTING_ANSWERS = {"conversation": "allow", "always": "allow", "never": "deny"}


class Unconfirmed(Denied):
    """A call is in doubt, and nobody is there to confirm it."""


def permission_for(tool: Tool, risk: str, config: Config) -> str:
    """Return "allow", "confirm" or "deny" for a call, by the settings or else by its risk.

    No setting allows a call whose risk is "explicit" without asking.
    """
    level = config.choice(permission_key(tool.name), _PERMISSION_LEVELS)
    level = level or config.choice(PERMISSION_PREFIX + "default", _PERMISSION_LEVELS)
    if risk == "explicit" and level != "deny":
        return "confirm"
    if level:
        return level
    return "allow" if risk == "safe" else "confirm"


class _Answered(dict[str, str]):
    """The level that the user has given each tool for one conversation."""

    def close(self) -> None:
        self.clear()


def _answered_levels(resources: Resources) -> _Answered:
    return resources.get(_Answered, _Answered)


def revoke_grants(resources: Resources) -> None:
    """Forget what the user has answered for one conversation, since another takes its place."""
    _answered_levels(resources).clear()


def authorize(
    tool: Tool,
    arguments: Json,
    scope: RunScope,
    call_id: str = "",
    is_approved: bool = False,
    doubt: str = "",
) -> str:
    """Return the risk of a call with checked arguments if it may run. Raises Denied or Deferred.

    With a `doubt`, the user is asked whatever they have allowed in advance.
    """
    risk = tool.risk(arguments)
    is_explicit = risk == "explicit"
    request = Approval(scope.config.agent, tool.name, arguments, is_explicit, call_id, doubt)
    level = _level_of_request(request, tool, risk, is_approved, scope)
    if level == "confirm":
        if scope.pauses.defers:
            raise Deferred([request])
        with scope.with_the_user() as user:
            # An "always" may have come while this call waited for the user.
            level = _level_of_request(request, tool, risk, is_approved, scope)
            if level == "confirm":
                targets = tool._state_of_targets(arguments)
                _follow_answer(user.approve(request), request, scope)
                if tool._state_of_targets(arguments) != targets:
                    raise ToolError(CHANGED_WHILE_ASKING)
    if level == "deny":
        raise Denied(f"The user's settings do not permit {tool.name}. Do not call it again.")
    return risk


def _level_of_request(
    request: Approval, tool: Tool, risk: str, is_approved: bool, scope: RunScope
) -> str:
    """Return "allow", "confirm" or "deny", by the settings and then the user's earlier answers."""
    if request.doubt:
        risk = "explicit"
    level = permission_for(tool, risk, scope.config)
    if level != "confirm":
        return level
    if is_approved:
        return "allow"
    if request.explicit:
        return "confirm"
    answered = _answered_levels(scope.resources).get(tool.name, "confirm")
    if request.doubt and answered == "allow":
        return "confirm"
    return answered


def declined(tool_name: str) -> Denied:
    return Denied(f"The user declined this call to {tool_name}.")


def _follow_answer(answer: str | bool | None, request: Approval, scope: RunScope) -> None:
    """Keep an answer that is meant to last, and raise Denied unless it approves the call."""
    key = permission_key(request.tool)
    if answer is None and request.doubt:
        raise Unconfirmed(f"{request.tool} was not run, since nobody is there to confirm it.")
    if answer is None:
        remedy = _WIDER_SANDBOX if request.explicit else f"Set {key}=allow."
        problem = f"{request.tool} needs confirmation and nobody is there. {remedy}"
        scope.notice("unconfirmed", problem)
        raise Denied(problem)
    holds_for_one_call = request.explicit or request.doubt
    if answer in _LASTING_ANSWERS and not holds_for_one_call:
        _keep_answer(request.tool, str(answer), scope)
    if answer not in (True, "yes", "always", "conversation"):
        raise declined(request.tool)


def _keep_answer(tool_name: str, answer: str, scope: RunScope) -> None:
    """Save an answer of the person at the terminal, who owns the settings.

    Any other interface may serve many people, so there it holds for this conversation alone.
    """
    level = _LASTING_ANSWERS[answer]
    if answer == "conversation" or scope.user is not CONSOLE_USER:
        _answered_levels(scope.resources)[tool_name] = level
        return
    key = permission_key(tool_name)
    try:
        scope.config.remember(key, level)
    except (OSError, ConfigError) as error:
        scope.notice("not_saved", f"{key} holds for now, but could not be saved: {error}")
