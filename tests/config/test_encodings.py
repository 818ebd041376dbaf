"""Text is UTF-8, or what its byte order mark or the user says. Nothing is guessed."""

import pytest

import zsmith
from support import (
    command,
    scripted,
    use,
    write,
)
from zsmith import Config, ConfigError

TEXT = "one\nПривет"
NOT_UTF8 = {
    "cp1251": (TEXT.encode("cp1251"), "it is not UTF-8: line 2 has the byte 0xcf"),
    "shift_jis": (TEXT.encode("shift_jis"), "it is not UTF-8: line 2 has the byte 0x84"),
    "one bad byte": (TEXT.encode() + b"\n\xff\n", "it is not UTF-8: line 3 has the byte 0xff"),
    "cut": (TEXT.encode()[:-1], "it is cut off within a character on line 2"),
}
WAYS = {"pipe": [], "batch": ["--batch", "in.txt", "--out", "out"], "file": ["--file=in.txt", "Hi"]}


@pytest.fixture
def run(chat, work):
    def send(way, data, *more):
        write(work / "in.txt", data)
        piped = data if way == "pipe" else b""
        environment = chat.will("ok", "ok").environment()
        return command("run", *WAYS[way], *more, input=piped, env=environment)

    return send


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", NOT_UTF8)
def test_other_bytes_are_refused_with_the_place_and_the_way_out(run, chat, way, kind):
    data, problem = NOT_UTF8[kind]
    done = run(way, data)
    assert (done.returncode, chat.requests) == (1, [])
    assert problem in done.stderr.decode() and b"state its encoding" in done.stderr


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("encoding", "stated"), [("cp1251", "cp1251"), ("utf-16", "cp1251")])
def test_a_byte_order_mark_or_else_the_user_says_what_it_is(run, chat, way, encoding, stated):
    assert run(way, TEXT.encode(encoding), "--encoding", stated).returncode == 0
    assert any("Привет" in str(request.json) for request in chat.requests)


@pytest.mark.parametrize("way", WAYS)
def test_a_stated_encoding_does_not_garble_what_is_utf8(run, chat, way):
    assert run(way, TEXT.encode(), "--encoding", "cp1251").returncode == 0
    assert any("Привет" in str(request.json) for request in chat.requests)


def test_nor_does_it_mix_two_encodings_in_an_edit_or_hide_a_match(work):
    path = write(work / "a.TXT", TEXT)
    agent = scripted(tools_permissions_default="allow", text_encodings="cp1251")[0].with_sandbox(
        "."
    )
    use("edit_file", agent=agent, path="a.TXT", old_string="one", new_string="один")
    assert path.read_bytes() == "один\nПривет".encode()
    assert use("search_files", agent=agent, pattern="один", ending=".txt") == "a.TXT:1: один"


def test_utf16_without_a_mark_is_told_its_full_name(run):
    for more in ([], ["--encoding", "utf-16"]):
        assert b"utf-16-le" in run("pipe", "hello".encode("utf-16-le"), *more).stderr


def test_an_unknown_encoding_is_refused(run):
    assert b"text.encodings is 'cp12'" in run("pipe", b"hi", "--encoding", "cp12").stderr


def test_the_model_reads_and_edits_such_a_file_by_naming_its_encoding(work):
    path = write(work / "a.txt", TEXT.encode("cp1251"))
    file = dict(
        agent=scripted(tools_permissions_default="allow")[0].with_sandbox(work), path="a.txt"
    )
    edit = dict(old_string="one", new_string="один")
    for refused in (use("read_file", **file), use("edit_file", **file, **edit)):
        assert "'a.txt': it is not UTF-8: line 2" in refused and "with its encoding" in refused
    assert use("read_file", **file, encoding="cp1251") == TEXT
    use("edit_file", **file, **edit, encoding="cp1251")
    assert path.read_bytes() == "один\nПривет".encode("cp1251")


def test_a_prompt_file_is_not_guessed_at(work):
    write(work / "system.prompt", TEXT.encode("cp1251"))
    with pytest.raises(ConfigError, match=r"system\.prompt: it is not UTF-8: line 2"):
        Config().prompt_file()


def test_settings_in_javas_encoding_open_and_say_so(work, capsys):
    write(work / "app.properties", "agent.system.prompt=café".encode("cp1252") + b"\n")
    assert Config().text("agent.system.prompt") == "café"
    assert "is read as Windows-1252" in capsys.readouterr().err


def allowed(*tools, **settings):
    return scripted(tools=tools, tools_permissions_default="allow", **settings)[0]


def test_another_encoding_is_named_and_never_mixed(work):
    path = write(work / "a.txt", "会议: old".encode("gbk"))
    agent = allowed().with_sandbox(work)
    edit = dict(agent=agent, path="a.txt", old_string="old", new_string="你好")
    append = dict(agent=agent, path="a.txt", content="世界", append=True)
    assert "with its encoding" in use("edit_file", **edit)
    assert "with its encoding" in use("write_file", **append)
    assert "is no encoding" in use("edit_file", **edit, encoding="rot13")
    assert "+会议: 你好" in use("edit_file", **edit, encoding="GBK")
    use("write_file", **append, encoding="gbk")
    assert path.read_bytes() == "会议: 你好世界".encode("gbk")
    assert use("read_file", agent=agent, path="a.txt", encoding="gbk") == "会议: 你好世界"


def test_the_advice_fits_a_name_with_brackets():
    pattern = zsmith.encoding_advice("report[1].csv").split("=")[1]
    assert zsmith.ends_like("report[1].csv", pattern)
