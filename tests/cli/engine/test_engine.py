"""`zsmith engine`, against releases on loopback that are laid out as llama.cpp's are."""

import hashlib
import io
import os
import platform
import shutil
import sys
import tarfile

import pytest

import zsmith
from support import ROOT, command, engines, execute, python, shims, write
from support.server import DROP, Response, Server
from support.shims import shim
from support.toys import toy_model
from zsmith_cli.engine import build
from zsmith_cli.engine import command as engine_command
from zsmith_cli.engine.release import Release

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the archives are for Linux")
MACHINE = {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine())
CPU_ARCHIVE = f"llama-b9-bin-ubuntu-{MACHINE}.tar.gz"


def packed(folder, **links):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=1) as archive:
        archive.add(folder, "llama-b9")
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
    return data.getvalue()


class Releases(Server):
    """The latest release names a nightly one, which has the archives."""

    def __init__(self, files, digests=()):
        super().__init__()
        self.files, self.digests = {**files, "nightly-tag.txt": b"b9\n"}, dict(digests)

    def listing(self, names):
        assets = [
            {
                "name": name,
                "size": len(data),
                "digest": self.digests.get(name, "sha256:" + hashlib.sha256(data).hexdigest()),
                "browser_download_url": f"{self.url}/download/{name}",
            }
            for name, data in self.files.items()
            if name in names
        ]
        return Response({"assets": assets})

    def answer(self, request):
        name = request.path.rpartition("/")[2]
        if request.path == "/latest":
            return self.listing(["nightly-tag.txt"])
        if request.path == "/tags/b9":
            return self.listing(self.files.keys() - {"nightly-tag.txt"})
        if self.script and name != "nightly-tag.txt":
            return super().answer(request)
        start = int((request.headers["Range"] or "bytes=0-")[6:-1])
        return Response(self.files[name][start:], 206 if start else 200)

    def install(self, *options, **env):
        """On a machine that has neither a compiler nor conda, unless `PATH` is given."""
        env = {"PATH": "/nowhere", "ZSMITH_LOCAL_RELEASES_URL": self.url, **env}
        return command("engine", *options, env=env)


@pytest.fixture
def archive(loadable, tmp_path):
    """Its CPU back end is a variant, beside one that this CPU cannot run."""
    folder = shutil.copytree(loadable.parent, tmp_path / "release", symlinks=True)
    if engines.report(loadable).missing_kernels:
        # A real release has a variant for each CPU. Ours has one for AVX2, and claims the others.
        shutil.rmtree(folder)
        shim(
            write(folder / "LICENSE", "").parent, loadable, shims.with_kernels(zsmith.cpu_kernels())
        )
    for backend in folder.glob("libggml-cpu.so"):
        backend.rename(folder / "libggml-cpu-haswell.so")
    future = (
        "int ggml_backend_score(void) {return 0;} void ggml_backend_init(void) {__builtin_trap();}"
    )
    shims.shared_object(folder / "libggml-cpu-future.so", future)
    return packed(folder)


@pytest.fixture
def slow(tuned, home):
    """The engine that an earlier install has left."""
    return shim(home / "engine/lib", tuned, shims.SLOW)


def test_the_installer_replaces_a_slow_engine_with_the_release(archive, slow, home, tmp_path):
    stick = shutil.copytree(ROOT / "dist", tmp_path / "stick")
    toy_model(stick / "toy.gguf")
    installer = sys._base_executable, stick / "zsinstall", "--local"
    with Releases({CPU_ARCHIVE: archive, "llama-b9-bin-macos-arm64.tar.gz": b"x"}) as releases:
        releases.will(Response((archive[:5000], DROP)))
        env = {"PATH": "/nowhere", "ZSMITH_LOCAL_RELEASES_URL": releases.url}
        done = execute(*installer, env=env)
        assert done.returncode == 0 and "zsmith:" not in done.stderr, done.stderr
        assert releases.requests[-1].headers["Range"] == "bytes=5000-"
        releases.requests.clear()
        assert execute(*installer, env=env).returncode == 0 and not releases.requests
    assert f"back ends: {home}/engine/lib/libggml-cpu-" in command("doctor").stdout
    done = command("run", "-Dlocal.temperature=0", "-Dlocal.max.tokens=2", "hi")
    assert "cut off at the output limit" in done.stderr and "kernels" not in done.stderr
    assert os.listdir(home / "cache/engine") == [".lock"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("hash", "does not match its hash"),
        ("no hash", "cannot be verified"),
        ("no archive", "has no cpu archive"),
        ("damaged", "cannot be unpacked"),
        ("foreign", "an instruction that this CPU lacks"),
        ("as slow", "no better than"),
        ("refused", "answered 403"),
    ],
)
def test_a_failed_download_leaves_the_old_engine_whole(tuned, slow, tmp_path, fault, message):
    source = {"foreign": shims.FOR_ANOTHER_CPU, "as slow": shims.SLOW}.get(fault, "")
    data = packed(shim(tmp_path / "new", tuned, source).parent)
    files = {"no archive": {}, "damaged": {CPU_ARCHIVE: data[:300]}}.get(fault, {CPU_ARCHIVE: data})
    digests = {"hash": {CPU_ARCHIVE: "sha256:" + "0" * 64}, "no hash": {CPU_ARCHIVE: None}}
    before = slow.read_bytes()
    with Releases(files, digests.get(fault, ())) as releases:
        done = releases.will(*[Response("", 403)] * (fault == "refused")).install()
    assert message in done.stderr and "no C++ compiler" in done.stderr
    assert "and is slow. Install" in done.stderr and done.returncode == 0
    assert slow.read_bytes() == before and f"Engine: {slow}" in done.stdout


def test_a_failed_build_names_its_log_and_conda_forge_comes_last(tuned, home, tmp_path):
    made = shim(tmp_path / "made/lib", tuned, shims.SLOW).parents[1]
    conda = write(tmp_path / "bin/micromamba", f'#!/bin/sh\nexec /bin/cp -a {made} "$4"')
    conda.chmod(0o755)
    with Releases({}) as releases:
        assert releases.install().returncode == 1 and not (home / "engine").exists()
        done = releases.install(PATH=str(conda.parent), CXX="c++", PIP_NO_INDEX="1")
    steps = ["has no cpu archive", "Fetching the source failed", "from conda-forge", "is slow"]
    assert sorted(steps, key=done.stderr.index) == steps and done.returncode == 0
    assert "llama-cpp-python" in (home / "cache/engine.log").read_text()


# As in GCC 12.2's header, the load declares the first 8 bytes and reads on. Any x86-64 runs this.
FAULTY_TILE_LOAD = """static int rows;
static inline void _tile_loadconfig(const void *settings) {
    __asm__ volatile("movzbl 48(%1), %0" : "=r"(rows) : "r"(settings), "m"(*(void **)settings));
}
int main(void) {
    struct {char before[48], rows[16];} tc = {{1}};
    tc.rows[0] = 93;
    _tile_loadconfig(&tc);
    return rows;
}"""


@pytest.mark.skipif(MACHINE != "x64", reason="AMX is Intel's")
def test_the_build_keeps_the_tile_settings_that_gcc_would_drop(work):
    source = write(work / "ggml/src/ggml-cpu/amx/mmq.cpp", FAULTY_TILE_LOAD)
    build._keep_tile_settings(work)
    assert execute(engines.program("c++"), "-O3", source, "-o", "tiles").returncode == 0
    assert execute(work / "tiles").returncode == 93


def test_a_good_library_elsewhere_is_enough_unless_a_new_one_is_forced(archive, tuned, tmp_path):
    brew = {"HOMEBREW_PREFIX": str(shim(tmp_path / "brew/lib", tuned).parents[1])}
    with Releases({CPU_ARCHIVE: archive}) as releases:
        assert "/brew/lib/" in releases.install(**brew).stdout and not releases.requests
        assert "/.zsmith/engine/" in releases.install("--force", **brew).stdout
    with Releases({}) as releases:
        assert "nothing was changed" in releases.install("--force").stderr


def test_a_copy_for_another_cpu_is_refused_without_any_traffic(tuned, home, tmp_path):
    copy = shim(tmp_path / "copy/lib", tuned, shims.FOR_ANOTHER_CPU).parents[1]
    with Releases({}) as releases:
        done = releases.install("--from", copy)
    assert done.returncode == 1 and "an instruction that this CPU lacks" in done.stderr
    assert not releases.requests and not (home / "engine").exists()


def test_a_gpu_edition_that_finds_no_gpu_gives_way_to_the_next(tuned, home, tmp_path, monkeypatch):
    editions = {"cuda-13.5": "", "cuda-12.8": "", "vulkan": shims.WITH_GPU}
    files = {
        f"llama-b9-bin-ubuntu-{name}-{MACHINE}.tar.gz": packed(
            shim(tmp_path / name, tuned, source).parent
        )
        for name, source in editions.items()
    }
    runtime = f"cudart-llama-b9-bin-ubuntu-cuda-12.8-{MACHINE}.tar.gz"
    files[runtime] = packed(write(tmp_path / "runtime/libcudart.so.12", "").parent)
    monkeypatch.setenv("PATH", "/nowhere")
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.39"))
    monkeypatch.setattr(engine_command, "gpu_interfaces", lambda: ["cuda", "vulkan"])
    with Releases({**files, CPU_ARCHIVE: b"x"}) as releases:
        installer = engine_command.Installer(write(home / "work/x", "").parent, None, False)
        installer.fetch(zsmith.Config(given={"local.releases.url": releases.url}))
    assert engine_command._finds_no_gpu("cuda").read()
    fetched = [request.path.rpartition("/")[2] for request in releases.requests[3:]]
    assert fetched == [list(files)[1], runtime, list(files)[2]] and installer.best.gpus


def test_an_archive_for_a_newer_c_library_is_not_fetched(work, monkeypatch):
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
    with Releases({f"llama-b9-bin-ubuntu-cuda-12.8-{MACHINE}.tar.gz": b"x"}) as releases:
        release = Release(zsmith.Config(given={"local.releases.url": releases.url}))
        with pytest.raises(zsmith.ZsmithError, match=r"needs glibc 2\.38, and this .* has 2\.36"):
            release.unpack("cuda", work, work / "engine")
    assert not any("cuda" in request.path for request in releases.requests)


def test_an_archive_that_cannot_load_is_fetched_once(tuned, tmp_path):
    data = packed(shim(tmp_path / "new", tuned, shims.FOR_ANOTHER_CPU).parent)
    with Releases({CPU_ARCHIVE: data}) as releases:
        for options, downloads in ([], 1), ([], 1), (["--force"], 2):
            assert "an instruction that this CPU lacks" in releases.install(*options).stderr
            assert sum(CPU_ARCHIVE in request.path for request in releases.requests) == downloads


def test_a_gpu_that_stays_unused_is_named_with_the_fix(tuned, home, monkeypatch):
    shim(home / "engine/lib", tuned)
    nvidia = "import zsmith; zsmith.gpu_interfaces = lambda: ['cuda']"
    code = f"{nvidia}; from zsmith_cli.main import main; main()"
    with Releases({}) as releases:
        env = {"PATH": "/nowhere", "ZSMITH_LOCAL_RELEASES_URL": releases.url}
        done = python("-c", code, "engine", env={**env, "PYTHONPATH": f"{ROOT}:{ROOT}/src"})
    assert "models will run on the CPU" in done.stderr and "install nvcc" in done.stderr


def test_the_source_archive_is_all_that_an_offline_build_needs(work, monkeypatch):
    backend = 'requires = ["scikit-build-core"]\nbuild-backend = "scikit_build_core.build"'
    write(work / "made/pyproject.toml", f"[build-system]\n{backend}")
    write(work / "made/PKG-INFO", "Metadata-Version: 2.1\nName: llama_cpp_python\nVersion: 0.3.38")
    write(work / "made/vendor/llama.cpp/CMakeLists.txt", "project(llama)")
    data = write(work / "stick/llama_cpp_python-0.3.38.tar.gz", packed(work / "made")).read_bytes()
    pinned = f"llama-cpp-python==0.3.38 --hash=sha256:{hashlib.sha256(data).hexdigest()}"
    monkeypatch.setattr(build, "SOURCE_REQUIREMENT", pinned)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(work / "stick"))
    assert (build._fetch_source(work) / "CMakeLists.txt").read_text() == "project(llama)"


def test_an_engine_that_a_kill_left_aside_comes_back(tuned, home):
    shim(home / ".engine-before/lib", tuned)
    with Releases({}) as releases:
        assert f"Engine: {home}/engine/" in releases.install().stdout and not releases.requests


def test_an_archive_writes_nothing_outside_its_folder(work):
    write(work / "content/file", "x")
    data = packed(work / "content", **{"../../escape": "/etc", "llama-b9/link": "../../file"})
    with Releases({CPU_ARCHIVE: data}) as releases:
        release = Release(zsmith.Config(given={"local.releases.url": releases.url}))
        release.unpack("cpu", work, work / "a/b")
    made = [*(work / "a").rglob("*")]
    assert len(made) == 5 and all(work / "a" in path.resolve().parents for path in made)
