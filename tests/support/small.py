"""A scripted small model, which also answers guidance's questions, and a desk to work at."""

import json

import zsmith
from zsmith import Agent, ScriptedModel, tool

from . import User, call
from .replies import reply

ANSWER = call("answer")
QUESTIONS = {
    question.brief: name.lower()
    for name, question in vars(zsmith).items()
    if isinstance(question, zsmith.Question)
}


def judging(**answers):
    """A judge with these answers, by question. One may be a function of the case's text."""

    def judge(request):
        answer = answers.get(QUESTIONS[request.system])
        return answer(request.messages[-1].text) if callable(answer) else answer

    return judge


class Constrained(ScriptedModel):
    """Stands for the local model, and rejects a script that its grammar would not allow."""

    takes_constraints = True

    def complete(self, request, scope):
        reply = super().complete(request, scope)
        names = [block["name"] for block in reply.content if block["type"] == "tool_use"]
        assert {"any": names, "none": not names, "auto": True}[request.tool_choice]
        assert not names or names[0] in request.constraints.tools
        return reply


def judged(service, **answers):
    """Have a service answer guidance's questions in words, beside its script and its requests."""
    scripted_answer = service.answer

    def answer(request):
        for brief, name in QUESTIONS.items():
            if json.dumps(brief)[1:-1] in json.dumps(request.json):
                service.check(request)
                service.requests.remove(request)
                stream = request.json.get("stream") or ":stream" in request.path
                return reply(service.wire, answers[name], stream=stream)
        return scripted_answer(request)

    service.answer = answer
    return service


class Desk:
    """Tools that note each call that reaches them. All are allowed, and nobody is there."""

    def __init__(self, *statuses):
        self.ran = []
        self.user = User(None)
        self.system = None
        self.settings = {}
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

    def status(self):
        self.ran.append("status")
        status = self._statuses.pop(0)
        if isinstance(status, Exception):
            raise status
        return status

    def close_ticket(self, ticket_id: str):
        self.ran.append(f"closed {ticket_id}")
        return f"There is no {ticket_id}." if ticket_id == "T-9000" else "Closed."

    def refund(self, amount: float):
        self.ran.append(amount)

    def make_agent(self, *replies, model=ScriptedModel, **answers):
        safe = self.find_ticket, self.get_ticket, self.status
        tools = [*(tool(each, safe=True) for each in safe), self.close_ticket, self.refund]
        config = {"agent.guidance": True, "tools.permissions.default": "allow", **self.settings}
        config["llm.require.first.tool.call"] = False
        self.model = model(replies, judge=judging(**answers))
        self.events = []
        self.agent = Agent(None, self.system, model=self.model, tools=tools, config=config)
        return self.agent.with_user(self.user).with_listener(self.events.append)

    def run(self, prompt, *replies, **options):
        return self.make_agent(*replies, **options).run(prompt)

    @property
    def rules(self):
        return [event.meta["rule"] for event in self.events if event.kind == "guidance"]

    @property
    def streamed(self):
        return "".join(event.text for event in self.events if event.kind == "text")


def close(ticket_id):
    return call("close_ticket", ticket_id=ticket_id)


def get(ticket_id):
    return call("get_ticket", ticket_id=ticket_id)


FIND = call("find_ticket", title="printer")
STATUS = call("status")
