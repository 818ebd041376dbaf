import logging

import pytest

from support import call, scripted
from zsmith import tool


def test_the_log_can_go_to_logging_and_a_bug_can_raise(caplog, capsys):
    broken = tool(lambda: 1 / 0, name="broken", safe=True)
    with caplog.at_level(logging.INFO, "zsmith"):
        scripted(call("broken"), "ok", tools=[broken], log_sink="logging")[0].chat("go")
    assert "Traceback" in caplog.text and "end_turn" in caplog.text and not capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        scripted(call("broken"), tools=[broken], tools_errors_raise=True)[0].chat("go")
