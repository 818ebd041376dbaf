import inspect
import re

import pytest

import zsmith
from support import ROOT, write
from zsmith_build.flatten import BuildError
from zsmith_build.main import INTERNAL_NAMES, check_internal_names
from zsmith_build.package import library
from zsmith_build.privacy import private_uses
from zsmith_build.reference import PROMISED_MEMBERS


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("def f(agent): return agent._conversation", "_conversation"),
        ("class Mine(Agent):\n def f(self): return self._definition", "_definition"),
        ("class Mine(Agent):\n def _starter(self): ...", "_starter"),
        ("from zsmith import _unbound", "_unbound"),
        ("import zsmith; zsmith._unbound([])", "_unbound"),
        ("class Mine:\n def f(self): return self._definition, self.row._replace()", None),
    ],
)
def test_the_check_finds_a_private_name_of_the_library_in_the_command(work, code, name):
    write(work / "command/file.py", code)
    found = private_uses(library(), work / "command")
    assert [use.rpartition(" ")[2] for use in found] == ([name] if name else [])


def signature(name, function):
    plain = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    return f"{name}{inspect.Signature(plain)}"


def public_api():
    for name in zsmith.__all__:
        thing = getattr(zsmith, name)
        if inspect.isfunction(thing):
            yield signature(name, thing)
            continue
        members = getattr(thing, "_fields", None) or getattr(thing, "__members__", None)
        yield f"{name}: {' '.join(members or [base.__name__ for base in thing.__bases__])}"
        own = {key for cls in thing.__mro__ if cls.__module__ == "zsmith" for key in vars(cls)}
        for key in sorted(own) if not hasattr(thing, "__members__") else ():
            if key not in PROMISED_MEMBERS.get(name, [key]):
                continue
            member = getattr(thing, key, None)
            if isinstance(member, property) and name in PROMISED_MEMBERS:
                yield f"{name}.{key}: property"
            if re.match("[a-z]|__init__", key) and inspect.isroutine(member) and callable(member):
                yield signature(f"{name}.{key}", getattr(thing, key))


def test_help_explains_every_public_parameter():
    unexplained = []
    for line in public_api():
        name, _, members = line.partition(": ")
        owner, _, method = name.partition("(")[0].partition(".")
        thing = getattr(zsmith, owner)
        if members:
            names, text = getattr(thing, "_fields", ()), thing.__doc__
        else:
            function = getattr(thing, method) if method else thing
            names = inspect.signature(function).parameters.keys() - {"self"}
            text = inspect.getdoc(function) or ""
            if method == "__init__":
                text += "".join(cls.__doc__ or "" for cls in thing.__mro__)
        unexplained += [f"{name}: {x}" for x in names if not re.search(rf"(?m)^ +\**{x}: ", text)]
    assert unexplained == []


def test_the_public_api_is_pinned():
    assert list(public_api()) == (ROOT / "tests/shipping/public_api.txt").read_text().splitlines()


def test_the_list_of_internal_names_can_only_shrink():
    _comment, *names = INTERNAL_NAMES.read_text().splitlines()
    check_internal_names(set(names))
    with pytest.raises(BuildError, match="more internal names: brand_new"):
        check_internal_names({*names, "brand_new"})
    with pytest.raises(BuildError, match=f"take {names[0]} out"):
        check_internal_names(set(names[1:]))


def test_the_reference_has_every_pinned_name_with_its_meaning():
    page = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for name in zsmith.__all__:
        assert re.search(rf"### {name}\n\n(```py\n.*\n```\n\n)?[A-Z]", page), name
    assert not re.findall(r"(?m)^\*\*`.*`\*\*\n\n(?:\*\*`|#)", page)  # a member without a docstring
