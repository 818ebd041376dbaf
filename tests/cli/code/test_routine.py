import random
import shlex

import pytest

from support import execute
from zsmith_cli.code.routine import is_routine, simple_commands


def routine(line, work, confined=True):
    return is_routine(line, str(work), str(work), confined)


@pytest.mark.parametrize(
    "line",
    [
        "ls -la",
        "cd src && git status",
        "nl -ba a.py | sed -n '1,40p'",
        "git status --short && git diff HEAD~1 -- src | head -n 40",
        "grep -rn 'a; b > $c' src 2>/dev/null; wc -l a.py\npwd",
        "sed -n '10,20p' a.py",
        'find . -name "*.py" -type f | sort -r | uniq -c',
        "python3 -m pytest -q -k add tests/test_a.py 2>&1",
    ],
)
def test_routine(work, line):
    assert routine(line, work)


@pytest.mark.parametrize(
    "line",
    [
        *(f"ls{joint}touch x" for joint in (";", " && ", " & ", "|", "\n", " || ", "\r", "&")),
        *("cd .. && ls", "cd / && ls", "cd && ls", "cd - && ls", "cd ~ && ls", "cd a; cat ../x"),
        *('ls "$(touch x)"', "ls `touch x`", "ls > x", "ls >&2x", "ls 2>/dev/nullx", "cat <(ls)"),
        *(
            "PATH=. ls",
            "cat ~/x",
            "cat $F",
            "ls *",
            "ls {a,b}",
            "ls #",
            "ls 'a",
            "ls \\\n",
            "",
            ";",
        ),
        *("git log --output=x", "git log '--out'put=x", "sort -o x y", "sort -ro x", "uniq a b"),
        *("find . -delete", "find . -exec rm", "git branch -D x", "git branch x", "git -c a=b log"),
        *("sed -i.bak s/a/b/ f", "sed -n 1p -i f", "sed -n '1w x' f", "rg --pre sh a", "./ls"),
        *("cat /etc/passwd", "cat ../x", "cat out/x", "cat .env", "git show HEAD:.env", "ls &"),
        *("pytest --basetemp=.", "'git status'", "uniq -- -c -d", "git pull", "cat a=~/x"),
    ],
)
def test_not_routine(work, line):
    (work / "out").symlink_to(work.parent)
    assert not routine(line, work)


def test_the_projects_own_code_runs_only_in_the_sandbox(work):
    assert routine("pytest", work) and not routine("pytest", work, confined=False)
    assert not is_routine("ls", str(work.parent), str(work), True)


def test_bash_reads_whatever_is_parsed_as_the_same_words(work):
    dice = random.Random(17)
    pieces = [*"ab-=:~ '\"\\$`*#!{}()<>&\t\r%^é", " ", "'", "2>&1", "2>/dev/null", "a", "2"]
    lines = ("f " + "".join(dice.choices(pieces, k=dice.randint(1, 7))) for _ in range(40_000))
    parsed = {line: words[0] for line in lines if len(words := simple_commands(line)) == 1}
    script = "".join(f"eval {shlex.quote(line)}\n" for line in parsed)
    said = execute("bash", input=("f() { printf '%s\\0' f \"$@\"; echo; }\n" + script).encode())
    assert len(parsed) > 500 and not said.stderr and not list(work.iterdir())
    assert [x.split("\0")[:-1] for x in said.stdout.decode().split("\n")[:-1]] == [*parsed.values()]
