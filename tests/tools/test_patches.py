"""A patch changes the place that it names, and an edit the file that the user has seen."""

import pytest

import zsmith
from support import User, scripted, use, write


def patched(text, *lines):
    patch = "\n".join(["*** Begin Patch", "*** Update File: a.py", *lines, "*** End Patch"])
    [edit] = zsmith.edits_in_patch(patch)
    return zsmith.with_hunks(text, edit["hunks"])


NESTED = "def outer():\n    def run():\n        return 1\n\n\ndef run():\n    return 1\n"
CLASSES = "class A:\n    def run():\n        return 1\nclass B:\n    def run():\n        return 1\n"
CHANGE = "-        return 1", "+        return 2"


def test_an_anchor_with_its_very_indentation_comes_first():
    text = "class A:\n    def run():\n        pass\n    x = 1\n\n\ndef run():\n    x = 1\n"
    edited = patched(text, "@@ def run():", "-    x = 1", "+    x = 2")
    assert edited == text.removesuffix("1\n") + "2\n"
    assert patched(NESTED, "@@     def run():", *CHANGE) == NESTED.replace("1", "2", 1)


def test_a_trailing_space_does_not_send_a_hunk_to_another_function():
    text = "def run():\n    return 1 \n\n\ndef other():\n    return 1\n"
    edited = patched(text, "@@ def run():", "-    return 1", "+    return 2")
    assert edited == "def run():\n    return 2\n\n\ndef other():\n    return 1\n"
    with pytest.raises(ValueError, match="more than one place"):
        patched(text, "@@", "-    return 1", "+    return 2")


def test_a_hunk_that_is_not_in_the_anchored_function_is_refused():
    text = "def run():\n    return 0\n\n\ndef other():\n    return 1\n"
    with pytest.raises(ValueError, match="not under 'def run"):
        patched(text, "@@ def run():", "-    return 1", "+    return 2")


def test_an_anchor_that_fits_two_methods_needs_its_class():
    with pytest.raises(ValueError, match="more than one place"):
        patched(CLASSES, "@@ def run():", *CHANGE)
    assert patched(CLASSES, "@@ class A:", "@@ def run():", *CHANGE) == CLASSES.replace("1", "2", 1)
    edited = patched(CLASSES, "@@ class B:", "@@ def run():", *CHANGE)
    assert edited == CLASSES.removesuffix("1\n") + "2\n"


def test_a_hunk_may_repeat_its_anchor_and_reach_past_the_block():
    text = "int f(\n    int a\n) {\n    return a;\n}\n\nint g;\n"
    lines = "@@ int f(", "     return a;", " }", " ", "-int g;", "+int h;"
    assert patched(text, *lines) == text.replace("g;", "h;")
    assert patched(text, "@@ int f(", "-int f(", "+long f(") == "long" + text[3:]


@pytest.mark.parametrize(
    ("text", "lines", "problem"),
    [
        ("def a():\n    pass\n", ["@@ def a():", "+def b():", "+    pass"], "where its lines go"),
        ("def a(\n    b,\n):\n    pass\n", ["@@ def a(", '+    "Doc."'], "where its lines go"),
        (CLASSES, ["@@     def run():", *CHANGE], "more than one place"),
        (CLASSES, ["@@", *CHANGE], "more than one place"),
        ("## A\ntext\n## B\n- one\n", ["@@ ## A", "-- one", "+- uno"], "not under '## A'"),
        (CLASSES, ["@@ class C:", *CHANGE], "names the line 'class C:', which is not in it"),
    ],
)
def test_a_hunk_without_one_clear_place_is_refused(text, lines, problem):
    with pytest.raises(ValueError, match=problem):
        patched(text, *lines)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            'def a():\n    q = """\nSELECT\n  b\n"""\n    old\n',
            ["@@ def a():", "-    old", "+    new"],
        ),
        ("@old\ndef a():\n    pass\n", ["@@ def a():", "-@old", "+@new", " def a():"]),
        ("class A(B):\n    old\n", ["@@ class A:", "-    old", "+    new"]),
        ("export function f(x) {\n  old\n}\n", ["@@ function f(x) {", "-  old", "+  new"]),
        ("a\nold\n", ["@@ -2,1 +2,1 @@", "-old", "+new"]),
        (
            "if a:\n  old\n  b\n  c = old\n",
            ["@@ if a:", "-  old", "+  new", "@@ if a:", "-  c = old", "+  c = new"],
        ),
        ("old\nb\nold\n", ["@@", "-old", "+new", "@@", "-old", "+new"]),
    ],
)
def test_patches_as_models_write_them(text, lines):
    assert patched(text, *lines) == text.replace("old", "new")


class SavesMeanwhile(User):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def approve(self, request):
        write(self.path, "one, and my own work")
        return "yes"


@pytest.mark.parametrize("tool", ["edit_file", "write_file", "write_any_file"])
def test_an_approval_lapses_if_the_file_is_saved_meanwhile(work, tool):
    path = write(work / "a.txt", "one")
    agent = scripted(sandbox_path=work)[0].with_user(SavesMeanwhile(path))
    agent.with_coding_tools() if tool == "edit_file" else agent.with_file_io_tools()
    name = str(path) if tool == "write_any_file" else "a.txt"
    assert "has changed while" in use(tool, agent=agent, path=name, content="two")
    assert path.read_text() == "one, and my own work"


@pytest.mark.parametrize(
    ("hunk", "after"),
    [
        ([" a", "-b", "+c", " "], "a\nc\n"),
        ([" a", "-b", "-", "+c"], "a\nc\n"),
        ([" b", " ", "+c"], "a\nb\n\nc\n"),
    ],
)
def test_a_hunk_may_end_in_an_empty_line_that_the_file_lacks(hunk, after):
    assert patched("a\nb\n", "@@", *hunk) == after


def test_an_edit_takes_the_name_that_other_agents_give_its_path(work):
    path = write(work / "a.py", "one")
    agent = scripted(tools_permissions_default="allow")[0].with_coding_tools()
    use("edit_file", agent=agent, file_path="a.py", old_string="one", new_string="two")
    assert path.read_text() == "two"
