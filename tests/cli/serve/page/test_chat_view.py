"""A conversation, in Chromium."""

import json
import re
import threading

import pytest

from support import call, write
from support.documents import pdf
from support.page import Visitor
from support.replies import chunk
from support.server import STALL, Response

expect = pytest.importorskip("playwright.sync_api").expect

MARKDOWN = """# Orders
They are **late**, *all* of `them`: 2*3*4, (a)*(b)*(c), src/*/x/*.py and snake_case_name.
>50%

| Order | Total |
|-|-:|
| A \\| B | 1.50 |

3. third
   - inner
7. seventh

```python
if a < b: **c**
```"""
HOSTILE = (
    "<img src=x onerror=alert(1)><script>alert(2)</script> ![logo](http://a.example/i.png) "
    "[click](javascript:alert(3)) [bank](https://b.example/?q=1)"
)


def streamed(*parts):
    """A reply of texts, with functions or STALL in between."""
    chunks = [
        f"data: {json.dumps(chunk(content=part))}\n\n" if isinstance(part, str) else part
        for part in parts
    ]
    ending = f"data: {json.dumps(chunk('stop'))}\n\ndata: [DONE]\n\n"
    return Response((*chunks, ending), content_type="text/event-stream")


def test_an_answer_streams_as_markdown_and_survives_a_reload_midway(serve, visit, chat, clerk):
    go_on = threading.Event()
    chat.will(
        ["Looking.", call("look_up", order="A-1")],
        streamed("First. ", go_on.wait, "\n\n" + MARKDOWN),
    )
    tab = visit(serve(clerk))
    tab.say("Where is A-1?")
    expect(tab.locator(".draft")).to_have_text("First.")
    tab.reload()
    expect(tab.locator(".draft")).to_have_text("First.")
    go_on.set()

    answer = tab.locator(".answer").nth(1)
    expect(answer.get_by_role("cell")).to_have_text(["A | B", "1.50"])
    expect(answer.locator("strong, em, p > code")).to_have_text(["late", "all", "them"])
    expect(answer).to_contain_text("2*3*4, (a)*(b)*(c), src/*/x/*.py and snake_case_name. >50%")
    expect(answer.locator("pre")).to_have_text("if a < b: **c**")
    expect(answer.locator("ol > li > ul")).to_have_text("inner")
    assert answer.locator("ol > li").evaluate_all("all => all.map(x => x.value)") == [3, 7]
    expect(tab.get_by_role("status")).to_contain_text("First.")

    result = tab.get_by_text("<b>A-1</b> costs 40")
    expect(result).to_be_hidden()
    tab.locator("summary", has_text="look_up").press("Enter")
    expect(result).to_be_visible()
    assert tab.barriers() == []


def test_all_text_stays_text_and_nothing_is_loaded(serve, visit, chat, clerk):
    nested = "> " * 5000 + "deep\n" + "**a [b " * 20_000
    chat.will([HOSTILE, call("refund", order=HOSTILE)], nested)
    tab = visit(serve(clerk))
    tab.drop("<img src=x>.txt", HOSTILE)
    tab.say(HOSTILE)
    expect(tab.locator(".approval dd").first).to_have_text(HOSTILE)
    expect(tab.locator(".prompt")).to_contain_text("_img src=x_.txt" + HOSTILE)
    expect(tab.get_by_role("navigation")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(tab.locator(".answer")).to_contain_text("[click](javascript:alert(3)) bank (b.example)")
    links = tab.locator("main a").evaluate_all("all => all.map(x => x.href)")
    assert links == ["http://a.example/i.png", "https://b.example/?q=1"]
    assert tab.locator("main img, main script").count() == 0
    tab.button("Deny").click()
    expect(tab.locator(".answer").nth(1)).to_contain_text("deep")


def test_stop_keeps_what_was_written(serve, visit, chat, clerk):
    chat.will(streamed("Once upon", STALL), "Next.")
    tab = visit(serve(clerk))
    tab.say("A story")
    expect(tab.locator(".draft")).to_have_text("Once upon")
    tab.button("Stop").click()
    expect(tab.locator(".transcript")).to_contain_text("Once uponStopped.")
    assert chat.hung_up.wait(60)
    tab.say("Go on")
    expect(tab.locator(".answer").nth(1)).to_contain_text("Next.")


def test_conversations_outlive_the_server_and_belong_to_one_browser(
    serve, visit, chat, clerk, home
):
    chat.will("One.", "Two.", "Three.")
    server = serve(clerk)
    tab = visit(server)
    tab.say("first")
    expect(tab.locator(".answer")).to_contain_text("One.")
    address = tab.page.url
    tab.get_by_role("link", name="New conversation").click()
    expect(tab.locator(".welcome")).to_be_visible()
    tab.say("second")
    expect(tab.locator(".answer")).to_contain_text("Two.")
    server.close()

    server = serve(clerk, port=server.port)
    tab.reload()
    expect(tab.get_by_role("navigation").get_by_role("listitem")).to_have_text(["second", "first"])
    tab.get_by_role("link", name="first").click()
    expect(tab.locator(".answer")).to_contain_text("One.")
    tab.say("and?")
    expect(tab.locator(".answer").nth(1)).to_contain_text("Three.")
    assert [each["content"] for each in chat.sent["messages"][1:]] == ["first", "One.", "and?"]

    other = visit(server)
    other.expects_refusals = True
    other.goto(address)
    expect(other.get_by_role("alert").first).to_contain_text("made in another browser")
    assert other.get_by_role("listitem").count() == 0

    tab.button("Delete “first”").click()
    assert tab.barriers() == []
    tab.button("Delete").click()
    expect(tab.get_by_role("navigation").get_by_role("listitem")).to_have_text(["second"])
    expect(tab.locator(".welcome")).to_be_visible()
    assert not any(b"first" in path.read_bytes() for path in home.rglob("*.jsonl"))


def test_an_approval_survives_a_restart_and_a_reason_reaches_the_model(
    serve, visit, chat, clerk, work
):
    account = 12345678901234567891  # a browser's number cannot hold it
    calls = [call("refund", order="A-1\u202e", account=account), call("refund", order="A-2")]
    chat.will(calls, "A-2 is refunded.")
    server = serve(clerk)
    tab = visit(server, viewport={"width": 360, "height": 700}, color_scheme="dark")
    tab.say("Refund both")
    first, second = tab.locator(".approval").first, tab.locator(".approval").last
    expect(first.locator("dd")).to_have_text(["A-1\\u202e", str(account)])
    first.get_by_label("Reason").fill("It was delivered.")
    assert tab.barriers() == []
    server.close()

    serve(clerk, port=server.port)
    tab.reload()
    first.get_by_role("button", name="Deny").press("Enter")
    assert not (work / "refunds").exists()
    second.get_by_role("button", name="Approve").press("Enter")
    expect(tab.locator(".answer")).to_contain_text("A-2 is refunded.")
    expect(first).to_contain_text("You denied this. It was delivered.")
    expect(tab.message).to_be_focused()
    assert (work / "refunds").read_text() == "A-2\n"
    assert chat.sent["messages"][-1]["content"] == "About call 1, refund: It was delivered."


def test_the_agent_can_ask_the_person(serve, visit, chat, clerk):
    calls = [call("user_message", message="Hello."), call("user_question", question="Which one?")]
    chat.will(calls, "Good.")
    tab = visit(serve(clerk))
    tab.say("Refund my order")
    expect(tab.locator(".prose p")).to_have_text(["Hello.", "Which one?"])
    tab.say("A-7")
    expect(tab.locator(".answer").last).to_contain_text("Good.")
    assert chat.sent["messages"][-1]["content"] == "A-7"


def test_a_source_opens_its_passage_and_a_doubt_is_shown(serve, visit, chat, work):
    (work / "docs").mkdir()
    lease = pdf(work / "docs/lease.pdf", "Cover", "Rent is due. The deposit is 900 euros. No pets.")
    write(work / "docs/app.properties", "key=secret")
    search = call("search_documents", query="deposit")
    invented = "It is 900 euros, by 2031. <quote>The deposit is 900 euros.</quote>"
    chat.will(search, invented, invented)
    tab = visit(serve("--documents", "docs"))
    expect(tab.page).to_have_title("docs")
    tab.say("How much is the deposit?")
    expect(tab.locator(".answer .prose")).to_have_text("It is 900 euros, by 2031.")
    expect(tab.locator(".answer .doubt")).to_contain_text("2031, which its sources lack")

    source = tab.button(re.compile("Source: lease.pdf, page 2"))
    source.press("Enter")
    expect(tab.locator(".passage")).to_have_text("Rent is due. The deposit is 900 euros. No pets.")
    expect(tab.locator("mark")).to_have_text("The deposit is 900 euros.")
    assert tab.barriers() == []
    assert tab.download("Download the document") == ("lease.pdf", lease.read_bytes())
    tab.keyboard.press("Escape")
    expect(source).to_be_focused()
    tab.button("Not all could be read").click()
    expect(tab.get_by_role("dialog")).to_contain_text("Not searched: app.properties")


def test_what_was_typed_is_kept_whatever_fails(serve, visit, chat, clerk):
    chat.will(Response({"error": {"message": "out of order"}}, 500), "Read it.")
    server = serve(clerk, "-Dserve.body.max.bytes=10000")
    tab = visit(server)
    tab.expects_refusals = True
    problem = tab.locator(".composer .problem")
    tab.message.fill("Sum it up")
    tab.drop("big.txt", "x" * 20_000)
    expect(problem).to_contain_text("big.txt is too large (0.02 MB)")

    tab.drop("broken.docx", "no zip")
    tab.message.press("Enter")
    expect(problem).to_contain_text("Cannot attach broken.docx: it is damaged")
    tab.button("Remove broken.docx").click()
    tab.reload()
    expect(tab.message).to_have_value("Sum it up")

    tab.drop("notes.txt", "Buy milk.")
    tab.message.press("Enter")
    expect(tab.locator(".transcript .problem")).to_contain_text("out of order")
    expect(tab.message).to_have_value("Sum it up")

    server.close()
    tab.message.press("Enter")
    expect(problem).to_contain_text("cannot be reached")
    serve(clerk, port=server.port)
    tab.message.press("Enter")
    expect(tab.locator(".answer")).to_contain_text("Read it.")
    [_, sent] = chat.sent["messages"]
    assert "Buy milk." in str(sent) and "Sum it up" in str(sent)


def test_a_lost_connection_is_said_and_tried_again(serve, visit, chat, clerk):
    chat.will(streamed("Once upon", STALL))
    server = serve(clerk)
    tab = visit(server)
    tab.expects_refusals = True
    tab.say("A story")
    expect(tab.locator(".draft")).to_have_text("Once upon")
    server.close()
    expect(tab.get_by_role("alert").first).to_contain_text("The page keeps trying")
    serve(clerk, port=server.port)
    expect(tab.locator(".problem:visible")).to_have_text(
        "The server stopped before this was finished."
    )
    expect(tab.message).to_have_value("A story")


def test_the_token_is_asked_for_once(serve, visit, chat, clerk):
    chat.will("Hello.")
    tab = visit(serve(clerk, "-Dserve.token=sésame"))
    tab.expects_refusals = True
    token = tab.get_by_role("textbox", name="Token")
    token.fill("wrong")
    token.press("Enter")
    expect(tab.get_by_role("alert")).to_have_text("That token was not accepted.")
    token.fill("sésame")
    token.press("Enter")
    expect(tab.message).to_be_focused()
    tab.reload()
    tab.say("Hi")
    expect(tab.locator(".answer")).to_contain_text("Hello.")


def test_another_site_can_neither_call_it_nor_frame_it(serve, chromium, chat, clerk, server):
    ours = serve(clerk)
    frame = f'<iframe src="{ours.url}/"></iframe>'
    server.answer = lambda _: Response(frame, content_type="text/html")
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(server.url)
        assert page.frames[1].locator("#app").count() == 0
        outcomes = page.evaluate(
            """url => Promise.allSettled(["cors", "no-cors"].map(mode => fetch(url, {
                mode, method: "POST", headers: {"X-Visitor": "a".repeat(32)}, body: '{"text": "x"}',
            })))""",
            f"{ours.url}/api/conversations/{'a' * 32}/messages",
        )
    assert outcomes[0]["status"] == "rejected"
    assert Visitor(ours, "a" * 32).get("conversations") == {"items": []} and not chat.requests


def test_on_a_phone_the_menu_leads_to_a_long_conversation(serve, visit, chat, clerk):
    chat.answer = lambda request: streamed(
        f"Answer {len(request.json['messages']) // 2}\n\n", MARKDOWN
    )
    server = serve(clerk)
    tab = visit(server, viewport={"width": 360, "height": 700})
    tab.message.wait_for()
    visitor = Visitor(server, tab.evaluate("localStorage.getItem('zsmith visitor')"))
    path, _ = visitor.chat("the long one")
    for _ in range(249):
        visitor.chat("more", path)
    tab.reload()
    tab.button("Menu").click()
    assert tab.barriers() == []
    tab.get_by_role("link", name="the long one").click()
    expect(tab.locator(".prompt, .answer")).to_have_count(500)
    tab.say("last")
    expect(tab.locator(".answer").nth(250).locator("pre")).to_be_in_viewport()
