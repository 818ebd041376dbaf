import json

import pytest

from support import command, write
from support.service import KEY

SCRIPT = '''
from dataclasses import dataclass
from zsmith import Agent, Model, Reply, tool

@dataclass
class Sum:
    total: int
    note: str = ""

@tool(safe=True)
def add(a: int, b: int):
    return a + b

class Parrot(Model):
    """Adds if it is told to, and otherwise says the first line back."""

    def complete(self, request, scope):
        prompt = request.messages[0].text.splitlines()[0].split("Give your")[0]
        with open("asked", "a") as file:
            print(prompt, file=file)
        if prompt == "crash":
            raise RuntimeError("out of seed")
        if prompt == "add" and len(request.messages) == 1:
            return Reply([{"type": "tool_use", "name": "add", "input": {"a": 1, "b": 2}}])
        return Reply([{"type": "text", "text": prompt if request.system != "Mute" else "-"}])

agent = Agent(model=Parrot(), tools=[add])
print("what a script prints")

def broken():
    raise SystemExit("no database")

def is_short(result, calls):
    return len(result.text) < 6

def divides(result, calls):
    return 1 / len(calls)
'''


@pytest.fixture
def evaluate(work):
    write(work / "agent.py", SCRIPT)

    def run(cases, *options):
        lines = (json.dumps(case) for case in cases)
        write(work / "cases.jsonl", cases if isinstance(cases, bytes) else "\n".join(lines))
        return command("eval", "cases.jsonl", "agent.py", *options)

    return run


def problems(done):
    return [row["problems"] for row in json.loads(done.stdout)["results"]]


HELLO = {"prompt": "Hello", "contains": "hello"}
EXPECTATIONS = [
    ({"prompt": "Hi", "contains": ["hi", "ho"]}, 'the answer lacks "ho"'),
    ({"prompt": "Hi", "excludes": ["HI", "ho"]}, 'the answer has "HI"'),
    ({"prompt": "Hi", "matches": ["^H", "^h"]}, "the answer does not match ^h"),
    ({"prompt": "Hi", "calls": ["add"]}, "it did not call add"),
    ({"prompt": "add", "calls": [{"tool": "add", "arguments": {"a": 1}}]}, None),
    (
        {"prompt": "add", "calls": {"tool": "add", "arguments": {"a": 2}}},
        'it did not call add with {"a":2}',
    ),
    ({"prompt": "add", "no_calls": True}, 'it called add with {"a":1,"b":2}'),
    ({"prompt": "add", "no_calls": [{"tool": "add", "arguments": {"a": 2}}]}, None),
    ({"prompt": '{"total": 3}', "output_type": "Sum", "output": {"total": 3}}, None),
    (
        {"prompt": '{"total": 3}', "output_type": "Sum", "output": {"total": 4}},
        'the output is {"total":3,"note":""}, not {"total":4}',
    ),
    ({"prompt": "Hi", "check": "is_short"}, None),
    ({"prompt": "Hi there", "check": "is_short"}, "is_short returned False"),
]


def test_each_kind_of_expectation(evaluate):
    done = evaluate([case for case, _ in EXPECTATIONS], "--json")
    assert problems(done) == [[problem] if problem else [] for _, problem in EXPECTATIONS]


def test_a_call_that_was_denied_does_not_count_as_made(evaluate):
    done = evaluate([{"prompt": "add", "calls": "add"}], "--json", "-Dtools.permissions.add=deny")
    assert problems(done) == [["its call to add was denied"]]


@pytest.mark.parametrize(
    ("field", "pattern", "problem"),
    [
        ("no_calls", "ad", 'no tool "ad". Did you mean add?'),
        ("calls", "sub", 'no tool "sub"'),
        ("no_calls", {"tool": "add", "arguments": {"c": 1}}, 'unknown field "c"'),
        ("no_calls", {"tool": "add", "arguments": {"a": "1"}}, 'the arguments as {"a":1}'),
    ],
)
def test_a_call_that_no_run_could_make_is_refused_by_line(evaluate, work, field, pattern, problem):
    done = evaluate([HELLO, {"prompt": "add", field: [pattern]}])
    assert done.returncode == 1 and not (work / "asked").exists()
    assert "cases.jsonl, line 2" in done.stderr and problem in done.stderr


def test_a_call_that_was_rejected_does_not_count_as_made(evaluate, work):
    write(work / "agent.py", SCRIPT.replace('"b": 2', '"b": "two"'))
    failing = {"tool": "add", "outcome": "error"}
    done = evaluate([{"prompt": "add", "calls": "add"}], "--json")
    assert problems(done)[0][0].startswith("its call to add ended in error")
    assert problems(evaluate([{"prompt": "add", "calls": [failing]}], "--json")) == [[]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("system.prompt", "Be brief."),
        ("app.properties", "agent.temperature=0.9"),
        ("helper.py", "LIMIT = 2"),
    ],
)
def test_a_stored_result_does_not_outlive_a_file_that_it_rests_on(evaluate, work, name, text):
    write(work / "agent.py", SCRIPT + "\ndef later():\n    import helper\n")
    write(work / "helper.py", "LIMIT = 1")
    for _ in range(2):
        evaluate([HELLO], "--out", "scores.jsonl")
    assert (work / "asked").read_text() == "Hello\n"
    write(work / name, text)
    evaluate([HELLO], "--out", "scores.jsonl")
    assert (work / "asked").read_text() == "Hello\n" * 2


def test_the_table_the_failures_and_the_threshold(evaluate):
    cases = [HELLO, {"id": "sum", "prompt": "add", "contains": "3"}]
    done = evaluate(cases, "--runs", "2")
    *failures, heading, scores = done.stdout.splitlines()
    assert failures[:4] == [
        "FAILED sum (Parrot, run 1)",
        '  the answer lacks "3"',
        '  call: add {"a":1,"b":2} -> 3',
        "  answer: add",
    ]
    assert heading.split()[:4] == ["MODEL", "PASSED", "RATE", "TURNS"]
    assert scores.split()[:6] == ["Parrot", "2", "of", "4", "50.0%", "1.5"]
    assert done.returncode == 1
    assert evaluate(cases, "--threshold", "50%").returncode == 0


def test_each_prompt_and_each_model_gets_a_line(evaluate, chat, work):
    done = evaluate([HELLO], "--system", "Talk", "--system", "Mute", "--json")
    scores = json.loads(done.stdout)["scores"]
    assert [(score["system"], score["passed"]) for score in scores] == [("Talk", 1), ("Mute", 0)]
    chat.script += ["Hello", "Bye"]
    models = "--model", "openai:one", "--model", "openai:two"
    keys = {"OPENAI_BASE_URL": chat.url + "/v1", "OPENAI_API_KEY": KEY}
    done = command("eval", "cases.jsonl", *models, "--json", env=keys)
    assert [score["passed"] for score in json.loads(done.stdout)["scores"]] == [1, 0]
    assert [request.json["model"] for request in chat.requests] == ["one", "two"]


def test_a_case_that_raises_costs_only_that_case(evaluate):
    cases = [
        {**HELLO, "prompt": "crash"},
        {**HELLO, "agent": "broken"},
        {**HELLO, "check": "divides"},
    ]
    found = problems(evaluate([*cases, HELLO], "--json"))
    causes = "out of seed", "no database", "divides raised ZeroDivisionError"
    assert all(cause in problem for cause, (problem,) in zip(causes, found)) and found[3] == []


def test_it_goes_on_from_stored_results_but_not_from_errors_or_changed_cases(evaluate, work):
    cases = [HELLO, {**HELLO, "prompt": "crash"}, {**HELLO, "prompt": "Hello you"}]
    evaluate(cases, "--out", "out.jsonl")
    with open(work / "out.jsonl", "a") as file:
        file.write('{"case": "cut by a ki')
    (work / "asked").unlink()
    cases[2]["prompt"] = "Hello all"
    done = evaluate(cases, "--out", "out.jsonl")
    assert sorted((work / "asked").read_text().splitlines()) == ["Hello all", "crash"]
    assert "2 of 3" in done.stdout and "Line 5 of out.jsonl is damaged" in done.stderr


def test_another_file_is_not_written_to(evaluate, work):
    assert "holds no results" in evaluate([HELLO], "--out", "agent.py").stderr
    assert (work / "agent.py").read_text() == SCRIPT


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b'{"prompt": "a",', "it is not JSON"),
        (b'{"prompt": "a", "contain": "b"}', "Did you mean"),
        (b'{"prompt": "a"}', "nothing must hold"),
        (b'{"prompt": "a", "contains": 42}', "takes a text in quotes"),
        (b'{"prompt": "a", "matches": "("}', "no regular expression"),
        (b'{"prompt": "a", "check": "is_shrt"}', "no script defines `is_shrt`"),
        (b'{"prompt": "a", "contains": "a", "id": "line 1"}', "an earlier case has the id"),
    ],
)
def test_a_malformed_file_is_refused_by_line_before_anything_runs(evaluate, work, line, said):
    done = evaluate(b"\xef\xbb\xbf" + json.dumps(HELLO).encode() + b"\r\n\r\n" + line)
    assert "cases.jsonl, line 3: " in done.stderr and said in done.stderr
    assert done.returncode == 1 and not (work / "asked").exists()


def test_runs_that_pass_become_examples_and_those_in_the_file_stay(evaluate, work):
    cases = [{"prompt": "add", "calls": ["add"]}, {"prompt": "no", "contains": "yes"}]
    evaluate(cases, "--out", "kept.jsonl")
    done = evaluate(cases, "--out", "kept.jsonl", "--runs", "2", "--save-examples", "good.jsonl")
    assert "Added 1 example to good.jsonl." in done.stderr
    evaluate([cases[0], {"prompt": "hi", "contains": "hi"}], "--save-examples", "good.jsonl")
    saved = [json.loads(line) for line in (work / "good.jsonl").read_text().splitlines()]
    assert [len(messages) for messages in saved] == [4, 2]
    assert saved[0][1]["content"][0]["input"] == {"a": 1, "b": 2}
    # The parrot says the first prompt back, which is now an example's.
    taught = evaluate([{"prompt": "other", "contains": "add"}], "--examples", "good.jsonl")
    assert taught.returncode == 0, taught.stdout


def test_examples_are_not_saved_over_another_file(evaluate, work):
    done = evaluate([{"prompt": "hi", "contains": "hi"}], "--save-examples", "cases.jsonl")
    assert "cases.jsonl, line 1 is no example" in done.stderr
    assert not (work / "asked").exists()
