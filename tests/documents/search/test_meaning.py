import random
import shutil

import pytest

import zsmith
from support import command, engines, python, write
from support.documents import search, sources

TEXTS = {
    "a.txt": "Every employee gets 25 days of paid vacation a year.",
    "b.txt": "The printer on the second floor needs new toner.",
    "c.txt": "Invoices are paid within thirty days. INV-2026-0042 is open.",
}
SEARCHING = """import sys, zsmith
model = zsmith.ScriptedModel([zsmith.ScriptedModel.call("search_documents", query="holiday"), "ok"])
config = {"local.library": sys.argv[2], "documents.embedding.model": sys.argv[3]}
agent = zsmith.Agent(model=model, config=config).with_documents(sys.argv[1])
print(agent.run("Go").calls[0].result)
"""
ENGLISH = "all-MiniLM-L6-v2"
MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"


@pytest.fixture
def docs(work):
    for name, text in TEXTS.items():
        write(work / "docs" / name, text)
    return work / "docs"


def settings(model=ENGLISH, library=None):
    library = library or engines.require(engines.libraries(), "libllama")[0]
    path = engines.embedding_model(model)
    return {"local_library": str(library), "documents_embedding_model": str(path)}


@pytest.mark.parametrize("library", engines.libraries(), ids=engines.label)
def test_holiday_finds_vacation_with_each_library(docs, library):
    given = settings(library=library)
    done = python("-c", SEARCHING, docs, given["local_library"], given["documents_embedding_model"])
    assert sources(done.stdout)[0] == "a.txt", done.stderr


def test_another_language_and_a_change_of_model(docs):
    assert search("holiday", docs).startswith("No passage")
    assert sources(search("holiday", docs, **settings()))[0] == "a.txt"
    assert sources(search("Der Drucker ist leer", docs, **settings(MULTILINGUAL)))[0] == "b.txt"
    assert sources(search("INV-2026-0042", docs, **settings()))[0] == "c.txt"
    (docs / "a.txt").unlink()
    assert "a.txt" not in search("holiday", docs, **settings())


def test_a_first_question_does_not_wait_and_embedding_resumes(docs, capsys, monkeypatch):
    for number in range(100):
        write(docs / f"more/{number}.txt", f"Shelf {number} holds screws.")
    embedded, real = [], zsmith.Embedder.vectors_of
    monkeypatch.setattr(
        zsmith.Embedder, "vectors_of", lambda self, x: embedded.extend(x) or real(self, x)
    )
    found = search("toner", docs, **settings(), documents_embedding_duration=0.001)
    assert sources(found)[0] == "b.txt" and len(embedded) < 20
    assert "of 103 passages are found only by their words so far" in capsys.readouterr().err
    assert (
        sources(search("holiday", docs, **settings(), documents_embedding_duration=0))[0] == "a.txt"
    )
    assert len(embedded) == 103 + 2  # each passage once, and the two queries


def test_a_pulled_model_is_used_by_itself_and_is_no_chat_model(docs, home):
    given = settings()
    (home / "models/embedding").mkdir(parents=True)
    shutil.copy(given.pop("documents_embedding_model"), home / "models/embedding")
    done = command("index", docs, f"-Dlocal.library={given['local_library']}")
    assert f"by meaning with {ENGLISH}" in done.stdout and not zsmith.pulled_models()
    assert sources(search("holiday", docs, **given))[0] == "a.txt"
    assert search("holiday", docs, **given, documents_embedding_model="none").startswith("No pas")


@pytest.mark.parametrize("kind", ["missing", "damaged", "for chat"])
def test_with_a_model_that_cannot_be_used_search_goes_by_words(docs, work, capsys, kind):
    given = settings()
    path = work / "m.gguf"
    if kind == "damaged":
        write(path, engines.embedding_model(ENGLISH).read_bytes()[:2_000_000])
    elif kind == "for chat":
        path = engines.require(engines.small_model(), "a chat model")
    given["documents_embedding_model"] = str(path)
    assert sources(search("toner", docs, **given)) == ["b.txt"]
    assert "Search goes by words alone." in capsys.readouterr().err


def test_the_nearest_vectors_are_those_that_plain_arithmetic_finds():
    dice = random.Random(1)
    vectors = [[dice.gauss(0, 1) for _ in range(40)] for _ in range(300)]
    rows = ((1000 + number, zsmith.packed_vector(each)) for number, each in enumerate(vectors))
    llama = engines.loaded(engines.require(engines.libraries(), "libllama")[0])
    matrix = zsmith.VectorMatrix(llama, 40, len(vectors), rows)
    for query in vectors[:20]:
        products = [sum(a * b for a, b in zip(query, each)) for each in vectors]
        assert matrix.nearest(query, 3)[0] == 1000 + products.index(max(products))


def test_rows_of_figures_are_not_embedded(docs, capsys):
    write(docs / "a.csv", "Supplier,Net\n" + "".join(f"S{n},{n}.50\n" for n in range(20_000)))
    found = search("vendors", docs, **settings(), documents_embedding_duration=60)
    assert sources(found)[0] == "a.csv, row 1" and len(sources(found)) == 4
