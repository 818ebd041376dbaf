import re

from zsmith_cli.terminal.markdown import MarkdownStream
from zsmith_cli.terminal.styles import STYLE_CODE


def rendered(text, width=40, step=3):
    stream, rows = MarkdownStream(), []
    for start in range(0, len(text), step):
        rows += stream.add(text[start : start + step], width) + stream.settled(width)
    return rows + stream.finish(width)


def plain(rows):
    return [re.sub(STYLE_CODE, "", row) for row in rows]


def test_inline_markdown():
    [row] = rendered("*it* **`x`** [a b](http://u) 2 * 3 * 4 `*p*`", width=80)
    assert plain([row]) == ["it x a b (http://u) 2 * 3 * 4 *p*"]
    assert "\x1b[3mit" in row and "\x1b[1m\x1b[36mx" in row


def test_a_table_is_aligned_and_fits():
    table = "| Name | Use |\n|---|:-:|\n| `a\\|b` | one two three four five |\n| 語 | x |\nEnd"
    assert plain(rendered(table, width=22)) == [
        "Name  Use",
        "────  ────────────────",
        "a|b   one two three",
        "      four five",
        "語    x",
        "End",
    ]


def test_a_long_line_reads_the_same_however_it_arrives():
    text = "- " + "some **bold words** and `code` with [a link](http://u) here " * 12
    assert rendered(text) == rendered(text + "\n", step=10_000)
