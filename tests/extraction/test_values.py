"""From a model's quote to a value, with its evidence."""

import datetime
import json
import math
from decimal import Decimal

import pytest

import zsmith
from support import scripted, write
from zsmith import Reply, text_block

DATE = datetime.date
MIDNIGHT = datetime.datetime(2024, 5, 5)


def extracted(text, fields, answer, **settings):
    agent, _ = scripted(answer, **settings)
    [result] = agent.extract({"text": text}, fields)
    assert result.error is None
    return result


def weighed(*pieces):
    """A reply of texts, each of which may be followed by its chance."""
    pairs = [each if isinstance(each, tuple) else (each, 1) for each in pieces]
    logprobs = [(text, math.log(chance)) for text, chance in pairs]
    return Reply([text_block("".join(text for text, _ in pairs))], logprobs=logprobs)


@pytest.mark.parametrize(
    ("kind", "text", "quote", "value"),
    [
        ("decimal", "Total: $1,234.50", "$1,234.50", Decimal("1234.50")),
        ("decimal", "Summe 1.234,50 €", "1.234,50 €", Decimal("1234.50")),
        ("decimal", "Total 1\u202f234,50 €", "1 234,50", Decimal("1234.50")),
        ("decimal", "CHF 1'234.50", "1'234.50", Decimal("1234.50")),
        ("decimal", "Summe 1.234 EUR, davon 19,00 Steuer", "1.234", Decimal(1234)),
        ("decimal", "Weight 1.234 kg at $2.50", "1.234", Decimal("1.234")),
        ("decimal", "It costs $1,234", "1,234", Decimal(1234)),
        ("decimal", "Balance: -$12.00", "12.00", Decimal("-12.00")),
        ("decimal", "Saldo 12,00- EUR", "12,00", Decimal("-12.00")),
        ("decimal", "Preis 12,- EUR", "12,-", Decimal(12)),
        ("decimal", "Rs.500", "Rs.500", Decimal(500)),
        ("decimal", "Revenue was $2.5 million", "2.5", Decimal(2500000)),
        ("decimal", "Summe 1.234,50 €", 1234.5, Decimal("1234.50")),
        ("integer", "Pages 5-10", "10", 10),
        ("integer", "1,200 seats", "1,200", 1200),
        ("float", "at 3.5%", "3.5%", 3.5),
        ("date", "Date: 25/12/2026 14:30", "25/12/2026 14:30", DATE(2026, 12, 25)),
        ("date", "Date: 12/25/2026", "12/25/2026", DATE(2026, 12, 25)),
        ("date", "On 03/05/2026, due 03/31/2026", "03/05/2026", DATE(2026, 3, 5)),
        ("date", "am 5. März 2026", "2026-03-05", DATE(2026, 3, 5)),
        ("date", "el 5 de marzo de 2026", "5 de marzo de 2026", DATE(2026, 3, 5)),
        ("date", "日付2026年3月5日です", "2026年3月5日", DATE(2026, 3, 5)),
        ("datetime", "March 5, 2026 2:30 PM", "March 5, 2026 2:30 PM", DATE(2026, 3, 5)),
        ("datetime", "March 5, 2026 at 2:30 PM", "March 5, 2026 at 2:30 PM", DATE(2026, 3, 5)),
        ("time", "Doors at 7:30 p.m.", "7:30", datetime.time(19, 30)),
        ("time", "Doors at 7:30 pm", "7:30 pm", datetime.time(19, 30)),
        ("text", "O\u2019Neil &\n  SONS Ltd", "O'Neil & Sons", "O\u2019Neil & SONS"),
        ("text", "Cafe\u0301 Nord", "Café Nord", "Café Nord"),
        ("text", "No. 00042", "00042", "00042"),
    ],
)
def test_a_quote_becomes_its_value(kind, text, quote, value):
    if kind == "datetime":
        value = datetime.datetime.combine(value, datetime.time(14, 30))
    result = extracted(text, f"x: {kind}", {"x": quote})
    assert (result.output, result.doubts) == ({"x": value}, ())
    assert type(result.output["x"]) is type(value)


@pytest.mark.parametrize(
    ("kind", "text", "quote", "value", "doubt"),
    [
        ("date", "03/05/2026", "03/05/2026", DATE(2026, 5, 3), "2026-05-03 or 2026-03-05"),
        ("date", "03/05/2026", "2026-03-05", DATE(2026, 5, 3), "2026-05-03 or 2026-03-05"),
        ("date", "Due tomorrow", "tomorrow", None, "cannot be read as one date"),
        ("date", "On 31/02/2026", "31/02/2026", None, "cannot be read as one date"),
        ("decimal", "Total 1.234", "1.234", Decimal(1234), "1234 or 1.234"),
        ("decimal", "Loss (12.00)", "12.00", Decimal("12.00"), "brackets"),
        ("decimal", "About 50k a year", "50", Decimal(50), '"k" follows'),
        ("decimal", "12.00 then -12.00", "12.00", Decimal("12.00"), "12.00 or -12.00"),
        ("decimal", "Total - $5.00", "5.00", 5, "negative"),
        ("decimal", "Total-5.00", "-5.00", 5, "negative"),
        ("decimal", "5.00 €-", "5.00", 5, "negative"),
        ("decimal", "5.00 CR", "5.00", 5, "negative"),
        ("decimal", "500-", "500-", 500, "negative"),
        ("decimal", "( 5.00 EUR)", "5.00", 5, "negative"),
        ("decimal", "$3MM", "3", 3, '"MM" follows'),
        ("decimal", "1½ cups", "1", 1, '"½" follows'),
        ("decimal", "1 234,50", "234,50", Decimal("234.5"), "longer number"),
        ("decimal", "1'234.50", "234.50", None, "not in the source"),
        ("decimal", "1.250 USD um 10.30 Uhr", "1.250", 1250, "1250 or 1.250"),
        ("date", "03/04/2024 code 13-10-22", "03/04/2024", DATE(2024, 4, 3), "or 2024-03-04"),
        ("date", "Born 25/12/65", "25/12/65", DATE(2065, 12, 25), "century"),
        ("datetime", "14:30, 5 May 2024", "5 May 2024", MIDNIGHT, "no time"),
        ("datetime", "2024-05-05T00:00-08:00", "2024-05-05T00:00-08:00", MIDNIGHT, "-08:00"),
        ("decimal", "Total 112.50", "12.50", None, "not in the source"),
        ("decimal", "Total 12.50", "12", None, "not in the source"),
        ("decimal", "2 at 3.00", "2 at 3.00", None, "cannot be read as one number"),
        ("integer", "2.5 kg", "2.5", None, "whole number"),
        ("text", "Acmeville", "Acme", None, "not in the source"),
        ("text", "Nothing here", None, None, "not found"),
        ("a|b", "Anything", "c", None, "expected one of"),
        ("prose", "A long story", "Short.", "Short.", "own words"),
    ],
)
def test_what_is_not_sure_is_flagged(kind, text, quote, value, doubt):
    result = extracted(text, f"x: {kind}", {"x": quote})
    assert result.output == {"x": value} and doubt in result.evidence["x"].doubt
    assert len(result.doubts) == 1


def test_an_optional_field_may_be_absent():
    result = extracted("Hello", "phone?", {"phone": None})
    assert (result.output, result.doubts) == ({"phone": None}, ())


def test_the_setting_reads_an_ambiguous_date():
    answer = {"x": "03/05/2026"}
    result = extracted("03/05/2026", "x: date", answer, extract_date_order="month-first")
    assert (result.output["x"], result.doubts) == (DATE(2026, 3, 5), ())


def test_the_place_is_that_behind_the_label(work):
    path = write(work / "a.txt", "Pens 12.00\n\nCash 12.00\nTo pay\n12.00\n")
    agent, _ = scripted({"sum (label)": "To pay", "sum": "12.00"})
    [result] = agent.extract(path, "sum: decimal")
    assert result.evidence["sum"] == zsmith.FieldEvidence("12.00", "line 5")


def test_confidence_counts_the_tokens_that_decide_a_value():
    reply = weighed(
        ('{"who":', 0.1),
        (' "', 0.9),
        ("Ann", 0.5),
        '", "sum": "',
        ("EUR", 0.3),
        (" 12.00", 0.95),
        '"}',
    )
    result = extracted("Ann pays EUR 12.00", "who, sum: decimal", reply)
    assert [each.confidence for each in result.evidence.values()] == [0.45, 0.95]
    assert result.doubts == ("who: the model was only 45% sure.",)


def test_what_the_grammar_or_the_hold_has_forced():
    reply = weighed('{"code": "', ("Hi Sam", 0.01), '", "sum":', " ", ('"', 0.001), '2.00"}')
    result = extracted("Hi Sam, 2.00", "code, sum: decimal", reply)
    assert result.output == {"code": None, "sum": 2} and result.evidence["sum"].confidence == 1


def test_a_list_has_evidence_for_each_value_and_for_its_end(work):
    items = [{"item": "Pen", "price": "2.00"}, {"item": "Ink", "price": "2.00"}]
    text = json.dumps({"lines": [*items, items[1]]})
    agent, _ = scripted(weighed(text[:-2], ("]}", 0.6)))
    path = write(work / "a.txt", "Pen 2.00\nInk 2.00")
    [result] = agent.extract(path, "lines: [item, price: decimal]")
    assert result.output["lines"][1] == {"item": "Ink", "price": Decimal(2)}
    assert result.evidence["lines[1].price"].place == "line 2"
    assert "lines: the model was only 60% sure that the list is whole." in result.doubts
    assert "lines[2].item: the source does not have it so often." in result.doubts


def test_a_rewritten_date_that_fits_two_places_is_flagged():
    text = "Issued 04/03/2024\nPay by 03/04/2024"
    assert extracted(text, "x: date", {"x": "2024-04-03"}, extract_date_order="day-first").doubts


def test_the_values_of_an_item_are_taken_from_its_own_line(work):
    path = write(work / "a.txt", "5.00 Fee\n-5.00 Refund\n7.00 Tip")
    right = [{"what": "Fee", "sum": "5.00"}, {"what": "Refund", "sum": "-5.00"}]
    swapped = [{"what": "Fee", "sum": "7.00"}, {"what": "Tip", "sum": "5.00"}]
    agent, _ = scripted({"lines": right}, {"lines": swapped})
    [result] = agent.extract(path, "lines: [what, sum: decimal]")
    assert ([line["sum"] for line in result.output["lines"]], result.doubts) == ([5, -5], ())
    [result] = agent.extract(path, "lines: [what, sum: decimal]")
    assert result.doubts[0] == "lines[0].sum: it stands in the line of another item."


def test_a_word_that_is_unclear_in_a_scan_is_flagged():
    document = zsmith.Document([zsmith.Section("scan", "Total: $18.00")], unsure_words=["$18.00"])
    fields = zsmith.ExtractionTarget("total: decimal").fields
    check = zsmith.AnswerCheck(zsmith.SourceText(document), "", zsmith.AnswerWeights("{}", []), 0)
    [finding] = check.findings(fields, {"total": "18.00"}).values()
    assert finding.evidence.doubt == '"$18.00" is unclear in the scan'


@pytest.mark.parametrize(
    ("answer", "piece", "is_admitted"),
    [
        ('{"who": "', "Ann", True),
        ('{"who": "Ann', " Le", True),
        ('{"who": "Ann Le', '",', False),
        ('{"who": "Ann', '",', True),
        ('{"who":', ' "Bob', False),
        ('{"who": "', "nn", False),
        ('{"who": "Ann' + " " * 39, " ", False),
        ('{"who": "Ann', "\\", True),
        ('{"who": "Bob", "kind": "', "x", True),
        ('{"who": null, "day": "', "2026-03", True),
        ('{"who": null, "day": "', "14:", False),
        ('{"who": null, "day": "5 Mar', '"', False),
        ('{"who": null, "tags": ["Ann", "', "Zed", False),
    ],
)
def test_the_hold_admits_only_what_the_source_has(answer, piece, is_admitted):
    fields = zsmith.ExtractionTarget("who, kind: x|y, day: date, tags: [text]").fields
    hold = zsmith.QuoteHold(fields, zsmith.plain_source("Ann\nLee, 5 March 2026 14:00"))
    assert hold(answer, piece) == is_admitted


def test_the_hold_judges_a_part_of_a_character():
    hold = zsmith.QuoteHold(zsmith.ExtractionTarget("x").fields, zsmith.plain_source("Größe"))
    first_byte = "ö".encode()[:1].decode(errors="surrogateescape")
    assert [hold('{"x": "' + start, first_byte) for start in ("G", "Gr")] == [False, True]


@pytest.mark.parametrize(
    ("kind", "text", "quote", "doubt"),
    [
        ("decimal", "Gesamt 1.250 EUR, zahlbar bis 15.03.", "1.250", "it may be 1250 or 1.250"),
        ("decimal", "Gesamt 1.250, um 10.30", "1.250", "it may be 1250 or 1.250"),
        ("decimal", "Worth $5 m today", "$5", '"m" follows it'),
        ("decimal", "Wert 2 Bio. EUR", "2", '"Bio" follows it'),
        ("decimal", "It is 5 m long", "5", ""),
        (
            "time",
            "Open 2:30\u20134:00 pm",
            "2:30",
            "the pm at the end of its range may apply to it too",
        ),
        ("decimal", "Paper 45.75, total 1,299", "1,299", ""),
        ("decimal", "Now ~~$30~~ $20", "$30", "it is struck out"),
        ("time", "Open 9:00-5:00 pm", "9:00", ""),
        ("time", "Open 9:30 am to 4 pm", "9:30", ""),
    ],
)
def test_what_stands_near_a_value_may_leave_it_in_doubt(kind, text, quote, doubt):
    result = extracted(text, f"x: {kind}", {"x": quote})
    assert result.evidence["x"].doubt == doubt
