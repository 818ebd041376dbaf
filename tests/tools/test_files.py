import json
import os
import random
import re

import pytest

import zsmith
from support import (
    PNG,
    scripted,
    use,
    write,
)
from zsmith import Agent, ConfigError, SandboxTools, conversation_of

ALLOW = {"tools.permissions.default": "allow"}


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "proj2/secret.txt", "hush")
    (tmp_path / "proj").mkdir()
    (tmp_path / "linked root").symlink_to("proj")
    return tmp_path / "proj"


@pytest.fixture
def do(root):
    def run(tool, settings=(), **arguments):
        agent = Agent(config={**ALLOW, **dict(settings)}).with_sandbox(
            root.with_name("linked root")
        )
        return use(tool, agent=agent, **arguments)

    return run


def test_writing_and_reading(do, root):
    do("write_file", path="a/b.txt", content="one\n")
    do("write_file", path="a/b.txt", content="two\nthree\n", append="true")
    assert do("read_file", path="a/b.txt") == "one\ntwo\nthree\n"
    assert (
        do("read_file", path="a/b.txt", offset=2, limit=1, numbered=True)
        == "[lines 2-2 of 3]\n     2\ttwo"
    )
    assert "only 3 lines" in do("read_file", path="a/b.txt", offset=4)
    assert "No such file" in do("read_file", path="nope") and "folder" in do("read_file", path="a")
    write(root / "reference", "")
    assert (root / "a/b.txt").stat().st_mode == (root / "reference").stat().st_mode


def test_reading_is_bounded_and_knows_what_is_not_text(do, root):
    write(root / "long", "".join(f"line {n}\n" for n in range(20_000)))
    page = do("read_file", path="long")
    last = int(re.match(r"\[lines 1-(\d+) of 20000\]", page)[1])
    assert len(page) <= 50_000 and page.endswith(
        f"line {last - 1}\n[Read on with offset={last + 1}.]"
    )
    os.truncate(root / "long", 10**11)  # sparse
    assert do("read_file", path="long", limit=1).endswith(
        "line 0\n[The file goes on, past tools.file.max.bytes.]"
    )
    assert "larger than" in do("edit_file", path="long", old_string="a", new_string="b")
    (
        write(root / "bin", b"\x7fELF\0\0\0\0\0"),
        write(root / "pic", PNG),
        write(root / "wide", "é".encode("utf-16")),
    )
    assert (
        "binary" in do("read_file", path="bin")
        and do("read_file", path="wide") == "é\n[The file is in utf-16-le.]"
    )
    assert do("read_file", path="pic")[1]["type"] == "image"


ESCAPES = [
    "../proj2/secret.txt",
    "a/../../proj2/new",
    "..\\proj2",
    "/etc/hostname",
    "C:x",
    "",
    "a\0b",
    "out",
    "chain",
    "dir/secret.txt",
    "dir/new/new",
    "dangling",
    "loop",
    "around/secret.txt",
]


@pytest.mark.parametrize("path", ESCAPES)
def test_no_path_or_link_leaves_the_root(do, root, path):
    links = {
        "out": "../proj2/secret.txt",
        "chain": "out",
        "dir": "../proj2",
        "dangling": "../proj2/new",
        "loop": "loop",
        "around": "loop/../dir",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    assert do("read_file", path=path).startswith("Error: Cannot read")
    assert do("write_file", path=path, content="x").startswith("Error: Cannot write")
    assert do("edit_file", path=path, old_string="hush", new_string="x").startswith(
        "Error: Cannot edit"
    )
    assert [p.read_text() for p in root.with_name("proj2").iterdir()] == ["hush"]
    assert (do("list_files"), do("search_files", pattern="hush")) == ("No files.", "No matches.")


def test_a_pipe_hangs_nothing(do, root):
    os.mkfifo(root / "pipe")
    (root / "link").symlink_to("pipe")
    for result in (
        do("read_file", path="link"),
        do("write_file", path="pipe", content="x", append=True),
    ):
        assert "not a regular file" in result
    assert do("search_files", pattern="x") == "No matches."


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfa\r\nb\r\n", "a\nb", "x\ny\nz", b"\xef\xbb\xbfx\r\ny\r\nz\r\n"),
        (b"a\r\nb\r\nc\n", "\nb", "\nx", b"a\r\nx\r\nc\n"),
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        ("a é".encode("utf-16"), "a", "語", "語 é".encode("utf-16")),
        (b"a.b", ".", r"\1", rb"a\1b"),
    ],
)
def test_an_edit_changes_nothing_else(do, root, before, old, new, after):
    for replace_all in (False, "true"):
        path = write(root / "f", before)
        told = do("edit_file", path="f", old_string=old, new_string=new, replace_all=replace_all)
        assert told.startswith("Made 1 replacement in f.\n--- f\n+++ f\n@@")
        assert path.read_bytes() == after


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", "x", "empty"),
        ("b", "b", "nothing would change"),
        ("z", "x", "not in it"),
        ("aa", "x", "more than once"),
        ("b", "語", "cannot hold"),
    ],
)
def test_a_refused_edit_leaves_the_file(do, root, old, new, message):
    path = write(root / "f", b"aaa b \xe9")
    assert message in do("edit_file", path="f", old_string=old, new_string=new, encoding="cp1252")
    assert path.read_bytes() == b"aaa b \xe9"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_appending_keeps_the_encoding(do, root, encoding):
    path = write(root / "f", "café\n".encode(encoding))
    stated = {"text.encodings": "cp1252"} if encoding == "cp1252" else {}
    do("write_file", stated, path="f", content="thé\n", append=True)
    assert path.read_bytes() == "café\nthé\n".encode(encoding)
    assert do("search_files", stated, pattern="thé") == "f:2: thé"
    assert "names a folder" in do("write_file", path="new/", content="")


def test_modes_and_links_survive_and_read_only_is_refused(do, root):
    script = write(root / "run", "a a")
    script.chmod(0o755)
    (root / "link").symlink_to("run")
    do("edit_file", path="link", old_string="a", new_string="b", replace_all=True)
    assert (script.read_text(), script.stat().st_mode & 0o777, (root / "link").is_symlink()) == (
        "b b",
        0o755,
        True,
    )
    script.chmod(0o444)
    assert "read-only" in do("write_file", path="link", content="x")


def test_listing_and_finding(do, root):
    for name in ("a.py", "src/b.py", "src/deep/c.md", ".git/d.py", "node_modules/e.py", "build"):
        write(root / name, "")
    *names, note = do("list_files").split("\n")
    assert names == ["a.py", "build", "src/b.py", "src/deep/c.md"]
    assert note == "[Left out by tools.sandbox.ignore, though read_file reads there: node_modules/]"
    *names, note = do("list_files_ending", {"tools.sandbox.ignore": "src"}, ending=".py").split(
        "\n"
    )
    assert names == [".git/d.py", "a.py", "node_modules/e.py"] and note.endswith(": src/]")
    assert len(do("list_files", {"tools.sandbox.ignore": ""}).split()) == 6
    globs = {
        "*.py": "a.py src/b.py",
        "src/*": "src/b.py",
        "./*.py": "a.py",
        "**/*.{md,txt}": "src/deep/c.md",
        "src/**.py": "src/b.py",
        "**/?.py": "a.py src/b.py",
    }
    for glob, names in globs.items():
        assert do("find_files", pattern=glob).split("\n")[:-1] == names.split()


def test_searching(do, root):
    (
        write(root / "a.py", "one\r\n  two words \r\n"),
        write(root / "b.txt", "two"),
    )
    write(root / "big.log", "filler\n" * 400_000 + "needle\n" + "x" * 5000 + "pin" + "x" * 5000)
    assert do("search_files", pattern=r"two\b") == "a.py:2: two words\nb.txt:1: two"
    assert do("search_files", pattern="(?i)^ONE$", ending=".py") == "a.py:1: one"
    assert do("search_files", pattern=r"\A +two words(?!\n) $", ending=".py") == "a.py:2: two words"
    needle, pin = do("search_files", pattern="needle|pin").split("\n")
    assert needle == "big.log:400001: needle" and "pin" in pin and len(pin) < 400
    assert do("search_files", pattern="filler").split("\n")[200:] == [
        "[These are the first 200 of 400,000 matches in 1 file. Narrow the search.]"
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-16-be"])
def test_a_search_finds_text_behind_a_byte_order_mark(do, root, encoding):
    mark = "\ufeff" if encoding.endswith("be") else ""
    write(root / "export.txt", f"{mark}one\r\nGrüße\r\n".encode(encoding))
    assert do("search_files", pattern="Grüße") == "export.txt:2: Grüße"


def test_a_search_names_what_it_has_left_out(do, root):
    write(root / "bin/deploy", "needle")
    write(root / "data", b"needle\0")
    write(root / "old.txt", "иголка needle".encode("cp1251"))
    first, *notes = do("search_files", pattern="иголка").split("\n")
    assert first == "No matches."
    assert [note.rpartition(": ")[2] for note in notes] == ["data]", "old.txt]", "bin/]"]
    assert "not a valid regular expression" in do("search_files", pattern="(")


def test_pathological_patterns_end(do, root):
    write(root / "a", "aab"), write(root / ("a" * 200), "a" * 60 + "cb")
    result = do("search_files", {"tools.search.timeout": "PT2S"}, pattern="(a+)+b")
    assert "tools.search.timeout" in result and result.endswith("a:1: aab\n")
    assert (
        do("find_files", pattern="*a" * 50 + "b")
        == do("find_files", pattern="**/" * 100 + "b")
        == "No files."
    )
    assert "too many alternatives" in do("find_files", pattern="{a,b}" * 30)


def test_the_shortcut_never_rules_out_a_match():
    dice = random.Random(4)
    pieces = ["a", "b", "AB", "c?", "a*", "|", ".", "(b|ca)", "(?:a|)", "[ab]", "(?i:c)", "(?!a)"]
    pieces += ["é", "[ab]{2}", "[^aB]{3,}", r"\w{3}"]
    for _ in range(10_000):
        pattern = dice.choice(["", "(?i)"]) + "".join(dice.choices(pieces, k=3))
        line = "".join(dice.choices("abcABCÉé ", k=8))
        table, texts = zsmith._shortcut(pattern)
        seen = line.encode().translate(table)
        assert not re.search(pattern, line) or any(text in seen for text in texts), (pattern, line)
    assert zsmith._shortcut(r"def \w+_(?:load|save)\(|class") == (None, [b"def ", b"class"])
    assert zsmith._shortcut(r"\d{4}-")[1] == [b"\1" * 4]


def test_the_unconfined_tools_and_the_default_root(home, work):
    agent = Agent("bot", config=ALLOW).with_file_io_tools()
    use("write_file", agent=agent, path="a", content="inside")
    assert use("read_any_file", agent=agent, path=str(home / "bot/agent-io/a")) == "inside"
    assert "must be absolute" in use("write_any_file", agent=agent, path="b", content="x")
    use("write_any_file", agent=agent, path=str(work / "new/b"), content="x")
    assert (work / "new/b").read_text() == "x" and "regular file" in use(
        "read_any_file", agent=agent, path="/dev/zero"
    )


def test_with_sandbox_grants_only_what_is_named(root):
    assert list(
        conversation_of(Agent().with_sandbox(root, SandboxTools.READ_FILE)).definition.tools
    ) == ["read_file"]
    for arguments in ([root / "missing"], [root, zsmith.Tools.READ_ANY_FILE]):
        pytest.raises(ConfigError, Agent().with_sandbox, *arguments)
    pytest.raises(ConfigError, Agent().with_sandbox(root).with_sandbox, ".")


def test_any_long_file_can_be_read_to_its_end(work):
    path = str(write(work / "long.txt", "".join(f"line {n}\n" for n in range(1, 8001))))
    agent = Agent(tools=[zsmith.Tools.READ_ANY_FILE], config={"tools.permissions.default": "allow"})
    offset = re.search(r"offset=(\d+)", use("read_any_file", agent=agent, path=path))[1]
    rest = use("read_any_file", agent=agent, path=path, offset=offset).split("\n")
    assert rest[1] == f"line {offset}" and rest[-1] == "line 8000"


def test_utf16_without_a_mark_is_edited_only_once_it_is_named(do, root):
    path = write(root / "f", "a b c".encode("utf-16-le"))
    assert "give utf-16-le" in do("edit_file", path="f", old_string="b", new_string="é")
    do("edit_file", path="f", old_string="b", new_string="é", encoding="utf-16-le")
    assert path.read_bytes() == "a é c".encode("utf-16-le")


def allowed(*tools, **settings):
    return scripted(tools=tools, tools_permissions_default="allow", **settings)[0]


def test_one_long_line_comes_in_pages(work):
    line = json.dumps(list(range(30_000)))
    write(work / "a.json", line + "\nend")
    agent = allowed().with_sandbox(work)
    place = {}
    parts = []
    while True:
        _, *shown, last = use("read_file", agent=agent, path="a.json", **place).split("\n")
        parts += shown
        if last == "end":
            break
        place = dict(x.split("=") for x in last[len("[Read on with ") : -2].split(", "))
    assert "".join(parts) == line and len(parts) == 4
