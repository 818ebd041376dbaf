#!/usr/bin/env python3
"""The document index: its recall beside bm25s's, and its speed beside bare FTS5 and numpy.

It needs bm25s, PyStemmer and numpy.
"""

import argparse
import json
import os
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import tracemalloc
from pathlib import Path

import xquad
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


def found_in(folder, queries, model, config):
    """Return the best hits for each query, by words alone or with an embedding model too."""
    index = index_of(folder)
    index.refresh()
    meaning = zsmith.MeaningSearch(model, config) if model else None
    took = seconds(lambda: meaning and index.embed(meaning, None))
    hits = [index.search(query, BEST, meaning).hits for query in queries]
    return hits, f"{index.passage_count() / took:.0f}" if model else ""


def recalls(home, options, config):
    import bm25s
    import Stemmer

    abstracts, queries, relevant = cranfield(options.cranfield)

    def recall(found):
        return statistics.mean(len(set(x) & fit) / len(fit) for x, fit in zip(found, relevant))

    folder = saved(abstracts, home / "cranfield")
    english = xquad.articles(options.xquad)
    asked = [q for x in english for each in x["paragraphs"] for q in xquad.questions_on(x, each)]
    paragraphs = (each for x in xquad.articles(options.xquad, "de") for each in x["paragraphs"])
    german = {q["id"]: q["question"] for each in paragraphs for q in each["qas"]}
    articles = xquad.save(english, home / "xquad")

    heading("Search", "Cranfield", "XQuAD, German on English", "Passages embedded a second")
    for model in ["", *options.embedding]:
        hits, speed = found_in(folder, queries, model, config)
        on_cranfield = recall([int(hit.name[:-4]) for hit in each] for each in hits)
        hits, _ = found_in(articles, [german[question.id] for question in asked], model, config)
        on_xquad = statistics.mean(
            any(has_answer(x, q) for x in each) for q, each in zip(asked, hits)
        )
        row(Path(model).stem or "words alone", f"{on_cranfield:.3f}", f"{on_xquad:.3f}", speed)
    for name, stemmer in (("bm25s", None), ("bm25s with a stemmer", Stemmer.Stemmer("english"))):
        settings = {"stopwords": "en", "stemmer": stemmer, "show_progress": False}
        peer = bm25s.BM25()
        peer.index(bm25s.tokenize(abstracts, **settings), show_progress=False)
        found, _ = peer.retrieve(bm25s.tokenize(queries, **settings), k=BEST, show_progress=False)
        row(name, f"{recall(found.tolist()):.3f}", "", "")


def has_answer(hit, question):
    """Say whether a passage is of the question's paragraph, and has the answer."""
    parts = hit.passage.text.split("\n\n")
    return any(part.strip() in question.paragraph and question.answer in part for part in parts)


def nearest(config):
    """Compare the search among vectors with numpy's, on the same ones."""
    import numpy

    count, dimensions = 100_000, 384
    vectors = numpy.random.default_rng(1).standard_normal((count + 20, dimensions), numpy.float32)
    vectors /= numpy.linalg.norm(vectors, axis=1, keepdims=True)
    vectors, queries = vectors[:count], vectors[count:]
    rows = [zsmith.packed_vector(vector) for vector in vectors.tolist()]
    library = zsmith.find_libllama(config)
    report = zsmith.working_library(library, zsmith.CancelToken())
    llama = zsmith.started_llama(library, tuple(report.backend_files))
    tracemalloc.start()  # it sees ctypes' buffers too
    matrix = zsmith.VectorMatrix(llama, dimensions, count, enumerate(rows))
    lists = queries.tolist()
    matrix.nearest(lists[0], 50)
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()

    def ours():
        return [matrix.nearest(query, 50) for query in lists]

    def theirs():
        return [numpy.argpartition(vectors @ query, -50)[-50:] for query in queries]

    shared = statistics.mean(len(set(a) & set(b)) / 50 for a, b in zip(ours(), theirs()))
    heading("100,000 vectors", "A query, ms", "Memory, MB", "Of numpy's best 50")
    our_time, their_time = (1000 * x / len(lists) for x in medians([ours, theirs], 5))
    row("zsmith", f"{our_time:.1f}", f"{megabytes:.0f}", f"{shared:.0%}")
    row("numpy", f"{their_time:.1f}", f"{vectors.nbytes / 1e6:.0f}", "")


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=("recall", "speed", "vectors"))
    parser.add_argument("--cranfield", type=Path, help="has cran.all.1400, cran.qry and cranqrel")
    parser.add_argument("--xquad", type=Path, help="has xquad.en.json and xquad.de.json")
    parser.add_argument("--embedding", action="append", default=[], metavar="GGUF")
    parser.add_argument("--library", default="")
    options = parser.parse_args()
    with installed() as (home, _):
        os.environ["ZSMITH_HOME"] = str(home / "zsmith")
        config = zsmith.Config(given={"local.library": options.library})
        if "recall" in options.parts:
            recalls(home, options, config)
        if "speed" in options.parts:
            speeds(home, *cranfield(options.cranfield)[:2])
        if "vectors" in options.parts:
            nearest(config)


if __name__ == "__main__":
    first_indexing(sys.argv[2]) if sys.argv[1:2] == ["-"] else main()
