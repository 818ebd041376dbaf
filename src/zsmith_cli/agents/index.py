"""Read and embed documents now, so that no question has to wait for that.

Give the same paths as to --documents. It can be stopped, and goes on where it was.
"""

from __future__ import annotations

import argparse

from zsmith import (
    CONSOLE,
    Config,
    DocumentCollection,
    DocumentIndex,
    MeaningSearch,
    add_settings_option,
    counted,
    embedding_model,
    gap_lines,
    model_name,
    settings_of,
)

MOST_NAMED = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a folder or a file")
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    config = Config(given=settings_of(options))
    index = DocumentIndex(DocumentCollection(options.paths), config)
    model = embedding_model(config)
    gaps = index.refresh()
    for line in gap_lines(gaps, MOST_NAMED):
        CONSOLE.warn(line)
    if model:
        index.embed(MeaningSearch(model, config), seconds=None)
    files = counted(len(index.names()) - len(gaps.skipped), "file")
    passages = counted(index.passage_count(), "passage")
    CONSOLE.answer(f"Indexed {files}, with {passages} and {counted(len(index.sheets()), 'table')}.")
    if model:
        CONSOLE.answer(f"Search goes by words, and by meaning with {model_name(model)}.")
    else:
        CONSOLE.answer("Search goes by words. To add meaning, run `zsmith pull --embedding`.")
    return 0
