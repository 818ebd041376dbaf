"""A table, in Chromium."""

import re

import pytest

from support import command, write

expect = pytest.importorskip("playwright.sync_api").expect


def make_table(tab, line):
    tab.get_by_role("link", name="New table").click()
    tab.get_by_text("as one line").click()
    tab.get_by_role("textbox", name="Fields").fill(line)
    tab.button("Make the table").click()


def lines_in(data):
    return data.decode("utf-8-sig").splitlines()


def test_a_table_is_named_corrected_and_downloaded(serve, visit, receipts):
    tab = visit(serve("--documents", receipts))
    tab.expects_refusals = True
    tab.get_by_role("link", name="New table").click()
    tab.button("Make the table").click()
    expect(tab.get_by_role("alert")).to_contain_text("Name at least one field")
    for index, (name, kind) in enumerate([("who", "Text"), ("date", "Date"), ("total", "Number")]):
        tab.get_by_label("Name").nth(index).fill(name)
        tab.get_by_label("Kind").nth(index).select_option(kind)
    tab.reload()
    assert tab.barriers() == []
    tab.button("Make the table").click()
    expect(tab.locator(".table-head")).to_contain_text("3 of 3 read · 2 rows to check")
    expect(tab.locator(".flagged q")).to_have_text(["03/05/2026"])
    assert tab.barriers() == []

    tab.button("Zoë").focus()
    for key in "ArrowDown", "ArrowRight", "Enter":
        tab.keyboard.press(key)
    expect(tab.locator("mark")).to_have_text("03/05/2026")
    expect(tab.locator(".passage")).to_have_text("Bob paid 2.00 on 03/05/2026 in cash")
    assert tab.barriers() == []
    date = tab.get_by_role("dialog").get_by_label("date")
    date.fill("5.3.26")
    date.press("Enter")
    expect(tab.get_by_role("alert").last).to_contain_text("Write a date as year-month-day")
    date.fill("2026-03-05")
    date.press("Enter")

    total = tab.get_by_role("dialog").get_by_label("total")  # the next that is flagged
    expect(tab.locator(".passage")).to_contain_text("owes nothing")
    total.fill("0")
    total.press("Enter")
    expect(tab.button("Checked by you: 0")).to_be_focused()
    tab.reload()
    expect(tab.locator(".table-head")).to_contain_text("0 rows to check")
    name, data = tab.download("Download CSV")
    assert name == "in.csv" and lines_in(data) == [
        "source,who,date,total,check",
        "a.txt,Zoë,2026-03-25,1.50,",
        "b.txt,Bob,2026-03-05,2.00,",
        "old/c.txt,'=Cy,2026-03-26,0,",
    ]


def test_it_fills_stops_and_goes_on_to_the_table_of_the_command(
    serve, visit, receipts, chat, work, monkeypatch
):
    fields = "who, date: date, lines: [price: decimal]"
    chat.stalls_at = ["Bob"]
    tab = visit(serve("--documents", receipts, "-Dagent.map.parallel=1"), color_scheme="dark")
    make_table(tab, fields)
    expect(tab.get_by_role("rowheader")).to_have_text(["a.txt", "a.txt"])
    tab.button("Stop").click()
    tab.button("Read the rest").wait_for()
    assert tab.download("Download the rows so far")[0] == "in (incomplete).csv"
    chat.stalls_at = []
    tab.button("Read the rest").click()
    _, data = tab.download("Download CSV")
    assert sum("Zoë" in str(request.json) for request in chat.requests) == 1
    tab.set_viewport_size({"width": 360, "height": 700})
    assert tab.barriers() == []

    command("extract", "in", "--fields", fields, "--out", "t.csv", env=chat.environment())
    assert data == (work / "t.csv").read_bytes().replace(b"in/", b"")


def test_five_thousand_rows_are_paged_and_filtered(serve, visit, receipts, work):
    rows = [f"Name{number} paid {number}.50" for number in range(4999)] + ["Last owes"]
    sheet = write(work / "tickets.csv", "\n".join(["text,desk", *(f"{x},north" for x in rows)]))
    tab = visit(serve("--documents", sheet, "-Dlog.sink=none"))
    make_table(tab, "total: decimal")
    expect(tab.locator(".table-head")).to_contain_text("5,000 of 5,000 read", timeout=600_000)
    tab.button("Next").click()
    expect(tab.get_by_role("rowheader").first).to_have_text("tickets.csv, row 102")
    expect(tab.get_by_role("rowheader")).to_have_count(100)
    tab.get_by_label("Only rows to check").check()
    expect(tab.get_by_role("rowheader")).to_have_text(["tickets.csv, row 5001"])
    tab.button(re.compile("Flagged")).click()
    expect(tab.locator(".passage")).to_contain_text("text: Last owes")
    tab.keyboard.press("Escape")
    tab.button("Mark as checked").click()
    expect(tab.get_by_role("rowheader")).to_have_count(0)
    lines = lines_in(tab.download("Download CSV")[1])
    assert len(lines) == 5001 and lines[-1] == '"tickets.csv, row 5001",Last owes,north,,'
