"""What is evaluated once stays evaluated, for each kind of cache; and files that are unfit."""

import os
import signal
import struct
import threading

import pytest

import zsmith
from support import command, engines, eventually, execute, write
from support.toys import KINDS, loaded_engine, toy_model
from zsmith import Agent

pytestmark = pytest.mark.xdist_group("engine")
SYSTEM = "You answer questions about the world, one by one, in a few plain words. " * 4
GREEDY = {"log.sink": "none", "local.temperature": 0, "local.max.tokens": 20, "local.seed": 1}


def one_answer(question="What is the capital of France?"):
    result = Agent(system_prompt=SYSTEM, config=GREEDY).run(question)
    print(result.usage.cache_read_tokens, ascii(result.text))


def starts(run, *arguments, **settings):
    reused, text = run(one_answer, *arguments, **settings).stdout.split(" ", 1)
    return int(reused), text


def test_a_second_start_skips_the_system_prompt_and_says_the_same(local, home):
    (_, text), (reused, again) = starts(local, local_cache_max_bytes=0), starts(local)
    assert not reused and text == again and "Paris" in text
    reused, again = starts(local)
    assert reused > 60 and text == again and starts(local, "Another?")[0] == reused
    (path,) = home.glob("cache/prompts/*")
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.one_engine
def test_a_damaged_or_foreign_state_is_discarded_and_the_folder_is_capped(
    in_engine, work, home, kind
):
    model = toy_model(work / "toy.gguf", kind)
    text = starts(in_engine, model=model)[1]
    (path,) = home.glob("cache/prompts/*")
    whole = path.read_bytes()
    assert (
        starts(in_engine, model=model) > (200, text) and starts(in_engine, model=model)[1] == text
    )
    for damaged in (whole[:-9], whole[:50] + b"\xff" * 8 + whole[58:], b"x" * 32 + whole[32:], b""):
        write(path, damaged)
        assert starts(in_engine, model=model) == (0, text) and path.stat().st_size == len(whole)
    os.utime(model, (1, 1))
    assert starts(in_engine, model=model, local_cache_max_bytes=len(whole) * 3 // 2) == (0, text)
    assert not path.exists() and len(list(home.glob("cache/prompts/*"))) == 1


def agents_take_turns():
    def talk(name, results):
        agent = Agent(system_prompt=f"You are {name}. " * 9, config=GREEDY)
        for number in range(4):
            results.append(agent.run(f"Question {number}, which has some length to it."))
            together.wait()

    together, found = threading.Barrier(3), {name: [] for name in "ABC"}
    threads = [threading.Thread(target=talk, args=pair) for pair in found.items()]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    for name, results in found.items():
        reused = [result.usage.cache_read_tokens for result in results[1:]]
        sizes = [result.usage.input_tokens for result in results]
        print(
            name, all(a >= b - 8 for a, b in zip(reused, sizes)), ascii([x.text for x in results])
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.one_engine
def test_parallel_agents_keep_their_prompts_and_get_their_own_answers(in_engine, work, kind):
    model = toy_model(work / "toy.gguf", kind)
    assert in_engine(agents_take_turns, model=model).stdout.count(" True ") == 3
    kept = in_engine(agents_take_turns, model=model, local_parallel=1).stdout
    anew = in_engine(agents_take_turns, model=model, local_cache_max_bytes=0, local_parallel=1)
    anew = anew.stdout
    assert kept.count(" True ") == 3 and kept.replace(" True ", " False ") == anew


def ctrl_c_within_one_batch():
    engine, outcomes = loaded_engine(), []
    name = "process" if engine.llama.has_batch_ext else "decode"
    decode = getattr(engine.api, name)

    def interrupted(*arguments):
        setattr(engine.api, name, decode)
        os.kill(os.getpid(), signal.SIGINT)
        eventually(lambda: engine.context._stop_flag.value)
        outcomes.append(decode(*arguments))
        return outcomes[0]

    agent = Agent(system_prompt="word " * 480, config=GREEDY)
    setattr(engine.api, name, interrupted)
    pytest.raises(KeyboardInterrupt, agent.run, "Hi")
    assert eventually(lambda: outcomes) == [2]  # llama.cpp's code for "aborted"
    assert "Paris" in agent.with_system_prompt(SYSTEM).run("What is the capital of France?").text


def test_ctrl_c_stops_a_long_prompt(local):
    local(ctrl_c_within_one_batch, local_context_length=1024)


def test_a_split_model_loads_by_any_part(in_engine, work):
    split = engines.require(next(engines.llama_server().parent.glob("*gguf-split"), None), "split")
    whole = toy_model(work / "toy.gguf")
    execute(split, "--split-max-tensors", 8, whole, work / "part")
    *_, last = sorted(work.glob("part-*"))
    assert starts(in_engine, model=last)[1] == starts(in_engine, model=whole)[1]


def test_lightmetals_file_is_a_fallback(in_engine, work, home):
    toy_model(work / "toy.gguf")
    write(
        home.parent / ".lightmetal/app.properties",
        f"model=toy.gguf\nmodels.directory={work}\ntop-k=7",
    )
    settings = {"llm.provider": "lightmetal", "local.library": write(work / "libllama.so", "")}
    for own, expected in (({}, 7), ({"lightmetal.top.k": 3}, 3)):
        config = zsmith.Config(given={**settings, **own})
        model = zsmith.open_model(zsmith.choose_model(config), config)
        assert (model.name, model._sampling(zsmith.Request("", [])).top_k) == ("toy", expected)


HEAD = b"GGUF" + struct.pack("<IQQ", 3, 0, 1)
KEY = struct.pack("<Q", 1) + b"k"


@pytest.mark.parametrize(
    "content",
    [
        b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0),
        HEAD + struct.pack("<Q", 2**33),
        HEAD + KEY + struct.pack("<IIQ", 9, 8, 2**31),
        HEAD + KEY + struct.pack("<IIQ", 9, 10, 2**31),
        {"block_count": 2**30},
        {"attention.head_count": 0},
    ],
    ids=range(6),
)
def test_a_hostile_header_is_an_error(library, work, content):
    path = work / "bad.gguf"
    toy_model(path, **content) if isinstance(content, dict) else write(path, content)
    done = command("run", "--model", path, f"-Dlocal.library={library}", "hi")
    assert done.returncode == 1 and f"zsmith: Cannot load {path}" in done.stderr
