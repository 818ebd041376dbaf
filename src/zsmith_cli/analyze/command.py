"""Say what the runs in a recording cost, and whether that was avoidable.

Recordings are written to ~/.zsmith/<agent>/recordings when recording.enabled=true.
"""

from __future__ import annotations

import argparse
import glob
import json
import os

from zsmith import (
    CONSOLE,
    ConfigError,
    Json,
    findings_of,
    home_path,
    printable,
    read_records,
    records_by_run,
    report_of,
    write_atomically,
)

from .page import render_report
from .timeline import chrome_trace


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", nargs="?", help="a recording; default: the latest")
    parser.add_argument("--json", action="store_true", help="print reports and findings as JSON")
    parser.add_argument("--html", metavar="OUT", help="write a page with a timeline")
    parser.add_argument("--trace", metavar="OUT", help="write a Chrome trace, for Perfetto")


def main(options: argparse.Namespace) -> int:
    options.file = options.file or latest_recording()
    runs = list(records_by_run(read_records(options.file)).values())
    if not runs:
        raise ConfigError(f"{options.file} holds no run that can be read.")
    if options.html:
        page = render_report(os.path.basename(options.file), runs)
        save(options.html, page, options.file)
    if options.trace:
        trace = json.dumps(chrome_trace(runs)).encode()
        save(options.trace, trace, options.file)
    if options.json:
        CONSOLE.answer(json.dumps({"runs": [as_json(run) for run in runs]}, indent=2))
    else:
        CONSOLE.answer(printable("\n\n".join(map(as_text, runs))))
    return 0


def latest_recording() -> str:
    paths = glob.glob(os.path.join(glob.escape(home_path()), "*", "recordings", "*.jsonl"))
    if not paths:
        raise ConfigError("There is no recording yet. Run an agent with -Drecording.enabled=true.")
    latest = max(paths, key=os.path.getmtime)
    CONSOLE.note(f"Reading {latest}", "dim")
    return latest


def save(path: str, data: bytes, recording: str) -> None:
    """Write an output file, but never over the recording or over what is no regular file."""
    if os.path.exists(path) and (os.path.samefile(path, recording) or not os.path.isfile(path)):
        raise ConfigError(f"{path} is the recording itself, or no regular file. Name another.")
    try:
        write_atomically(path, data)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Name another place.") from None
    CONSOLE.note(f"Wrote {path}")


def as_text(run: list[Json]) -> str:
    report = report_of(run)
    parent = f", for run {report.parent_run_id}" if report.parent_run_id else ""
    heading = f"run {report.run_id}{parent}"
    findings = [finding.line() for finding in findings_of(run)]
    return "\n  ".join([heading, report.summary(), *findings])


def as_json(run: list[Json]) -> Json:
    report = report_of(run)
    findings = [finding._asdict() for finding in findings_of(run)]
    return {**report._asdict(), "usage": report.usage._asdict(), "findings": findings}
