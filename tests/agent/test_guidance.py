from dataclasses import dataclass
from typing import Literal

import pytest

import zsmith
from support import User, call, results, scripted
from zsmith import Agent, ScriptedModel, tool

ANSWER = call("answer")


@dataclass
class Named:
    name: str


class Constrained(ScriptedModel):
    """Stands for the local model, and rejects a script that its grammar would not allow."""

    _takes_constraints = True

    def complete(self, request, scope):
        reply = super().complete(request, scope)
        names = [block["name"] for block in reply.content if block["type"] == "tool_use"]
        assert {"any": names, "none": not names, "auto": True}[request.tool_choice]
        assert not names or names[0] in request.constraints.tools
        return reply


class Desk:
    """Tools that note each call that reaches them."""

    def __init__(self, *statuses):
        self.ran = []
        self._statuses = list(statuses)

    def find_ticket(self, title: str):
        self.ran.append(title)
        return {"ticket_id": "T-4410"}

    def get_ticket(self, ticket_id: str):
        self.ran.append(ticket_id)
        if not ticket_id.startswith("T-"):
            raise ValueError("ids start with T-")
        if ticket_id not in ("T-4410", "T-3300"):
            raise LookupError(f"no ticket {ticket_id}")
        return {"owner_id": "U-77", "parent_id": "T-3300"}

    def get_owner(self, owner_id: str):
        self.ran.append(owner_id)
        return {"U-77": "Kim"}[owner_id]

    def status(self):
        self.ran.append("status")
        status = self._statuses.pop(0)
        if isinstance(status, Exception):
            raise status
        return status

    def close_ticket(self, ticket_id: str):
        self.ran.append(f"closed {ticket_id}")

    def refund(self, amount: float):
        self.ran.append(amount)

    def write_note(self, path: str):
        self.ran.append(path)

    def run(self, prompt, *replies, model=ScriptedModel, **settings):
        safe = self.find_ticket, self.get_ticket, self.get_owner, self.status
        tools = [*(tool(each, safe=True) for each in safe), self.close_ticket, self.refund]
        config = {"agent.guidance": True, "tools.permissions.default": "allow", **settings}
        config["llm.require.first.tool.call"] = False
        self.model = model(replies)
        self.events = []
        self.agent = Agent(model=self.model, tools=[*tools, self.write_note], config=config)
        return self.agent.with_listener(self.events.append).run(prompt)

    @property
    def rules(self):
        return [event.meta["rule"] for event in self.events if event.kind == "guidance"]

    @property
    def streamed(self):
        return "".join(event.text for event in self.events if event.kind == "text")


@pytest.fixture
def desk():
    return Desk()


def close(ticket_id):
    return call("close_ticket", ticket_id=ticket_id)


def get(ticket_id):
    return call("get_ticket", ticket_id=ticket_id)


FIND = call("find_ticket", title="printer")
STATUS = call("status")


def test_each_question_about_documents_starts_with_a_search(work):
    (work / "rules.txt").write_text("Vacation is 25 days. Parking is free.")
    search = call("search_documents", query="vacation parking")
    model = Constrained([search, ANSWER, "25 days.", search, ANSWER, "It is free."])
    agent = Agent(model=model).with_documents(work)
    assert agent.chat("How long may I be away?") == "25 days."
    assert agent.chat("And parking?") == "It is free."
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


def test_an_invented_id_is_not_acted_on_and_the_history_never_holds_it(desk):
    result = desk.run("Close the printer ticket.", close("T-1234"), FIND, close("T-4410"), "Done.")
    assert (result.text, desk.ran) == ("Done.", ["printer", "closed T-4410"])
    assert '"T-1234" appears nowhere' in results(desk.model, 1)[0]["content"]
    assert "T-1234" not in str(desk.model.requests[-1].messages)


def test_a_model_that_insists_on_an_invented_id_is_stuck(desk):
    result = desk.run("Close the printer ticket.", *[close("T-1234")] * 5, "I could not.")
    assert (result.stop_reason, result.text, desk.ran) == ("stuck", "I could not.", [])


def test_an_error_that_echoes_a_guess_does_not_make_it_known(desk):
    desk.run("Close it.", get("T-1234"), get("T-1234"), close("T-1234"), "There is none.")
    assert (desk.ran, desk.rules) == (["T-1234"], ["invention"] * 2)


@pytest.mark.parametrize(
    ("prompt", "made", "tries"),
    [
        ("Refund 1,250.50 euros.", call("refund", amount=1250.5), 1),
        ("Refund twelve euros.", call("refund", amount=12), 1),
        ("Refund 3 items at 19.9 each.", call("refund", amount=59.7), 1),
        ("Refund 7% of 310, and 4 more.", call("refund", amount=25.7), 2),
        ("Close ticket 4410.", close("T-4410"), 1),
        ("Close the one after T-4409.", close("T-4410"), 2),
        ("Close the usual one.", close("primary"), 2),
        ("Note that down.", call("write_note", path="notes/today.md"), 1),
    ],
)
def test_a_value_that_was_worked_out_gets_through(desk, prompt, made, tries):
    assert desk.run(prompt, *[made] * tries, "Done.").text == "Done."
    assert (len(desk.ran), len(desk.rules)) == (1, tries - 1)


def test_a_final_tool_takes_an_answer_that_only_looks_like_an_id():
    agent, _ = scripted(*[call("submit", answer="1969")] * 2, agent_guidance=True)
    agent.with_final_tool(tool(lambda answer: answer, name="submit"))
    agent.with_user(User("yes"))
    assert agent.run("When did people first land on the Moon?").output == "1969"


@pytest.mark.parametrize(
    ("name", "prompt"),
    [("cancel_order", "Is order 1234 fine?"), ("get_order", "Never open order 1234.")],
)
def test_no_call_is_urged_that_acts_or_that_the_user_may_have_forbidden(name, prompt):
    tools = [tool(lambda order_id: "done", name=name, safe=True)]
    assert scripted("Fine.", tools=tools, agent_guidance=True)[0].run(prompt).text == "Fine."


def test_a_failed_call_may_be_repeated_after_something_else_has_happened():
    desk = Desk(ValueError("out of paper"), "printed")
    assert desk.run("Print.", STATUS, FIND, STATUS, "Done.").text == "Done."
    assert desk.ran == ["status", "printer", "status"]


def test_an_action_is_repeated_as_often_as_the_prompt_counts():
    desk = Desk(*["ok"] * 5)
    assert desk.run("Do it five times.", *[STATUS] * 9, "Done.").text == "Done."
    assert len(desk.ran) == 5


def test_an_agent_that_can_ask_the_user_must_still_start_with_a_call():
    model = Constrained([call("user_question", question="Name?"), ANSWER, "Hello."])
    Agent(model=model).with_user_io_tools().with_user(User("Kim")).act()
    assert "answer" not in model.requests[0].constraints.tools


def test_a_choice_that_the_schema_offers_needs_no_source():
    def scale(size: Literal["A-100", "A-200"], limit: int = 25):
        return size

    made = call("scale", size="A-200", limit=50)
    agent, model = scripted(made, "ok", tools=[tool(scale, safe=True)], agent_guidance=True)
    agent.run("The larger one.")
    assert results(model)[0]["content"] == "A-200"


def test_independent_calls_stay_together(desk):
    desk.run("Show T-4410 and T-3300.", [get("T-4410"), get("T-3300")], "Here.")
    assert (len(results(desk.model)), desk.rules) == (2, [])


@pytest.mark.parametrize("guess", [get("ticket_id_here"), get("T-0001"), close("T-3300"), FIND])
def test_a_reply_ends_before_a_call_that_guesses_at_a_result(desk, guess):
    desk.run("Is the printer ticket like T-3300?", [FIND, guess], "No.")
    assert (desk.ran, desk.rules) == (["printer"], ["guess"])


@pytest.mark.parametrize(("joint", "together"), [("then", 1), ("and", 2)])
def test_in_a_sequence_a_number_used_again_is_a_guess(joint, together):
    calls = [call("calculator", operation=name, a=31, b=7) for name in ("multiply", "add")]
    agent, model = scripted(calls, "ok", tools=[zsmith.Tools.CALCULATOR], agent_guidance=True)
    agent.run(f"Multiply 31 by 7 {joint} add 7.")
    assert len(results(model)) == together


def test_a_failed_call_is_not_run_again(desk):
    desk.run("Show T-9000.", get("T-9000"), get("T-9000"), "There is none.")
    assert (desk.ran, desk.rules) == (["T-9000"], ["repeat"])


def test_a_passing_fault_is_tried_again_even_if_the_model_gives_up():
    desk = Desk(TimeoutError("timed out"), TimeoutError("timed out"), "fine")
    assert desk.run("Status?", STATUS, "It failed.", STATUS, STATUS, "Fine.").text == "Fine."
    assert (len(desk.ran), desk.rules, desk.streamed) == (3, ["retry"], "Fine.")


def test_polling_goes_on_while_the_work_is_unfinished():
    desk = Desk(*["running"] * 6, "done")
    assert desk.run("Wait for it.", *[STATUS] * 7, "Done.").text == "Done."
    assert (len(desk.ran), desk.rules) == (7, [])


def test_a_promise_to_wait_is_kept_only_where_the_user_has_asked_to_wait():
    desk = Desk("queued", "done", "queued")
    assert desk.run("Wait for it.", STATUS, "I will wait.", STATUS, "Done.").text == "Done."
    assert desk.run("How is it?", STATUS, "It is queued.").text == "It is queued."


def test_going_round_in_a_circle_ends_as_stuck():
    desk = Desk(*["blue"] * 9)
    result = desk.run("Status?", *[STATUS] * 10, "It is blue.")
    assert (result.stop_reason, len(desk.ran)) == ("stuck", 3)


def test_an_id_given_to_the_wrong_tool_leads_to_the_right_one(desk):
    wrong = call("get_owner", owner_id="T-4410")
    desk.run(
        "Who owns ticket T-4410?", wrong, ANSWER, get("T-4410"), ANSWER, "U-77.", model=Constrained
    )
    assert (
        "Not tried yet: get_ticket with ticket_id T-4410." in results(desk.model, 2)[0]["content"]
    )
    assert desk.model.requests[2].constraints.tools == ["get_ticket"]


def test_an_id_of_unknown_kind_is_tried_with_the_other_things_that_the_prompt_names(desk):
    wrong = call("get_owner", owner_id="T-4410")
    desk.run("The owner of the ticket filed as T-4410?", wrong, "Nobody.", get("T-4410"), "U-77.")
    assert "get_ticket with ticket_id T-4410" in desk.model.requests[2].messages[-1].text


def test_an_answer_waits_for_the_look_up_that_the_prompt_asks_for(desk):
    owner = call("get_owner", owner_id="U-77")
    result = desk.run("Who is the owner of T-4410?", get("T-4410"), "Sam.", owner, "Kim.")
    assert (result.text, desk.rules) == ("Kim.", ["look_up"])
    assert desk.run("Is there a ticket T-4410?", get("T-4410"), "Yes.").text == "Yes."


def test_a_repeat_is_told_of_the_ids_that_it_has_not_followed(desk):
    again = get("T-4410"), get("T-4410")
    desk.run("Show the parent of ticket T-4410.", *again, get("T-3300"), *again[1:], "Here.")
    assert results(desk.model, 2)[0]["content"].endswith("yet: get_ticket with ticket_id T-3300.")
    assert results(desk.model)[0]["content"].endswith("answer now.")


def test_a_wrong_argument_is_corrected_but_a_missing_record_is_reported(desk):
    result = desk.run(
        "Show ticket 9000.", get("9000"), "I cannot.", get("T-9000"), "There is none."
    )
    assert (result.text, desk.rules) == ("There is none.", ["correction"])


@pytest.mark.parametrize("level", ["deny", "confirm"])
def test_a_refusal_is_never_worked_round(level):
    desk = Desk()
    config = {"agent.guidance": True, "tools.permissions.get_owner": level}
    tools = [tool(each, safe=True) for each in (desk.get_owner, desk.get_ticket)]
    model = ScriptedModel([call("get_owner", owner_id="T-4410"), "I may not."])
    agent = Agent(model=model, tools=tools, config=config).with_user(User("no"))
    assert agent.run("Who owns ticket T-4410?").text == "I may not."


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
    assert desk.run("Status?", letters, [*"a < b [1]"]).stop_reason == "end_turn"
    assert (desk.streamed, desk.rules) == ("So: a < b [1]", ["markup"])
    result = desk.run("Status?", *[f"So: {markup}"] * 6)
    assert (result.stop_reason, result.text) == ("stuck", "So: ")


def test_markup_that_the_user_asks_about_may_be_quoted(desk):
    answer = "<tool_call> opens a call."
    assert desk.run("What is <tool_call>?", answer).text == desk.streamed == answer


def test_under_a_grammar_each_step_is_a_choice_and_answering_is_no_call(desk):
    result = desk.run("Find the printer.", FIND, ANSWER, "T-4410.", model=Constrained)
    assert [request.tool_choice for request in desk.model.requests] == ["any", "any", "none"]
    assert (result.text, desk.ran) == ("T-4410.", ["printer"])
    assert sum(event.kind == "turn_start" for event in desk.events) == 2


def test_under_a_grammar_a_tool_is_ruled_out_after_two_inventions(desk):
    replies = close("T-11"), close("T-12"), FIND, ANSWER, "Found."
    desk.run("Close the printer ticket.", *replies, model=Constrained)
    allowed = ["close_ticket" in request.constraints.tools for request in desk.model.requests[:4]]
    assert allowed == [True, True, False, True]


def test_under_a_grammar_a_typed_answer_is_the_choices_arguments(desk):
    model = Constrained([FIND, call("answer", name="T-4410")])
    agent = Agent(model=model, tools=[tool(desk.find_ticket, safe=True)])
    result = agent.run("Find the printer.", output_type=Named)
    assert (result.output, len(model.requests)) == (Named("T-4410"), 2)


def test_a_question_far_from_every_tool_is_asked_without_them_unless_the_model_calls(desk):
    assert desk.run("Who painted Guernica?", "I", "Picasso.", model=Constrained).text == "Picasso."
    assert (desk.model.requests[1].tools, desk.streamed) == ([], "Picasso.")
    desk.run("Who painted Guernica?", "<", ANSWER, "Picasso.", model=Constrained)
    assert desk.model.requests[2].tools == []
    desk.run("Ist der Drucker kaputt?", "<", FIND, ANSWER, "Ja.", model=Constrained)
    assert desk.ran == ["printer"]


def test_an_answer_that_goes_on_to_write_a_call_becomes_that_call(desk):
    more = 'Next: <tool_call>{"name": "find_ticket"'
    done = 'Found.<tool_call>{"name": "answer"'
    result = desk.run("Find the printer.", ANSWER, more, FIND, ANSWER, done, model=Constrained)
    assert (result.text, desk.model.requests[2].constraints.tools) == ("Found.", ["find_ticket"])


def test_variations_of_a_look_up_that_finds_nothing_come_to_an_end():
    def find(name: str):
        raise LookupError("no such person")

    tries = [call("find", name=name) for name in ("Ann", "Anne", "Anna", "Annie")]
    agent, model = scripted(*tries, "Nobody.", tools=[tool(find, safe=True)], agent_guidance=True)
    assert agent.run("Find Ann.").text == "Nobody."
    assert "keeps finding nothing" in results(model)[0]["content"]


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


def test_on_a_server_an_aside_is_a_request_that_it_takes(service, desk):
    service.will(close("T-1234"), FIND, "Found.")
    config = {**service.settings(), "agent.guidance": True}
    tools = [tool(desk.find_ticket, safe=True), desk.close_ticket]
    assert Agent(tools=tools, config=config).run("Close the printer ticket.").text == "Found."
    assert desk.ran == ["printer"]


@pytest.mark.parametrize("schema", [{"required": 3}, {"properties": []}, {"anyOf": [None, 1]}])
def test_a_malformed_schema_costs_nothing(schema):
    values = zsmith.argument_values({"order_id": "A-12"}, schema)
    assert [(value.value, value.kind) for value in values] == [("A-12", "id")]
