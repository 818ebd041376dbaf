"""The code in each release's docs still runs. It is read from git, so a shallow clone skips it."""

import re

import pytest

from support import ROOT, execute, python, write
from support.replies import reply

RELEASES = ("a9bd1a8", "7f60833")
PYTHON_BLOCK = r"(?s)```python\n(.*?)```"


def blocks_of(release):
    """Return the release's blocks, or none if git does not have it."""
    pages = execute("git", "grep", "-h", "", release, "--", "README.md", "docs/*.md", cwd=ROOT)
    return re.findall(PYTHON_BLOCK, pages.stdout)


def released_blocks():
    """Return those that today's docs no longer have. The others are run with the docs."""
    today = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    blocks = {code for release in RELEASES for code in blocks_of(release)}
    return sorted(code for code in blocks if code not in today)


BLOCKS = released_blocks()


@pytest.mark.parametrize("code", BLOCKS, ids=range(len(BLOCKS)))
def test_it_runs(code, chat, work):
    chat.answer = lambda _: reply(chat.wire, '[{"name": "Oslo", "people": 700000}]')
    prompt = ["hello"] if ".main()" in code else []
    done = python(write(work / "snippet.py", code), *prompt, env=chat.environment())
    assert done.returncode == 0, code + done.stderr
