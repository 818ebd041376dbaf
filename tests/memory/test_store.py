import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zsmith
from support import ROOT, write
from support.java_format import indexed_keys, parse, read_table
from zsmith import ConfigError, EpisodicMemoryStore, TranscriptLog

SAMPLE = Path(__file__).with_name("java-sample")
EXPECTED = json.loads((SAMPLE / "expected.json").read_bytes())
WRITER = """
import itertools, sys, zsmith
store = zsmith.EpisodicMemoryStore("memory")
for n in itertools.islice(itertools.count(), int(sys.argv[2])):
    store.store(f"{sys.argv[1]} {n}", "project")
    print(n, flush=True)
"""


def writer(name, count):
    command = [sys.executable, "-c", WRITER, str(name), str(count)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, env={**os.environ, "PYTHONPATH": str(ROOT)}
    )


def contents(path="memory"):
    return [episode.content for episode in EpisodicMemoryStore(path).recall()]


def test_the_java_sample_reads_as_expected_and_its_records_stay_untouched(work, capsys):
    folder = shutil.copytree(SAMPLE / "memory", work / "memory")
    expected = EXPECTED["memory"]
    assert EpisodicMemoryStore(folder).recall() == [
        zsmith.Episode(**x) for x in expected["episodes"].values()
    ]
    assert (
        dict(zsmith.XhtmlTable(str(folder), zsmith.IMPROVEMENTS).records())
        == expected["improvements"]
    )
    ((run_id, fields),) = expected["transcripts"].items()
    log = TranscriptLog(folder)
    assert log.run_ids() == [run_id] and log.read("../episodes/index") is None
    assert log.read(run_id) == (
        run_id,
        "apiary",
        "end_turn",
        2,
        fields["timestamp"],
        json.loads(fields["conversation"]),
    )
    assert {
        table: read_table(folder / table) for table in expected
    } == expected and not capsys.readouterr().err


def test_the_legacy_file_is_imported_once_even_if_an_import_was_cut_short(home):
    for _ in range(2):
        shutil.copytree(SAMPLE / "legacy/memory", home / "bot/memory", dirs_exist_ok=True)
        EpisodicMemoryStore.for_agent("bot")
        pages = {
            "shared": read_table(home / "memory/episodes"),
            "agent": read_table(home / "bot/memory/episodes"),
        }
        assert pages == EXPECTED["legacy_pages_after_import"]
    assert sorted(p.name for p in home.glob("bot/memory/*.json*")) == [
        "episodic-memory.json.migrated",
        "episodic-memory.json.migrated.again",
    ]


def test_a_damaged_legacy_file_or_entry_loses_nothing(work, capsys):
    path = write(work / "memory/episodic-memory.json", "[{")
    assert contents() == [] and path.exists() and "Cannot import" in capsys.readouterr().err
    write(
        path,
        json.dumps(
            [
                5,
                {"content": "a", "timestamp": "../x"},
                {"content": "b", "timestamp": "2026-01-01T02:00:00+02:00"},
            ]
        ),
    )
    assert contents() == ["b"] and capsys.readouterr().err.count("Not importing") == 2
    assert list(read_table(work / "memory/episodes")) == ["2026-01-01-000000"]


def test_any_text_round_trips_and_stays_text(work):
    dice, store = random.Random(7), EpisodicMemoryStore("memory")
    pieces = [
        *"<>&\"' \t\r\n\x00\x1b\x85\u2028\ufffe\ud83dé語🐝",
        "\r\n",
        "]]>",
        "&amp;",
        "</dd><dt>",
        "<script>",
        "{title}",
    ]
    texts = [f"{''.join(dice.choices(pieces, k=9))}#{n}#{dice.choice(pieces)}" for n in range(230)]
    assert all(store.store(text) for text in texts) and not any(
        store.store(text) for text in texts[:20]
    )
    legal = [text.translate(dict.fromkeys([0, 0x1B, 0xFFFE, 0xD83D])) for text in texts]
    records, keys = read_table(work / "memory/episodes"), indexed_keys(work / "memory/episodes")
    assert [records[key]["content"] for key in keys] == contents() == legal
    assert legal[-1] in "".join(parse(work / "memory/episodes/index.html").itertext())
    shutil.rmtree(work / "memory/episodes/older")
    assert contents() == legal and indexed_keys(work / "memory/episodes") == keys
    (work / "memory/episodes/.cache").unlink()
    assert contents() == legal and parse(work / "memory/index.html") is not None
    assert {p.stat().st_mode & 0o077 for p in [work / "memory", *work.rglob("*")]} == {0}


def test_deleting_or_editing_a_page_reaches_every_file_at_the_next_start(work):
    store, folder = EpisodicMemoryStore("memory"), work / "memory/episodes"
    for number in range(201):
        store.store(f"fact {number}.")
    keys = indexed_keys(folder)
    for key in (keys[3], keys[200]):
        (folder / f"{key}.html").unlink()
    page = folder / f"{keys[5]}.html"
    page.write_text(page.read_text().replace("fact 5.", "corrected"))
    write(folder / ".zsmith-left.tmp", "fact 3.")
    EpisodicMemoryStore("memory")
    everything = b"".join(path.read_bytes() for path in work.rglob("*") if path.is_file())
    assert not any(text in everything for text in (b"fact 3.", b"fact 200.", b"fact 5."))
    assert (
        len(indexed_keys(folder)) == 199
        and store.recall()[4].content == "corrected"
        and store.store("fact 3.")
    )


@pytest.mark.parametrize(
    "damage",
    [
        "<html>",
        "",
        "<dl><dt>content</dt></dl>",
        "<dl><dt>content</dt><dd> </dd></dl>",
        "<dl><dt>content</dt><dd>x</dd><dt>type</dt><dd></dd></dl>",
        '<!DOCTYPE x [<!ENTITY a "b">]><dl><dt>content</dt><dd>&a;</dd></dl>',
    ],
)
def test_a_damaged_page_is_skipped_and_never_overwritten(work, capsys, monkeypatch, damage):
    monkeypatch.setattr(zsmith, "now_iso", lambda: "2026-01-01T00:00:00Z")
    page = write(work / "memory/episodes/2026-01-01-000000.html", damage)
    assert EpisodicMemoryStore("memory").store("new") and contents() == ["new"]
    assert page.read_text() == damage and page.with_name("2026-01-01-000000-2.html").exists()
    assert f"Skipping {page}" in capsys.readouterr().err


@pytest.mark.parametrize(
    "damage", [b"", b"\xff", b'"zsmith table cache 1",\n["a', b'"zsmith table cache 1",\n[1]']
)
def test_the_cache_and_the_indexes_are_disposable(work, damage):
    EpisodicMemoryStore("memory").store("kept")
    write(work / "memory/episodes/.cache", damage)
    assert contents() == ["kept"]
    (work / "memory/episodes/index.html").unlink()
    assert contents() == ["kept"] and len(indexed_keys(work / "memory/episodes")) == 1


def test_eight_processes_share_one_folder(work):
    processes = [writer(name, 50) for name in range(8)]
    assert [process.communicate() and process.returncode for process in processes] == [0] * 8
    assert len(set(indexed_keys(work / "memory/episodes"))) == 400  # before any start could mend it
    assert sorted(contents()) == sorted(f"{name} {n}" for name in range(8) for n in range(50))


def test_kill_9_loses_at_most_the_memory_in_flight(work, capsys):
    dice = random.Random(9)
    for name in range(12):
        process = writer(name, 10**6)
        confirmed = [process.stdout.readline() for _ in range(dice.randint(1, 25))]
        process.kill()
        confirmed += process.stdout.readlines()
        process.communicate()
        kept = [text for text in contents() if text.startswith(f"{name} ")]
        assert kept == [f"{name} {n}" for n in range(len(kept))] and len(kept) - len(confirmed) in (
            0,
            1,
        )
        assert sorted(indexed_keys(work / "memory/episodes")) == sorted(
            read_table(work / "memory/episodes")
        )
    assert not capsys.readouterr().err


def test_search_ranks_by_bm25_with_prefixes_and_newer_first():
    store = EpisodicMemoryStore("memory")
    for text in (
        "bees like clover",
        "bees like heather",
        "The beekeeper's smoker is in the north shed",
        "蜂蜜が好き",
    ):
        store.store(text, "project")
    assert [x.content[-6:] for x in store.search("BEE")] == ["eather", "clover", "h shed"]
    assert store.search("bees clover", limit=1)[0].content == "bees like clover" and store.search(
        "蜂蜜"
    )
    assert store.search("wasp") == store.search("!") == store.search("bee", "user") == []
    # One of two texts, of the mean length, has the term once: ln(1 + 1.5 / 1.5).
    assert zsmith.bm25_scores("a", ["a b", "c d"]) == pytest.approx([0.693147, 0], abs=1e-6)


def test_bad_memories_and_names_are_refused(work):
    store = EpisodicMemoryStore("memory")
    for arguments in ([" \x00"], ["x", "mood"]):
        pytest.raises(ConfigError, store.store, *arguments)
    pytest.raises(ConfigError, EpisodicMemoryStore.for_agent, "../up")
    pytest.raises(ConfigError, TranscriptLog.for_agent, "../up")
    assert not os.listdir(work)
