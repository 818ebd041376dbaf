#!/usr/bin/env python3
"""The document index: its recall beside bm25s's, and its speed beside bare FTS5.

It takes a folder with the Cranfield collection (cran.all.1400, cran.qry and cranqrel), and needs
bm25s and PyStemmer.
"""

import json
import os
import random
import re
import sqlite3
import statistics
import subprocess
import sys
from pathlib import Path

from measure import ROOT, heading, installed, medians, row, seconds

sys.path.append(str(ROOT))  # after the compiled copy, where there is one

import zsmith

BEST = 5


def cranfield(folder):
    """Return the abstracts, the queries, and the numbers of those that fit each query."""

    def texts(name):
        entries = re.split(r"(?m)^\.I \d+\s*\n", (folder / name).read_text())[1:]
        return [entry.partition(".W\n")[2] for entry in entries]

    queries = texts("cran.qry")
    relevant = [set() for _ in queries]
    for line in (folder / "cranqrel").read_text().splitlines():
        query, document, grade = map(int, line.split())
        if 1 <= grade <= 4:
            relevant[query - 1].add(document - 1)
    return texts("cran.all.1400"), queries, relevant


def index_of(folder):
    return zsmith.DocumentIndex(zsmith.DocumentCollection([folder]), zsmith.Config())


def saved(texts, folder):
    folder.mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}.txt").write_text(text)
    return folder


def recalls(home, abstracts, queries, relevant):
    import bm25s
    import Stemmer

    def recall(found):
        return statistics.mean(len(set(x) & fit) / len(fit) for x, fit in zip(found, relevant))

    index = index_of(saved(abstracts, home / "cranfield"))
    index.refresh()
    ours = [[int(hit.name[:-4]) for hit in index.search(query, 3 * BEST)] for query in queries]
    heading("Search", f"Recall at {BEST}")
    row("zsmith, passages", f"{recall(found[:BEST] for found in ours):.3f}")
    row("zsmith, documents", f"{recall([*dict.fromkeys(found)][:BEST] for found in ours):.3f}")
    for name, stemmer in (("bm25s", None), ("bm25s with a stemmer", Stemmer.Stemmer("english"))):
        options = {"stopwords": "en", "stemmer": stemmer, "show_progress": False}
        peer = bm25s.BM25()
        peer.index(bm25s.tokenize(abstracts, **options), show_progress=False)
        found, _ = peer.retrieve(bm25s.tokenize(queries, **options), k=BEST, show_progress=False)
        row(name, f"{recall(found.tolist()):.3f}")


def first_indexing(folder):
    """Print the seconds and the peak memory. It runs in a process of its own."""
    took = seconds(index_of(folder).refresh)
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([took, int(peak[1]) / 1000]))


def speeds(home, abstracts, queries):
    dice = random.Random(1)
    sentences = " ".join(abstracts).split(" .")
    heading("Documents", "First indexing, s", "Memory, MB", "Check, as a share", "Query, to FTS5's")
    for count in (1000, 10_000):
        texts = [" .".join(dice.sample(sentences, 7)) for _ in range(count)]
        folder = saved(texts, home / str(count))
        command = [sys.executable, __file__, "-", folder]
        places = [{"PYTHONPATH": home, "ZSMITH_HOME": home / f"try{number}"} for number in range(5)]
        took, peak = sorted(json.loads(subprocess.check_output(command, env=x)) for x in places)[2]
        index = index_of(folder)
        bare = sqlite3.connect(home / f"{count}.sqlite")
        bare.execute("CREATE VIRTUAL TABLE t USING fts5(body, tokenize=porter)")
        bare.executemany("INSERT INTO t VALUES (?)", zip(texts))
        bare.commit()
        # The same words as ours, since stop words would slow it down.
        matches = [" OR ".join(f'"{x}"' for x in zsmith.query_words(q)) for q in queries[:50]]
        select = f"SELECT body FROM t WHERE t MATCH ? ORDER BY bm25(t) LIMIT {BEST}"
        actions = [
            index.refresh,
            lambda index=index: [index.search(query, BEST) for query in queries[:50]],
            lambda b=bare, s=select, m=matches: [b.execute(s, [x]).fetchall() for x in m],
        ]
        check, ours, theirs = medians(actions, 5)
        row(
            f"{count:,}",
            f"{took:.2f}",
            f"{peak:.0f}",
            f"1/{took / check:.0f}",
            f"{ours / theirs:.2f}x",
        )


def main():
    collection = cranfield(Path(sys.argv[1]))
    with installed() as (home, _):
        os.environ["ZSMITH_HOME"] = str(home / "zsmith")
        recalls(home, *collection)
        print()
        speeds(home, *collection[:2])


if __name__ == "__main__":
    first_indexing(sys.argv[2]) if sys.argv[1] == "-" else main()
