"""The tools as current models call them."""

import pytest

from support import PNG, call, write
from support.coding import edit, told
from support.small import judged

PATCH = """*** Begin Patch
*** Add File: new/b.py
+print("b")
*** Update File: a.py
*** Move to: moved.py
@@ def two():
-    return 1
+    return 2
*** Delete File: gone.py
*** End Patch"""
SOURCE = "def one():\n    return 1\n\n\ndef two():\n    return 1\n"


@pytest.fixture
def calls(chat, code):
    def run(*steps, more=()):
        chat.will(*steps, "done")
        assert code("-p", "go", "--mode", "always-approve", *more).stdout == "done\n"
        return told(chat)

    return run


def files(work):
    return {str(x.relative_to(work)): x.read_bytes() for x in work.rglob("*") if x.is_file()}


def offered(chat):
    return {tool["function"]["name"] for tool in chat.sent["tools"]}


@pytest.mark.parametrize(
    "step",
    [
        call("apply_patch", input=PATCH),
        call("shell", command=f"apply_patch <<'EOF'\n{PATCH}\nEOF\n"),
        call("shell", command=["bash", "-lc", f"cd . && apply_patch <<EOF\n{PATCH}\nEOF"]),
        call("shell", cmd=["apply_patch", PATCH], workdir="."),
    ],
    ids=["tool", "heredoc", "bash", "list"],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_patch(calls, work, step, ending):
    write(work / "a.py", SOURCE.replace("\n", ending)), write(work / "gone.py", "x")
    calls(step, more=["--model", "@test:gpt-5-codex"])
    moved = (SOURCE[:-2] + "2\n").replace("\n", ending).encode()
    assert files(work) == {"moved.py": moved, "new/b.py": b'print("b")\n'}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("+    return 2", "return 2", "Line 8 of the patch"),
        ("-    return 1", "-    return 11", "hunk 1 is not under 'def two():'. The nearest"),
        ("gone.py", "never.py", "edit 3 fails on 'never.py'"),
        ("moved.py", "gone.py", "gone.py exists already"),
        ("\n*** End Patch", "", "*** End Patch"),
        ("Add File: new/b.py", "Add File: gone.py", "it exists already"),
        ("moved.py", "../outside.py", "nobody is there"),
    ],
)
def test_a_bad_patch_changes_nothing_and_says_where(calls, work, old, new, said):
    write(work / "a.py", SOURCE), write(work / "gone.py", "x")
    before = files(work)
    [result] = calls(call("shell", command=["apply_patch", PATCH.replace(old, new)]))
    assert said in result and files(work) == before


def test_create_overwrite_and_delete(calls, work):
    write(work / "a", "\ufeffone\r\n"), write(work / "b", "b"), (work / "link").symlink_to("a")
    said = calls(
        call("edit_file", path="a", content="two\n"),
        call("edit_file", path="c", content="c"),
        call("edit_file", path="b", delete=True),
        call("edit_file", path="link", delete=True),
        call("edit_file", path="c", old_string="c", new_string="d", content="", delete=False),
        call("shell", command=["echo", "a  b; touch x"]),
    )
    two = "\ufefftwo\r\n".encode()
    assert files(work) == {"a": two, "link": two, "c": b"d"} and said[2] == "Deleted b."
    assert "it is a link" in said[3] and said[5] == "a  b; touch x"


@pytest.mark.parametrize(
    ("text", "old", "new", "after"),
    [
        ("a = 1  \nb = 2\n", "a = 1\nb = 2", "a = 3\nb = 2", "a = 3\nb = 2\n"),
        ("a = 1\n", "a = 1 ", "a = 3", "a = 3\n"),
        ("if a:\n\tb()\n", "if a:\n    b()", "if a:\n    b()\n    c()", "if a:\n\tb()\n\tc()\n"),
        ("10\u00a0km\n", "10 km", "11 km", "11 km\n"),
        ("say \u201chi\u201d\n", 'say "hi"', 'say "ho"', 'say "ho"\n'),
    ],
)
def test_a_unique_near_miss_is_applied(calls, work, text, old, new, after):
    write(work / "a.txt", text), calls(edit(old, new))
    assert (work / "a.txt").read_bytes().decode() == after


def test_any_other_miss_is_shown(calls, work):
    text = "total  = 1\nother\ntotal\t= 1\nreturn price * count\n"
    write(work / "a.txt", text)
    twice, wrong = calls(edit("total = 1", "x"), edit("return price * amount", "x"))
    assert "total  = 1" in twice and "from line 4, is:\nreturn price * count" in wrong
    assert (work / "a.txt").read_text() == text


def test_a_source_file_arrives_whole_where_the_window_allows(chat, calls, work):
    text = write(work / "a.py", "x = 1234\n" * 6000).read_text()
    look = call("shell", command="cat a.py", read_only=True)
    assert calls(look) == [text.rstrip()]
    assert (
        8192
        < len(calls(look, more=["-Dllm.context.window=8000", "-Dcontext.compact=false"])[0])
        < 8500
    )
    assert "cut to 8,192 characters" in chat.sent["messages"][0]["content"]


def test_the_model_looks_at_an_image_but_not_at_a_hidden_one(chat, calls, work, home):
    write(work / "a.png", PNG), write(home.parent / ".ssh/b.png", PNG)
    said = calls(call("view_image", path="~/.ssh/b.png"), call("view_image", path="a.png"))
    assert "hides it" in said[0] and str(chat.sent["messages"]).count("data:image/png") == 1


def test_a_small_model_gets_a_short_brief_and_fewer_tools(chat, calls, work):
    calls()
    usual = chat.sent["messages"][0]["content"]
    assert "never revert" in usual and "120 s" in usual and "apply_patch" not in offered(chat)
    write(work / "a.txt", "one")
    judged(chat, wish="question").will(call("read_file", path="a.txt"))
    assert calls(more=["a.txt", "-Dagent.guidance=true"]) == ["one"]
    assert offered(chat) == {"shell", "edit_file", "read_file", "view_image"}
    assert len(chat.sent["messages"][0]["content"]) < len(usual) * 0.6


@pytest.mark.parametrize(("given", "more"), [("cp1252", []), ("utf-8", ["--encoding", "cp1252"])])
def test_a_small_model_can_name_an_encoding(chat, calls, work, given, more):
    write(work / "a.txt", "José, Bern".encode("cp1252"))
    file = {"path": "a.txt", "encoding": given}
    edit = call("edit_file", old_string="Bern", new_string="Köln", **file)
    steps = [call("read_file", path="a.txt"), call("read_file", **file), edit]
    judged(chat, wish="action", need="A", state="ok", effect="write", value="text", count="one")
    calls(*steps, more=["a.txt", "-Dagent.guidance=true", *more])
    assert any(x["content"] == "José, Bern" for x in chat.sent["messages"])
    assert (work / "a.txt").read_bytes() == "José, Köln".encode("cp1252")


def test_a_small_model_may_run_a_command_again_after_an_edit(chat, calls, work):
    write(work / "a.txt", "one")
    judged(chat, wish="action", need="A", state="ok", effect="write", value="text", count="one")
    show = call("shell", command="cat a.txt")
    edit = call("edit_file", path="a.txt", old_string="one", new_string="two")
    calls(show, edit, show, more=["a.txt", "-Dagent.guidance=true"])
    assert "two" in chat.sent["messages"][-1]["content"]


def test_the_global_guide_and_claude_md(chat, calls, work, home):
    write(home / "AGENTS.md", "GLOBAL"), write(work / "CLAUDE.md", "OTHER"), calls()
    system = chat.sent["messages"][0]["content"]
    assert system.index("GLOBAL") < system.index("OTHER")
    write(work / "AGENTS.md", "OWN"), calls()
    assert "OTHER" not in str(chat.sent) and "OWN" in str(chat.sent)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("max_retries = 30\n", "retries  = 3", "retries = 5"),
        (
            "    if x:\n        log(x)\n",
            "if x:\n    log(x)",
            "if x:\n    log(x)\nelse:\n    skip()",
        ),
        ("    log(x)\n  save(x)\n", " log(x)\n save(x)", " log(y)\n save(y)"),
    ],
)
def test_a_near_miss_that_takes_a_guess_is_refused(calls, work, text, old, new):
    write(work / "a.txt", text)
    assert "not in it" in calls(edit(old, new))[0] and (work / "a.txt").read_text() == text


@pytest.mark.parametrize(
    ("text", "hunk", "after"),
    [
        ("all:\n\tb\n", "-    b\n+    c", "all:\n\tc\n"),
        ("f\n\ng\n", "@@\n+h\n", "f\n\ng\nh\n"),
        ("a\r\nb", " b\n+c", "a\r\nb\r\nc"),
    ],
)
def test_a_patch_keeps_a_files_form_and_mode(calls, work, text, hunk, after):
    write(work / "a", text).chmod(0o700)
    patch = f"*** Begin Patch\n*** Update File: a\n*** Move to: b\n{hunk}\n*** End Patch"
    calls(call("shell", command=["apply_patch", patch]))
    assert files(work) == {"b": after.encode()} and (work / "b").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("level", ["deny", "confirm"])
def test_the_editors_permission_holds_for_a_patch(calls, work, level):
    patch = "*** Begin Patch\n*** Add File: a\n+x\n*** End Patch"
    options = ["--model", "@test:gpt-5", f"-Dtools.permissions.edit_file={level}"]
    calls(call("apply_patch", input=patch), call("shell", cmd=["apply_patch", patch]), more=options)
    assert not files(work)
