"""Finding passages by their meaning, with an embedding model."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...base.cancel import CancelToken
from ...base.errors import ConfigError
from ...base.files import absolute_path
from ...base.text import well_formed
from ...config.config import Config
from ...config.home import home_path
from ...core.scope import ACTIVE_SCOPE, check_cancelled
from ...providers.local.engine.embedding import shared_embedder
from ...providers.local.engine.gguf import gguf_files, model_name
from ...providers.local.engine.machine import default_threads
from ...providers.local.engine.vectors import VectorMatrix, packed_vector
from ...providers.local.find.library import find_libllama
from ...system.console import report_progress
from ..passages import Passage, is_in_rows
from .database import index_fact, set_index_fact

if TYPE_CHECKING:
    import sqlite3

EMBEDDING_FOLDER = "embedding"  # under the models, apart from those that chat
# Some families were trained with a label before each query and each passage.
_EMBEDDING_LABELS = (
    (r"\be5\b", "query: ", "passage: "),
    ("nomic-embed", "search_query: ", "search_document: "),
    ("embeddinggemma", "task: search result | query: ", "title: none | text: "),
)
_PASSAGES_AT_ONCE = 16
# A passage's turn to be embedded, as the index stores it.
_NO_TURN = 0
_FIRST_TURN = 1
_LAST_TURN = 2
_LACKS_A_VECTOR = "FROM passages WHERE turn > 0 AND id NOT IN (SELECT id FROM vectors)"
_WAITING_PASSAGES = f"SELECT id {_LACKS_A_VECTOR} ORDER BY turn, id"
_NUMBERED_PLACE = r"(page|line|row|slide) \d"
_MOST_DIGITS = 0.15  # of the characters in rows that have a meaning
_LAST_MATRIX: dict[str, VectorMatrix] = {}  # by the version of its vectors


def embedding_model(config: Config) -> str:
    """Return the path of the model that is set, or else of the newest that was pulled, or ""."""
    wanted = config.text("documents.embedding.model")
    if wanted.lower() == "none":
        return ""
    pulled = gguf_files(home_path("models", EMBEDDING_FOLDER))
    if not wanted:
        return max(filter(os.path.isfile, pulled), key=os.path.getmtime, default="")
    named = [path for path in pulled if wanted.lower() in os.path.basename(path).lower()]
    path = named[0] if len(named) == 1 else absolute_path(wanted)
    if not os.path.isfile(path):
        raise ConfigError(
            f"There is no embedding model {wanted}. Set documents.embedding.model to the path of "
            "a .gguf file, or run `zsmith pull --embedding`."
        )
    return path


def embedding_turn(passage: Passage, is_first: bool) -> int:
    """Say when a passage is embedded: most go first, and a long sheet's rows last or never.

    A sheet's first passage stands for the whole. The rest are many. If they are largely figures,
    only their words can find them anyway.
    """
    if not is_in_rows(passage.place) or is_first:
        return _FIRST_TURN
    digits = len(re.findall("[0-9]", passage.text))
    if digits > _MOST_DIGITS * len(passage.text):
        return _NO_TURN
    return _LAST_TURN


def mark_vectors_changed(database: sqlite3.Connection) -> None:
    """Give the vectors a new version, so that each process loads them again."""
    set_index_fact(database, "vectors", os.urandom(16).hex())


class MeaningSearch:
    """Embeds passages and queries with one model. Raises a ZsmithError if that cannot be used."""

    def __init__(self, path: str, config: Config) -> None:
        scope = ACTIVE_SCOPE.get()
        cancel = scope.cancel if scope else CancelToken()
        threads = config.integer("local.threads", default_threads())
        self._embedder = shared_embedder(find_libllama(config), path, threads, cancel)
        name = model_name(path)
        self._identity = well_formed(f"{name} {os.path.getsize(path)}")
        self._query_label, self._passage_label = _embedding_labels(name)

    def embed_waiting(self, database: sqlite3.Connection, seconds: float | None) -> int:
        """Embed passages until none is left or the time is up, and return how many are left."""
        self._forget_another_models_vectors(database)
        waiting = [number for (number,) in database.execute(_WAITING_PASSAGES)]
        started = time.monotonic()
        try:
            for done in range(0, len(waiting), _PASSAGES_AT_ONCE):
                if seconds and time.monotonic() - started > seconds:
                    return len(waiting) - done
                report_progress(f"Embedding passage {done + 1:,} of {len(waiting):,}")
                self.embed(database, waiting[done : done + _PASSAGES_AT_ONCE])
        finally:
            report_progress("")
        return 0

    def _forget_another_models_vectors(self, database: sqlite3.Connection) -> None:
        if index_fact(database, "embedding model") != self._identity:
            database.execute("DELETE FROM vectors")
            set_index_fact(database, "embedding model", self._identity)
            mark_vectors_changed(database)
            database.commit()

    def embed(self, database: sqlite3.Connection, ids: Sequence[int]) -> None:
        """Store a vector for each of these passages that lacks one."""
        check_cancelled()
        among = ", ".join(map(str, ids))
        statement = f"SELECT id, name, place, text {_LACKS_A_VECTOR} AND id IN ({among})"
        rows = database.execute(statement).fetchall()
        if not rows:
            return
        numbers = []
        texts = []
        for number, name, place, text in rows:
            numbers.append(number)
            texts.append(self._passage_label + _titled(name, place, text))
        vectors = self._embedder.vectors_of(texts)
        # Another process may have removed a passage meanwhile, or have changed the model.
        self._forget_another_models_vectors(database)
        storing = "INSERT OR REPLACE INTO vectors SELECT id, ? FROM passages WHERE id = ?"
        for number, vector in zip(numbers, vectors):
            database.execute(storing, (packed_vector(vector), number))
        mark_vectors_changed(database)
        database.commit()

    def nearest(self, database: sqlite3.Connection, query: str, most: int) -> list[int]:
        """Return the ids of the passages whose meaning is nearest to a query's."""
        self._forget_another_models_vectors(database)
        matrix = self._matrix(database)
        if not matrix:
            return []
        (vector,) = self._embedder.vectors_of([self._query_label + query])
        return matrix.nearest(vector, most)

    def _matrix(self, database: sqlite3.Connection) -> VectorMatrix | None:
        """Load the vectors, unless they are those of the last search."""
        database.execute("BEGIN")  # the version, the count and the rows must agree
        try:
            version = index_fact(database, "vectors") or ""
            if matrix := _LAST_MATRIX.get(version):
                return matrix
            _LAST_MATRIX.clear()
            (count,) = database.execute("SELECT count(*) FROM vectors").fetchone()
            if not count:
                return None
            rows = database.execute("SELECT id, vector FROM vectors")
            matrix = VectorMatrix(self._embedder.llama, self._embedder.dimensions, count, rows)
            _LAST_MATRIX[version] = matrix
            return matrix
        finally:
            database.rollback()


def _embedding_labels(name: str) -> tuple[str, str]:
    """Return what a model expects before a query, and before a passage."""
    for family, query_label, passage_label in _EMBEDDING_LABELS:
        if re.search(family, name, re.IGNORECASE):
            return query_label, passage_label
    return "", ""


def _titled(name: bytes, place: str, text: str) -> str:
    """Put the words of its file's name and of its heading before a passage."""
    file_name = os.path.basename(name.decode(errors="replace"))
    stem, _ = os.path.splitext(file_name)
    heading = place
    if re.match(_NUMBERED_PLACE, place) or place in text:
        heading = ""
    title = " ".join(re.findall(r"[^\W\d_]+", f"{stem} {heading}"))  # only the letters
    return f"{title}\n{text}".lstrip()
