"""How a guided step is asked for: the choice, repeats, markup and many tools."""

from dataclasses import dataclass

import pytest

import zsmith
from support import User, call, results, scripted
from support.service import WIRES, Service
from support.small import ANSWER, FIND, STATUS, Constrained, Desk, close, get, judged
from zsmith import Agent, Model, Reply, ScriptedModel, ToolError, tool


@dataclass
class Named:
    name: str


def test_each_question_about_documents_starts_with_a_search(work):
    (work / "rules.txt").write_text("Vacation is 25 days. Parking is free.")
    search = call("search_documents", query="vacation parking")
    model = Constrained([search, ANSWER, "25 days.", search, ANSWER, "It is free."])
    agent = Agent(model=model).with_documents(work)
    assert agent.chat("How long may I be away?") == "25 days.\n\nSource: rules.txt"
    assert agent.chat("And parking?") == "It is free.\n\nSource: rules.txt"
    allowed = [each.constraints.tools for each in model.requests if each.tool_choice == "any"]
    assert allowed[0] == allowed[2] == ["search_documents"]
    assert "answer" in allowed[1]


def test_other_models_are_asked_as_they_are_and_the_key_turns_it_off():
    for model, config in (ScriptedModel, {}), (Constrained, {"agent.guidance": False}):
        desk = Desk()
        asked = model([close("T-999"), "Done."])
        asked.complete = lambda request, scope, m=asked: ScriptedModel.complete(m, request, scope)
        tools = [tool(desk.close_ticket, safe=True)]
        Agent("a", "Be brief.", model=asked, tools=tools, config=config).run("Close it.")
        request = asked.requests[0]
        assert (request.system, request.constraints, len(request.tools)) == ("Be brief.", None, 1)
        assert desk.ran == ["closed T-999"]


def test_an_agent_that_can_ask_the_user_must_still_start_with_a_call():
    model = Constrained([call("user_question", question="Name?"), ANSWER, "Hello."])
    Agent(model=model).with_user_io_tools().with_user(User("Kim")).act()
    assert "answer" not in model.requests[0].constraints.tools


def test_independent_calls_stay_together(desk):
    desk.run("Show T-4410 and T-3300.", [get("T-4410"), get("T-3300")], "Here.")
    assert (len(results(desk.model)), desk.rules) == (2, [])


def test_under_a_grammar_each_step_is_a_choice_and_answering_is_no_call(desk):
    result = desk.run("Find the printer.", FIND, ANSWER, "T-4410.", model=Constrained)
    assert [request.tool_choice for request in desk.model.requests] == ["any", "any", "none"]
    assert (result.text, desk.ran) == ("T-4410.", ["printer"])
    assert sum(event.kind == "turn_start" for event in desk.events) == 2


def test_under_a_grammar_a_typed_answer_is_the_choices_arguments(desk):
    model = Constrained([FIND, call("answer", name="T-4410")])
    agent = Agent(model=model, tools=[tool(desk.find_ticket, safe=True)])
    result = agent.run("Find the printer.", output_type=Named)
    assert (result.output, len(model.requests)) == (Named("T-4410"), 2)


def test_an_answer_that_goes_on_to_write_a_call_becomes_that_call(desk):
    more = 'Next: <tool_call>{"name": "find_ticket"'
    done = 'Found.<tool_call>{"name": "answer"'
    result = desk.run("Find the printer.", ANSWER, more, FIND, ANSWER, done, model=Constrained)
    assert (result.text, desk.model.requests[2].constraints.tools) == ("Found.", ["find_ticket"])


def test_a_tool_of_the_users_may_be_named_answer():
    model = Constrained([ANSWER, call("answer_"), "Sent."])
    agent = Agent(model=model, tools=[tool(lambda: "sent", name="answer", safe=True)])
    assert agent.run("Send the answer.").text == "Sent."
    assert results(model)[0]["content"] == "sent"


def test_of_many_tools_the_fitting_ones_are_offered_and_the_rest_can_be_found():
    subjects = [f"{a}{b}{c}thing" for a in "bcdf" for b in "aeiou" for c in "klm"]
    about = "Look one up in the records that are kept of all of them. " * 4
    tools = [
        tool(lambda: "found", name=f"get_{subject}", description=about, safe=True)
        for subject in [*subjects, "weather", "invoice"]
    ]
    replies = call("find_tools", query="invoices"), call("get_invoice"), "Done."
    agent, model = scripted(*replies, tools=tools, agent_guidance=True)
    assert agent.run("How is the weather?").text == "Done."
    offered = [[spec.name for spec in request.tools] for request in model.requests]
    assert offered[0] == ["get_weather", "find_tools"]
    assert offered[1] == offered[2] == ["get_invoice", "get_weather", "find_tools"]
    assert "get_invoice" in model.requests[0].tools[-1].description


@pytest.mark.parametrize("guess", [get("ticket_id_here"), get("T-0001"), close("T-3300"), FIND])
def test_a_reply_ends_before_a_call_that_needs_a_result(desk, guess):
    desk.run("Is the printer ticket like T-3300?", [FIND, guess], "No.")
    assert (desk.ran, len(desk.rules)) == (["printer"], 1)


@pytest.mark.parametrize(("order", "together"), [("chained", 1), ("separate", 2)])
def test_calls_to_one_tool_stay_together_unless_the_request_chains_them(desk, order, together):
    calls = [call("calculator", operation=name, a=31, b=7) for name in ("multiply", "add")]
    desk.make_agent(calls, "ok", order=order).with_tool(zsmith.Tools.CALCULATOR).run("31 and 7.")
    assert len(results(desk.model)) == together


def test_the_same_call_for_each_thing_that_the_user_names_stays_together(desk):
    answers = {"order": "chained", "count": "one"}
    desk.run("Close T-4410, then T-3300.", [close("T-4410"), close("T-3300")], "Done.", **answers)
    assert (len(results(desk.model)), desk.rules) == (2, [])


def test_a_reply_that_goes_round_until_it_is_cut_keeps_its_first_call(desk):
    calls = [zsmith.call_block(None, "find_ticket", {"title": "x" * size}) for size in (1, 2, 3)]
    assert desk.run("Find it.", Reply(calls, "max_tokens"), "T-4410.").stop_reason == "end_turn"
    assert desk.ran == ["x"]


@pytest.mark.parametrize(
    "fault", [RuntimeError("HTTP 500"), OSError("database is locked"), ToolError("Störung")]
)
def test_a_failed_call_may_be_tried_again_three_times(fault):
    desk = Desk(*[fault] * 9)
    assert desk.run("Status?", *[STATUS] * 5, "It is down.").text == "It is down."
    assert (len(desk.ran), desk.rules) == (4, ["repeat"])


def test_a_record_that_is_missing_is_looked_for_once(desk):
    desk.run("Show T-9000.", *[get("T-9000")] * 2, "There is none.")
    assert (desk.ran, desk.rules) == (["T-9000"], ["repeat"])


@pytest.mark.parametrize("state", ["waiting", None])
def test_polling_goes_on_while_the_work_is_unfinished(state):
    desk = Desk(*["building"] * 8, "done")
    assert desk.run("Wait for it.", *[STATUS] * 9, "Done.", state=state).text == "Done."
    assert (len(desk.ran), desk.rules) == (9, [])


def test_going_round_in_a_circle_ends_as_stuck():
    desk = Desk(*["blue"] * 9)
    result = desk.run("Status?", *[STATUS] * 6, "It is blue.", state="ok", times="1")
    assert (result.stop_reason, result.text, desk.ran) == ("stuck", "It is blue.", ["status"])


def test_a_look_up_is_repeated_after_an_action_or_where_the_user_has_asked():
    desk = Desk(*["ok"] * 5)
    desk.run("Close T-4410.", STATUS, close("T-4410"), STATUS, "Done.", state="ok", times="1")
    assert (len(desk.ran), desk.rules) == (3, [])
    desk.run("Roll three times.", *[STATUS] * 3, "Done.", state="ok", times="3")
    assert (len(desk.ran), desk.rules) == (6, [])


def test_general_knowledge_is_asked_without_the_tools_unless_one_is_for_it(desk):
    options = {"model": Constrained, "wish": "general"}
    result = desk.run("Who painted Guernica?", FIND, ANSWER, "Picasso.", need="B", **options)
    assert (result.text, desk.rules, desk.ran) == ("Picasso.", ["relevance"], [])
    assert (desk.model.requests[2].tools, desk.streamed) == ([], "Picasso.")
    desk.run("Who painted Guernica?", FIND, ANSWER, "Picasso.", need="A", **options)
    assert desk.ran == ["printer"]


@pytest.mark.parametrize(
    "markup",
    [
        '<tool_call>{"name": "status"}</tool_call>',
        '```json\n{"name": "status", "arguments": {}}\n```',
        "<function=status>",
        "[TOOL_CALLS]status",
    ],
)
def test_call_markup_reaches_neither_the_answer_nor_the_stream(desk, markup):
    letters = [*f"So: {markup}"]
    result = desk.run("Close T-4410.", close("T-4410"), letters, [*"a < b [1]"])
    assert result.stop_reason == "end_turn"
    assert (desk.streamed, desk.rules) == ("So: a < b [1]", ["markup"])
    result = desk.run("Status?", *[f"So: {markup}"] * 6)
    assert (result.stop_reason, result.text) == ("stuck", "So: ")


@pytest.mark.parametrize(
    "answer", ["Python prints <function main at 0x7f>.", "A call stands in <tool_call> tags."]
)
def test_an_answer_may_explain_markup(desk, answer):
    result = desk.run("Explain.", [*answer])
    assert (result.stop_reason, result.text, desk.streamed) == ("end_turn", answer, answer)


def on_a_server(wire, desk, *replies, **answers):
    with judged(Service(wire), **answers) as service:
        service.will(*replies)
        config = {**service.settings(), "agent.guidance": True}
        tools = [tool(desk.find_ticket, safe=True), desk.close_ticket]
        return Agent(tools=tools, config=config).run("Which ticket is about the printer?")


@pytest.mark.parametrize("wire", WIRES)
def test_on_a_server_the_questions_and_asides_are_requests_that_it_takes(wire, desk):
    answers = {"wish": "That is a Question.", "effect": "write", "state": "ok"}
    result = on_a_server(wire, desk, close("T-1234"), FIND, "Found.", **answers)
    assert (result.text, result.doubts, desk.ran) == ("Found.", (), ["printer"])


def test_a_model_that_does_not_answer_a_question_leaves_a_doubt(desk):
    result = on_a_server("openai-chat", desk, FIND, "Found.", wish="Gladly!")
    assert result.doubts == ("A check was skipped: gpt-4o did not answer it.",)


def test_a_provider_of_your_own_can_take_constraints_and_give_probabilities(desk):
    class Mine(Model):
        takes_constraints = True

        def complete(self, request, scope):
            if request.options:
                return Reply([], probabilities=[1.0] + [0.0] * (len(request.options) - 1))
            if not request.constraints:
                return Reply([{"type": "text", "text": "Open."}])
            allowed.append(request.constraints.tools)
            return Reply([{"type": "tool_use", "name": "answer"}])

    allowed = []
    result = Agent(model=Mine(), tools=[tool(desk.status, safe=True)]).run("Is it open?")
    assert (allowed, result.doubts) == (
        [["status", "answer"]],
        ("The answer rests on no look-up.",),
    )


def test_a_question_that_does_not_fit_the_context_leaves_a_doubt(desk):
    def too_long(case):
        raise zsmith.ContextOverflowError("too long")

    result = desk.run("Find it.", FIND, "T-4410.", wish=too_long)
    assert result.doubts == ("A check was skipped: scripted has too small a context for it.",)
