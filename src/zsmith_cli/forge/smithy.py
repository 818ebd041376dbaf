"""Making and changing tools. Only code that compiles and passes its test reaches the cache."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable

from zsmith import (
    Denied,
    ForgedScript,
    Json,
    Toolbox,
    ToolError,
    declared_packages,
    text_digest,
)

from .briefs import CODER, SHORT_CODER, TESTER, TESTER_WITH_FILES, BareTrial, Draft, Trial, sections
from .calls import TrialTool, call_tool
from .roles import Roles

FENCED_CODE = r"(?s)\A\s*```\w*\n(.*)\n```\s*\Z"  # a whole text between ```python and ```


class Smithy:
    """Serves one request, and keeps its parallel steps from doing the same work twice."""

    def __init__(self, roles: Roles, toolbox: Toolbox) -> None:
        self._roles = roles
        self._toolbox = toolbox
        self._skips_tests = roles.config.flag("forge.skip.test")
        self._wishes: dict[str, str] = {}
        self._locks: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    def wish(self, name: str, purpose: str) -> dict[str, str]:
        """Announce a tool that a step wants to make, and return the earlier wishes by name.

        If this very tool was wished for before, none are returned.
        """
        with self._lock:
            earlier = {} if name in self._wishes else dict(self._wishes)
            self._wishes.setdefault(name, purpose)
        return earlier

    def lock_of(self, name: str) -> threading.Lock:
        """Return the lock that a step holds while it makes or changes this tool."""
        with self._lock:
            return self._locks.setdefault(name, threading.Lock())

    def forge(
        self,
        name: str,
        old: ForgedScript | None,
        order: str,
        samples: str,
        report: Callable[[str], None],
        on_failure: Callable[[ToolError], None],
    ) -> None:
        """Draft, test and repair until it passes, or until `on_failure` raises.

        `order` is what the coder is told, and `samples` show the files that the request names.
        """
        draft = old
        problem = ""
        while True:
            activity = "repairing" if problem else "writing"
            report(f"{activity} {name}.py")
            if self._roles.is_small("coder"):  # shown its own faulty draft, it copies that
                draft = old
            draft = self._drafted(name, draft, order, problem)
            try:
                _check_code(draft)
                if not self._skips_tests:
                    report(f"testing {name}.py")
                    self._test(draft, samples, problem)
                break
            except Denied:
                raise
            except ToolError as error:
                on_failure(error)
                has_old_test = old and draft.meta.get("test") == old.meta.get("test")
                if problem and not has_old_test:
                    draft.meta.pop("test", None)  # it has never passed, and may be at fault itself
                problem = str(error)
        if old is None or old.is_forges_own:  # a person's tool stays theirs
            draft.meta["forged"] = text_digest(draft.code)
        self._toolbox.save(draft)

    def _drafted(
        self, name: str, last: ForgedScript | None, order: str, problem: str
    ) -> ForgedScript:
        """Ask the coder for a tool, or for the version after `last`."""
        kept = last.meta if last else {}
        current = f"{last.usage}\n\n{last.code}" if last else ""
        test = str(kept.get("test") or "")
        prompt = sections(tool=f"{name}.py", current_version=current, its_test=test)
        prompt += f"\n\n{order}\n\n{sections(what_went_wrong_with_this_version=problem)}"
        template = SHORT_CODER if self._roles.is_small("coder") else CODER
        brief = template.format(version=f"{sys.version_info.major}.{sys.version_info.minor}")
        fields = self._roles.ask("coder", brief, prompt.strip(), Draft)
        code = re.sub(FENCED_CODE, r"\1", fields.pop("code"))
        meta = {**kept, "network": False, "display": False, **fields}
        has_other_arguments = last and len(fields["args"]) != len(kept["args"])
        if has_other_arguments and self._skips_tests:
            meta.pop("test", None)  # it no longer fits, and would hold up every later edit
        return ForgedScript(name, code.strip("\n") + "\n", meta)

    def _test(self, draft: ForgedScript, samples: str, problem: str) -> None:
        """Run a draft's test, which the tester writes if it has none. Raises ToolError."""
        if not _is_test(draft.meta.get("test")):
            prompt = sections(
                tool=draft.usage,
                code=draft.code,
                first_lines_of_its_files=samples,
                what_went_wrong_before=problem,
            )
            if samples and self._roles.is_small("tester"):
                trial = self._roles.ask("tester", TESTER_WITH_FILES, prompt, BareTrial)
            else:
                trial = self._roles.ask("tester", TESTER, prompt, Trial)
            draft.meta["test"] = _test_from(trial)
        test = draft.meta["test"]
        trial_tool = TrialTool(self._toolbox.folder, draft, test.get("files", {}))
        call_tool(trial_tool, {"args": test["args"]})


def _test_from(trial: Trial) -> Json:
    """Return the tester's call with its files in one folder, and its arguments changed to fit."""
    files = {}
    new_names = {}
    for sample in trial.get("files") or ():
        _, _, name = sample["name"].rpartition("/")
        files[name] = sample["content"]
        new_names[sample["name"]] = name
    arguments = [new_names.get(argument, argument) for argument in trial["args"]]
    return {"args": arguments, "files": files}


def _is_test(test: Json | None) -> bool:
    """Say whether a stored test has the right form."""
    if not isinstance(test, dict) or not isinstance(test.get("args"), list):
        return False
    files = test.get("files", {})
    if not isinstance(files, dict):
        return False
    return all(isinstance(text, str) for text in (*test["args"], *files.values()))


def _check_code(script: ForgedScript) -> None:
    """Raise ToolError unless a script has code that compiles, and valid package declarations."""
    if not script.code.strip():
        raise ToolError(f"{script.file} has no code.")
    try:
        compile(script.code.encode(), script.file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ToolError(f"{script.file} does not compile: {error}") from None
    declared_packages(script.code)
