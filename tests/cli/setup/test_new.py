import pytest

from support import command


@pytest.mark.parametrize("name", ["zsmith.py", "queue.py", "json.py"])
def test_a_script_may_not_hide_a_module(work, name):
    done = command("new", name)
    assert "would hide the module" in done.stderr and not (work / name).exists()
