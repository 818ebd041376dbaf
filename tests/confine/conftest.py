import pytest

import zsmith
from support import engines


@pytest.fixture(params=["bubblewrap", "landlock", "landlock of Linux 6.2"])
def mechanism(request, monkeypatch):
    name = request.param.split()[0]
    engines.require(not zsmith.mechanism_problem(name), f"a working {name}")
    if name != request.param:
        monkeypatch.setattr(zsmith, "landlock_version", lambda: 3)
    monkeypatch.setenv("ZSMITH_CONFINE_MODE", name)
    return name
