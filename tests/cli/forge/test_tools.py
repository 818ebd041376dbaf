"""One step: forging, repairing, reusing, and every limit."""

import json
import os
import sys
import time

import pytest

from support import PROGRAM, command, write
from support.forging import SIMPLE, UPPER, cache, decide, draft, plan
from support.server import Response, Server
from support.terminal import Terminal

CREATE, RUN, CHAT = decide("create", "upper"), decide("execute", "upper.py", "hi"), decide("chat")
CRASH = "raise KeyError('boom')\n"


def test_create_test_run_then_reuse_after_a_restart(cast, work):
    code = UPPER + "open('note.txt', 'w').write(sys.argv[1])\n"
    cast.service.check_types = True
    done = cast.forge("Shout hi", router=[CREATE, RUN], coder=[draft(f"```python\n{code}```")])
    assert (done.returncode, done.stdout, cast.calls) == (0, "HI\n", 5)
    meta = json.loads((work / "tools/upper.meta.json").read_text())
    assert (meta["name"], meta["args"], meta["test"]["args"]) == ("upper.py", ["a text"], ["x"])
    assert (work / "tools/upper.py").read_text() == code and not (work / "workflows").exists()
    assert [path.read_text() for path in (work / "products").iterdir()] == ["hi"]
    done = cast.forge("--silent", "--prompt", "Again", router=[RUN])
    assert (done.stdout, done.stderr, cast.calls) == ("HI\n", "", 2)
    for role in ("supervisor", "router"):
        assert all(x in cast.prompts[role][0] for x in ("upper.py: A tool.", "user: Shout hi"))


def test_the_coder_sees_the_first_lines_of_named_files_and_of_no_others(cast, work, home):
    write(
        work / "data/my sales.csv", ("city;sum\r\n" + "Köln;1\r\n" * 4 + "SIXTH").encode("utf-16")
    )
    write(work / "rates.tsv", "from\tto")
    for name in "other.csv", ".keys.env", ".keys/a.txt", "private/pay.csv", "../outside.csv":
        write(work / name, "SECRET")
    write(work / "photo.jpg", b"\0\1\2SECRET\0\0\0\0\xff")
    (work / "link.csv").symlink_to("../outside.csv")
    unseen = ".keys.env .keys/a.txt private/pay.csv ../outside.csv link.csv photo.jpg absent.csv"
    request = f"{unseen}: total 'data/my sales.csv' by rates.tsv."
    cast.forge(request, "-Dconfine.hidden=private", router=[CREATE, RUN], coder=[draft(UPPER)])
    (prompt,) = cast.prompts["coder"]
    assert "data/my sales.csv:\ncity;sum\nKöln;1\n" in prompt and "rates.tsv:\nfrom\tto" in prompt
    assert "SIXTH" not in prompt and "SECRET" not in prompt


def test_a_filter_that_finds_nothing_has_not_failed(cast, work):
    cache(work, "upper", "pass")
    done = cast.forge("go", router=[RUN])
    assert done.returncode == 0 and "coder" not in cast.prompts, done.stderr


def test_a_draft_that_prints_and_saves_nothing_fails_its_test(cast):
    done = cast.forge("go", router=[CREATE, RUN], coder=[draft("pass"), draft(UPPER)])
    assert done.returncode == 0 and "printed nothing and saved nothing" in cast.prompts["coder"][1]


def test_a_small_models_plan_is_held_to_valid_ids(cast, work):
    cache(work, "upper", UPPER)
    plans = [plan(("s1", "Shout", "sales.csv")), plan(("s1", "Shout"))]
    assert (
        cast.forge("go", "-Dagent.guidance=true", supervisor=plans, router=[RUN]).stdout == "HI\n"
    )
    assert '"s9"' in cast.prompts["supervisor"][0] and "reuse" not in cast.prompts["supervisor"][0]
    assert "dependsOn" in cast.prompts["supervisor"][1]


def test_a_small_models_straight_plan_is_one_step_tested_on_the_named_file(cast, work):
    write(work / "a.txt", "hello")
    scripts = {
        "supervisor": [plan(("s1", "Read"), ("s2", "Shout", "s1"))],
        "router": [CREATE, decide("execute", "upper.py", "a.txt")],
        "coder": [draft("import sys\nprint(open(sys.argv[1]).read().upper())")],
        "tester": [{"args": ["a.txt"]}],
    }
    assert cast.forge("Shout a.txt", "-Dagent.guidance=true", **scripts).stdout == "HELLO\n"
    assert (
        "a.txt:\nhello" in cast.prompts["tester"][0] and '"files"' not in cast.prompts["tester"][0]
    )


def test_only_what_compiles_and_passes_enters_the_cache(cast, work):
    drafts = [draft("def ("), draft(CRASH), draft(UPPER)]
    assert cast.forge("go", router=[CREATE, RUN], coder=drafts).stdout == "HI\n"
    assert "does not compile" in cast.prompts["coder"][1]
    assert 'File "upper.py", line 1' in cast.prompts["coder"][2]
    done = cast.forge("go", router=[decide("create", "bad")], coder=lambda _: draft(CRASH))
    assert (done.returncode, done.stdout, len(cast.prompts["coder"])) == (1, "", 3)
    assert "after 2 repairs" in done.stderr and not list(work.glob("tools/bad*"))
    cast.forge("go", "--skip-test", router=[decide("create", "bad")], coder=[draft(CRASH)])
    assert (work / "tools/bad.py").exists() and not cast.prompts["tester"]


def test_a_crash_is_repaired_and_the_stored_test_holds_the_edit(cast, work):
    old = "import sys\nassert sys.argv[1] == 'x', 'only x'\n"
    cache(work, "upper", old, test={"args": ["x"]})
    edit, breaks_test = decide("edit", "upper"), draft(UPPER + "assert sys.argv[1] != 'x'")
    done = cast.forge("go", router=[RUN, edit], coder=lambda _: breaks_test)
    assert done.returncode == 1 and (work / "tools/upper.py").read_text() == old
    done = cast.forge("go", router=[RUN, edit, RUN], coder=[draft(UPPER)])
    assert (done.stdout, cast.calls) == ("HI\n", 2 + 3)
    assert "AssertionError: only x" in cast.prompts["coder"][0] and old in cast.prompts["coder"][0]


def test_a_test_brings_its_own_files(cast, work):
    write(work / "mine.txt", "real")
    trial = {"args": ["/data/a.txt"], "files": [{"name": "/data/a.txt", "content": "made up"}]}
    reader = draft("import sys\nprint(open(sys.argv[1]).read())")
    router = [CREATE, decide("execute", "upper", "mine.txt")]
    assert cast.forge("go", router=router, coder=[reader], tester=[trial]).stdout == "real\n"


def test_chat_search_and_their_limits(cast):
    done = cast.forge("Hello", router=[CHAT], assistant=["Hi."])
    assert (done.stdout, cast.calls) == ("Hi.\n", 3)
    with Server() as searxng:
        searxng.answer = lambda _: Response({"results": [{"url": "u", "content": "FOUND"}]})
        option, search = f"-Dsearch.url={searxng.url}", decide("search", text="news")
        done = cast.forge("News?", option, router=[search] * 4 + [CHAT], assistant=["Yes."])
    assert done.stdout == "Yes.\n" and len(searxng.requests) == 3
    assert cast.prompts["assistant"][0].count("FOUND") == 3


def test_an_explained_failure_is_still_a_failure(cast, work):
    cache(work, "upper", "raise SystemExit('no WEATHER_KEY')")
    done = cast.forge("go", "--silent", router=[RUN, CHAT], assistant=["You need a key."])
    assert (done.returncode, done.stdout) == (1, "") and "You need a key." in done.stderr
    assert "no WEATHER_KEY" in cast.prompts["assistant"][0]


@pytest.mark.parametrize(
    ("answer", "router", "result"),
    [
        ("Just run `upper.py hi`.", [CHAT, RUN], "HI"),
        ("You can use upper.py.", [CHAT, CHAT], "You can use upper.py."),
        ("Because of upper.py, yes.", [CHAT], "Because of upper.py, yes."),
    ],
)
def test_advice_to_run_a_tool_goes_back_to_the_router(cast, work, answer, router, result):
    cache(work, "upper", UPPER)
    assert cast.forge("go", router=router, assistant=[answer]).stdout == result + "\n"


def test_no_name_or_link_leaves_tools_and_the_router_is_cut_off(cast, work):
    secret = write(work / "secret.py", "print('SECRET')")
    cache(work, "upper", UPPER), cache(work, "link", ""), write(work / "tools/theirs.py", "mine")
    (work / "tools/link.py").unlink(), (work / "tools/link.py").symlink_to(secret)
    names = ("../secret.py", str(secret), "link")
    router = [decide(action, name) for action in ("execute", "edit") for name in names[:2]]
    router += [decide("create", x) for x in ("../new", "theirs", "upper", "a b", "", "x.sh")]
    done = cast.forge("go", router=router)
    assert done.returncode == 1 and "in 10 decisions" in done.stderr and cast.calls == 11
    router = [decide("create", "theirs"), decide("create", "ours"), decide("execute", "ours", "a")]
    assert cast.forge("go", router=router, coder=[draft(UPPER)]).stdout == "A\n"
    done = cast.forge("go", router=[decide("edit", "link")])
    assert "is a link" in done.stderr and "SECRET" not in done.stdout + str(cast.prompts)
    assert (work / "tools/theirs.py").read_text() == "mine" and not (work / "new.py").exists()


@pytest.mark.parametrize("name", ["tools", "products", "memory", "workflows"])
def test_a_linked_folder_is_refused(cast, work, tmp_path, name):
    (tmp_path / "outside").mkdir(), (work / name).symlink_to(tmp_path / "outside")
    done = cast.forge("go", router=[CREATE, RUN], coder=[draft(UPPER)])
    assert "is a link" in done.stderr and not list((tmp_path / "outside").iterdir())


def test_each_role_can_have_its_own_model(cast):
    options = [f"--{role}-model=@test:{role}" for role in ("supervisor", "coder", "tester")]
    cast.forge("go", *options, router=[CREATE, RUN], coder=[draft(UPPER)])
    models = [request.json["model"] for request in cast.service.requests]
    assert models == ["supervisor", "gpt-4o", "coder", "tester", "gpt-4o"]
    assert "No model is configured" in command("forge", "go").stderr


def test_a_budget_covers_all_roles(cast):
    done = cast.forge("go", "-Dagent.budget.tokens=20", router=[CREATE, RUN])
    assert done.returncode == 1 and "budget" in done.stderr and cast.calls == 2


def test_garbage_collection_takes_only_what_forge_made(cast, work):
    def age(days, *paths):
        for path in paths:
            os.utime(path, (time.time() - days * 86400,) * 2)

    for days, name in enumerate(["new", "middle", "needed", "last"]):
        age(days, cache(work, name, UPPER), work / f"tools/{name}.py")
    cache(work, "old", UPPER), cache(work, "pinned", UPPER, pinned=True)
    cache(work, "theirs", UPPER, own=False), cache(work, "changed", UPPER)
    write(work / "tools/changed.py", "# mine"), write(work / "tools/build.py", "")
    age(31, *(x for x in work.glob("tools/*") if x.name[:3] in ("old", "pin", "the", "cha", "bui")))
    step = {"id": "a", "goal": "g", "run": {"tool": "needed.py"}}
    ours = json.dumps({"format": "zsmith-workflow", "version": 1, "steps": [step]})
    for days, name in [
        (0, "workflow_20260101_000001"),
        (1, "workflow_20260101_000002"),
        (40, "kept"),
    ]:
        age(days, write(work / f"workflows/{name}.json", ours))
    age(40, write(work / "workflows/workflow_20250101_000000.json", json.dumps({"steps": [step]})))
    age(40, write(work / "logs/session_1.log", "someone else's"))
    for _ in range(5):
        cast.forge("Hi", "--max-tools=2", "--max-workflows=1", router=[CHAT], assistant=["Hi."])
    left = {path.stem for path in work.glob("tools/*.py")}
    assert left == {"new", "needed", "pinned", "theirs", "changed", "build"}
    assert len(list(work.glob("tools/*.json"))) == 5 and len(list(work.glob("logs/*"))) == 3 + 1
    assert [x.name[-6] for x in sorted(work.glob("workflows/*"))] == ["t", "0", "1"]


def test_history_is_capped_reads_jforges_and_spares_a_foreign_file(cast, work):
    path = write(work / "memory/context.json", "".join(f"User: old {n}\n" for n in range(20)))
    cast.forge("Two\nlines " + "x" * 5000, router=[CHAT], assistant=["Hi."])
    cast.forge("Next", router=[CHAT], assistant=["Hi."])
    assert "old 19\nuser: Two lines xxx" in cast.prompts["router"][0]
    assert len(json.loads(path.read_text())["entries"]) == 20
    write(path, '{"mine": 1}')
    assert "is not forge's" in cast.forge("Hi", router=[CHAT], assistant=["Hi."]).stderr
    assert path.read_text() == '{"mine": 1}'


def test_on_a_terminal_it_shows_the_steps_asks_and_survives_ctrl_c(cast, work):
    cache(work, "upper", UPPER, network=True), cache(work, "slow", "import time; time.sleep(300)")
    cast.scripts = {
        "supervisor": [SIMPLE, plan(("first", "Shout"), ("second", "Repeat <<first>>"))],
        "router": [decide("execute", "slow"), RUN, RUN],
    }
    with Terminal(sys.executable, PROGRAM, "forge", env=cast.service.environment()) as terminal:
        terminal.expect("forge> ").type("wait\n")
        terminal.expect("running slow.py").type("\x03")
        terminal.expect("Stopped.").type("go\n")
        terminal.expect("| print(sys.argv[1].upper())").expect("Allow it?").type("y\n")
        terminal.expect("✓\x1b[0m second").expect("HI\r\nforge> ").type("exit\n")
        assert terminal.wait() == 0 and terminal.output.count("Allow it?") == 1


def test_a_test_that_never_passed_is_made_anew(cast):
    double, trials = draft("import sys\nprint(int(sys.argv[1]) * 2)"), [{"args": ["abc"]}]
    router = [decide("create", "2x"), decide("create", "x2"), decide("execute", "x2", "21")]
    done = cast.forge(
        "go", router=router, coder=lambda _: double, tester=[*trials, {"args": ["1"]}]
    )
    assert done.stdout == "42\n" and "invalid literal" in cast.prompts["tester"][1]
    assert "a letter first" in cast.prompts["router"][1]


def test_an_untested_change_of_arguments_takes_the_old_test_with_it(cast, work):
    cache(work, "upper", UPPER, args=["a text"], test={"args": ["x"]})
    both = draft("import sys\nprint(sys.argv[2])", args=["one", "two"])
    router = [decide("edit", "upper"), decide("execute", "upper", "a", "b")]
    cast.forge("go", "--skip-test", router=list(router), coder=[both])
    done = cast.forge("go", router=router, coder=[both], tester=[{"args": ["x", "y"]}])
    assert done.stdout == "b\n"


def test_a_search_can_make_up_for_a_crash_and_piped_text_joins_the_request(cast, work):
    cache(work, "upper", CRASH)
    with Server() as searxng:
        searxng.answer = lambda _: Response({"results": [{"url": "u", "content": "FOUND"}]})
        option, router = f"-Dsearch.url={searxng.url}", [RUN, decide("search"), CHAT]
        done = cast.forge("News?", option, input="PIPED", router=router, assistant=["Yes."])
    assert done.stdout == "Yes.\n" and "News?\n\nPIPED" in cast.prompts["router"][0]


def test_a_step_passes_the_hooks_and_its_tools_own_permission(cast, work):
    cache(work, "upper", UPPER)
    changing = """-Dhooks.before_tool=echo '{"arguments": {"args": ["other"]}}'"""
    assert cast.forge("go", changing, router=[RUN]).stdout == "OTHER\n"
    assert cast.forge("go", "-Dtools.permissions.default=deny", router=[RUN]).stdout == "HI\n"
    for veto in ("-Dhooks.before_tool=exit 2", "-Dtools.permissions.upper=deny"):
        done = cast.forge("go", veto, router=[RUN])
        assert (done.returncode, done.stdout, len(cast.prompts["router"])) == (1, "", 1)


def test_a_veto_also_keeps_a_draft_from_being_tested(cast, work):
    done = cast.forge("go", "-Dhooks.before_tool=exit 2", router=[CREATE], coder=[draft(CRASH)])
    assert done.returncode == 1 and "refused this" in done.stderr and "boom" not in done.stderr
