from support import python, write


def test_an_append_that_does_not_fit_leaves_the_file_as_it_was(work):
    code = """
import resource, zsmith
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
call = zsmith.ScriptedModel.call("write_file", path="notes", content="x" * 2000, append=True)
model = zsmith.ScriptedModel([call, "ok"])
zsmith.Agent(model=model, config={"tools.permissions.default": "allow"}).with_sandbox(".").act()
"""
    notes = write(work / "notes", "before")
    assert "File too large" in python("-c", code).stderr and notes.read_text() == "before"
