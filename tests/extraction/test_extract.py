"""`Agent.extract`: sources, types, long documents, examples, a second model, and resuming."""

import dataclasses
import datetime
import enum
import itertools
import json
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from typing import Optional

import pytest

from support import scripted, write
from support.replies import chunk, sse
from support.server import Response
from zsmith import Agent, AuthError, ConfigError, Model, OutputError, Reply, ScriptedModel, text_of

INVOICE = "Nord Ltd\nDate: 25 March 2026\nPen 2.00\nTotal 2.38"
ANSWER = {
    "seller.name": "Nord Ltd",
    "date": "25 March 2026",
    "total": "2.38",
    "lines": [{"item": "Pen", "price": "2.00"}],
    "kind": "bill",
}


class Kind(enum.Enum):
    BILL = "bill"
    OFFER = "offer"


@dataclasses.dataclass
class Party:
    name: str


@dataclasses.dataclass
class Line:
    item: str
    price: Decimal


@dataclasses.dataclass
class Invoice:
    seller: Party
    date: datetime.date
    total: Decimal
    lines: list[Line]
    kind: Kind
    buyer: Optional[Party] = None
    note: str = "none"


class FirstWord(Model):
    def complete(self, request, scope):
        return Reply([{"type": "text", "text": json.dumps({"x": shown(request).split()[0]})}])


def shown(request):
    return text_of(request.messages[-1].content)


def one(agent, text, fields, **options):
    [result] = agent.extract({"text": text}, fields, **options)
    return result


def test_a_type_is_built():
    result = one(scripted(ANSWER)[0], INVOICE, Invoice)
    lines = [Line("Pen", Decimal(2))]
    date = datetime.date(2026, 3, 25)
    assert result.output == Invoice(Party("Nord Ltd"), date, Decimal("2.38"), lines, Kind.BILL)
    assert result.doubts == () and result.to_dict()["evidence"]["total"]["quote"] == "2.38"


def test_an_absent_value_is_none():
    result = one(scripted({**ANSWER, "total": None})[0], INVOICE, Invoice)
    assert (result.output.total, result.doubts) == (None, ("total: it was not found.",))


def test_a_pydantic_model_may_refuse_an_absent_value():
    pydantic = pytest.importorskip("pydantic")

    class Bill(pydantic.BaseModel):
        total: Decimal
        date: Optional[datetime.date]

    assert one(scripted({"total": "2.38"})[0], INVOICE, Bill).output == Bill(
        total="2.38", date=None
    )
    result = one(scripted({"total": None})[0], INVOICE, Bill)
    assert isinstance(result.error, OutputError) and result.evidence["total"].doubt


def test_a_list_type_and_a_schema_with_bounds():
    agent, _ = scripted({"items": ANSWER["lines"]}, {"total": "2.38"})
    assert one(agent, INVOICE, list[Line]).output == [Line("Pen", Decimal(2))]
    result = one(agent, INVOICE, {"properties": {"total": {"type": "number", "minimum": 10}}})
    assert result.output == {"total": 2.38} and "10" in result.evidence["total"].doubt


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("", "a name was expected"),
        ("total: decimel", "decimal"),
        ("total: the sum to pay", "round brackets"),
        ("a, A", "twice"),
        ("age int", "colon"),
        ("a: x|", "a choice was expected"),
        ("a (open", "`)` is missing"),
        ("a: [b, c", "`]` was expected"),
        ("a: [b: [c]]", "list in a list"),
        ("a; b", "a comma was expected"),
    ],
)
def test_wrong_fields_are_refused_with_an_example(fields, cause):
    with pytest.raises(ConfigError, match="as in 'number, date: date") as caught:
        scripted()[0].extract({"text": "a"}, fields)
    assert cause in str(caught.value)


def test_results_come_in_order_and_a_bad_file_is_one_of_them(work):
    write(work / "in/a.txt", "one")
    write(work / "in/b.docx", b"PK\3\4 broken")
    write(work / "in/sub/c.md", "three")
    write(work / "t.csv", "id;Text\n7;four\n8;\n")
    results = list(Agent(model=FirstWord()).extract(["in", "t.csv"], "x", column="text"))
    assert [(each.source.replace("\\", "/"), each.output) for each in results] == [
        ("in/a.txt", {"x": "one"}),
        ("in/b.docx", None),
        ("in/sub/c.md", {"x": "three"}),
        ("t.csv, row 2", {"x": "four"}),
        ("t.csv, row 3", {"x": None}),
    ]
    assert "damaged" in str(results[1].error) and results[3].row == {"id": "7", "Text": "four"}
    assert results[4].doubts == ("x: there is no text.",)


def test_a_wrong_path_or_column_is_refused_at_once(work):
    agent, _ = scripted()
    with pytest.raises(ConfigError, match="no file or folder"):
        agent.extract("Some text", "x")
    with pytest.raises(ConfigError, match="It has id, text"):
        agent.extract(write(work / "t.csv", "id,text\n1,a"), "x", column="txt")


def test_sources_are_taken_as_they_are_needed():
    numbers = itertools.count()
    rows = ({"text": f"w{number}"} for number in numbers)
    results = Agent(model=FirstWord()).extract(rows, "x")
    assert [each.output["x"] for each in itertools.islice(results, 3)] == ["w0", "w1", "w2"]
    results.close()
    assert next(numbers) < 2000


def test_each_source_has_a_result_when_the_batch_stops():
    agent, model = scripted(*[AuthError("Refused.") for _ in range(50)])
    results = list(agent.extract([{"text": "a"}] * 50, "x"))
    assert [type(each.error) for each in results] == [AuthError] * 50 and len(model.requests) <= 8


def test_another_process_can_do_the_work():
    with ProcessPoolExecutor(1) as pool:
        results = Agent(model=FirstWord()).extract([{"t": "a"}, {"t": "b"}], "x", executor=pool)
        assert [each.evidence["x"].quote for each in results] == ["a", "b"]


def test_a_stored_result_holds_until_its_source_or_the_fields_change(work):
    path = write(work / "a.txt", "one two")
    agent, model = scripted({"x": "one"}, {"x": "two"}, {"x": "three"})
    for text, fields, word, requests in [
        ("one two", "x", "one", 1),
        ("one two", "x", "one", 1),
        ("one two", "x (the last)", "two", 2),
        ("three", "x", "three", 3),
    ]:
        [result] = agent.extract(write(path, text), fields, resume="results.db")
        assert (result.evidence["x"].quote, len(model.requests)) == (word, requests)


def test_an_unusable_answer_is_asked_for_again_once_and_is_kept():
    agent, _ = scripted("Sure!", {"x": "a"}, "No.", "Still no.")
    assert one(agent, "a", "x").output == {"x": "a"}
    result = one(agent, "a", "x")
    assert isinstance(result.error, OutputError) and result.text == "Still no."


def long_report(*lines):
    filler = [f"Paragraph {number}. " + "Nothing of note. " * 50 for number in range(60)]
    for position, line in zip((40, 10, 25), lines):
        filler[position] += line
    return "\n\n".join(filler)


def test_a_long_document_is_read_where_it_matters():
    def answer(request):
        return {"deposit": "900.00" if "900.00" in shown(request) else None}

    model = ScriptedModel([answer] * 30, context_window=2000)
    agent = Agent(model=model, config={"llm.context.window": 2000})
    result = one(agent, long_report("The deposit is 900.00."), "deposit: decimal")
    assert (result.output["deposit"], result.doubts, len(model.requests)) == (900, (), 1)


def test_a_list_is_gathered_from_all_parts_of_a_window_that_was_not_known():
    def answer(request):
        return {"names": [name for name in ("Ann", "Bob", "Cy") if name in shown(request)]}

    agent = Agent(model=ScriptedModel([answer] * 60, context_window=3000))
    result = one(agent, long_report("Cy", "Ann", "Bob"), "names: [text]")
    assert result.output == {"names": ["Ann", "Bob", "Cy"]}


def test_parts_that_disagree_are_a_doubt():
    def answer(request):
        return {"topic": "bug" if "crash" in shown(request) else "billing"}

    agent, _ = scripted(*[answer] * 30, llm_context_window=4000)
    assert '"bug"' in one(agent, long_report("A crash."), "topic: billing|bug").doubts[0]


def test_examples_are_shown_in_their_own_words_and_teach_the_order_of_dates():
    agent, model = scripted({"date": "01/02/2026", "total": "7.00"})
    right = {"date": datetime.date(2026, 3, 5), "total": 1200}
    examples = [({"text": "On 03/05/2026\nTotal due: $1,200.00"}, right)]
    result = one(agent, "01/02/2026 7.00", "date: date, total: decimal", examples=examples)
    assert (result.output["date"], result.doubts) == (datetime.date(2026, 1, 2), ())
    answer = json.loads(text_of(model.requests[0].messages[1].content))
    assert list(answer.values()) == [None, "03/05/2026", "Total due: $", "1,200.00"]
    with pytest.raises(ConfigError, match='its total "5" is not in its text'):
        agent.extract({"text": "a"}, "total: decimal", examples=[({"text": "6"}, {"total": 5})])


def test_the_model_sees_sources_and_examples_only_through_the_hooks():
    agent, model = scripted({"x": "Ann"})
    agent.with_hook("prompt", lambda text: text.replace("secret", "***"))
    result = one(agent, "Ann secret", "x", examples=[({"text": "Bob secret"}, {"x": "Bob"})])
    assert result.output == {"x": "Ann"} and "secret" not in repr(model.requests)


def test_only_what_the_model_may_have_misread_goes_to_the_second_model(chat):
    chat.will('{"who": "Bob", "day": "25/12/2026"}')
    settings = {**chat.settings(), "agent.escalate": "@test", "agent.map.parallel": 1}
    answers = [{"who": "Ann", "day": "01/02/2026"}, {"who": "Rob", "day": "25/12/2026"}]
    agent = Agent(model=ScriptedModel(answers), config=settings)
    rows = [{"text": "Ann 01/02/2026"}, {"text": "Bob 25/12/2026"}]
    ambiguous, misread = agent.extract(rows, "who, day: date")
    assert len(chat.requests) == 1 and len(ambiguous.doubts) == 1
    assert (misread.output["who"], misread.doubts) == ("Bob", ())


def test_a_second_model_that_finds_less_settles_nothing(chat):
    chat.will('{"tags": ["a"]}')
    settings = {**chat.settings(), "agent.escalate": "@test"}
    agent = Agent(model=ScriptedModel([{"tags": ["a", "b", "z"]}]), config=settings)
    assert one(agent, "a b", "tags: [text]").doubts == ("tags: the first model found 2 items.",)


def test_each_wire_sends_a_request_that_its_service_takes(service):
    service.will('{"who": "Ann", "sum (label)": null, "sum": "2.00", "tags": []}')
    result = one(service.agent(), "Ann 2.00", "who, sum: decimal, tags?: [a|b]")
    assert (result.output, result.doubts) == ({"who": "Ann", "sum": 2, "tags": []}, ())


def test_a_servers_logprobs_are_used_and_its_refusal_of_them_is_survived(chat):
    tokens = [('{"x": "', 0), (b"\xc3", -1), (b'\xa9"}', 0)]
    listed = [
        {"token": "?", "bytes": list(x if isinstance(x, bytes) else x.encode()), "logprob": logprob}
        for x, logprob in tokens
    ]
    event = chunk("stop", content='{"x": "é"}')
    event["choices"][0]["logprobs"] = {"content": listed}
    refusal = Response({"error": {"message": "logprobs is not supported"}}, 400)
    agent = chat.will(sse(event, "[DONE]"), refusal, '{"x": "é"}').agent()
    assert one(agent, "é", "x").evidence["x"].confidence == 0.3679
    assert one(agent, "é", "x").evidence["x"].confidence is None
    assert [request.json.get("logprobs") for request in chat.requests] == [True, True, None]


def test_the_engine_holds_a_real_model_to_the_source(library, gguf):
    texts = ["Rechnung von Größe & Söhne\nSumme 12,50 €", "From Zyxqv Ltd. You owe us 7.25 today."]
    with Agent(
        model=f"local:{gguf}", config={"local.library": library, "llm.max.tokens": 200}
    ) as agent:
        results = list(agent.extract([{"text": x} for x in texts], "company, total: decimal"))
    for text, result in zip(texts, results):
        written = json.loads(result.text)
        assert any(written.values())
        assert all(
            " ".join((x or "").lower().split()) in " ".join(text.lower().split())
            for x in written.values()
        )
        assert all(0 <= each.confidence <= 1 for each in result.evidence.values())


def test_a_named_link_is_read_as_its_own_name_says(work):
    (work / "rows.jsonl").symlink_to(write(work / "blob", '{"text": "I am Ann"}\n'))
    [result] = scripted({"who": "Ann"})[0].extract("rows.jsonl", "who")
    assert result.row == {"text": "I am Ann"}


def test_a_workbooks_rows_have_its_exact_values(work):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["text", "rounded", "day", "price", "share"])
    book.active.append(["I am Ann", 2.5, datetime.date(1965, 3, 5), 1200.5, 0.07])
    for column, code in zip("BCDE", ["0", "mmm-yy", '"$"#,##0.00', "0%"]):
        book.active[f"{column}2"].number_format = code
    book.save(work / "a.xlsx")
    [result] = scripted({"who": "Ann"})[0].extract("a.xlsx", "who")
    assert list(result.row.values()) == ["I am Ann", "2.5", "1965-03-05", "$1,200.50", "7%"]
