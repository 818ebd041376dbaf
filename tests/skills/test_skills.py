import pytest

from support import PNG, ROOT, call, execute, scripted, use, write
from zsmith import Agent, ConfigError, SkillStore, split_frontmatter
from zsmith_cli.code.coder import Coder


def skill(folder, description="Does things.", body="Body.", header=""):
    return write(folder / "SKILL.md", f"---\n{header}description: {description}\n---\n{body}\n")


def prompt_of(configure, **settings):
    agent, model = scripted("ok", name="bot", system="Base.", **settings)
    configure(agent).chat("hi")
    return model.requests[0]


VALID_YAML = [
    "description: >-\n  one\n  two\n\n  three\nother: 1",
    "description: |\n  one\n    two\n  # three\n",
    "description: |-  # note\n  a: b\n  ---",
    'description: "say \\"hi\\"\n  again\\n\\u00e9 \\\n  x" # note',
    "description: 'it''s: # here'",
    "description:\n  plain text\n  goes on # note",
    "description: C# and a#b",
    "meta:\n  description: in\n  list:\n  - name: x\ndescription: out\ntags:\n- description: no",
    "# comment\n  description: indented\n  name: x",
]


@pytest.mark.parametrize("header", VALID_YAML)
def test_valid_yaml_reads_as_a_yaml_parser_reads_it(header):
    yaml = pytest.importorskip("yaml")
    fields, body = split_frontmatter(f"---\n{header}\n---\nBody")
    assert (fields["description"], body) == (yaml.safe_load(header)["description"].strip(), "Body")


def test_invalid_yaml_is_taken_as_text():
    fields, _ = split_frontmatter(
        '---\ndescription: Use for: logs\nargument-hint: [a] [b]\nx: "a" or "b"\n---\n'
    )
    assert fields == {"description": "Use for: logs", "argument-hint": "[a] [b]", "x": '"a" or "b"'}


@pytest.mark.parametrize("name", ["SKILL.md", "skill.md", "Skill.MD"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_as_people_save_it(work, encoding, name):
    text = "--- \r\nName: café\r\nDESCRIPTION: Déjà vu\r\n---\r\none\r\n---\r\ntwo\r\n"
    write(work / "café" / name, text.encode(encoding))
    assert SkillStore(work).skills["café"][:3] == ("café", "Déjà vu", "one\n---\ntwo")


def test_a_skill_in_another_encoding_is_skipped_by_name(work, capsys):
    write(work / "old/SKILL.md", "---\nname: old\ndescription: Déjà vu\n---\n".encode("latin-1"))
    assert not SkillStore(work).skills
    assert "it is not UTF-8: line 3" in capsys.readouterr().err


def test_odd_skills_warn_and_hopeless_ones_are_skipped_by_name(work, capsys):
    skill(work / "long", "x" * 1068), skill(work / "folder", header="name: other\n")
    (
        skill(work / "climber", header="name: ../../up\n"),
        write(work / "short/SKILL.md", "# First line\nMore."),
    )
    bad = {
        "open": "---\ndescription: x\nBody",
        "mute": "---\nname: mute\n---\nBody",
        "empty": "---\ndescription: x\n---\n",
        "huge": "x" * 1_000_001,
    }
    for name, text in bad.items():
        write(work / name / "SKILL.md", text)
    (work / "linked").mkdir(), (work / "linked/SKILL.md").symlink_to(write(work / "key", "hush"))
    store, warnings = SkillStore(work), capsys.readouterr().err
    assert (
        list(store.skills) == ["climber", "other", "long", "short"]
        and store.skills["short"].description == "First line"
    )
    assert all(
        f"Skipping the skill {work / name}/SKILL.md" in warnings for name in [*bad, "linked"]
    )
    assert "longer than 1024" in warnings and "unlike its folder" in warnings
    pytest.raises(ConfigError, Agent().with_skills, work / "missing")


def test_each_layer_overrides_the_one_before(home, work):
    layers = [home.parent / ".claude", home, home / "bot", work, work / "bot"]
    for number, folder in enumerate(layers):
        skill(folder / "skills/explain", f"Layer {number}.")
        request = prompt_of(Agent.with_skills, skills_directories="~/.claude/skills")
        assert request.system.startswith(
            f"Base.\n\n## Available Skills\n\n- explain: Layer {number}.\n"
        )
    assert "Body." not in request.system and [spec.name for spec in request.tools] == ["load_skill"]


def test_named_eager_and_unlisted_skills(work, capsys):
    for name in "ab":
        skill(work / "skills" / name, body=f"Body {name}.")
    skill(work / "skills/manual", header="disable-model-invocation: true\n")
    assert "manual" not in prompt_of(Agent.with_skills).system
    named = Agent().with_skills_named("a", "manual", "typo")
    assert (
        use("load_skill", agent=named, name="A") == "Body a."
        and "no skill 'typo'" in capsys.readouterr().err
    )
    assert use("load_skill", agent=named, name="../b").endswith("The skills are: a, manual.")
    for source in ("a", SkillStore(work / "skills/a")):
        request = prompt_of(lambda agent, source=source: agent.with_eager_skills(source))
        assert (request.system, list(request.tools)) == ("Base.\n\n## Skill: a\n\nBody a.", [])
    both = prompt_of(lambda agent: agent.with_skills().with_eager_skills("a")).system
    assert "Body a." in both and "- b:" in both and "- a:" not in both


def test_bundled_files_come_on_demand_even_beside_a_sandbox(home, work):
    folder = skill(home / "skills/big", body="Run scripts/go.py.").parent
    for number in range(78):
        write(folder / f"data/{number}.bin", b"\0\0\0hidden")
    write(folder / "scripts/go.py", "print('hidden')"), write(folder / "logo.png", PNG)
    (folder / "out").symlink_to(write(work / "secret", "hush"))
    agent = Agent().with_sandbox(work).with_skills()
    loaded = use("load_skill", agent=agent, name="big")
    assert str(folder) in loaded and "scripts/go.py" in loaded and "hidden" not in loaded
    assert use("load_skill", agent=agent, name="big", file="scripts/go.py") == "print('hidden')"
    for file in ("out", "../../app.properties", "data/0.bin"):
        assert use("load_skill", agent=agent, name="big", file=file).startswith(
            "Error: Cannot read"
        )


def test_the_shipped_skills_load_cleanly_and_are_reported(capsys):
    events = []
    agent = scripted("ok", log_sink="none")[0].with_skills(ROOT / "skills")
    agent.with_listener(events.append).chat("hi")
    assert [e.meta["outcome"] for e in events if e.kind == "skill_load"] == ["loaded"] * 3
    assert capsys.readouterr().err == ""


def test_nested_keys_replace_nothing_and_unknown_ones_are_no_fault(work, capsys):
    nested = "metadata:\n  name: b\n  description: inner\n  more:\n    tags:\n    - x\nodd: 1"
    write(work / "a/SKILL.md", f"---\nname: a\ndescription: outer\n{nested}\n---\nBody")
    assert SkillStore(work).skills["a"][:2] == ("a", "outer") and not capsys.readouterr().err


def test_a_bundled_file_can_be_read_in_a_named_encoding(home):
    write(skill(home / "skills/a").parent / "old.txt", "Köln".encode("cp1252"))
    asked = {"agent": Agent().with_skills(), "name": "a", "file": "old.txt"}
    assert "with its encoding" in use("load_skill", **asked)
    assert use("load_skill", encoding="cp1252", **asked) == "Köln"


def test_an_inlined_skills_files_force_no_call(work):
    write(work / "skills/a/SKILL.md", "---\ndescription: A.\n---\nBody")
    write(work / "skills/a/more.md", "More")
    agent, model = scripted("ok")
    agent.with_eager_skills("a").chat("hi")
    assert model.requests[0].tools and model.requests[0].tool_choice == "auto"


def test_skills_can_be_named_by_an_iterator(work):
    skill(work / "a")
    assert [found.name for found in SkillStore(work).named(iter(["a"]))] == ["a"]


def test_a_line_longer_than_a_page_can_be_read_on(work):
    (
        write(work / "skills/s/SKILL.md", "Do it."),
        write(work / "skills/s/a.json", "x" * 90_000 + "END"),
    )
    agent = Agent().with_skills("skills")
    assert use("load_skill", agent=agent, name="s", file="a.json", column=90_000).endswith("xEND")


def test_a_grouped_skill_comes_whole_and_is_recalled_after_compaction(work):
    body = "Step. " * 4000 + "The end."
    write(work / "skills/group/deep/big/SKILL.md", f"---\ndescription: Big.\n---\n{body}")
    replies = [call("load_skill", name="big"), "1", "Notes.", "2", "Newer notes.", "3"]
    agent, model = scripted(*replies, tools_result_max_chars=8192)
    agent.with_skills().chat("go")
    assert model.requests[1].messages[-1].content[0]["content"] == body
    for _ in range(2):
        agent.compact(0), agent.chat("more")
        assert (
            model.requests[-1]
            .messages[0]
            .text.endswith("load_skill again before you follow one: big")
        )


def test_code_finds_other_programs_skills_up_to_the_repositorys_root(chat, work, monkeypatch):
    execute("git", "init", "-q")
    for place in (".claude", ".codex", "pkg/.agents"):
        write(work / place / f"skills/{place[-5:]}/SKILL.md", "Do it.")
    monkeypatch.chdir(work / "pkg")
    skills = Coder(chat.settings()).conversation.definition.skills
    assert sorted(skills.on_demand) == ["codex", "gents", "laude"]
