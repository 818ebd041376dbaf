"""An answer is held to what has happened."""

import json

import pytest

import zsmith
from support import User, call, python, write
from support.small import ANSWER, FIND, STATUS, Constrained, Desk, close, get
from zsmith import Agent, Denied, Reply, ScriptedModel, tool

NONE_HAS_RUN = "The request seems to ask for an action, and none has succeeded."


@pytest.mark.parametrize("choice", [[], [ANSWER]])
def test_a_report_of_an_action_that_never_ran_reaches_nobody(desk, choice):
    model = Constrained if choice else ScriptedModel
    replies = FIND, *choice, [*"I have closed it."]
    result = desk.run("Close it.", *replies, model=model, wish="action", claim="done")
    assert (
        result.text
        == 'No action has run for this request. find_ticket gave: {"ticket_id": "T-4410"}'
    )
    assert "failed or never ran" in result.doubts[0]
    assert desk.streamed == result.text
    assert "closed it" not in str(desk.agent.messages)


def test_so_does_one_of_an_action_whose_error_came_as_its_result(desk):
    answers = {"wish": "action", "state": "failed", "claim": "done"}
    result = desk.run("Close T-9000.", close("T-9000"), "Closed.", **answers)
    assert result.text == "close_ticket gave: There is no T-9000."


@pytest.mark.parametrize(
    ("claim", "doubts"), [("unable", ()), ("information", (NONE_HAS_RUN,)), (None, (NONE_HAS_RUN,))]
)
def test_an_answer_that_does_not_admit_the_missing_action_is_doubted(desk, claim, doubts):
    result = desk.run("Close it.", FIND, "It is T-4410.", wish="action", claim=claim)
    assert (result.text, result.doubts) == ("It is T-4410.", doubts)


def test_a_report_of_an_action_that_ran_stands(desk):
    result = desk.run("Close T-4410.", close("T-4410"), "Closed.", wish="action", claim="done")
    assert (result.text, result.doubts, desk.streamed) == ("Closed.", (), "Closed.")


def test_a_safe_tool_that_writes_counts_as_the_action():
    desk = Desk("noted")
    result = desk.run("Note it.", STATUS, "Noted.", wish="action", effect="write", claim="done")
    assert (result.text, result.doubts) == ("Noted.", ())


def test_an_action_from_before_a_pause_counts():
    desk = Desk("fine")
    desk.settings = {"tools.permissions.status": "confirm"}
    agent = desk.make_agent(close("T-4410"), STATUS, "Closed.", wish="action", claim="done")
    (pending,) = agent.with_deferred_approval().run("Close T-4410.").pending
    later = agent.fork().with_messages(agent.messages)
    assert later.resume({pending.call_id: True}).text == "Closed."


@pytest.mark.parametrize(
    ("answer", "doubts"),
    [
        ("There are 1,250 at 14.50 each.", ()),
        ("Es sind 1.250 zu je 14,5.", ()),
        ("They are on 203.0.113.58.", ()),
        ("They are worth 18,125.", ("The answer has 18,125, which no tool has given.",)),
    ],
)
def test_a_number_that_no_tool_has_given_is_doubted(answer, doubts):
    assert (
        Desk({"stock": 1250, "price": 14.5, "host": "203.0.113.58"})
        .run("Stock?", STATUS, answer)
        .doubts
        == doubts
    )


@pytest.mark.parametrize(("wish", "is_doubted"), [("question", True), ("general", False)])
def test_an_answer_from_memory_is_doubted_unless_it_is_general_knowledge(desk, wish, is_doubted):
    assert bool(desk.run("How many?", "Nine.", wish=wish).doubts) == is_doubted


def test_an_answer_about_another_record_is_doubted():
    desk = Desk("T-4410 broken printer; T-3300 slow laptop")
    result = desk.run("Who has the phone?", STATUS, get("T-3300"), "U-77.", record="different")
    assert "rests on T-3300" in result.doubts[0]


@pytest.mark.parametrize("fault", [TimeoutError("zu spät"), ConnectionResetError()])
def test_a_fault_that_may_pass_is_tried_again_even_if_the_model_gives_up(fault):
    desk = Desk(fault, fault, "fine")
    assert desk.run("Status?", STATUS, "It failed.", STATUS, STATUS, "Fine.").text == "Fine."
    assert (len(desk.ran), desk.rules, desk.streamed) == (3, ["retry"], "Fine.")


def test_a_wrong_argument_is_corrected(desk):
    result = desk.run("Show 4410.", get("4410"), "I cannot.", get("T-4410"), "U-77 has it.")
    assert (result.text, desk.rules) == ("U-77 has it.", ["retry"])


def test_the_users_value_is_tried_with_one_other_tool_before_it_is_reported_missing(desk):
    other = call("find_ticket", title="T-9000")
    replies = get("T-9000"), ANSWER, other, ANSWER, "There is none."
    assert desk.run("Show T-9000.", *replies, model=Constrained).text == "There is none."
    assert desk.rules == ["mix-up"]
    assert desk.model.requests[2].constraints.tools == ["find_ticket", "status"]
    desk.run("Show T-9000.", get("T-9000"), ANSWER, FIND, "There is none.", model=Constrained)
    assert "printer" not in desk.ran


def test_a_record_is_not_reported_missing_under_a_name_that_the_model_has_made_up(desk):
    result = desk.run("Show the printer ticket.", get("T-1"), "There is none.", FIND, "T-4410.")
    assert (result.text, desk.rules) == ("T-4410.", ["wrong-guess"])


def test_giving_up_on_a_guess_is_doubted(desk):
    result = desk.run("Show the printer ticket.", get("T-1"), *["There is none."] * 2)
    assert result.doubts == ('The last look-up failed on "T-1", which was a guess.',)


def test_a_pending_status_is_an_answer_and_not_polled():
    desk = Desk("pending")
    result = desk.run("Until when can I return order A-2093?", STATUS, "It is pending.")
    assert (result.text, desk.ran) == ("It is pending.", ["status"])


def test_the_model_is_not_urged_past_a_hook(desk):
    def guard(name, arguments):
        raise Denied("Salaries are off limits.")

    agent = desk.make_agent(get("T-1"), "I may not.").with_hook("before_tool", guard)
    assert (agent.run("Salary?").text, desk.rules) == ("I may not.", [])


@pytest.mark.parametrize("level", ["deny", "confirm"])
def test_nor_past_a_permission(desk, level):
    desk.settings = {"tools.permissions.get_ticket": level}
    desk.user = User("no")
    assert desk.run("Who has it?", get("T-1"), "I may not.").text == "I may not."


def test_a_sub_agents_doubts_reach_its_caller_and_the_result():
    helper = Desk().make_agent(FIND, "It is T-4410.", wish="action")
    model = ScriptedModel([call("delegate_to_zsmith", task="Close it."), "All done."])
    config = {"tools.permissions.default": "allow"}
    result = Agent("boss", model=model, config=config).with_sub_agent(helper).run("Close it.")
    assert result.doubts == (f"zsmith: {NONE_HAS_RUN}",)
    assert result.calls[0].result.endswith(f"Unsure: {NONE_HAS_RUN}")


def test_chat_warns_of_a_doubt(capsys):
    model = ScriptedModel([STATUS, "It is 99."])
    status = tool(lambda: "fine", name="status", safe=True)
    assert Agent(model=model, tools=[status], config={"agent.guidance": True}).chat("?")
    assert "Unsure: The answer has 99, which no tool has given." in capsys.readouterr().err


def test_the_command_shows_doubts(work):
    script = """
from zsmith import Agent, ScriptedModel, Tools
model = ScriptedModel([ScriptedModel.call("calculator", operation="add", a=1, b=2), "It is 77."])
Agent(model=model, tools=[Tools.CALCULATOR], config={"agent.guidance": True}).main()
"""
    path = write(work / "agent.py", script)
    doubt = "The answer has 77, which no tool has given."
    done = python(path, "1 + 2?")
    assert (done.stdout, f"Unsure: {doubt}" in done.stderr) == ("It is 77.\n", True)
    assert json.loads(python(path, "--json", "1 + 2?").stdout)["doubts"] == [doubt]


def test_a_claim_is_found_in_a_reply_that_is_cut_off_or_goes_on_to_a_call(desk):
    cut = Reply([{"type": "text", "text": "I have closed it. I have"}], "max_tokens")
    beside = ["I have closed it.", get("T-4410")]
    result = desk.run("Close T-4410.", beside, cut, wish="action", claim="done")
    assert result.text.startswith("No action has run")
    assert "closed it" not in desk.streamed + str(desk.agent.messages)


def test_text_before_an_unasked_action_is_not_streamed(desk):
    desk.run("Who has T-4410?", ["I have closed it.", close("T-4410")], "U-77.", wish="question")
    assert desk.streamed == "U-77."


def test_a_look_up_that_is_not_marked_safe_is_no_action(desk):
    answers = {"wish": "action", "effect": "read", "claim": "done"}
    agent = desk.make_agent(call("read_note"), "I have closed it.", **answers)
    result = agent.with_tool(tool(lambda: "a note", name="read_note")).run("Close T-4410.")
    assert result.text == "read_note gave: a note"


def test_one_action_does_not_vouch_for_another(desk):
    def state(case):
        return "failed" if "There is no" in case else "ok"

    prompt = "Close T-4410 and T-9000."
    result = desk.run(prompt, close("T-4410"), "Both closed.", wish="action", count="several")
    assert "only close_ticket ran" in result.doubts[0]
    result = desk.run(prompt, close("T-4410"), close("T-9000"), "Both closed.", state=state)
    assert result.doubts == ("close_ticket has failed: There is no T-9000.",)


def test_an_action_that_ran_does_not_vouch_for_one_that_was_denied(desk):
    def refuse_the_second(name, arguments):
        if arguments == {"ticket_id": "T-9000"}:
            raise zsmith.Denied("Not this one.")

    agent = desk.make_agent(close("T-4410"), close("T-9000"), "Both closed.", count="several")
    result = agent.with_hook("before_tool", refuse_the_second).run("Close T-4410 and T-9000.")
    assert "A call to close_ticket was denied, and has not run." in result.doubts


def test_a_final_tool_is_doubted_after_an_action_has_failed(desk):
    agent = desk.make_agent(close("T-9000"), call("report", text="Closed."), state="failed")
    result = agent.with_final_tool(tool(lambda text: text, name="report")).run("Close T-9000.")
    assert result.doubts == ("close_ticket has failed: There is no T-9000.",)


def test_a_question_about_a_thing_is_not_answered_from_other_things():
    desk = Desk("All is well.", "All is well.")
    desk.run("Who has T-4410?", STATUS, "Nobody.", get("T-4410"), "U-77.", wish="question")
    assert (desk.ran, desk.rules) == (["status", "T-4410"], ["overlooked"])
    result = desk.run("Who has T-4410?", STATUS, *["Nobody."] * 2, wish="question")
    assert result.doubts == ("No look-up was about T-4410.",)


def test_a_record_is_not_reported_missing_under_the_users_words_for_it(desk):
    def get_ticket(ticket_id: str):
        return "No such ticket."

    desk.get_ticket = get_ticket
    replies = get("printer_ticket"), "There is none.", FIND, "T-4410."
    result = desk.run("Show the printer ticket.", *replies, state="failed")
    assert (result.text, desk.rules) == ("T-4410.", ["wrong-guess"])


def test_a_sentences_punctuation_is_no_part_of_an_address():
    found = zsmith.codes_in("Is https://example.com/post? by me@example.com, as T-44 says at 10am?")
    assert found == ["https://example.com/post", "me@example.com", "T-44"]


def test_a_number_that_starts_with_a_zero_has_no_groups():
    assert list(zsmith.readings_of("0.125")) == [0.125]
