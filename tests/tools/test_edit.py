import os

import pytest

import zsmith
from support import User, call, execute, results, scripted, write


def edit(user=None, settings=(), **arguments):
    agent, model = scripted(call("edit_file", **arguments), "done", **dict(settings))
    agent.with_coding_tools().with_user(user or User("yes")).chat("go")
    return results(model)[0]["content"]


def hunk(old, new, path=None):
    return {"find": old, "replace": new, **({"path": path} if path else {})}


def files(work):
    return {str(x.relative_to(work)): x.is_file() and x.read_text() for x in work.rglob("*")}


def test_hunks_see_earlier_ones_across_files_and_the_diff_applies(work):
    original = "".join(f"line {number}\n" for number in range(1, 101))
    write(work / "a", original), (work / "link").symlink_to("a")
    edits = [hunk("line 50\n", "x\n"), hunk("x\n", "y\nz\n", "link"), hunk("line 90\n", "")]
    created, made, diff = edit(path="a", edits=[*edits, hunk("", "new", "d/b")]).split("\n", 2)
    assert (created, made) == ("Created d/b.", "Made 3 replacements in a.")
    assert "@@ -47,7 +47,8 @@" in diff and (work / "d/b").read_text() == "new"
    execute("patch", "-R", "-F0", "a", input=diff + "\n")
    assert (work / "a").read_text() == original


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (hunk("missing", "x", "b"), "edit 3 fails on 'b': the text to replace is not in it"),
        (hunk("o", "x", "b"), "more than once"),
        (hunk("", "x", "b"), "it exists"),
        (hunk("x", "y", "c"), "no such file"),
        (hunk("kept", "x", "locked"), "read-only"),
        (hunk("", "x", "b/c"), "Not a directory"),
        (hunk("", "x"), "not a path"),
    ],
)
def test_one_bad_hunk_changes_nothing(work, last, message):
    write(work / "a", "one"), write(work / "b", "oo"), write(work / "locked", "kept").chmod(0o444)
    before = files(work)
    assert message in edit(edits=[hunk("one", "1", "a"), hunk("", "x", "new/x"), last])
    assert files(work) == before


def test_a_failed_write_is_rolled_back(work, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.endswith("/b"):
            raise OSError(5, "Input/output error")
        real(source, target)

    write(work / "a", "one"), write(work / "b", "two")
    monkeypatch.setattr(os, "replace", replace)
    edits = [hunk("one", "1", "a"), hunk("", "x", "new/x"), hunk("two", "2", "b")]
    assert "Input/output" in edit(edits=edits) and files(work) == {"a": "one", "b": "two"}


def test_both_manuals_names_work_and_the_model_sees_one_set(work):
    write(work / "a", "one")
    edit(path="a", find="one", replace="two"), edit(path="a", old_string="two", new_string="3")
    assert (work / "a").read_text() == "3" and "Give either" in edit(path="a", find="3")
    within_root = zsmith.sandboxed_tool(zsmith.SandboxTools.EDIT_FILE, str(work))
    in_tree = zsmith.TreeEditTool(str(work))._spec.schema["properties"]
    assert list(in_tree) == [*within_root._spec.schema["properties"], "content", "delete"]
    assert "'find'" not in str(within_root._spec) and "old_string" in str(within_root._spec)


@pytest.mark.parametrize(
    "path", ["../x", "~/.bashrc", "out/x", ".git/hooks/pre-commit", "app.properties", ".GIT/config"]
)
def test_what_the_sandbox_protects_needs_the_users_word(work, path):
    (work / "out").symlink_to(work.parent)
    user, open_wide = User("no"), {"tools_permissions_default": "allow"}
    open_wide["tools_auto_approve_paths"] = "."
    assert "declined" in edit(user, open_wide, path=path, find="", replace="x")
    assert user.seen[0].explicit


def test_auto_approve_paths_do_not_follow_links_out(work):
    write(work / "src/a", "one"), write(work / "notes/a", "one")
    (work / "notes/link").symlink_to(work / "src/a")
    user, settings = User("no", "no"), {"tools_auto_approve_paths": "notes"}
    assert "Made 1" in edit(user, settings, path="notes/a", find="one", replace="two")
    assert "declined" in edit(user, settings, path="notes/link", find="one", replace="two")
    both = [hunk("two", "3", "notes/a"), hunk("", "x", "notes2/a")]
    assert "declined" in edit(user, settings, edits=both)


@pytest.mark.parametrize("text", ["    return run()\n", "    # run()\n"])
def test_an_indented_line_is_not_found_in_the_middle_of_another(text):
    with pytest.raises(ValueError, match="is not in it"):
        zsmith.replace_text(text.encode(), "    run()", "    log()\n    run()", False, "utf-8")


def test_a_near_miss_that_ends_in_indentation_does_not_double_it():
    text = b"if a:\n    b(1,  2)\n    c()\n"
    edited, _ = zsmith.replace_text(text, "b(1, 2)\n    ", "x()\n    ", False, "utf-8")
    assert edited == b"if a:\n    x()\n    c()\n"


def test_a_blank_line_before_the_first_hunk_moves_nothing():
    patch = "*** Begin Patch\n*** Update File: f\n\n@@\n a\n-b\n+c\n*** End Patch"
    (edit,) = zsmith.edits_in_patch(patch)
    assert zsmith.with_hunks("a\nb\n\nd\n", edit["hunks"]) == "a\nc\n\nd\n"


def test_a_call_with_every_parameter_blank_empties_no_file(work):
    write(work / "a", "keep me")
    edit(path="a", old_string="", new_string="", content="", delete=False, edits=[])
    assert files(work) == {"a": "keep me"}


def test_replace_all_holds_for_each_of_the_edits(work):
    write(work / "a", "x x")
    edit(path="a", replace_all=True, edits=[hunk("x", "y")])
    assert files(work) == {"a": "y y"}
