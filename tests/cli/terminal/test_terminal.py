import random

from zsmith_cli.code.slash.table import completion
from zsmith_cli.code.view import described_call
from zsmith_cli.terminal.editor import Editor, History
from zsmith_cli.terminal.keys import Key, KeyDecoder
from zsmith_cli.terminal.markdown import MarkdownStream
from zsmith_cli.terminal.styles import width_of


def test_keys_survive_being_cut_anywhere():
    decoder, data = KeyDecoder(), "語\x1b[1;5D\x1b[200~a\r\nb\x03\x1b[201~\x1b[99x\r\x1b".encode()
    keys = [key for byte in data for key in decoder.feed(bytes([byte]))] + decoder.flush()
    names = ["text", "word-left", "paste", "unknown", "enter", "escape"]
    assert [key.name for key in keys] == names and keys[2].text == "a\nb\x03"
    assert KeyDecoder().feed(b"a\rb\r") == [Key("paste", "a\nb\n")]


def test_any_keys_leave_the_cursor_inside_rows_that_fit(work):
    dice, editor = random.Random(3), Editor(History(str(work / "history")))
    names = "left right up down home end backspace delete newline word-left word-right"
    keys = [*map(Key, f"{names} ctrl-u ctrl-k ctrl-w ctrl-y".split())]
    keys += [
        Key("text", text) for text in ("a", "語語語", "e\u0301", "\t", "\x1b[2J", "a long word")
    ]
    for step in range(5000):
        editor.take() if step % 200 == 0 else editor.press(dice.choice(keys))
        rows, row, column = editor.layout(12, 4)
        assert 0 <= editor.cursor <= len(editor.text) and row < len(rows) <= 4 and column <= 12
        assert all(width_of(text) <= 12 and "\x1b" not in text for text in rows)


def test_markdown_wraps_prose_keeps_code_and_passes_no_escape(monkeypatch):
    text = "# Head\n- one **two** `three` four\n```\n# a long line of code here\n```\n\x1b]0;x\x07"
    monkeypatch.setenv("NO_COLOR", "1")
    stream = MarkdownStream()
    rows = [row for piece in text for row in stream.add(piece, 16)] + stream.finish(16)
    prose, code = ["Head", "- one **two**", "  `three` four"], "# a long line of code here"
    assert rows == [*prose, "```", code, "```", r"\x1b]0;x\x07"]


def test_a_zero_is_shown_in_a_call_and_a_nul_completes_to_nothing():
    assert "count" in described_call("resize", {"count": 0, "force": False})
    assert "force" not in described_call("resize", {"count": 0, "force": False})
    assert completion(None, "~a\0b") == ""


def test_a_pasted_item_is_one_word(work):
    editor = Editor(History(str(work / "history")))
    editor.press(Key("paste", "x\n" * 20))
    editor.press(Key("word-left", ""))
    editor.insert("see ")
    assert editor.whole_text == "see " + "x\n" * 20
