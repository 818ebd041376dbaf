import random

import pytest

import zsmith
from support import engines, execute, write
from zsmith import FileChange


@pytest.mark.parametrize("seed", range(6))
def test_patch_applies_the_diff_of_a_long_file(work, seed):
    chance = random.Random(seed)
    old = [f"row {chance.randrange(10 ** (seed + 1))}\n" for _ in range(2000)]
    new = [chance.choice([row] * (1 + 9 * seed) + ["", "new\n", row + "more\n"]) for row in old]
    before, after = ("".join(rows).encode() for rows in (old, new))
    diff = zsmith.unified_diff(FileChange("a", "a", before, after))
    path = write(work / "a", before)
    done = execute(engines.program("patch"), "-F0", path, input=diff + "\n")
    assert path.read_bytes() == after and "offset" not in done.stdout


def test_the_diff_of_a_long_file_stays_aligned():
    functions = [f"def f{n}():\n    return {n}\n\n\n" for n in range(300)]
    before = "".join(functions[2:]) + "end\n"
    after = "".join(functions) + "END\n"
    diff = zsmith.unified_diff(FileChange("a", "a", before.encode(), after.encode()))
    assert [line for line in diff.split("\n")[2:] if line.startswith("-")] == ["-end"]
