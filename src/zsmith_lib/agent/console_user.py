"""The default user interface: the person at the terminal."""

from __future__ import annotations

from ..base.jsondata import dump_json
from ..core.scope import current_scope
from ..core.user import Approval
from ..system.console import CONSOLE

_APPROVAL_WORDS = {
    "y": "yes",
    "yes": "yes",
    "a": "always",
    "always": "always",
    "never": "never",
    "c": "conversation",
    "conversation": "conversation",
}
_PIPED_APPROVALS = ("y", "yes", "always")


class ConsoleUser:
    """The `UserInterface` that prints to the terminal and reads its answers from there."""

    def tell(self, message: str) -> None:
        CONSOLE.answer(message)

    def ask(self, question: str) -> str | None:
        return CONSOLE.read_line(question.rstrip() + "\n> ", current_scope().cancel)

    def approve(self, request: Approval) -> str | None:
        """Ask whether a call may run. Return None if nobody is there to answer."""
        answer, was_typed = CONSOLE.read_approval(_approval_prompt(request), current_scope().cancel)
        if answer is None:
            return None
        if request.doubt and not was_typed:  # a pipe has not read the doubt
            return None
        if not was_typed:  # piped data may be anything, so it decides no more than this call
            return "yes" if answer.lower() in _PIPED_APPROVALS else "no"
        return _APPROVAL_WORDS.get(answer.lower(), "no")


def _approval_prompt(request: Approval) -> str:
    """Return the call with each of its arguments on a line, and then the question."""
    lines = [f"{request.agent} wants to run {request.tool}"]
    for name, value in request.arguments.items():
        escaped_name = dump_json(name)[1:-1]  # without its quotes
        lines.append(f"  {escaped_name}: {_shown_value(value)}")
    if request.explicit:
        question = "This reaches past the sandbox. Allow it? [y]es / [n]o: "
    elif request.doubt:
        question = "Allow it? [y]es / [n]o: "
    else:
        question = "Allow? [y]es / [a]lways / [n]o / never / for this [c]onversation: "
    if request.doubt:
        question = f"{request.doubt} {question}"
    return "\n".join([*lines, question])


def _shown_value(value: object) -> str:
    """Return an argument's value as the question shows it.

    Several lines stand behind a bar, so that none can pass for a line of the question.
    """
    if isinstance(value, str) and "\n" in value.strip():
        lines = value.removesuffix("\n").split("\n")
        return "".join(f"\n    | {line}" for line in lines)
    return dump_json(value)


CONSOLE_USER = ConsoleUser()
