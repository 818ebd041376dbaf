"""Older Office files, RTF and OpenDocument, which LibreOffice saves in a format that we read."""

from __future__ import annotations

import os
import re

from ...base.files import write_atomically
from ...base.text import one_line
from ...config.config import Config
from ...confine.mechanism import confined, sandbox_mechanism
from ...confine.policy import reading_policy
from ...system.process import Launch
from ..sections import IS_ENCRYPTED, UnreadableDocument
from .helpers import helper_launch, helper_path, run_helper, scratch_copy

OLD_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # an encrypted file of today's has it too
RTF_SIGNATURE = b"{\\rtf"
# For each ending, the one that it is saved with.
NEWER_ENDINGS = {
    ".doc": ".docx",
    ".rtf": ".docx",
    ".odt": ".docx",
    ".xls": ".xlsx",
    ".ods": ".xlsx",
    ".ppt": ".pptx",
    ".odp": ".pptx",
}
# The name of the stream that holds an old file's content tells its format.
_OLD_OFFICE_STREAMS = (
    ("WordDocument", ".doc"),
    ("PowerPoint Document", ".ppt"),
    ("Workbook", ".xls"),
    ("Book", ".xls"),
)
_OPEN_DOCUMENT_TYPE = rb"application/vnd\.oasis\.opendocument\.(text|spreadsheet|presentation)"
_OPEN_DOCUMENT_ENDINGS = {b"text": ".odt", b"spreadsheet": ".ods", b"presentation": ".odp"}
# Its settings, by path: no macros, no links, no calculation, and nothing from other places.
_LIBREOFFICE_SETTINGS = {
    "Office.Common/Security/Scripting/DisableMacrosExecution": "true",
    "Office.Common/Security/Scripting/MacroSecurityLevel": "3",
    "Office.Common/Security/Scripting/DisableActiveContent": "true",
    "Office.Common/Security/Scripting/BlockUntrustedRefererLinks": "true",
    "Office.Writer/Content/Update/Link": "2",
    "Office.Calc/Content/Update/Link": "1",
    "Office.Calc/Formula/Load/ODFRecalcMode": "1",
}
_SOCKET_FOLDER = "/var/tmp"  # it does not start unless it can write there or in /tmp
_SETTINGS_FILE = '<oor:items xmlns:oor="http://openoffice.org/2001/registry">{}</oor:items>'
_SETTING = '<item oor:path="/org.openoffice.{}"><prop oor:name="{}"><value>{}</value></prop></item>'


def older_ending(data: bytes, name: str) -> str:
    """Return the ending that a file's content calls for, if it is one for LibreOffice."""
    if data.startswith(RTF_SIGNATURE):
        return ".rtf"
    if not data.startswith(OLD_OFFICE_SIGNATURE):
        return ""
    if _has_stream(data, "EncryptedPackage"):
        raise UnreadableDocument(IS_ENCRYPTED)
    if _has_stream(data, "__properties_version1.0"):
        raise UnreadableDocument("it is an Outlook message; save it as .eml or PDF")
    # One file may be embedded in another, so the name decides among several.
    endings = [ending for stream, ending in _OLD_OFFICE_STREAMS if _has_stream(data, stream)]
    if not endings:
        raise UnreadableDocument("it is damaged, or in an old Office format that cannot be read")
    for ending in endings:
        if name.lower().endswith(ending):
            return ending
    return endings[0]


def _has_stream(data: bytes, name: str) -> bool:
    return any(f"{each}\0".encode("utf-16-le") in data for each in (name, name.upper()))


def open_document_ending(media_type: bytes) -> str:
    """Return the ending for an OpenDocument media type, or "" for any other."""
    found = re.match(_OPEN_DOCUMENT_TYPE, media_type)
    return _OPEN_DOCUMENT_ENDINGS[found[1]] if found else ""


def in_newer_format(data: bytes, ending: str, config: Config) -> bytes:
    """Have LibreOffice save a copy. It gets a profile of its own, and the sandbox if one works."""
    newer = NEWER_ENDINGS[ending]
    if not helper_path("soffice"):
        raise UnreadableDocument(
            f"reading {ending} needs LibreOffice; install it, or save as {newer}"
        )
    with scratch_copy(data, "document" + ending) as path:
        finished = run_helper(config, "LibreOffice", _conversion(path, newer, config))
        try:
            with open(path.removesuffix(ending) + newer, "rb") as file:
                return file.read()
        except FileNotFoundError:
            last_line = finished.errors.strip().rpartition("\n")[2]
            said = one_line(last_line, 100)
            raise UnreadableDocument(
                f"it is encrypted or damaged, or this LibreOffice cannot open {ending} ({said})"
            ) from None


def _conversion(path: str, newer: str, config: Config) -> Launch:
    """Write a profile beside a file, and return the launch that saves it with a `newer` ending."""
    import pathlib

    folder = os.path.dirname(path)
    profile = pathlib.Path(folder, "profile")
    items = []
    for key, value in _LIBREOFFICE_SETTINGS.items():
        group, _, name = key.rpartition("/")
        items.append(_SETTING.format(group, name, value))
    settings = _SETTINGS_FILE.format("".join(items))
    write_atomically(str(profile / "user" / "registrymodifications.xcu"), settings.encode())
    options = ["--headless", "--norestore", f"-env:UserInstallation={profile.as_uri()}"]
    job = ["--convert-to", newer.lstrip("."), "--outdir", folder, path]
    launch = helper_launch(config, "soffice", *options, *job)
    launch = launch._replace(folder=folder, environment={**launch.environment, "HOME": folder})
    if sandbox_mechanism(config) != "bubblewrap":  # the others keep it from making its socket
        return launch
    program_folder = os.path.dirname(os.path.dirname(os.path.realpath(launch.command[0])))
    policy = reading_policy(config, [program_folder]).plus("write", [_SOCKET_FOLDER])
    return confined(launch, policy, "bubblewrap", folder)
