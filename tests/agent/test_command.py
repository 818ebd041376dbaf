import json
import os
import re
import sys

import pytest

from support import call, command, python, scripted, write
from support.server import Response
from support.terminal import Terminal

DRIVEN = "from zsmith import Agent\nAgent('driven', 'Sum it up.'){}.main(act=True)"


@pytest.mark.parametrize(("own", "sent"), [(None, "Speak French."), ("Be brief.", "Be brief.")])
def test_a_script_without_a_system_prompt_takes_one_from_its_options(own, sent):
    agent, model = scripted("ok", system=own)
    with pytest.raises(SystemExit):
        agent.main(["-Dagent.system.prompt=Speak French.", "hi"])
    assert model.requests[0].system == sent


@pytest.mark.parametrize(("piped", "prompt"), [("the text", "the text"), ("", "go")])
def test_a_script_that_acts_gets_what_is_piped_in(chat, piped, prompt):
    python("-c", DRIVEN.format(""), input=piped, env=chat.will("ok").environment())
    assert chat.sent["messages"][-1]["content"] == prompt


def test_piped_text_that_no_question_took_is_reported(chat):
    script = DRIVEN.format(".with_user_io_tools()")
    done = python("-c", script, input="the text", env=chat.will("ok").environment())
    assert "piped input was not used" in done.stderr


@pytest.mark.parametrize(
    "words",
    ["--file a.txt b.txt Sum", "Sum --file a.txt b.txt", "--documents a.txt folder Sum"],
)
def test_a_second_path_does_not_become_prompt_text(chat, work, words):
    for name in ("a.txt", "b.txt", "folder/c.txt"):
        write(work / name, "text")
    done = command("run", *words.split(), env=chat.will("ok").environment())
    assert done.returncode == 2 and "takes one path" in done.stderr and not chat.requests


def test_a_new_script_is_a_whole_command(chat, work):
    assert "./helper" in command("new", "helper").stdout
    assert "exists already" in command("new", "helper").stderr and os.access("helper", os.X_OK)
    assert "Answers questions about a text" in python("helper", "--help").stdout
    chat.will(call("count_words", text="a b"), "Two.", "Again.", Response({"error": "bad"}, 400))
    options = dict(env=chat.environment())
    done = python("helper", "Count", "--session", "s", "--json", "this", input="a b", **options)
    assert json.loads(done.stdout)["calls"][0]["result"] == "2"
    assert chat.sent["messages"][1]["content"] == "Count this\n\na b"
    done = python(
        "helper", "--session=s", "--model=@test:other", "-Dlog.sink=none", "more", **options
    )
    assert (done.stdout, done.stderr, chat.sent["model"]) == ("Again.\n", "", "other")
    assert len(chat.sent["messages"]) == 6
    done = python("helper", "-Dlog.sink=none", "fail", **options)
    assert done.returncode == 1 and re.fullmatch("helper: .*bad.*\n", done.stderr)
    assert python("helper", **options).returncode == 2


def test_on_a_terminal_it_is_a_conversation(chat):
    command("new", "helper")
    chat.will("First.", Response({"error": "bad"}, 400), "Second.")
    with Terminal(sys.executable, "helper", env=chat.environment()) as terminal:
        terminal.expect("> ").type("one\n")
        terminal.expect("First.").type("two\n")
        terminal.expect("bad").type("three\n")
        terminal.output = terminal.expect("Second.").output.rpartition("Second.")[2]
        terminal.expect("> ").type("\x04")
        assert terminal.wait() == 0 and len(chat.sent["messages"]) == 4


@pytest.mark.parametrize("word", ["exit", "/quit"])
def test_a_conversations_own_words_are_not_sent_to_the_model(chat, word):
    command("new", "helper")
    chat.will("First.", "Second.")
    with Terminal(sys.executable, "helper", env=chat.environment()) as terminal:
        terminal.expect("> ").type("/help\n")
        terminal.expect("Anything else goes to the model").type("/modle\n")
        terminal.expect("There is no command /modle").type("one\n")
        terminal.expect("First.").type("/clear\n")
        terminal.expect("forgotten").type("/etc/hosts is what?\n")
        terminal.expect("Second.").type(word + "\n")
        assert terminal.wait() == 0
    assert len(chat.requests) == 2 and len(chat.sent["messages"]) == 2


@pytest.mark.parametrize(
    "opening", ["log = open('log.txt', 'w')", "class log: write = open('log.txt', 'w').write"]
)
def test_a_file_that_a_script_leaves_open_is_written(chat, work, opening):
    script = f"""import zsmith
{opening}
def note(): log.write("kept")
zsmith.Agent(tools=[zsmith.tool(note, safe=True)]).main()"""
    chat.will(call("note"), "Done.")
    assert python(write(work / "s.py", script), "go", env=chat.environment()).stdout == "Done.\n"
    assert (work / "log.txt").read_text() == "kept"


def test_a_script_with_nothing_to_finalise_skips_the_last_collections(chat, work):
    script = """import atexit, gc, zsmith
atexit.register(lambda: print(gc.get_freeze_count() > 10_000))
zsmith.Agent().main()"""
    done = python(write(work / "s.py", script), "go", env=chat.will("Done.").environment())
    assert done.stdout == "Done.\nTrue\n"
