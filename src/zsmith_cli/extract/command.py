"""Read each file or row, and fill in a table. Its column `check` names the values to look at.

  zsmith extract invoices/ --fields 'number, date: date, total: decimal' --out invoices.csv
  zsmith extract tickets.xlsx --column text --fields 'topic: billing|bug|other' --out topics.csv

Run it again to go on where it stopped. What you have changed in the table stays.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re

from zsmith import (
    CONSOLE,
    Agent,
    ConfigError,
    Conversation,
    Extraction,
    ExtractionSources,
    ExtractionTarget,
    Json,
    add_encoding_option,
    add_model_option,
    add_settings_option,
    conversation_of,
    help_formatter,
    listed,
    parse_json,
    read_config_file,
    settings_of,
    why_stopped,
)

from .evidence import evidence_path
from .examples import examples_in
from .files import TableFile
from .layout import Layout
from .state import state_folder
from .table import ExtractedTable
from .writing import TableWriter


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = help_formatter(argparse.RawDescriptionHelpFormatter)
    about = "a file or a folder; a CSV file, a workbook or JSON Lines gives its rows"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=about)
    about = (
        "such as 'name, born: date, pay: decimal (per month), role: cook|waiter, note?', or a "
        "JSON schema or its file"
    )
    parser.add_argument("--fields", metavar="SPEC", required=True, help=about)
    parser.add_argument("--out", metavar="FILE", required=True, help="a .csv, .tsv or .jsonl file")
    about = "the column of a sheet that the model reads; repeat it for more; by default, all"
    parser.add_argument("--column", metavar="NAME", action="append", default=[], help=about)
    about = "read a sheet as one document, and not row by row"
    parser.add_argument("--whole", action="store_true", help=about)
    parser.add_argument("--examples", metavar="FILE", help="a table that you have corrected")
    parser.add_argument("--system", metavar="TEXT", help="further instructions for the model")
    about = "bring back the rows and the columns that you have deleted from the table"
    parser.add_argument("--restore-deleted", action="store_true", help=about)
    add_model_option(parser)
    add_encoding_option(parser)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    try:
        target = ExtractionTarget(_given_fields(options.fields))
    except ConfigError as error:
        options.parser.exit(2, f"zsmith: {error}\n")
    with Agent(config=settings_of(options)) as agent:
        if options.system is not None:
            agent.with_system_prompt(options.system)
        return _extract(conversation_of(agent), target, options)


def _given_fields(text: str) -> str | Json:
    """Return the short form, or the JSON schema that is given or named."""
    if _starts_an_object(text):
        return _parsed_schema(text)
    if not text.lower().endswith(".json"):
        return text
    content = read_config_file(os.path.abspath(text)) or ""
    if not _starts_an_object(content):
        raise ConfigError(f"There is no JSON schema in {text}. Check the path.")
    return _parsed_schema(content)


def _starts_an_object(text: str) -> bool:
    return text.lstrip().startswith("{")


def _parsed_schema(text: str) -> Json:
    try:
        return dict(parse_json(text))
    except ValueError as error:
        raise ConfigError(f"The schema in --fields is not JSON ({error}). Correct it.") from None


def _extract(
    conversation: Conversation, target: ExtractionTarget, options: argparse.Namespace
) -> int:
    config = conversation.config
    config.set_default("log.sink", "none")
    file = TableFile(options.out, config)
    sources = _checked_sources(conversation, options)
    layout = Layout(target.fields, sources.headings, file.is_json)
    conversation.open_model()  # before anything is written
    with contextlib.ExitStack() as stack:
        table = stack.enter_context(contextlib.closing(ExtractedTable(file)))
        table.restores = options.restore_deleted
        table.corrected_sources()  # a table that cannot be read must stop the job before it starts
        examples = None
        if options.examples:
            examples = examples_in(options.examples, table, layout, sources, config)
        extraction = Extraction(conversation, target.fields, examples)
        journal = os.path.join(state_folder(options.out), "results.sqlite")
        writer = TableWriter(table, layout)
        stack.callback(writer.finish)  # also on Ctrl-C
        extraction.while_waiting(writer.save_if_due)
        results = extraction.results(sources, sources.total, journal, with_unread=False)
        for job, result in stack.enter_context(contextlib.closing(results)):
            writer.add(job.item, job.digest, result)
        if extraction.stopped:
            CONSOLE.warn(why_stopped(extraction.stopped))
        else:
            writer.complete()
    has_failed = extraction.stopped or writer.first_error
    return 1 if has_failed else 0


def _checked_sources(conversation: Conversation, options: argparse.Namespace) -> ExtractionSources:
    """Return the sources without our own files. Raises ConfigError if they cannot be used."""
    written = {os.path.realpath(options.out), os.path.realpath(evidence_path(options.out))}
    if any(os.path.realpath(source) in written for source in options.sources):
        raise ConfigError(f"{options.out} is also a source. Choose another --out.")
    excluded = set(written)
    if options.examples:
        excluded.add(os.path.realpath(options.examples))

    def passed_over(path: str) -> bool:
        """Say whether a file in a folder is one of our tables, or the evidence of one."""
        table = re.sub(r"\.evidence(?=\.\w+$)", "", path)  # a.evidence.csv belongs to a.csv
        return path in excluded or os.path.isdir(state_folder(table))

    config = conversation.config
    sources = ExtractionSources(options.sources, options.column, config, options.whole, passed_over)
    if not sources.total:
        raise ConfigError(f"There are no files or rows in {listed(options.sources)}. Name others.")
    if options.column:
        has_only_files = all(item.root and not item.problem for item in sources)
        if has_only_files:
            raise ConfigError("--column is for the rows of a sheet. Name the sheet's file itself.")
    return sources
