#!/usr/bin/env python3
"""The Berkeley Function Calling Leaderboard, by its own checkers: zsmith beside llama-server.

It needs `pip install --no-deps bfcl-eval==2026.3.23 mpmath`. A single-turn category is 20 cases,
evenly spaced, and its score is for the first reply. `multi_turn` is the 20 cases of
multi_turn_base that use only TradingBot. Sampling is greedy.
"""

import collections
import concurrent.futures
import copy
import functools
import importlib.util
import json
import sys
import types
import uuid
from pathlib import Path

from local_bench import SYSTEM, Bench, Journal, bench_parser, empty_home, zsmith
from measure import heading, row
from plain_loop import PlainLoop

CATEGORIES = ("multiple", "parallel", "irrelevance", "multi_turn")
CASES_EACH = 20
MOST_STEPS = 8  # in one turn of the user
MOST_TOKENS = 400  # in one reply
CONTEXT = 16384
AT_ONCE = 4
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array", "any": "string"}


def stand_in_for_model_table():
    """The real one imports every vendor's SDK. The checkers ask it only about dots in names."""
    module = types.ModuleType("bfcl_eval.constants.model_config")
    entry = types.SimpleNamespace(underscore_to_dot=True)
    module.MODEL_CONFIG_MAPPING = collections.defaultdict(lambda: entry)
    sys.modules[module.__name__] = module


def data_lines(name):
    package = Path(importlib.util.find_spec("bfcl_eval").origin).parent
    return [json.loads(line) for line in (package / "data" / name).read_text().splitlines()]


def cases_of(category):
    """Each case, with what is right under "truth"."""
    name = f"BFCL_v4_{category}.json".replace("multi_turn", "multi_turn_base")
    cases = data_lines(name)
    if category != "irrelevance":
        for case, answer in zip(cases, data_lines(f"possible_answer/{name}")):
            case["truth"] = answer["ground_truth"]
    if category == "multi_turn":
        return [case for case in cases if case["involved_classes"] == ["TradingBot"]]
    return cases[:: len(cases) // CASES_EACH][:CASES_EACH]


def json_schema(schema):
    """Name the types as JSON Schema does."""
    if not isinstance(schema, dict):
        return schema
    made = {key: json_schema(value) for key, value in schema.items()}
    if isinstance(made.get("type"), str):
        made["type"] = JSON_TYPES.get(made["type"], made["type"])
    return made


def api_function(function):
    return {
        "name": function["name"].replace(".", "_"),
        "description": function["description"],
        "parameters": json_schema(function["parameters"]),
    }


def zsmith_conversation(bench, functions, perform):
    """Return a function that takes a prompt and a limit of turns, and returns the answer."""

    def as_tool(function):
        def execute(**arguments):
            return perform(function["name"], arguments)

        about = {"name": function["name"], "description": function["description"]}
        return zsmith.tool(execute, schema=function["parameters"], **about)

    settings = {**bench.settings, "local.context.length": CONTEXT, "llm.max.tokens": MOST_TOKENS}
    settings["tools.permissions.default"] = "allow"
    tools = map(as_tool, functions)
    agent = zsmith.Agent(system_prompt=SYSTEM, tools=tools, config=settings, temperature=0)

    def run(prompt, most_turns):
        zsmith.conversation_of(agent).definition.config.set("agent.max.iterations", most_turns)
        return agent.run(prompt).text

    return run


def served_conversation(url, functions, perform):
    return PlainLoop(url, functions, perform, temperature=0, max_tokens=MOST_TOKENS).run


def prompt_of(turn):
    return "\n\n".join(message["content"] for message in turn)


def single_turn(category, conversation, case):
    from bfcl_eval.constants.enums import Language
    from bfcl_eval.eval_checker.ast_eval.ast_checker import ast_checker

    calls = []
    functions = list(map(api_function, case["function"]))
    run = conversation(functions, lambda name, arguments: calls.append({name: arguments}))
    answer = run(prompt_of(case["question"][0]), 1)
    if category == "irrelevance":
        return {"passed": not calls, "calls": calls, "answers": [answer]}
    verdict = ast_checker(case["function"], calls, case["truth"], Language.PYTHON, category, "any")
    return {"passed": verdict["valid"], "calls": calls, "why": verdict.get("error")}


def multi_turn(conversation, case):
    """The checker stops at the first turn that is wrong, so the later ones are not run."""
    from bfcl_eval.eval_checker.multi_turn_eval.func_source_code.trading_bot import TradingBot
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker

    bot = TradingBot()
    bot._load_scenario(copy.deepcopy(case["initial_config"]["TradingBot"]))
    functions = list(map(api_function, data_lines("multi_turn_func_doc/trading_bot.json")))
    parameters = {each["name"]: each["parameters"]["properties"] for each in functions}
    turns = []
    answers = []

    def perform(name, arguments):
        # The checker evaluates these strings, so they hold only known names and JSON values.
        if not arguments.keys() <= parameters[name].keys():
            raise ValueError(f"{name} takes {', '.join(parameters[name])}")
        keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
        turns[-1].append([f"{name}({keywords})"])
        return json.dumps(getattr(bot, name)(**arguments), default=str)

    run = conversation(functions, perform)
    for turn in case["question"]:
        turns.append([])
        answers.append(run(prompt_of(turn), MOST_STEPS))
        fresh_name = "run_" + uuid.uuid4().hex  # the checker keeps a bot for each name
        truth = case["truth"][: len(turns)]
        verdict = multi_turn_checker(turns, truth, case, "multi_turn_base", fresh_name)
        if not verdict["valid"]:
            break
    why = verdict.get("error_message")
    return {"passed": verdict["valid"], "calls": turns, "answers": answers, "why": why}


def run_category(category, harness, conversation, journal):
    judge = multi_turn if category == "multi_turn" else functools.partial(single_turn, category)
    todo = [case for case in cases_of(category) if (harness, case["id"]) not in journal.rows]

    def run_case(case):
        found = judge(conversation, case)
        journal.add({"harness": harness, "id": case["id"], "category": category, **found})

    with concurrent.futures.ThreadPoolExecutor(AT_ONCE) as pool:
        if category == "multi_turn" and todo:  # so that the others find its tools evaluated
            run_case(todo.pop(0))
        list(pool.map(run_case, todo))


def score(journal, harness, category):
    rows = [
        x for x in journal.rows.values() if (x["harness"], x["category"]) == (harness, category)
    ]
    return f"{sum(x['passed'] for x in rows)} of {len(rows)}"


def main():
    parser = bench_parser(__doc__)
    parser.add_argument("harness", choices=["zsmith", "llama-server"])
    parser.add_argument("categories", nargs="+", choices=CATEGORIES)
    parser.add_argument("--out", required=True, help="the results so far, of both harnesses")
    options = parser.parse_args()
    stand_in_for_model_table()
    journal = Journal(options.out)
    bench = Bench(options)

    def run_all(conversation):
        for category in options.categories:
            run_category(category, options.harness, conversation, journal)

    with empty_home():
        if options.harness == "zsmith":
            run_all(functools.partial(zsmith_conversation, bench))
        else:
            with bench.server_url("--kv-unified", slots=AT_ONCE, context=CONTEXT) as url:
                run_all(functools.partial(served_conversation, url))
    heading("Category", "zsmith", "llama-server")
    for category in CATEGORIES:
        row(category, *(score(journal, name, category) for name in ("zsmith", "llama-server")))


if __name__ == "__main__":
    main()
