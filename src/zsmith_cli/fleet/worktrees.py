"""A session's own git worktree, and what has changed in a folder."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Iterator

from zsmith import (
    CancelToken,
    Config,
    Json,
    Launch,
    SharedGitSettings,
    allowed_environment,
    child_environment,
    confined,
    counted,
    is_cache,
    is_installed,
    looking_policy,
    names_in,
    one_line,
    remove_tree,
    run_process,
    sandbox_mechanism,
    working_policy,
)

from .wire import FleetError, fleet_path

GIT_SECONDS = 120
LONGEST_GIT_OUTPUT = 4_000_000
LONGEST_ERROR = 600

# The shell scripts that `_git` runs.
GIT = "git -c core.hooksPath=/dev/null -c core.fsmonitor=false"
DIFF = f"{GIT} diff --no-ext-diff --no-textconv --no-color"
HAS_COMMIT = """git rev-parse -q --verify HEAD >/dev/null 2>&1 ||
{ echo 'This needs a git repository with a commit.' >&2; exit 1; }"""
# The diff since the commit $1, and then each untracked file as a diff from nothing.
CHANGES = f"""{HAS_COMMIT}
{DIFF} "$1" -- || exit
git ls-files -z --others --exclude-standard |
xargs -0 -I FILE sh -c '{DIFF} --no-index -- /dev/null "$1"; :' sh FILE"""
# The files that have changed since the commit $1, or are untracked.
CHANGED_NAMES = f'{DIFF} --name-only "$1" -- && {GIT} ls-files --others --exclude-standard'
# The folders that are repositories of their own: untracked ones, which git lists with a "/", and
# those added since the commit $base, which have the mode 160000. A commit would hold only the name
# of such a folder, and removing the worktree would lose the rest.
NESTED_REPOSITORIES = f"""{{ {GIT} ls-files --others --exclude-standard | grep '/"*$'
{DIFF} --raw --diff-filter=A "$base" -- | grep '^:000000 160000' | cut -f2; }}"""
# Commits everything with the message $1, in the worktree of the branch $2 that began at $3.
COMMIT_ALL = f"""base=$3; nested=$({NESTED_REPOSITORIES})
[ -z "$nested" ] ||
{{ echo "$nested is a repository of its own. Move it out, or remove its .git." >&2; exit 1; }}
[ -z "$({GIT} ls-files --unmerged)" ] ||
{{ echo 'The worktree has conflicts. Have them resolved first.' >&2; exit 1; }}
[ "$(git symbolic-ref -q --short HEAD)" = "$2" ] ||
{{ echo "The worktree is no longer on $2. Merge its work yourself." >&2; exit 1; }}
{GIT} add -A && {{ {GIT} diff --cached --quiet || {GIT} commit -qm "$1"; }}"""
# Merges the branch $1, or else leaves the repository as it was.
MERGE = f"""git rev-parse -q --verify MERGE_HEAD >/dev/null &&
{{ echo 'Another merge is unfinished there.' >&2; exit 1; }}
{GIT} diff --cached --quiet || {{ echo 'Commit or unstage your own changes first.' >&2; exit 1; }}
{GIT} merge --no-overwrite-ignore --no-edit --no-autostash "$1" && exit
conflicts=$({GIT} diff --name-only --diff-filter=U)
{GIT} merge --abort 2>/dev/null
echo "${{conflicts:+There are conflicts in $conflicts.}} Nothing was merged." >&2
echo "To do it by hand, run: git merge $1" >&2
exit 1"""
# The files that the branch $1 has added since it left HEAD.
ADDED_NAMES = f'{DIFF} -z --name-only --no-renames --diff-filter=A "HEAD...$1" --'
IGNORED_NAMES = f"{GIT} ls-files -z --others --ignored --exclude-standard --directory"
# Prints something if removing the worktree of the branch $1, which began at $2, would lose work.
UNMERGED = f"""base=$2; {NESTED_REPOSITORIES}
{GIT} status --porcelain -uall &&
git rev-list --max-count=1 HEAD "$1" --not "$2" --exclude="$1" --branches --remotes"""


def _git(
    script: str, folder: str, *values: str, only_reads: bool = False, is_confined: bool = False
) -> str:
    """Run a shell script in `folder`, with `values` as $1 and so on, and return its output.

    A session may have changed what git obeys there, so work on its files happens in the sandbox:
    give `only_reads` for a script that changes nothing, and `is_confined` for one that does.
    """
    config = Config("code")
    launch = Launch(["/bin/sh", "-c", script, "sh", *values], child_environment(config), folder)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            mechanism = sandbox_mechanism(config) if only_reads or is_confined else None
            if mechanism:
                make_policy = looking_policy if only_reads else working_policy
                policy = make_policy(config, folder)
                launch = launch._replace(environment=allowed_environment(config))
                launch, policy = SharedGitSettings(folder, scratch, policy).applied(launch, policy)
                launch = confined(launch, policy, mechanism, scratch)
            output, code, errors = run_process(
                launch, GIT_SECONDS, CancelToken(), limit=LONGEST_GIT_OUTPUT, errors_apart=True
            )
        except OSError as error:
            code = 1
            errors = str(error.strerror)
    if code != 0:
        raise FleetError(f"git failed in {folder}: {one_line(errors, LONGEST_ERROR)}")
    return output


def _names_in_output(output: str) -> list[str]:
    """Split what git prints with -z, where a NUL ends each name."""
    *names, _ = output.split("\0")
    return names


def add_worktree(folder: str, name: str) -> Json:
    """Make a worktree on a new branch.

    Returns the record's `worktree`, and the `cwd` in it that corresponds to `folder`.
    """
    facts = _git(f"{HAS_COMMIT}; git rev-parse --show-toplevel HEAD", folder).splitlines()
    repository = facts[0]
    base = facts[1]
    path = os.path.realpath(fleet_path("worktrees", name))
    branch = f"agentd/{name}"
    _git(f'{GIT} worktree add -q -b "$1" "$2" "$3"', folder, branch, path, base)
    inner = os.path.normpath(os.path.join(path, os.path.relpath(folder, repository)))
    tree = {"path": path, "branch": branch, "base": base, "repository": repository}
    return {"worktree": tree, "cwd": inner if os.path.isdir(inner) else path}


def changes_in(record: Json) -> str:
    """Return a session's diff, new files included.

    That is since its worktree began, with the commits there. Without one, it is since HEAD.
    """
    tree = record.get("worktree") or {"path": record["cwd"], "base": "HEAD"}
    return changes_since(tree["base"], tree["path"])


def changes_since(commit: str, folder: str) -> str:
    return _git(CHANGES, folder, commit, only_reads=True)


def change_summary(tree: Json) -> str:
    """Count the files that have changed in a worktree, or return "" if git cannot."""
    with contextlib.suppress(FleetError):
        names = _git(CHANGED_NAMES, tree["path"], tree["base"], only_reads=True)
        return counted(len(names.splitlines()), "file")
    return ""


def uncommitted_files(folder: str) -> int:
    """Count the files that are changed or new, and that a new worktree would not have."""
    status = _git(f"{GIT} status --porcelain -uall", folder, only_reads=True)
    return len(status.splitlines())


def merge_worktree(tree: Json, message: str) -> str:
    """Commit what is left in a worktree, and merge its branch into the repository's current one.

    A merge that fails is taken back. Returns git's account of it.
    """
    if os.path.isdir(tree["path"]):
        _git(COMMIT_ALL, tree["path"], message, tree["branch"], tree["base"], is_confined=True)
    # Git would overwrite a file of the user's that it ignores.
    added = _git(ADDED_NAMES, tree["repository"], tree["branch"])
    for name in _names_in_output(added):
        path = os.path.join(tree["repository"], name)
        if os.path.isfile(path) or os.path.islink(path):
            raise FleetError(f"The merge would replace your own {name}. Move that away first.")
    return _git(MERGE, tree["repository"], tree["branch"])


def has_unmerged_work(tree: Json) -> bool:
    """Say whether a worktree has uncommitted changes, or commits that no other branch has."""
    if not os.path.isdir(tree["path"]):
        return False
    unmerged = _git(UNMERGED, tree["path"], tree["branch"], tree["base"], only_reads=True)
    return bool(unmerged.strip())


def ignored_files(tree: Json) -> list[str]:
    """Return the files in a worktree that git ignores, except caches and installed packages."""
    if not os.path.isdir(tree["path"]):
        return []
    ignored = _git(IGNORED_NAMES, tree["path"], only_reads=True)
    files: set[str] = set()
    for name in _names_in_output(ignored):
        files.update(_results_in(tree["path"], name))
    return sorted(files)


def _results_in(worktree: str, name: str) -> Iterator[str]:
    """Yield the files at or below a name that no program would make again by itself."""
    path = os.path.normpath(os.path.join(worktree, name))
    if is_installed(name) or is_cache(path):
        return
    if os.path.islink(path) or not os.path.isdir(path):
        yield name
        return
    for inner in names_in(path):
        yield from _results_in(worktree, os.path.join(name, inner))


def remove_worktree(tree: Json) -> None:
    """Remove a worktree and its branch.

    If its folder was gone already, its commits were never checked, and so the branch stays.
    """
    is_there = os.path.isdir(tree["path"])
    remove_tree(tree["path"])
    if os.path.isdir(tree["repository"]):
        drop_branch = f'{GIT} branch -qD "$2"' if is_there else ":"
        script = f'{GIT} worktree remove --force "$1"; {drop_branch}; :'
        _git(script, tree["repository"], tree["path"], tree["branch"])
