import json

import zsmith
from support import ROOT, python, scripted, use, write
from support.forging import cache


def allowed(*tools, **settings):
    return scripted(tools=tools, tools_permissions_default="allow", **settings)[0]


def test_an_overwritten_product_is_kept(work):
    code = "import sys\nopen('products/out.txt', sys.argv[1]).write(sys.argv[2])"
    cache(work, "it", code + "\nprint('ok')")
    agent = allowed(forge_allow="unconfined").with_forged_tools(work)
    for arguments in (["w", "first"], ["a", " and more"], ["w", "second"], ["w", "third"]):
        assert use("it", agent=agent, args=arguments) == "ok"
    steps = [{"id": "s", "goal": "g", "run": {"tool": "it.py", "args": ["w", "fourth"]}}]
    write(work / "flow.json", json.dumps({"steps": steps}))
    done = python(
        ROOT / "dist/zsmith.pyz", "forge", "--allow-unconfined", "--workflow", "flow.json"
    )
    assert "products/earlier/out-3.txt" in done.stderr
    kept = {path.name: path.read_text() for path in (work / "products/earlier").iterdir()}
    assert kept == {"out.txt": "first and more", "out-2.txt": "second", "out-3.txt": "third"}


def test_a_product_that_cannot_be_put_back_is_not_thrown_away(work):
    write(work / "products/r.txt", "first"), write(work / "products/earlier", "a file")
    told = []
    with zsmith.keeping_products(str(work), told.append):
        write(work / "products/r.txt", "second")
    copies = told[0].rpartition(" ")[2][:-1]
    assert (work / copies / "r.txt").read_text() == "first"
    zsmith.remove_tree(copies)
