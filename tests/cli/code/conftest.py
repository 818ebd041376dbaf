import pytest

from support import command
from support.tmux import Tmux


@pytest.fixture
def screen(chat):
    chat.check_types = False
    with Tmux({**chat.environment(), "ZSMITH_CODE_INTERACTIVE_MODE": "manual"}) as tmux:
        yield tmux


@pytest.fixture
def code(chat):
    def run(*arguments, **options):
        return command("code", *arguments, env=chat.environment(), **options)

    chat.check_types = False
    return run
