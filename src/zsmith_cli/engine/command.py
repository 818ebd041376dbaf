"""Get a libllama that uses this CPU and GPU, into ~/.zsmith/engine, unless a good one is here.

It tries llama.cpp's release archive, then a build from source, then conda-forge. A new library
replaces the old one only after it has been tried, and only if it is better.
"""

from __future__ import annotations

import argparse
import functools
import os
import platform
import shutil
from collections.abc import Callable
from pathlib import Path

from zsmith import (
    CONSOLE,
    Config,
    ConfigError,
    LibraryReport,
    TrialRecord,
    ZsmithError,
    add_settings_option,
    folder_lock,
    fresh_library_report,
    gpu_interfaces,
    home_path,
    installed_libraries,
    library_under,
    make_private_folder,
    named_libllama,
    reason_of,
    remove_tree,
    settings_of,
)

from .build import build_library, can_build_for, compiler_for
from .release import Release
from .steps import run_step

OLD_ENGINE = ".engine-before"
NO_LIBRARY = LibraryReport("", problem="There is none.")
ADVICE = (
    "Install a C++ compiler and pip, or llama.cpp from your package manager, and run "
    "`zsmith engine` again."
)


def configure(parser: argparse.ArgumentParser) -> None:
    about = "take a copy of another machine's ~/.zsmith/engine, and use no network"
    parser.add_argument("--from", dest="source", metavar="DIR", type=Path, help=about)
    about = "get the newest library even though a good one is here"
    parser.add_argument("--force", action="store_true", help=about)
    add_settings_option(parser)


def main(options: argparse.Namespace) -> int:
    config = Config(given=settings_of(options))
    named = named_libllama(config)
    work = Path(make_private_folder(home_path("cache", "engine")))
    with folder_lock(str(work)):
        installer = Installer(work, named, is_forced=options.force)
        if options.source:
            installer.copy_from(options.source.expanduser())
        else:
            installer.fetch(config)
    best = installer.best
    if best.problem and options.source:
        raise ZsmithError(
            "The copy cannot be used here. On this machine, run `zsmith engine` with a network, or "
            "copy the engine of a machine like it, or one from llama.cpp's release archive."
        )
    if best.problem or installer.wants_new:
        raise ZsmithError(f"No new libllama could be had, and nothing was changed. {ADVICE}")
    if best.slowness:
        missing = " or ".join(best.missing_kernels)
        CONSOLE.warn(f"The best libllama here has no {missing} kernels, and is slow. {ADVICE}")
    if best.misses_a_gpu:
        CONSOLE.warn(_why_the_gpu_is_unused(gpu_interfaces()[0], best))
    if named and named != best.path:
        CONSOLE.warn(f"local.library still names {named}. Unset it to use the better library.")
    features = ", ".join([*best.gpus, *best.vector_kernels])
    CONSOLE.answer(f"Engine: {best.path} ({features})")
    return 0


def _why_the_gpu_is_unused(gpu: str, best: LibraryReport) -> str:
    if best.gpu_problem:
        fix = f"It cannot be used: {best.gpu_problem}. Update its driver"
    elif can_build_for(gpu):
        fix = "Check its driver"
    else:
        fix = f"Make llama.cpp's release reachable, or install {compiler_for(gpu)} for a build"
    return (
        f"This machine seems to have a GPU ({gpu}), but models will run on the CPU. {fix}, and "
        "then run `zsmith engine --force`."
    )


class _CannotLoad(ZsmithError):
    """A library has been fetched or built, and does not work on this machine."""


class Installer:
    """Tries one source after another. `best` is the best library so far."""

    def __init__(self, work: Path, named: str | None, is_forced: bool) -> None:
        restore_engine()
        self.has_replaced = False
        self._is_forced = is_forced
        self._work = work
        self._gpus = gpu_interfaces()
        self._editions = [*self._gpus, "cpu"]
        found = []
        if named:
            found.append(fresh_library_report(named))
        found += installed_libraries(afresh=True)
        self.best = max([*found, NO_LIBRARY], key=lambda report: report.rank)

    @property
    def wants_new(self) -> bool:
        """Whether --force asks for a new library, and none has been adopted yet."""
        return self._is_forced and not self.has_replaced

    def _could_gain(self, edition: str, *, is_newest: bool = False) -> bool:
        """Say whether a library for "cpu", or for a GPU interface, could beat the best one.

        `is_newest` says that its source may have a newer llama.cpp than even a recent library has.
        """
        best = self.best
        if edition == "cpu":
            if best.gpus:
                return False
        elif not self._is_forced and _finds_no_gpu(edition).read():
            return False
        elif not best.gpus:
            return True
        if best.problem or best.slowness:
            return True
        could_be_newer = is_newest or not best.is_recent
        return self.wants_new and could_be_newer

    def _newest_could_gain(self) -> bool:
        """Say whether any edition of the newest llama.cpp could beat the best library."""
        return any(self._could_gain(edition, is_newest=True) for edition in self._editions)

    def copy_from(self, source: Path) -> None:
        """Try a copy of another machine's engine."""
        if not library_under(str(source)):
            raise ConfigError(f"There is no libllama in {source}. Name a copy of ~/.zsmith/engine.")
        copy = functools.partial(shutil.copytree, source, symlinks=True)
        if self._newest_could_gain():
            self._try(f"Copying libllama from {source}", copy)

    def fetch(self, config: Config) -> None:
        """Try the release, a build and conda-forge, each only while it could do better."""
        if self._newest_could_gain():
            self._try_release(config)
        buildable = [gpu for gpu in self._gpus if can_build_for(gpu)]
        for edition in [*buildable, "cpu"]:
            if self._could_gain(edition):
                build = functools.partial(build_library, edition, self._work / "scratch")
                label = f"Building libllama for this machine ({edition}). This takes some minutes"
                self._try(label, build, edition)
        conda = find_conda()
        if conda and self._could_gain("cpu"):
            self._try("Getting libllama from conda-forge", functools.partial(from_conda, conda))

    def _try_release(self, config: Config) -> None:
        CONSOLE.note("Looking for llama.cpp's latest release")
        try:
            release = Release(config)
        except ConfigError:
            raise
        except ZsmithError as error:
            CONSOLE.warn(f"Going on without the release. {error}")
            return
        for edition in self._editions:
            if not self._could_gain(edition, is_newest=True):
                continue
            failure = TrialRecord(f"archive {release.identity(edition)} {platform.libc_ver()}")
            if not self._is_forced and (problem := failure.read()):
                CONSOLE.warn(f"{problem} Its archive is fetched again only with --force.")
                continue
            unpack = functools.partial(release.unpack, edition, self._work)
            outcome = self._try(f"Getting libllama from its release ({edition})", unpack, edition)
            if isinstance(outcome, _CannotLoad):
                failure.write(str(outcome), [])

    def _try(
        self, label: str, put_into: Callable[[Path], object], edition: str = "cpu"
    ) -> Exception | None:
        """Let `put_into` fill a new folder with a library, and adopt that if it is better.

        If it is not adopted, this warns of the error and returns it.
        """
        CONSOLE.note(label)
        scratch = self._work / "scratch"
        remove_tree(str(scratch))
        scratch.mkdir()
        try:
            put_into(scratch / "engine")
            self._adopt_if_better(scratch / "engine", edition)
        except (ZsmithError, OSError) as error:
            CONSOLE.warn(reason_of(error))
            return error
        finally:
            remove_tree(str(scratch))
        return None

    def _adopt_if_better(self, staged: Path, edition: str) -> None:
        path = library_under(str(staged))
        if not path:
            raise ZsmithError("That holds no libllama.")
        report = fresh_library_report(path)
        if report.problem:
            raise _CannotLoad(f"That library cannot be used: {report.problem}.")
        if edition != "cpu" and not report.gpus:
            _finds_no_gpu(edition).write(True, [])
            cause = f": {report.gpu_problem}" if report.gpu_problem else ""
            CONSOLE.warn(
                f"That library finds no GPU through {edition}{cause}. Check the driver, then run "
                "`zsmith engine --force`."
            )
        is_better = report.rank > self.best.rank
        wins_a_tie = self.wants_new and report.rank == self.best.rank
        if not (is_better or wins_a_tie):
            raise ZsmithError(f"That library is no better than {self.best.path}, which stays.")
        self.best = replace_engine(staged, Path(path).relative_to(staged))
        self.has_replaced = True


def _finds_no_gpu(edition: str) -> TrialRecord:
    """Return the record that an edition has found no GPU here, which spares another download."""
    return TrialRecord(f"edition {edition}")


def replace_engine(staged: Path, library: Path) -> LibraryReport:
    """Move a tried library into its place. Unless it works there too, the old one comes back."""
    engine = Path(home_path("engine"))
    old = Path(home_path(OLD_ENGINE))
    try:
        if os.path.lexists(engine):
            engine.rename(old)
        staged.rename(engine)
        report = fresh_library_report(str(engine / library))
        if report.problem:
            engine.rename(staged)
            raise ZsmithError(f"That library cannot be used in {engine}: {report.problem}.")
    finally:
        restore_engine()
    return report


def restore_engine() -> None:
    """Finish a replacement, also one that was killed: the old engine returns if there is no new."""
    engine = Path(home_path("engine"))
    old = Path(home_path(OLD_ENGINE))
    if os.path.lexists(old) and not os.path.lexists(engine):
        old.rename(engine)
    elif old.is_symlink():
        old.unlink()
    else:
        remove_tree(str(old))


def find_conda() -> str | None:
    for name in ("micromamba", "mamba", "conda"):
        if path := shutil.which(name):
            return path
    return None


def from_conda(conda: str, target: Path) -> None:
    channel = ["--override-channels", "-c", "conda-forge"]
    command = [conda, "create", "-qy", "-p", target, *channel, "llama.cpp"]
    run_step("Installing", command, target.parent)
