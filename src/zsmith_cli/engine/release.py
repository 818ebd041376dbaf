"""llama.cpp's own release archives, which carry a CPU back end for each generation of CPU."""

from __future__ import annotations

import contextlib
import platform
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from zsmith import MALFORMED, Config, ZsmithError, parse_json, split_url

from ..pull.downloads import Downloader, RemoteFile, check_space, remaining_bytes

NIGHTLY_TAG_FILE = "nightly-tag.txt"
_MIRROR_ADVICE = "Set local.releases.url if you have a mirror."
_ARCHITECTURES = {"x86_64": "x64", "amd64": "x64", "aarch64": "arm64"}
# What stands between "-bin-" and the architecture in an archive's name, by system and GPU.
_EDITIONS = {
    "darwin": {"metal": "macos", "cpu": "macos"},
    "linux": {"cuda": r"ubuntu-cuda-[\d.]+", "vulkan": "ubuntu-vulkan", "cpu": "ubuntu"},
    "win32": {"cuda": r"win-cuda-[\d.]+", "vulkan": "win-vulkan", "cpu": "win-cpu"},
}
# The archives that are built on a newer Ubuntu than the rest, and the glibc that they need.
_ON_NEW_UBUNTU = r"-ubuntu-(cuda|.*arm64)"
_NEW_GLIBC = 2, 38
_UNPACKED_GROWTH = 4  # how many times its own size an archive may take when it is unpacked


class Release:
    """The latest stable release, as GitHub's API lists it."""

    def __init__(self, config: Config) -> None:
        self._url = config.text("local.releases.url").rstrip("/")
        try:
            split_url(self._url)
        except ValueError:
            config.reject("local.releases.url", "an http or https URL")
        self._downloader = Downloader(config, "llama.cpp's releases", _MIRROR_ADVICE)
        self._assets = self._assets_of("latest")
        # A stable release may hold only the name of the nightly one with the same commit.
        if pointer := self._assets.get(NIGHTLY_TAG_FILE):
            with self._downloader.get(pointer.url) as response:
                tag = response.read(1000).decode(errors="replace").strip()
            self._assets.update(self._assets_of("tags/" + quote(tag, safe="")))

    def _assets_of(self, release: str) -> dict[str, RemoteFile]:
        """Fetch the list of a release's files, by their names."""
        with self._downloader.get(f"{self._url}/{release}") as response:
            page = response.read(16_000_000)
        assets = {}
        try:
            for asset in parse_json(page.decode())["assets"]:
                name = asset["name"]
                url = asset["browser_download_url"]
                split_url(url)
                digest = (asset.get("digest") or "").removeprefix("sha256:")
                assets[name] = RemoteFile(name, int(asset["size"]), digest, url)
        except MALFORMED:
            raise ZsmithError(f"{self._url} did not send a release. {_MIRROR_ADVICE}") from None
        return assets

    def archives(self, edition: str) -> list[RemoteFile]:
        """List the archives of "cpu", or of a GPU interface, for this system."""
        machine = platform.machine().lower()
        system = _EDITIONS.get(sys.platform, {}).get(edition, sys.platform)
        architecture = _ARCHITECTURES.get(machine, machine)
        # As in llama-b7000-bin-ubuntu-vulkan-x64.tar.gz.
        pattern = rf"llama-[^-]+(?P<ending>-bin-{system}-{architecture}\.(tar\.gz|zip))"
        # The lowest version of CUDA works with the most drivers.
        for name in sorted(self._assets):
            if found := re.fullmatch(pattern, name):
                return [self._assets[name], *self._cuda_runtimes(found["ending"])]
        raise ZsmithError(f"llama.cpp has no {edition} archive for {sys.platform} on {machine}.")

    def _cuda_runtimes(self, ending: str) -> list[RemoteFile]:
        """List the archives with CUDA's own libraries that go with an archive of this ending."""
        runtimes = []
        for name, asset in self._assets.items():
            if name.startswith("cudart-") and name.endswith(ending):
                runtimes.append(asset)
        return runtimes

    def identity(self, edition: str) -> str:
        """Name an edition's archives by their content."""
        with contextlib.suppress(ZsmithError):
            return " ".join(archive.digest for archive in self.archives(edition))
        return ""

    def unpack(self, edition: str, downloads: Path, target: Path) -> None:
        """Download an edition, check it against its published SHA-256, and unpack it."""
        archives = self.archives(edition)
        _check_c_library(archives[0].path)
        for archive in archives:
            if not re.fullmatch("[0-9a-f]{64}", archive.digest):
                raise ZsmithError(f"{archive.path} has no SHA-256, so it cannot be verified.")
        unpacked_size = _UNPACKED_GROWTH * sum(archive.size for archive in archives)
        check_space(downloads, remaining_bytes(archives, downloads) + unpacked_size)
        folder = target / "lib"
        folder.mkdir(parents=True)
        for archive in archives:
            path = self._downloader.download(archive, downloads)
            unpack_archive = _unpack_zip if archive.path.endswith(".zip") else _unpack_tar
            try:
                unpack_archive(path, folder)
            except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
                raise ZsmithError(f"{archive.path} cannot be unpacked ({error}).") from None
            finally:
                path.unlink()


def _check_c_library(archive: str) -> None:
    """Raise if an archive for Linux is known to need a newer C library than this machine has."""
    name, version = platform.libc_ver()
    if name != "glibc" or not re.search(_ON_NEW_UBUNTU, archive):
        return
    major_and_minor = tuple(map(int, version.split(".")[:2]))
    if major_and_minor < _NEW_GLIBC:
        needed = ".".join(map(str, _NEW_GLIBC))
        raise ZsmithError(f"{archive} needs glibc {needed}, and this machine has {version}.")


def _last_name(path: str) -> str:
    """Return a member's name without its folders, so that it cannot land outside ours.

    Nothing is lost by that, since the archives are flat.
    """
    return PurePosixPath(path.replace("\\", "/")).name


def _unpack_tar(path: Path, folder: Path) -> None:
    with tarfile.open(path) as archive:
        for member in archive:
            target = folder / _last_name(member.name)
            if member.issym():
                target.symlink_to(_last_name(member.linkname))
            elif content := archive.extractfile(member):
                with target.open("xb") as output:
                    shutil.copyfileobj(content, output)
                target.chmod(member.mode & 0o755 | 0o600)


def _unpack_zip(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)  # it drops ".." and roots from the names, and makes no links
