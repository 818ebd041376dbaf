"""Solving one step: by its recorded call, or else by asking the router until something works."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from zsmith import (
    Denied,
    ForgedScript,
    Json,
    OutputError,
    Toolbox,
    ToolError,
    ZsmithError,
    current_scope,
    elide,
    forged_name,
)

from .briefs import ASSISTANT, ROUTER, decision_type, sections
from .calls import StepTool, call_tool
from .progress import Progress
from .roles import Roles
from .samples import file_samples
from .smithy import Smithy
from .workflow import FOLDER, Step, filled, placeholders_in, replayable

MOST_DECISIONS = 10
MOST_SEARCHES = 3
MOST_REPAIRS = 2
LONGEST_QUERY = 500
# The characters that are shown of each input, and of each search's results.
SHOWN_TO_ROUTER = 2000
SHOWN_TO_CODER = 500
SHOWN_TO_ASSISTANT = 20_000
SHOWN_OF_SEARCH = 6000
# The words before a tool's name in "run count.py" and the like.
ADVICE_TO_RUN = r"(?i)\b(use|using|run|running|execute|call|python3?)\b[^.\n]{0,20}"


class Job(NamedTuple):
    """What the steps of one request share. `deeds` gathers entries for the history."""

    request: str
    history: str
    roles: Roles
    toolbox: Toolbox
    smithy: Smithy
    progress: Progress
    deeds: list[str]

    def tools(self) -> list[ForgedScript]:
        """Return the tools to offer: forge's newest, and whatever a person has put there."""
        scripts = self.toolbox.scripts()
        most = self.roles.config.integer("forge.max.tools")
        surplus = [script for script in scripts if script.is_forges_own][most:]
        return [script for script in scripts if script not in surplus]


class Outcome(NamedTuple):
    """How a step has ended.

    A failure `is_final` if no other plan could help, as with a refusal or a missing key.
    """

    step: Step
    result: str = ""
    error: str = ""
    is_final: bool = False


class GaveUp(ZsmithError):
    """A step was not solved, though another plan might do without it."""


def listing(tools: Sequence[ForgedScript]) -> str:
    """Return the tools as a list for a prompt."""
    return "\n".join(f"- {script.file}: {script.usage:.1000}" for script in tools)


class Solver:
    """Solves one step.

    `values` fill the placeholders: the parameters, and the results that the step depends on.
    """

    def __init__(self, job: Job, step: Step, values: Mapping[str, str]) -> None:
        self._job = job
        self._step = step
        self._values = values
        self._seen: dict[str, ForgedScript] = {}  # the tools as the router last saw them
        self._notes: list[str] = []  # what the router is told has happened so far
        self._searches: list[str] = []
        self._failures = 0
        self._crash = ""  # a tool's last error
        self._crash_before_search = ""
        self._held_answer = ""  # kept while the router considers running a tool instead
        self._knows_other_wishes = False
        self._has_created = False

    def solve(self) -> Outcome:
        try:
            outcome = self._replay() if self._step.tool else None
            return outcome or self._route()
        except ZsmithError as error:
            is_final = not isinstance(error, (GaveUp, OutputError))
            cause = self._crash if self._crash not in str(error) else ""
            return Outcome(self._step, error=f"{cause}\n{error}".strip(), is_final=is_final)

    def _replay(self) -> Outcome | None:
        """Run the step's recorded call. Return None if that fails."""
        try:
            return Outcome(self._step, self._run(self._step.tool, self._step.args))
        except Denied:
            raise
        except ToolError as error:
            self._failed(error)
            return None

    def _route(self) -> Outcome:
        """Do what the router decides, until an action gives an outcome."""
        actions = {
            "execute": self._execute,
            "create": self._create,
            "edit": self._edit,
            "search": self._search,
            "chat": self._chat,
        }
        for _ in range(MOST_DECISIONS):
            decision = self._decide()
            try:
                act = actions[decision["action"]]
                outcome = act(decision)
                if outcome:
                    return outcome
            except Denied:
                raise
            except ToolError as error:  # the decision itself was faulty
                self._notes.append(f"{decision['action']} was not possible: {error}")
        raise GaveUp(
            f"The router did not solve it in {MOST_DECISIONS} decisions. Be more specific."
        )

    def _decide(self) -> Json:
        self._report("deciding")
        self._seen = {script.name: script for script in self._job.tools()}
        may_search = len(self._searches) < MOST_SEARCHES and self._job.roles.can_search
        has_tools = bool(self._seen)
        possible = {
            "execute": has_tools,
            "create": not self._has_created,
            "edit": has_tools,
            "search": may_search,
            "chat": True,
        }
        form = decision_type([action for action, is_possible in possible.items() if is_possible])
        prompt = self._situation(SHOWN_TO_ROUTER)
        return dict(self._job.roles.ask("router", ROUTER, prompt, form))

    def _situation(self, longest_input: int) -> str:
        """Return the prompt that tells a role the goal, and all that is known so far."""
        job = self._job
        inputs = [
            f"{name} = {elide(value, longest_input, '')}" for name, value in self._values.items()
        ]
        return sections(
            tools=listing(list(self._seen.values())) or "There are none yet.",
            now=time.strftime("%A, %Y-%m-%d %H:%M %Z"),
            recent_history=job.history,
            the_whole_request="" if job.request == self._step.goal else job.request,
            inputs="\n".join(inputs),
            search_results="\n\n".join(self._searches),
            so_far="\n".join(self._notes),
            goal=self._step.goal,
        )

    def _execute(self, decision: Json) -> Outcome | None:
        script = self._job.toolbox.read(decision["tool"])
        arguments = decision["args"]
        try:
            result = self._run(script.file, arguments)
        except Denied:
            raise
        except ToolError as error:
            self._failed(error)
            return None
        step = replayable(self._step, script.file, arguments, self._values)
        inputs_used = placeholders_in(step.args) - {FOLDER}
        is_literal = step.args and not inputs_used
        if self._searches and is_literal:  # its arguments may be today's search results
            step = step._replace(tool="", args=())
        return Outcome(step, result)

    def _run(self, tool: str, arguments: Sequence[str]) -> str:
        job = self._job
        call = f"{tool} {list(arguments)}"
        self._report(f"running {call}")
        self._notes.append(f"Ran {call:.500}.")
        values = [filled(argument, self._values) for argument in arguments]
        script = job.toolbox.read(tool)
        step = StepTool(job.toolbox.folder, script, lambda name: job.progress.note(f"Saved {name}"))
        text = str(call_tool(step, {"args": values}))
        job.deeds.append(f"executed: {tool} {values!s:.100} -> {text:.300}")
        return text

    def _failed(self, error: ToolError) -> None:
        """Note a tool's failure for the router. Raises GaveUp after too many."""
        self._crash = str(error)
        self._failures += 1
        self._job.progress.log(f"{self._step.id}: {error}")
        self._notes.append(self._crash)
        if self._failures > MOST_REPAIRS:
            raise GaveUp(f"{error}\nIt still failed after {MOST_REPAIRS} repairs.")

    def _create(self, decision: Json) -> None:
        """Make a new tool, but first tell the router once what other steps are making."""
        name = forged_name(decision["tool"])
        smithy = self._job.smithy
        toolbox = self._job.toolbox
        if name in self._seen:
            raise ToolError(f"{name}.py exists. Execute it, or edit it.")
        if toolbox.is_taken(name) and name not in (script.name for script in toolbox.scripts()):
            raise ToolError(f"Another file has the name {name}.py. Choose another.")
        earlier = smithy.wish(name, decision["text"])
        others = {other: purpose for other, purpose in earlier.items() if other not in self._seen}
        if others and not self._knows_other_wishes:
            self._knows_other_wishes = True
            wishes = "".join(f"\n- {other}: {purpose:.500}" for other, purpose in others.items())
            self._notes.append(
                f"You want to create {name}, but other steps are creating these:{wishes}\n"
                "If one of them will do, choose create with its name. Else create yours."
            )
            return
        self._report(f"waiting for {name}.py")
        with current_scope().cancel.holding(smithy.lock_of(name)):
            if not toolbox.is_taken(name):  # else another step has just made it
                self._forge(name, None, decision["text"])
        toolbox.mark_used(toolbox.read(name))
        self._has_created = True
        self._notes.append(f"{name}.py is ready. Execute it now.")

    def _edit(self, decision: Json) -> None:
        name = forged_name(decision["tool"])
        with current_scope().cancel.holding(self._job.smithy.lock_of(name)):
            script = self._job.toolbox.read(name)
            if script == self._seen.get(name, script):  # else another step has just changed it
                self._forge(name, script, decision["text"])
        self._notes.append(f"{name}.py has been changed. Execute it now.")

    def _forge(self, name: str, old: ForgedScript | None, purpose: str) -> None:
        """Have the smithy make a tool for `purpose`, or change the `old` one."""
        inputs = []
        for placeholder, value in self._values.items():
            if placeholder != FOLDER:
                inputs.append(f"{placeholder} = {elide(value, SHOWN_TO_CODER, '')}")
        naming_files = "\n".join([self._step.goal, *self._values.values(), self._job.request])
        samples = file_samples(naming_files, self._job.toolbox.folder, self._job.roles.config)
        order = sections(
            search_results="\n\n".join(self._searches),
            first_lines_of_its_files=samples,
            first_use="\n".join([self._step.goal, *inputs]),
            last_failure=self._crash,
            task=purpose or self._step.goal,
        )
        crash = self._crash
        self._job.smithy.forge(name, old, order, samples, self._report, self._failed)
        self._crash = crash  # the failures of its drafts are repaired now
        deed = "Changed" if old else "Forged"
        self._job.progress.note(f"{deed} tools/{name}.py")

    def _search(self, decision: Json) -> None:
        query = filled(decision["text"], self._values)[:LONGEST_QUERY]
        self._report(f"searching for {query}")
        self._searches.append(f"Query: {query}\n")  # first, so that a failed search counts too
        results = self._job.roles.search(query)
        self._searches[-1] += elide(results, SHOWN_OF_SEARCH, "")
        self._job.deeds.append(f"searched: {query}")
        self._crash_before_search = self._crash

    def _chat(self, decision: Json) -> Outcome | None:
        """Answer in words. An answer that advises running a tool goes back to the router once."""
        self._report("answering")
        answer = self._held_answer
        if not answer:
            prompt = self._situation(SHOWN_TO_ASSISTANT)
            answer = self._job.roles.ask("assistant", ASSISTANT, prompt).strip()
        is_excuse = self._crash and self._crash != self._crash_before_search
        if is_excuse or not answer:  # an explanation must not flow on as a result
            raise GaveUp(answer or "The assistant gave no answer.")
        files = [script.file for script in self._seen.values()]
        advised = [file for file in files if _advises_running(answer, file)]
        if advised and not self._held_answer:
            self._held_answer = answer
            self._notes.append(
                f"The answer tells the user to run {advised[0]}. If that would meet "
                "the goal, execute it yourself. Else choose chat."
            )
            return None
        self._job.deeds.append(f"chat: {answer:.200}")
        return Outcome(self._step._replace(tool="", args=()), answer)

    def _report(self, activity: str) -> None:
        self._job.progress.step(self._step.id, "running", activity)


def _advises_running(answer: str, file: str) -> bool:
    return bool(re.search(rf"{ADVICE_TO_RUN}(?<![\w-]){re.escape(file)}", answer))
