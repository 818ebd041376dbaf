"""Many conversations in one batch, drafts that the model verifies, and ending in the middle."""

import atexit
import ctypes
import os
import signal
import threading
import time

import pytest

import zsmith
from support import ROOT, eventually, python
from support.toys import (
    KINDS,
    loaded_engine,
    loaded_scheduler,
    toy_model,
    vocabulary,
    watched_batches,
)
from zsmith import Agent, Tools

pytestmark = pytest.mark.xdist_group("engine")
SYSTEM = "You answer questions about the world, one by one, in a few plain words. " * 2
GREEDY = {"log.sink": "none", "local.temperature": 0, "local.max.tokens": 24, "local.seed": 1}
PROMPTS = [f"Question {number}: " + "abcdefgh"[number] * (5 + 9 * number) for number in range(8)]


def hold_until_all_have_arrived(count):
    """A toy model would finish one reply before the next thread has asked."""
    scheduler = loaded_scheduler()
    admit = scheduler._admit

    def patient():
        if len(scheduler._waiting) == count:
            scheduler._admit = admit
            admit()
        time.sleep(0.001)

    scheduler._admit = patient


def recorded_choices():
    """For each prompt from now on: the best token of each step, and its lead over the second."""
    engine, sample, choices = loaded_engine(), zsmith.Generation._sample, {}
    logits_of = engine.llama.bind("llama_", {"get_logits_ith": "ppi"}).get_logits_ith
    size = len(vocabulary()["tokenizer.ggml.tokens"])

    def recording(generation, row):
        logits = (ctypes.c_float * size).from_address(logits_of(engine.context.handle, row))
        second, best = sorted(range(size), key=logits.__getitem__)[-2:]
        steps = choices.setdefault(tuple(generation._plan.prompt), [])
        steps.append((best, logits[best] - logits[second]))
        sample(generation, row)

    zsmith.Generation._sample = recording
    return choices


def assert_alike(one, other):
    """A batch's size changes the last digits of the logits, so replies may part at a near-tie."""
    assert one.keys() == other.keys()
    for prompt in one:
        pairs = zip(one[prompt], other[prompt])
        lead = next((lead for (a, lead), (b, _) in pairs if a != b), None)
        assert len(one[prompt]) == len(other[prompt]) if lead is None else lead < 0.02


def in_turn_and_together(agent):
    choices = recorded_choices()
    hold_until_all_have_arrived(len(PROMPTS))
    batches = watched_batches()
    together = agent.map(PROMPTS)
    shared, chosen_together = list(batches), dict(choices)
    choices.clear()
    for prompt in PROMPTS:
        agent.fork().run(prompt)
    assert [result.error for result in together] == [None] * len(PROMPTS)
    assert len({result.text for result in together}) > 1
    assert_alike(chosen_together, choices)
    return together, shared


def map_shares_its_batches_and_its_system_prompt():
    results, batches = in_turn_and_together(Agent(system_prompt=SYSTEM, config=GREEDY))
    assert max(map(len, batches)) == 8 and len(batches) < 40
    assert sorted(result.usage.cache_read_tokens > len(SYSTEM) for result in results) == [
        False,
        *[True] * 7,
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_prompts_are_decoded_together_and_each_gets_its_own_answer(in_engine, work, kind):
    in_engine(map_shares_its_batches_and_its_system_prompt, model=toy_model(work / "t.gguf", kind))


def more_than_the_context_holds():
    scheduler, refusals = loaded_scheduler(), []
    make_room = scheduler._make_room
    scheduler._make_room = lambda: refusals.append(len(scheduler._running)) or make_room()
    in_turn_and_together(Agent(config={**GREEDY, "local.max.tokens": 100}))
    assert max(refusals) > 1


@pytest.mark.parametrize("cache_bytes", [0, 10**8])
def test_conversations_that_do_not_fit_together_take_turns(in_engine, work, cache_bytes):
    settings = {"local_context_length": 256, "local_cache_max_bytes": cache_bytes}
    in_engine(more_than_the_context_holds, model=toy_model(work / "toy.gguf"), **settings)


def the_context_grows_with_all_that_it_holds():
    zsmith._FIRST_CAPACITY = 64
    context = loaded_engine().context
    assert context.capacity == 64
    _, batches = in_turn_and_together(Agent(system_prompt=SYSTEM, config=GREEDY))
    assert context.capacity >= 1024
    evaluated = sum(len(tokens) for batch in batches for tokens in batch)
    assert evaluated < 8 * len(loaded_engine().tokenize(SYSTEM))  # so nothing was lost on the way


@pytest.mark.parametrize("kind", ["llama", "gemma2"])
def test_a_context_starts_small(in_engine, work, kind):
    model = toy_model(work / "toy.gguf", kind)
    in_engine(the_context_grows_with_all_that_it_holds, model=model, local_batch_size=32)


def replies_take_turns_in_a_split_batch():
    zsmith.BatchCosts.first_part = lambda _, size: 4 if size <= 8 else size
    _, batches = in_turn_and_together(Agent(config={**GREEDY, "local.draft.tokens": 0}))
    assert [len(batch) for batch in batches[-30:-4]] == [4] * 26


def test_replies_take_turns_in_a_split_batch(in_engine, work):
    in_engine(replies_take_turns_in_a_split_batch, model=toy_model(work / "toy.gguf"))


def one_is_cancelled_and_one_fails():
    alone = Agent(config=GREEDY).run("Hello").text
    agents = [Agent(config=GREEDY) for _ in range(3)]
    agents[1].with_listener(lambda event: event.kind == "text" and agents[1].cancel())
    take, outcomes = zsmith.Generation._take, {}

    def failing(self, *token):
        if "Fail" in self._plan.rendered.text:
            raise zsmith.ModelError("Only this one.")
        take(self, *token)

    def run(agent, prompt):
        try:
            outcomes[prompt] = agent.run(prompt)
        except zsmith.ModelError as error:
            outcomes[prompt] = str(error)

    zsmith.Generation._take = failing
    hold_until_all_have_arrived(3)
    threads = [threading.Thread(target=run, args=x) for x in zip(agents, ["Hello", "Go", "Fail"])]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes["Hello"].text == alone and outcomes["Go"].stop_reason == "cancelled"
    assert outcomes["Fail"] == "Only this one."


def test_what_happens_to_one_reply_leaves_the_others_alone(in_engine, work):
    in_engine(one_is_cancelled_and_one_fails, model=toy_model(work / "toy.gguf"))


def a_listener_asks_the_same_model():
    answers = []
    agent = Agent(config=GREEDY)
    agent.with_listener(
        lambda x: (
            x.kind == "text" and not answers and answers.append(Agent(config=GREEDY).chat("a"))
        )
    )
    assert agent.chat("a") == answers[0]


def test_a_slow_listener_does_not_hold_the_model(in_engine, work):
    in_engine(a_listener_asks_the_same_model, model=toy_model(work / "toy.gguf"))


def drafts_change_only_the_number_of_batches():
    batches = watched_batches()

    def run(prompt, drafted, **settings):
        batches.clear()
        config = {**GREEDY, "local.max.tokens": 60, "local.draft.tokens": drafted, **settings}
        result = Agent(config=config).run(prompt)
        return (result.text, result.usage.output_tokens, result.stop_reason), len(batches)

    choices = recorded_choices()
    steps = sum(run(prompt, 0)[1] for prompt in PROMPTS)
    plain = dict(choices)
    choices.clear()
    assert sum(run(prompt, 15)[1] for prompt in PROMPTS) < steps * 0.8  # noise repeats itself
    assert_alike(plain, choices)
    alike = 0
    for seed in range(12):  # a draw that falls on the last digits may differ too
        sampled = {"local.temperature": 0.3, "local.seed": seed, "local.top.k": 2}
        alike += run("abc", 0, **sampled)[0] == run("abc", 15, **sampled)[0]
    assert alike >= 9


def test_drafts_change_only_the_number_of_batches(in_engine, work):
    in_engine(drafts_change_only_the_number_of_batches, model=toy_model(work / "toy.gguf"))


def wrong_drafts_leave_no_trace():
    def run(drafted):
        config = {**GREEDY, "local.draft.tokens": drafted}
        return Agent(config=config).run("What is the capital of France?").text

    plain, batches = run(0), watched_batches()
    nonsense = [zsmith.DraftedToken(token, 1.0) for token in loaded_engine().tokenize(" a b c")]
    zsmith.Generation.draft = lambda _: nonsense
    assert run(15) == plain and "Paris" in plain
    assert all(tokens[-3:] == [x.token for x in nonsense] for (tokens,) in batches)


def a_second_call_is_drafted_from_the_first():
    batches, steps = watched_batches(), []
    config = {**GREEDY, "local.max.tokens": 60, "local.seed": None, "agent.guidance": False}
    zsmith.BatchCosts.record = lambda *_: None  # so the typical costs decide, and no timing
    for question in ("Hello.", "What is 12 + 30?", "What is 12 + 30?"):
        if len(steps) < 2:
            loaded_scheduler()._draft_memory.calls.clear()
        batches.clear()
        Agent(tools=[Tools.CALCULATOR], max_iterations=1, config=config).run(question)
        steps.append(len(batches))
    assert steps[2] < steps[1]


@pytest.mark.parametrize(
    "check", [wrong_drafts_leave_no_trace, a_second_call_is_drafted_from_the_first]
)
@pytest.mark.one_engine
def test_drafts_on_the_small_model(local, check):
    local(check)


def ctrl_c_while_the_library_logs():
    read_log, signals = zsmith.Llama._read_log, [signal.SIGINT]

    def interrupted(self, level, text, data):
        if b"llama_model_loader" in text and signals:
            os.kill(os.getpid(), signals.pop())
            time.sleep(0.3)
        read_log(self, level, text, data)

    zsmith.Llama._read_log = interrupted
    pytest.raises(KeyboardInterrupt, Agent(config=GREEDY).run, "Hi")
    assert Agent(config=GREEDY).run("Hi").usage.output_tokens


def test_ctrl_c_during_a_load_is_not_swallowed(in_engine, work):
    in_engine(ctrl_c_while_the_library_logs, model=toy_model(work / "toy.gguf"))


def exit_while_a_daemon_thread_generates():
    worker, reasons = threading.Thread(daemon=True), []
    atexit.register(lambda: (worker.join(), print(*reasons)))  # runs after the model's own
    api, batches = loaded_engine().api, watched_batches()
    free = api.model_free
    api.model_free = lambda model: (free(model), print("freed after", len(batches) < 3000))
    config = {**GREEDY, "local.max.tokens": 3500, "local.draft.tokens": 0}

    def until_stopped():
        reasons.append(Agent(config=config).run("Hi").stop_reason)
        reasons.append(Agent(config=config).run("Hi").stop_reason)

    worker.run = until_stopped
    worker.start()
    eventually(lambda: len(batches) > 5)


def test_at_exit_the_reply_is_stopped_and_the_model_freed(in_engine, work):
    done = in_engine(exit_while_a_daemon_thread_generates, model=toy_model(work / "toy.gguf"))
    assert (done.stdout, done.stderr) == ("freed after True\ncancelled cancelled\n", "")


def a_forked_child_asks_too():
    Agent(config=GREEDY).run("Hi")
    if not os.fork():
        with pytest.raises(zsmith.ModelError, match="spawn"):
            Agent(config=GREEDY).run("Hi")
        raise SystemExit(7)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7 and Agent(config=GREEDY).run("Hi").text


def test_a_forked_child_gets_an_error_and_leaves_the_model_alone(in_engine, work):
    in_engine(a_forked_child_asks_too, model=toy_model(work / "toy.gguf"))


def test_a_failed_load_is_tried_again(library, work):
    code = f"""import shutil, zsmith
agent = zsmith.Agent(model="m.gguf", config={{"local.library": "{library}", "local.max.tokens": 2}})
try:
    agent.run("hi")
except zsmith.ModelError:
    shutil.copy("whole.gguf", "m.gguf")
    print(agent.run("hi").stop_reason)"""
    (work / "m.gguf").write_bytes(toy_model(work / "whole.gguf").read_bytes()[:-999])
    assert python("-c", code, env={"PYTHONPATH": str(ROOT)}).stdout == "max_tokens\n"
